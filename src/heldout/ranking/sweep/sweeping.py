"""One job's way along the route."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from heldout.helpers.arrays import Array, spans
from heldout.ranking import device as devices
from heldout.ranking.blocks import Block, entries
from heldout.ranking.jobs import Job, Ranking, Wanted
from heldout.ranking.sweep.lists import Lists
from heldout.ranking.sweep.places import Places
from heldout.ranking.sweep.screening import Screen
from heldout.ranking.sweep.tiles import Tile, Tiling, inside, share_of, slots_of
from heldout.ranking.vectors import Route, by_rows, is_whole, lengths_of, rounding


class Sweep:
    def __init__(self, route: Route, tiling: Tiling, job: Job, needs: Wanted) -> None:
        self._route, self._tiling, self._job, self._needs = route, tiling, job, needs
        self._vectors = vectors = by_rows(job.prepared)
        self._lengths = lengths_of(vectors)
        self._whole = route.whole and is_whole(vectors)
        self._places = Places(route, vectors, job, needs.cutoff)
        self._lists = Lists(route, vectors, job.listed, needs)
        self._left = route.send(vectors)
        self._buffer = np.empty(0 if route.device else tiling.cells, vectors.dtype)

    def run(self, screen: Screen | None) -> Ranking:
        places, lists, excluded = self._places, self._lists, self._job.queries.excluded
        if screen:
            lists.floor = screen.floors(self._vectors, self._lengths, excluded)
            places.close_below(lists.floor)
        for tile, rows in self._tiles():
            places.begin(tile)
            lists.begin(tile)
            for block, part in self._blocks(tile, rows):
                places.add(block, part)
                lists.add(block, part)
            places.end()
        return Ranking(places.above, places.tied, self._sizes(), lists.top())

    def _tiles(self) -> Iterator[tuple[Tile, Array]]:
        """Each tile with the rows that still need it, until none does."""
        route, places, lists = self._route, self._places, self._lists
        start, stop = self._job.items.start, self._job.items.stop
        at_first = len(rows := self._arranged())
        at, items = entries(self._job.queries.excluded[rows])
        owners, barred = rows[at], route.place[items]
        while start < stop:
            reach, margins = self._bounds_from(start)
            places.close_beyond(reach)
            lists.close_beyond(reach)
            wanted, judged = np.zeros(len(reach), bool), places.rows
            wanted[judged] = wanted[lists.rows] = True
            if not len(rows := rows[wanted[rows]]):
                return
            span = self._next_span(start, len(rows) / at_first, len(judged) > len(lists.rows))
            here = np.flatnonzero(inside(barred, span))
            here = here[wanted[owners[here]]]
            slots, removed = slots_of(rows, len(reach)), (owners[here], barred[here])
            yield Tile(span, route.order[span], slots, reach, margins, removed), rows
            start = span.stop

    def _arranged(self) -> Array:
        """The rows with work. Like work shares a block: first lists, then the most pairs."""
        work = np.bincount(self._places.rows, minlength=len(self._vectors))
        work[self._lists.rows] += work.max() + 1
        rows = np.argsort(-work, kind="stable")
        slots = slots_of(rows, len(rows))
        self._places.arrange(slots)
        self._lists.arrange(slots)
        return rows[: np.count_nonzero(work)]

    def _bounds_from(self, place: int) -> tuple[Array, Array]:
        greatest = self._lengths * self._route.longest[place]
        margins = rounding(self._vectors, greatest)
        reach = greatest + 2 * margins
        if self._whole:  # sums of small whole numbers are exact
            margins[reach < 2 ** np.finfo(self._vectors.dtype).nmant] = 0
        return reach, margins

    def _next_span(self, start: int, staying: float, counting: bool) -> slice:
        """A narrow tile lets queries leave sooner, and each tile costs a top list some work."""
        first, widest, _ = self._tiling
        visited = start - self._job.items.start
        width = max(visited // (2 if counting else 1) // first, 1) * first
        if counting and visited > first and staying > 0.95:
            width *= 4  # nobody is leaving
        end = min(self._job.items.stop, self._route.much_shorter(start))
        stop = start + min(width, widest)
        return slice(start, stop if stop + (stop - start) // 4 < end else end)

    def _blocks(self, tile: Tile, rows: Array) -> Iterator[tuple[Block, slice]]:
        right = self._route.vectors(tile.span)
        slots, columns = tile.slots[tile.removed[0]], tile.removed[1] - tile.span.start
        parts = -(-len(rows) * len(right) // self._tiling.cells)
        for part in spans(len(rows), -(-len(rows) // parts)):
            block, removed = self._product(rows[part], right), share_of(part, slots)
            block.remove(slots[removed] - part.start, columns[removed])
            yield block, part

    def _product(self, rows: Array, right: Any) -> Block:
        if self._route.device:
            return devices.product(self._left[self._route.send(rows)], right)
        if len(self._buffer) < (size := len(rows) * len(right)):
            self._buffer = np.empty(size, right.dtype)
        out = self._buffer[:size].reshape(len(rows), -1)
        return Block(np.matmul(self._left.take(rows, axis=0), right.T, out=out))

    def _sizes(self) -> Array:
        span, sizes = self._job.items, np.zeros(len(self._vectors), int)
        if self._needs.retrieved:
            rows, items = entries(self._job.queries.excluded)
            barred = rows[inside(self._route.place[items], span)]
            sizes += span.stop - span.start - np.bincount(barred, minlength=len(sizes))
        return sizes
