"""The arithmetic of `Fuse`."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from heldout.adapters.composite import PartsSource
from heldout.errors import RankerError
from heldout.helpers.arrays import Array, places_in_row, row_numbers, spans
from heldout.ranking import Ranking, counting
from heldout.ranking.blocks import Block, ListBlock, with_values
from heldout.ranking.jobs import Job, Wanted, place_in
from heldout.ranking.sources import BlockSource
from heldout.task import Queries

# Sums of the same shares in another order differ in their last bits, and must still tie.
_DECIMALS = 13
_CELLS_IN_CACHE = 1 << 16
# With more pairs than this for a query, placing them in each part costs as much as it can save.
_FEW_PAIRS = 4


class _Fusion(PartsSource):
    def __init__(self, parts: Sequence[BlockSource], weights: Array) -> None:
        super().__init__(*parts)
        self._weights = weights

    @abstractmethod
    def _shares(self, scores: Array) -> Array:
        """Each item's share from one part's table of scores, and 0 if it is not retrieved."""

    def scored(self, queries: Queries, prepared: Any) -> Block:
        fused = self._fused(self._tables(queries, prepared))
        if (candidates := queries.candidates) is None:
            return Block(fused)
        cells = row_numbers(candidates.indptr), places_in_row(candidates.indptr)
        return ListBlock(with_values(candidates, fused[cells]))

    def _tables(self, queries: Queries, prepared: Any) -> list[Array]:
        """Each part's scores, with a column for each item or else for each candidate."""
        blocks = [part.scored(queries, own) for part, own in zip(self.parts, prepared, strict=True)]
        return [block.dense() if queries.candidates is None else block.scores for block in blocks]

    def _fused(self, tables: list[Array]) -> Array:
        fused: Array = np.empty(tables[0].shape)
        for span in spans(len(fused), _CELLS_IN_CACHE // fused.shape[1]):
            total = self._total([self._shares(table[span]) for table in tables])
            total[np.logical_and.reduce([table[span] == -np.inf for table in tables])] = -np.inf
            fused[span] = total
        return fused

    def _total(self, shares: Sequence[Array]) -> Array:
        total: Array = reduce(np.add, map(np.multiply, self._weights, shares))
        return total.round(_DECIMALS, out=total)


class ScoreFusion(_Fusion):
    def __init__(self, parts: Sequence[BlockSource], weights: Array, name: str) -> None:
        super().__init__(parts, weights)
        self._name = name

    def _shares(self, scores: Array) -> Array:
        found = scores > -np.inf
        high = scores.max(axis=1, keepdims=True).astype(float)
        if high.max() == np.inf:
            raise RankerError(f"{self._name} cannot scale an infinite score. Use method='rrf'.")
        low = scores.min(axis=1, keepdims=True, where=found, initial=np.inf).astype(float)
        level = (high <= low).ravel()
        low[level], high[level] = 0, 1
        shares: Array = scores - low
        shares /= high - low
        shares[level] = found[level]
        return np.maximum(shares, 0, out=shares)


class RankFusion(_Fusion):
    """Only items near the top of some part can reach the fused top, so only they get a score."""

    def __init__(self, parts: Sequence[BlockSource], weights: Array, k: float) -> None:
        super().__init__(parts, weights)
        self._k = k
        self._reciprocals = 1 / (k + np.arange(1.0, self.n_items + 2))
        self._sums = np.append(0, np.cumsum(self._reciprocals, dtype=np.longdouble))

    def place(self, job: Job, needs: Wanted) -> Ranking:
        depth = max(needs.k, needs.cutoff or self.n_items * (len(job.rows) > 0), 1)
        # Past this rank in every part, an item has less than the heaviest part gives its `depth`.
        reach = int(self._weights.sum() * (self._k + depth) - self._k) + 1
        if job.queries.candidates is not None or 4 * len(self.parts) * reach > self.n_items:
            return super().place(job, needs)
        tables = self._tables(job.queries, job.prepared)
        wanted = np.zeros(len(job.queries), bool)
        wanted[job.listed] = True
        if not wanted.all():
            wanted[self._hopeful(tables, job, needs, depth)] = True
        rows = np.flatnonzero(wanted)
        at, items, scores = self._contenders(
            [Block(x).part(rows).scores for x in tables], depth, reach
        )
        lists = csr_matrix((scores, (rows[at], items)), tables[0].shape)
        ranking = place_in(ListBlock(lists), job, needs)
        if needs.retrieved:
            return ranking._replace(retrieved=Block(reduce(np.maximum, tables)).retrieved())
        return ranking

    def _hopeful(self, tables: list[Array], job: Job, needs: Wanted, depth: int) -> Array:
        """The rows with a pair that may be within the depth. Counting shows that most are not."""
        if needs.pairs_per_query > _FEW_PAIRS:
            return job.rows
        counts = [counting.count(x, job.rows, x[job.rows, job.judged]) for x in tables]
        totals = self._total([self._share(*found) for found in counts])
        heaviest = tables[self._weights.argmax()]
        floor = counting.score_floor(heaviest, depth)
        leading = np.add(*counting.count(heaviest, np.arange(len(heaviest)), floor))
        least = np.where(leading > 0, self._reciprocals[leading - 1], 0).round(_DECIMALS)
        hopeful: Array = job.rows[totals >= least[job.rows]]
        return hopeful

    def _contenders(
        self, tables: list[Array], depth: int, reach: int
    ) -> tuple[Array, Array, Array]:
        """Row, item and fused score of at least each row's best `depth`, and all that tie them."""
        ordered = [np.sort(table) for table in tables]
        edges = [table[:, -reach - 1] for table in ordered]
        leads = map(partial(counting.compared, np.greater), tables, edges)
        rows, items = counting.cells(reduce(np.logical_or, leads))
        shares = []
        for table, order, edge in zip(tables, ordered, edges, strict=True):
            values = np.column_stack([edge, counting.padded(rows, table[rows, items], len(edge))])
            shares.append(self._shares_among(order, values))
        totals = self._total(shares)
        # No other item can score more than the edges do. Ties may leave too few above that.
        others, totals = totals[:, 0], totals[:, 1:]
        unsure = (others > 0) & ((totals > others[:, None]).sum(axis=1) < depth)
        scores = totals[
            rows, np.arange(len(rows)) - rows.searchsorted(np.arange(len(totals)))[rows]
        ]
        found = rows[~unsure[rows]], items[~unsure[rows]], scores[~unsure[rows]]
        if not unsure.any():
            return found
        whole = Block(self._fused([table[unsure] for table in tables]))
        at, items, scores = whole.reaching(whole.floor(depth))
        more = np.flatnonzero(unsure)[at], items, scores
        rows, items, scores = map(np.concatenate, zip(found, more, strict=True))
        return rows, items, scores

    def _shares_among(self, ordered: Array, values: Array) -> Array:
        """The shares of some values of each row, given the whole row in order."""
        # Searching in order is several times as fast.
        order = np.argsort(values)
        rising = np.take_along_axis(values, order, 1)
        below, not_above = np.empty((2, *values.shape), int)
        for n, (row, some) in enumerate(zip(ordered, rising, strict=True)):
            below[n], not_above[n] = row.searchsorted(some), row.searchsorted(some, "right")
        shares = np.empty(values.shape)
        found = self._share(self.n_items - not_above, (not_above - below) * (rising > -np.inf))
        np.put_along_axis(shares, order, found, 1)
        return shares

    def _shares(self, scores: Array) -> Array:
        shares = np.zeros(scores.shape)
        for share, row in zip(shares, scores, strict=True):
            items = np.flatnonzero(row > -np.inf)
            items = items[np.argsort(-row[items])]
            ordered = row[items]
            starts = np.flatnonzero(np.append(len(items) > 0, ordered[1:] != ordered[:-1]))
            sizes = np.diff(starts, append=len(items))
            share[items] = np.repeat(self._share(starts, sizes), sizes)
        return shares

    def _share(self, above: Array, tied: Array) -> Array:
        """The mean of `1 / (k + rank)` over a tie group's ranks; 0 for no group."""
        shares: Array = self._reciprocals[above] * (tied > 0)
        several = np.flatnonzero(tied > 1)
        above, tied = above.ravel()[several], tied.ravel()[several]
        shares.ravel()[several] = (self._sums[above + tied] - self._sums[above]) / tied
        return shares
