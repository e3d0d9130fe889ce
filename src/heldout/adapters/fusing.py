"""The arithmetic of `Fuse`."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from heldout.adapters.composite import PartsSource
from heldout.errors import RankerError
from heldout.helpers.arrays import Array, binary_matrix, places_in_row, row_numbers, spans
from heldout.ranking import Ranking
from heldout.ranking.blocks import Block, ListBlock, entries, with_values
from heldout.ranking.jobs import Job, Wanted, in_batches, place_in, place_some
from heldout.ranking.sources import BlockSource
from heldout.ranking.top import joined, top_of
from heldout.task import Queries

# Sums of the same shares in another order differ in their last bits, and must still tie.
_DECIMALS = 13
_CELLS_IN_CACHE = 1 << 16
_CONTENDERS_AT_ONCE = 1 << 17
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
        blocks = self._blocks(queries, prepared)
        if (candidates := queries.candidates) is None:
            return Block(self._fused([block.dense() for block in blocks]))
        fused = self._fused([block.scores for block in blocks])
        cells = row_numbers(candidates.indptr), places_in_row(candidates.indptr)
        return ListBlock(with_values(candidates, fused[cells]))

    def _blocks(self, queries: Queries, prepared: Any) -> list[Block]:
        return [part.scored(queries, own) for part, own in zip(self.parts, prepared, strict=True)]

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

    def __init__(
        self, parts: Sequence[BlockSource], weights: Array, k: float, priority: Array
    ) -> None:
        super().__init__(parts, weights)
        self._k, self._priority = k, priority
        self._reciprocals = 1 / (k + np.arange(1.0, self.n_items + 2))
        self._sums = np.append(0, np.cumsum(self._reciprocals, dtype=np.longdouble))

    def place(self, job: Job, needs: Wanted) -> Ranking:
        depth = max(needs.k, needs.cutoff or self.n_items * (len(job.rows) > 0), 1)
        # Past this rank in every part, an item has less than the heaviest part gives its `depth`.
        reach = int(self._weights.sum() * (self._k + depth) - self._k) + 1
        in_full = partial(super().place, needs=needs)
        if job.queries.candidates is not None or 4 * len(self.parts) * reach > self.n_items:
            return in_full(job)

        def height() -> int:
            tallest = min(part.block_height(job.queries) for part in self.parts)
            light = min(tallest, _CONTENDERS_AT_ONCE // reach + 1)
            return self.batch_size(job.queries) if needs.retrieved else light

        def place(batch: Job) -> Ranking:
            blocks = self._blocks(batch.queries, batch.prepared)
            lists, unsure = self._contenders(
                blocks, self._wanted(blocks, batch, depth), depth, reach
            )
            found = place_in(ListBlock(lists), batch, needs)
            if needs.retrieved:
                union = Block(reduce(np.maximum, (block.dense() for block in blocks)))
                found = found._replace(retrieved=union.retrieved())
            return place_some(batch, unsure, in_full, found)

        return in_batches(job, height, place)

    def _wanted(self, blocks: list[Block], job: Job, depth: int) -> Array:
        """A mask of the rows with a list, or a pair that may be within the depth. Few have."""
        rows, size = job.rows, len(job.queries)
        if len(job.listed) == size or len(rows) > _FEW_PAIRS * size:
            return job.needing_scores(np.ones(len(rows), bool))
        counts = [x.count(rows, x.scores_of(rows, job.judged), None) for x in blocks]
        totals = self._total([self._share(*found) for found in counts])
        # In the worst case, all above a pair from the depth on are one tie group.
        start = np.full(len(rows), depth - 1)
        shares = [self._share(start, (above - start).clip(0)) for above, _ in counts]
        least = (self._weights[:, None] * shares).max(axis=0).round(_DECIMALS)
        return job.needing_scores(totals >= least)

    def _contenders(
        self, blocks: list[Block], wanted: Array, depth: int, reach: int
    ) -> tuple[csr_matrix, Array]:
        """The fused scores of the parts' top items, and the rows where others may be better."""
        shape, asked = (len(wanted), self.n_items), np.flatnonzero(wanted)
        tops = [top_of(block, asked, reach, self._priority) for block in blocks]
        lists = binary_matrix(*joined(tops)[:2], shape)
        rows, items = entries(lists)
        shares, edges = [], np.zeros((len(blocks), len(wanted)))
        for block, top, edge in zip(blocks, tops, edges, strict=True):
            scores = block.scores_of(rows, items)
            shares.append(self._share(*block.count(rows, scores, None)))
            full = np.bincount(top.query, minlength=len(wanted)) == reach
            last = np.full(len(wanted), np.nan, scores.dtype)
            last[full] = top.score[top.rank == reach]
            at_edge = np.flatnonzero(scores == last[rows])
            edge[rows[at_edge]] = shares[-1][at_edge]
        # No other item can score more than the edges do. Ties may leave too few above that.
        totals, others = self._total(shares), self._total(list(edges))
        enough = np.bincount(rows[totals > others[rows]], minlength=len(wanted)) >= depth
        return with_values(lists, totals), (others > 0) & ~enough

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
