"""Where each judged item landed: all that any accuracy metric needs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from heldout.helpers.arrays import Array


class Found(NamedTuple):
    """The retrieved relevant items, best first within each query, with their tie groups."""

    query: Array
    above: Array
    tied: Array
    #: The relevant items, and the judged non-relevant ones, above this item and in its tie group.
    relevant_above: Array
    relevant_tied: Array
    irrelevant_above: Array
    irrelevant_tied: Array


@dataclass(frozen=True, eq=False)
class Positions:
    """One entry per judged (query, item) pair, in any order."""

    n_queries: int
    query: Array
    grade: Array
    relevant: Array
    #: How many items score above the pair's item.
    above: Array
    #: How many score the same, itself included; 0 if it was not retrieved.
    tied: Array
    #: For each query, the number of items retrieved, if a metric needs lengths.
    retrieved: Array | None = None
    #: Likewise, the number of items that it could rank and that are not relevant.
    others: Array | None = None
    #: All of the pairs, if these are only some, and the cutoff that these are within.
    whole: "Positions | None" = None
    cutoff: int | None = None

    def within(self, cutoff: int) -> "Positions":
        """The pairs that can be in the top `cutoff`: enough for any metric cut within it."""
        return replace(self.only((self.tied > 0) & (self.above < cutoff)), cutoff=cutoff)

    def only(self, mask: Array) -> "Positions":
        pairs, keep = ("query", "grade", "relevant", "above", "tied"), np.flatnonzero(mask)
        kept = {name: getattr(self, name)[keep] for name in pairs}
        return replace(self, **kept, whole=self.whole or self)

    def total(self, query: Array, values: Array) -> Array:
        """Sum values by query."""
        return np.bincount(query, values, self.n_queries).astype(float, copy=False)

    @cached_property
    def n_relevant(self) -> Array:
        return self.whole.n_relevant if self.whole else self.total(self.query, self.relevant)

    @cached_property
    def irrelevant(self) -> Array:
        """Judged and not relevant. As in trec_eval, a negative grade is neither."""
        mask: Array = ~self.relevant & (self.grade >= 0)
        return mask

    @cached_property
    def found(self) -> Found:
        order, query_start, group_start, group_stop = self._tie_groups
        keep = self.relevant[order]
        counts = []
        for mask in (self.relevant, self.irrelevant):
            before = np.concatenate([[0], np.cumsum(mask[order])])
            counts.append((before[group_start] - before[query_start])[keep])
            counts.append((before[group_stop] - before[group_start])[keep])
        return Found(*(x[order[keep]] for x in (self.query, self.above, self.tied)), *counts)

    @cached_property
    def ideal(self) -> "Positions":
        """The best order of the items with a positive grade, for queries that have a pair here."""
        whole = self.whole or self
        present = np.bincount(self.query, minlength=self.n_queries) > 0
        order = np.flatnonzero((whole.grade > 0) & present[whole.query])
        order = order[np.lexsort((-whole.grade[order], whole.query[order]))]
        query, grade, relevant = (x[order] for x in (whole.query, whole.grade, whole.relevant))
        above = np.arange(len(order)) - _runs(query)[0]
        best = Positions(self.n_queries, query, grade, relevant, above, np.ones_like(above))
        return best.within(self.cutoff) if self.cutoff else best

    def untied(self, *, best: bool) -> "Positions":
        """The ranking in which every tie falls for, or against, the relevant items."""
        order, _, start, stop = self._tie_groups
        order = order[np.lexsort((-self.grade[order], start))]
        place = np.arange(len(order)) - start
        above = self.above.copy()
        if best:
            # Judged items that gain nothing go last, behind the unjudged ones.
            above[order] += place + (self.grade[order] <= 0) * (self.tied[order] - (stop - start))
        else:
            above[order] += self.tied[order] - 1 - place
        return replace(self, above=above, tied=np.minimum(self.tied, 1))

    @cached_property
    def _tie_groups(self) -> tuple[Array, Array, Array, Array]:
        """The retrieved pairs in rank order, and where each one's query and tie group lie."""
        order = np.flatnonzero(self.tied > 0)
        keys = self.query[order].astype(np.int64) * (self.above.max(initial=0) + 1)
        keys += self.above[order]
        by_rank = np.argsort(keys, kind="stable")
        order = order[by_rank]
        return order, _runs(self.query[order])[0], *_runs(keys[by_rank])


def _runs(keys: Array) -> tuple[Array, Array]:
    """For each element of a sorted array, the start and the stop of its run of equal elements."""
    bounds = np.append(np.flatnonzero(np.diff(keys, prepend=-1)), len(keys))
    sizes = np.diff(bounds)
    return np.repeat(bounds[:-1], sizes), np.repeat(bounds[1:], sizes)
