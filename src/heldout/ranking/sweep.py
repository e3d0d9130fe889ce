"""Placing by dot product, tile by tile, and stopping when the answer is known.

A pair is settled once the cutoff's number of items are above it, or once no remaining item can
reach its score, since a score is at most the product of two lengths. That bound ends a list too.
Trained factors have a few long vectors and many short ones, so long ones go first.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array
from heldout.ranking import device as devices
from heldout.ranking.blocks import Block, entries
from heldout.ranking.counting import groups_for
from heldout.ranking.jobs import Job, Ranking, Wanted
from heldout.ranking.top import NOTHING, Top, best, crowd, thinned
from heldout.ranking.vectors import Route, by_rows, exact_scores, lengths_of, rounding

_DOUBTS_AT_ONCE = 1 << 18


class Tiling(NamedTuple):
    """The first tile's width. Later ones grow, up to the widest."""

    first: int
    widest: int
    #: The most scores to hold at once.
    cells: int


class _Tile(NamedTuple):
    block: Block
    #: The job's row of each of the block's, and the route's places of its columns.
    rows: Array
    places: slice
    #: The job's row and the route's place of each excluded cell.
    removed: tuple[Array, Array]


class Sweep:
    """One job's way along the route."""

    def __init__(self, route: Route, tiling: Tiling, job: Job, needs: Wanted) -> None:
        self._route, self._tiling, self._job, self._needs = route, tiling, job, needs
        self._vectors = vectors = by_rows(job.prepared)
        self._signed = route.signed or vectors.min() < 0
        self._judged = self._exact(job.rows, job.judged)
        self._above, self._tied = np.zeros((2, len(job.rows)), np.int64)
        # For the lists: a score that each one's k best are known to reach, and the cells that may.
        self._floor = np.full(len(vectors), -np.inf, vectors.dtype)
        self._contenders: list[Top] = []
        width = needs.k if route.device else groups_for(needs.k)
        self._leaders = route.send(np.full((len(job.listed), width), -np.inf, vectors.dtype))
        self._left = route.send(vectors)
        self._buffer = np.empty(0 if route.device else tiling.cells, vectors.dtype)

    def run(self) -> Ranking:
        job, cells = self._job, self._tiling.cells
        start, stop = job.items.start, job.items.stop
        rows, items = entries(job.queries.excluded)
        places = self._route.place[items]
        rows, places = _where((places >= start) & (places < stop), rows, places)
        sizes = stop - start - np.bincount(rows, minlength=len(self._vectors))
        lengths, pairs, listed = lengths_of(self._vectors), np.arange(len(job.rows)), job.listed
        while start < stop:
            reach = lengths * self._route.longest[start]
            self._margins = rounding(self._vectors, reach)
            reach += 2 * self._margins
            open_pairs = self._above[pairs] < (self._needs.cutoff or np.inf)
            pairs = pairs[open_pairs & (self._judged[pairs] <= reach[job.rows[pairs]])]
            if not (open_lists := self._floor[listed] <= reach[listed]).all():
                listed, self._leaders = listed[open_lists], self._leaders[open_lists]
            wanted, pair_rows = np.zeros(len(lengths), bool), job.rows[pairs]
            wanted[pair_rows] = wanted[listed] = True
            if not len(active := np.flatnonzero(wanted)):
                break
            span = self._next_tile(start, len(active), counting=len(pairs) > len(listed))
            here = places < span.stop
            gone, kept = (_where(x & wanted[rows], rows, places) for x in (here, ~here))
            right = self._route.vectors(span)
            parts = -(-len(active) * len(right) // cells)
            for some in np.array_split(active, min(parts, len(active))):
                ends = some[0], some[-1] + 1
                own, lists, cut = (
                    slice(*x.searchsorted(ends)) for x in (pair_rows, listed, gone[0])
                )
                tile = _Tile(self._product(some, right), some, span, (gone[0][cut], gone[1][cut]))
                tile.block.remove(some.searchsorted(gone[0][cut]), gone[1][cut] - start)
                if own.start < own.stop:
                    self._count(tile, pairs[own])
                if lists.start < lists.stop:
                    self._list(tile, listed[lists], lists)
            (rows, places), start = kept, span.stop
        return Ranking(self._above, self._tied, sizes * self._needs.retrieved, self._top())

    def _next_tile(self, start: int, active: int, *, counting: bool) -> slice:
        """A narrow tile lets queries leave sooner, and each tile costs a top list some work."""
        first, widest, _ = self._tiling
        visited = start - self._job.items.start
        width = max(visited // (2 if counting else 1) // first, 1) * first
        if counting and visited > first and active > 0.95 * len(self._vectors):
            width = widest  # nobody is leaving
        end = min(self._job.items.stop, self._route.much_shorter(start))
        stop = start + min(width, widest)
        return slice(start, stop if stop + (stop - start) // 4 < end else end)

    def _product(self, rows: Array, right: Any) -> Block:
        if self._route.device:
            return devices.product(self._left[self._route.send(rows)], right)
        if len(self._buffer) < (size := len(rows) * len(right)):
            self._buffer = np.empty(size, right.dtype)
        out = self._buffer[:size].reshape(len(rows), -1)
        return Block(np.matmul(self._left.take(rows, axis=0), right.T, out=out))

    def _count(self, tile: _Tile, pairs: Array) -> None:
        rows, scores, cutoff = self._job.rows[pairs], self._judged[pairs], self._needs.cutoff
        in_tile, items = tile.rows.searchsorted(rows), self._route.order[tile.places]
        # Without signs nothing cancels, and so the many scores of 0 are exact.
        margins = self._margins[rows] if self._signed else rounding(self._vectors, scores)
        above, near = tile.block.count(in_tile, scores, cutoff, margins)
        self._above[pairs] += above
        close = np.flatnonzero((near > 0) & (self._above[pairs] < (cutoff or np.inf)))
        sure = (margins[close] == 0) | (near[close] == self._copies(tile, pairs[close]))
        self._tied[pairs[close[sure]]] += near[close[sure]]
        doubtful = close[~sure]
        # A few at a time, since ties can make any number of cells doubtful.
        ends = np.flatnonzero(np.diff(np.cumsum(near[doubtful]) // _DOUBTS_AT_ONCE)) + 1
        for some in filter(len, np.split(doubtful, ends)):
            own, margin = scores[some], margins[some]
            at, columns = tile.block.between(in_tile[some], own - margin, own + margin)
            exact = self._exact(rows[some][at], items[columns])
            self._above[pairs[some]] += np.bincount(at[exact > own[at]], minlength=len(own))
            self._tied[pairs[some]] += np.bincount(at[exact == own[at]], minlength=len(own))

    def _copies(self, tile: _Tile, pairs: Array) -> Array:
        """How often the tile holds each pair's very vector, on an item that is not excluded."""
        items, route, twin = self._job.judged[pairs], self._route, self._route.twin
        if twin is None or not len(pairs):
            places = route.place[items]
            return np.asarray((places >= tile.places.start) & (places < tile.places.stop))
        gone = tile.removed[0] * len(twin) + twin[route.order[tile.removed[1]]]
        held = _occurrences(twin[items], twin[route.order[tile.places]])
        return np.asarray(
            held - _occurrences(self._job.rows[pairs] * len(twin) + twin[items], gone)
        )

    def _list(self, tile: _Tile, rows: Array, slots: slice) -> None:
        k, margins, twin = self._needs.k, self._margins[rows], self._route.twin
        block = tile.block.part(tile.rows.searchsorted(rows))
        self._leaders[slots] = leaders = block.leaders(k, margins, self._leaders[slots])
        self._floor[rows] = floor = type(block)(leaders).floor(k)
        at, columns, scores = block.reaching(floor - margins)
        found = Top(rows[at], self._route.order[tile.places][columns], scores + margins[at])
        if (crowded := np.bincount(at, minlength=len(rows)) > crowd(k)).any():
            # Ties would otherwise pile up without bound.
            loose = np.flatnonzero((crowded & (margins > 0))[at])
            items, size = found.item[loose], len(self._route.order)
            codes, keys = pd.factorize(
                found.query[loose] * size + (items if twin is None else twin[items])
            )
            found.score[loose] = self._exact(*np.divmod(keys, size))[codes]
            found = thinned(found, k, self._needs.priority)
        self._contenders.append(found)

    def _top(self) -> Top:
        parts = [top.where(top.score >= self._floor[top.query]) for top in self._contenders]
        exact = [top._replace(score=self._exact(top.query, top.item)) for top in parts]
        return best(exact, self._needs.k, self._needs.priority) if parts else NOTHING

    def _exact(self, rows: Array, items: Array) -> Array:
        return exact_scores(self._vectors, self._route.items, rows, items)


def _where(mask: Array, rows: Array, places: Array) -> tuple[Array, Array]:
    at = np.flatnonzero(mask)  # faster than the mask itself, twice
    return rows[at], places[at]


def _occurrences(wanted: Array, among: Array) -> Array:
    among = np.sort(among)
    found: Array = among.searchsorted(wanted, "right") - among.searchsorted(wanted)
    return found
