"""Placing by dot product, tile by tile, and stopping when the answer is known.

A pair is settled once the cutoff's number of items are above it, or once no remaining item can
reach its score, since a score is at most the product of two lengths. That bound ends a list too.
Trained factors have a few long vectors and many short ones, so long ones go first.
"""

from typing import Any

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array, spans
from heldout.ranking import device as devices
from heldout.ranking.blocks import Block, entries
from heldout.ranking.counting import groups_for
from heldout.ranking.jobs import Job, Needs, Ranking
from heldout.ranking.top import NOTHING, Top, best, crowd, thinned
from heldout.ranking.vectors import Route, by_rows, exact_scores, lengths_of, rounding

#: The first tile's width. Each later one is as wide as all before it, while it fits.
FIRST_TILE = 512


class Sweep:
    """One job's way along the route. `twin` gives each item's first copy, if any has one."""

    def __init__(
        self, route: Route, twin: Array | None, signed: bool, job: Job, needs: Needs, cells: int
    ) -> None:
        self._route, self._twin, self._job, self._needs = route, twin, job, needs
        self._vectors, self._cells = by_rows(job.prepared), cells
        self._signed = signed or self._vectors.min() < 0
        self._judged = self._exact(job.rows, job.judged)
        self._above, self._tied = np.zeros((2, len(job.rows)), np.int64)
        rows, items = entries(job.queries.excluded)
        places = route.place[items]
        ahead = (places >= job.items.start) & (places < job.items.stop)
        self._excluded = rows[ahead], places[ahead]
        # For the lists: a score that each one's k best are known to reach, and the cells that may.
        self._floor = np.full(len(self._vectors), -np.inf, self._vectors.dtype)
        self._contenders: list[Top] = []
        self._leaders: Any = None
        device = route.device
        self._left = devices.send(self._vectors, device) if device else self._vectors
        self._buffer = np.empty(0 if device else cells, self._vectors.dtype)

    def run(self) -> Ranking:
        job, height = self._job, len(self._vectors)
        start, stop = job.items.start, job.items.stop
        sizes = stop - start - np.bincount(self._excluded[0], minlength=height)
        lengths, pairs, listed = lengths_of(self._vectors), np.arange(len(job.rows)), job.listed
        while start < stop:
            reach = lengths * self._route.longest[start]
            margins = rounding(self._vectors, reach)
            reach += 2 * margins
            pairs = pairs[self._judged[pairs] <= reach[job.rows[pairs]]]
            pairs = pairs[self._above[pairs] < (self._needs.cutoff or np.inf)]
            unfinished = self._floor[listed] <= reach[listed]
            if self._leaders is not None and not unfinished.all():
                self._leaders = self._leaders[unfinished]
            listed = listed[unfinished]
            active = np.zeros(height, bool)
            active[job.rows[pairs]] = active[listed] = True
            if not (n_active := np.count_nonzero(active)):
                break
            width = self._width(start - job.items.start, int(n_active), len(listed) > 0)
            tile, row_in_tile = slice(start, min(start + width, stop)), np.cumsum(active) - 1
            block = self._product(np.flatnonzero(active), tile)
            rows, places = self._excluded
            here = (places < tile.stop) & active[rows]
            later = (places >= tile.stop) & active[rows]
            removed, self._excluded = (rows[here], places[here]), (rows[later], places[later])
            block.remove(row_in_tile[removed[0]], removed[1] - start)
            if len(pairs):
                self._count(block, tile, pairs, row_in_tile, margins, removed)
            if len(listed):
                self._list(block.part(row_in_tile[listed]), tile, listed, margins[listed])
            start = tile.stop
        return Ranking(self._above, self._tied, sizes * self._needs.retrieved, self._top())

    def _width(self, visited: int, height: int, listing: bool) -> int:
        unit = max(FIRST_TILE, groups_for(self._needs.k) * listing)
        fitting = self._cells // height
        stops = self._needs.cutoff or (listing and len(self._job.listed) == len(self._vectors))
        return max((min(visited, fitting) if stops else fitting) // unit, 1) * unit

    def _product(self, rows: Array, tile: slice) -> Block:
        left = self._left if len(rows) == len(self._left) else self._left[rows]
        right = self._route.vectors(tile)
        if self._route.device:
            return devices.product(left, right)
        if len(self._buffer) < (size := len(left) * len(right)):
            self._buffer = np.empty(size, left.dtype)
        return Block(np.matmul(left, right.T, out=self._buffer[:size].reshape(len(left), -1)))

    def _count(
        self,
        block: Block,
        tile: slice,
        pairs: Array,
        row_in_tile: Array,
        margins: Array,
        removed: tuple[Array, Array],
    ) -> None:
        rows, scores, cutoff = self._job.rows[pairs], self._judged[pairs], self._needs.cutoff
        # Without signs nothing cancels, and so the many scores of 0 are exact.
        margins = margins[rows] if self._signed else rounding(self._vectors, scores)
        above, near = block.count(row_in_tile[rows], scores, cutoff, margins)
        self._above[pairs] += above
        close = np.flatnonzero((near > 0) & (self._above[pairs] < (cutoff or np.inf)))
        sure = (margins[close] == 0) | (near[close] == self._copies(pairs[close], tile, removed))
        self._tied[pairs[close[sure]]] += near[close[sure]]
        doubtful = close[~sure]
        for span in spans(len(doubtful), self._cells // (4 * (tile.stop - tile.start))):
            some = doubtful[span]
            own, margin = scores[some], margins[some]
            at, columns = block.between(row_in_tile[rows[some]], own - margin, own + margin)
            exact = self._exact(rows[some][at], self._route.order[tile][columns])
            self._above[pairs[some]] += np.bincount(at[exact > own[at]], minlength=len(some))
            self._tied[pairs[some]] += np.bincount(at[exact == own[at]], minlength=len(some))

    def _copies(self, pairs: Array, tile: slice, removed: tuple[Array, Array]) -> Array:
        """How often the tile holds each pair's very vector, on an item that is not excluded."""
        items, route = self._job.judged[pairs], self._route
        if self._twin is None or not len(pairs):
            inside: Array = (route.place[items] >= tile.start) & (route.place[items] < tile.stop)
            return inside
        own, size = self._twin[items], len(self._twin)
        gone = removed[0] * size + self._twin[route.order[removed[1]]]
        held = _occurrences(own, self._twin[route.order[tile]])
        copies: Array = held - _occurrences(self._job.rows[pairs] * size + own, gone)
        return copies

    def _list(self, block: Block, tile: slice, rows: Array, margins: Array) -> None:
        k = self._needs.k
        self._leaders = block.leaders(k, margins, self._leaders)
        self._floor[rows] = floor = type(block)(self._leaders).floor(k)
        at, columns, scores = block.reaching(floor - margins)
        found = Top(rows[at], self._route.order[tile][columns], scores + margins[at])
        if (crowded := np.bincount(at, minlength=len(rows)) > crowd(k)).any():
            # Ties would otherwise pile up without bound.
            loose = np.flatnonzero((crowded & (margins > 0))[at])
            found.score[loose] = self._exact(found.query[loose], found.item[loose], repeats=True)
            found = thinned(found, k, self._needs.priority)
        self._contenders.append(found)

    def _top(self) -> Top:
        parts = [top.where(top.score >= self._floor[top.query]) for top in self._contenders]
        exact = [top._replace(score=self._exact(top.query, top.item)) for top in parts]
        return best(exact, self._needs.k, self._needs.priority) if parts else NOTHING

    def _exact(self, rows: Array, items: Array, repeats: bool = False) -> Array:
        if repeats and self._twin is not None:
            codes, keys = pd.factorize(rows * len(self._twin) + self._twin[items])
            scores: Array = self._exact(*np.divmod(keys, len(self._twin)))[codes]
            return scores
        return exact_scores(self._vectors, self._route.items, rows, items)


def _occurrences(wanted: Array, among: Array) -> Array:
    among = np.sort(among)
    found: Array = among.searchsorted(wanted, "right") - among.searchsorted(wanted)
    return found
