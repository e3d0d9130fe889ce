"""The judged pairs of a sweep: the items above and tied with each, added up over the tiles."""

import numpy as np

from heldout.helpers.arrays import Array
from heldout.ranking.blocks import Block
from heldout.ranking.jobs import Job
from heldout.ranking.sweep.sifting import sift
from heldout.ranking.sweep.tiles import Tile, inside, share_of
from heldout.ranking.vectors import Route, exact_scores, rounding

_DOUBTS_AT_ONCE = 1 << 18


class Places:
    def __init__(self, route: Route, vectors: Array, job: Job, cutoff: int | None) -> None:
        self._route, self._vectors, self._cutoff = route, vectors, cutoff
        self._rows, self._items = job.rows, job.judged
        self._scores = exact_scores(vectors, route.items, job.rows, job.judged)
        self._signed = route.signed or vectors.min() < 0
        self.above, self.tied = np.zeros((2, len(job.rows)), np.int64)
        self._open = np.arange(len(job.rows))
        self._doubts: list[tuple[Array, Array]] = []
        self._doubted = 0

    @property
    def rows(self) -> Array:
        """The row of each pair that is not settled."""
        rows: Array = self._rows[self._open]
        return rows

    def close_below(self, floors: Array) -> None:
        """Settle the pairs under a score that the cutoff's number of their row's items reach."""
        self.above[below := self._scores < floors[self._rows]] = self._cutoff or 0
        self._open = np.flatnonzero(~below)

    def close_beyond(self, reach: Array) -> None:
        within = self.above[self._open] < (self._cutoff or np.inf)
        self._open = self._open[within & (self._scores[self._open] <= reach[self.rows])]

    def arrange(self, slots: Array) -> None:
        self._open = self._open[np.argsort(slots[self.rows], kind="stable")]

    def begin(self, tile: Tile) -> None:
        rows, scores = self.rows, self._scores[self._open]
        margins = tile.margins[rows]
        if not self._signed:  # nothing cancels, and so the many scores of 0 are exact
            margins = np.minimum(margins, rounding(self._vectors, scores))
        self._tile, self._slots = tile, tile.slots[rows]
        self._thresholds = np.stack([scores, margins, tile.reach[rows].astype(scores.dtype)])
        self._room = (self._cutoff or np.inf) - self.above[self._open]
        #: Up to this many scores near a pair's are known to tie with it.
        self._known = np.where(margins > 0, self._copies(), len(tile.items))
        self._above, self._near = np.zeros((2, len(rows)), np.int64)

    def add(self, block: Block, part: slice) -> None:
        own = share_of(part, self._slots)
        if own.start == own.stop:
            return
        scores, margins, reach = self._thresholds[:, own]
        found = sift(block, self._slots[own] - part.start, scores, margins, reach, self._cutoff)
        self._above[own], self._near[own] = found.above, found.near
        doubtful = np.flatnonzero((found.near > self._known[own]) & (found.above < self._room[own]))
        while len(doubtful):
            # A few at a time, since ties can make any number of cells doubtful.
            few = found.near[doubtful].cumsum().searchsorted(_DOUBTS_AT_ONCE) + 1
            some, doubtful = doubtful[:few], doubtful[few:]
            at, columns = found.cells(some)
            self._near[own][some] = 0
            self._doubts.append((self._open[own][some][at], columns))
            self._doubted += len(at)
            if self._doubted >= _DOUBTS_AT_ONCE:
                self._decide()

    def end(self) -> None:
        self.above[self._open] += self._above
        self.tied[self._open] += self._near * (self._above < self._room)
        if self._doubts:
            self._decide()

    def _decide(self) -> None:
        pairs, columns = map(np.concatenate, zip(*self._doubts, strict=True))
        rows, items, own = self._rows[pairs], self._tile.items[columns], self._scores[pairs]
        exact = exact_scores(self._vectors, self._route.items, rows, items)
        self.above += np.bincount(pairs[exact > own], minlength=len(self.above))
        self.tied += np.bincount(pairs[exact == own], minlength=len(self.tied))
        self._doubts, self._doubted = [], 0

    def _copies(self) -> Array:
        """How often the tile holds each pair's very vector, on an item that is not excluded."""
        items, route, tile = self._items[self._open], self._route, self._tile
        copies = inside(route.place[items], tile.span).astype(int)
        if (twin := route.twin) is not None and len(shared := np.flatnonzero(route.copied[items])):
            first, rows = twin[items[shared]], self.rows[shared]
            barred = tile.removed[0] * len(twin) + twin[route.order[tile.removed[1]]]
            held = _occurrences(first, twin[tile.items])
            copies[shared] = held - _occurrences(rows * len(twin) + first, barred)
        return copies


def _occurrences(wanted: Array, among: Array) -> Array:
    among = np.sort(among)
    found: Array = among.searchsorted(wanted, "right") - among.searchsorted(wanted)
    return found
