"""Each way into the interface, turned into blocks of scores."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from heldout.errors import RankerError
from heldout.helpers.arrays import Array, Sparse, row_numbers, spans
from heldout.ranking.blocks import CELLS, Block, ListBlock, entries, with_values, without
from heldout.ranking.checks import batch_name, float_type, mislabelled, numbers, refuse_nan
from heldout.ranking.device import DeviceBlock, counts_in_place
from heldout.ranking.interface import PairScorer, Scorer
from heldout.ranking.jobs import Job, Needs, Ranking, place_in
from heldout.task import Queries

_PAIRS_AT_ONCE = 1 << 18
# Above this share of filled cells, spreading a sparse block out is faster than sorting its rows.
_DENSE_ENOUGH = 1 / 16


class BlockSource:
    """Makes blocks from a fitted ranker, and places in them. Write `block`, or else `scored`."""

    #: Whether jobs may run on several threads at once.
    threads: bool

    def __init__(self, n_items: int) -> None:
        self.n_items = n_items

    def block(self, queries: Queries) -> Block:
        """The scores of one batch against the whole catalogue, or its candidates."""
        raise NotImplementedError

    def prepare(self, queries: Queries) -> Any:
        """What must be computed for all queries, in the caller's thread, before any is scored."""
        return None

    def scored(self, queries: Queries, prepared: Any) -> Block:
        """The scores of one batch, with only its candidates and without its excluded items."""
        # The ranker gets its own copy of the batch, so that nothing it does can alter the masks.
        return masked(self.block(queries[:]), queries)

    def batch_size(self, queries: Queries) -> int:
        return min(max(2 * CELLS // self.n_items, 4), 1024)

    def plan(self, queries: Queries, prepared: Any, needs: Needs) -> tuple[int, int]:
        """Get ready to `place`, and say how many queries and items a job should cover."""
        return self.batch_size(queries), self.n_items

    def for_jobs(self) -> "BlockSource":
        """What `place` needs, without what only this process needs."""
        return self

    def place(self, job: Job, needs: Needs) -> Ranking:
        return place_in(self.scored(job.queries, job.prepared), job, needs)


def masked(block: Block, queries: Queries) -> Block:
    """The block with only the queries' candidates, and without their excluded items."""
    if (candidates := queries.candidates) is not None and not block.holds_just(candidates):
        block = ListBlock(with_values(candidates, block.scores_of(*entries(candidates))))
    block.remove(*entries(queries.excluded))
    return block


class ScorerSource(BlockSource):
    def __init__(self, ranker: Scorer, ids: pd.Index) -> None:
        super().__init__(len(ids))
        self._ids = ids
        self.ranker = ranker
        self.threads = ranker.thread_safe

    def block(self, queries: Queries) -> Block:
        shape = (len(queries), self.n_items)
        # The ranker may change its batch, but not this view of it.
        candidates = queries[:].candidates
        given = self.ranker.score(queries)
        if counts_in_place(given) and given.shape == shape and not given.isnan().any():
            exact = given.detach().float() if given.element_size() < 4 else given.detach()
            return DeviceBlock(exact.clone() if exact.is_floating_point() else exact.double())
        scores = numbers(self.ranker, "score", given, shape, queries)
        if isinstance(given, pd.DataFrame) and mislabelled(given.columns, self._ids):
            raise RankerError(
                f"{self.ranker}.score returned a table whose columns are not corpus.ids, in that "
                f"order, for {batch_name(queries)}."
            )
        if scipy.sparse.issparse(scores):
            scores = scipy.sparse.csr_matrix(scores, dtype=float_type(scores))
            refuse_nan(self.ranker, scores.data, queries, scores.indptr)
            return sparse_block(scores)
        if candidates is not None:
            scores = scores[entries(candidates)].astype(float_type(scores))
            refuse_nan(self.ranker, scores, queries, candidates.indptr)
            return ListBlock(with_values(candidates, scores))
        # A copy, since masking writes into it and the ranker may have returned its own array.
        scores = np.array(scores, float_type(scores), order="C")
        refuse_nan(self.ranker, scores, queries)
        return Block(scores)


def sparse_block(scores: Sparse) -> Block:
    if scores.nnz < _DENSE_ENOUGH * scores.shape[0] * scores.shape[1]:
        scores = scores.copy()
        scores.sum_duplicates()
        return ListBlock(scores)
    dense = scores.toarray()
    if np.count_nonzero(absent := dense == 0) != dense.size - scores.nnz:
        # Some zeros are stored, and so retrieved.
        absent = ~with_values(scores, np.ones(scores.nnz, bool)).toarray()
    return Block(without(dense, absent))


class PairSource(BlockSource):
    def __init__(self, ranker: PairScorer, n_items: int) -> None:
        super().__init__(n_items)
        self.ranker = ranker
        self.threads = ranker.thread_safe

    def batch_size(self, queries: Queries) -> int:
        candidates = queries.candidates
        width = self.n_items if candidates is None else np.diff(candidates.indptr).max(initial=1)
        return min(max(_PAIRS_AT_ONCE // int(width), 1), 1024)

    def block(self, queries: Queries) -> Block:
        if (candidates := queries.candidates) is not None:
            scores = self._score(queries, row_numbers(candidates.indptr), candidates.indices)
            return ListBlock(with_values(candidates, scores))
        wanted = np.ones((len(queries), self.n_items), bool)
        wanted[queries.excluded.nonzero()] = False
        dense = np.full(wanted.shape, -np.inf)
        dense[wanted] = self._score(queries, *np.divmod(np.flatnonzero(wanted), self.n_items))
        return Block(dense)

    def _score(self, queries: Queries, rows: Array, items: Array) -> Array:
        scores = np.empty(len(rows))
        for span in spans(len(rows), _PAIRS_AT_ONCE):
            given = self.ranker.score_pairs(queries, rows[span].copy(), items[span].copy())
            shape = (span.stop - span.start,)
            scores[span] = numbers(self.ranker, "score_pairs", given, shape, queries)
        refuse_nan(self.ranker, scores, queries, rows.searchsorted(np.arange(len(queries))))
        return scores
