"""The top lists of a sweep: the cells that may be in each, gathered over the tiles."""

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array
from heldout.ranking.blocks import Block
from heldout.ranking.counting import groups_for
from heldout.ranking.jobs import Wanted
from heldout.ranking.sweep.tiles import Tile, share_of
from heldout.ranking.top import NOTHING, Top, best, crowd, thinned
from heldout.ranking.vectors import Route, exact_scores


class Lists:
    def __init__(self, route: Route, vectors: Array, rows: Array, needs: Wanted) -> None:
        self._route, self._vectors, self._needs = route, vectors, needs
        #: The rows whose lists are not complete.
        self.rows = rows
        #: For each row, a score that its k best are known to reach.
        self.floor = np.full(len(vectors), -np.inf, vectors.dtype)
        self._contenders: list[Top] = []
        width = needs.k if route.device else groups_for(needs.k)
        self._leaders = route.send(np.full((len(rows), width), -np.inf, vectors.dtype))

    def close_beyond(self, reach: Array) -> None:
        if not (still_open := self.floor[self.rows] <= reach[self.rows]).all():
            self.rows, self._leaders = self.rows[still_open], self._leaders[still_open]

    def arrange(self, slots: Array) -> None:
        self.rows = self.rows[np.argsort(slots[self.rows])]

    def begin(self, tile: Tile) -> None:
        self._tile, self._slots = tile, tile.slots[self.rows]

    def add(self, block: Block, part: slice) -> None:
        own = share_of(part, self._slots)
        if own.start == own.stop:
            return
        k, rows, twin = self._needs.k, self.rows[own], self._route.twin
        block, margins = block.part(self._slots[own] - part.start), self._tile.margins[rows]
        self._leaders[own] = leaders = block.leaders(k, margins, self._leaders[own])
        self.floor[rows] = floor = np.maximum(type(block)(leaders).floor(k), self.floor[rows])
        at, columns, scores = block.reaching(floor - margins)
        found = Top(rows[at], self._tile.items[columns], scores + margins[at])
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

    def top(self) -> Top:
        parts = [top.where(top.score >= self.floor[top.query]) for top in self._contenders]
        exact = [top._replace(score=self._exact(top.query, top.item)) for top in parts]
        return best(exact, self._needs.k, self._needs.priority) if parts else NOTHING

    def _exact(self, rows: Array, items: Array) -> Array:
        return exact_scores(self._vectors, self._route.items, rows, items)
