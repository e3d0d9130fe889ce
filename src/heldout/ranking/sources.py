"""Each way into the interface, turned into blocks of scores."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from heldout.errors import RankerError
from heldout.helpers.arrays import Array, row_numbers, spans
from heldout.ranking.blocks import CELLS, Block, ListBlock, entries, with_values
from heldout.ranking.checks import float_type, mislabelled, numbers, refuse_nan
from heldout.ranking.interface import PairScorer, Scorer
from heldout.task import Queries

_PAIRS_AT_ONCE = 1 << 18
# Above this share of filled cells, spreading a sparse block out is faster than sorting its rows.
_DENSE_ENOUGH = 1 / 16


@dataclass
class Job:
    """Some queries against a span of the catalogue: the unit of work of a thread or a worker."""

    queries: Queries
    items: slice
    #: The (row, item) pairs whose places are wanted, sorted by row.
    rows: Array
    judged: Array
    #: The rows whose top lists are wanted.
    listed: Array
    vectors: Array | None = None

    def pairs_in(self, span: slice) -> slice:
        return slice(*self.rows.searchsorted([span.start, span.stop]))


#: The rows of a job that a block covers, the block, and the scores of those rows' judged pairs.
Scored = tuple[slice, Block, Array]


class BlockSource(ABC):
    """Makes blocks from a fitted ranker, with the excluded items already removed."""

    #: Whether jobs may run on several threads at once.
    threads: bool

    def __init__(self, n_items: int) -> None:
        self.n_items = n_items

    @abstractmethod
    def block(self, queries: Queries) -> Block:
        """The scores of one batch against the whole catalogue, or its candidates."""

    def batch_size(self, queries: Queries) -> int:
        return min(max(2 * CELLS // self.n_items, 4), 1024)

    def job_shape(self, queries: Queries) -> tuple[int, int]:
        """How many queries and items a job covers."""
        return self.batch_size(queries), self.n_items

    def vectors(self, queries: Queries) -> Array | None:
        """What must be computed for all queries before their jobs start."""
        return None

    def for_jobs(self) -> "BlockSource":
        """What `blocks` needs, without what only this process needs."""
        return self

    def blocks(self, job: Job) -> Iterator[Scored]:
        rows = slice(0, len(job.queries))
        block = self.masked_block(job.queries)
        yield rows, block, block.scores_of(job.rows, job.judged)

    def masked_block(self, queries: Queries) -> Block:
        # The ranker gets its own copy of the batch, so that nothing it does can alter the masks.
        block = self.block(queries[:])
        if (candidates := queries.candidates) is not None:
            scores = block.scores_of(row_numbers(candidates.indptr), candidates.indices)
            block = ListBlock(with_values(candidates, scores))
        block.remove(*entries(queries.excluded, slice(0, len(queries))))
        return block


class ScorerSource(BlockSource):
    def __init__(self, ranker: Scorer, ids: pd.Index) -> None:
        super().__init__(len(ids))
        self._ids = ids
        self.ranker = ranker
        self.threads = ranker.thread_safe

    def block(self, queries: Queries) -> Block:
        shape = (len(queries), self.n_items)
        given = self.ranker.score(queries)
        scores = numbers(self.ranker, "score", given, shape, queries.ids)
        if isinstance(given, pd.DataFrame) and mislabelled(given.columns, self._ids):
            raise RankerError(
                f"{self.ranker}.score returned a table whose columns are not corpus.ids, in that "
                f"order, for the batch starting at query {queries.ids[0]!r}."
            )
        if scipy.sparse.issparse(scores):
            return self._sparse_block(scores, queries)
        # A copy, since masking writes into it and the ranker may have returned its own array.
        scores = np.array(scores, float_type(scores), order="C")
        refuse_nan(self.ranker, scores, queries.ids)
        return Block(scores)

    def _sparse_block(self, scores: Any, queries: Queries) -> Block:
        scores = scipy.sparse.csr_matrix(scores, dtype=float_type(scores))
        refuse_nan(self.ranker, scores.data, queries.ids, scores.indptr)
        if scores.nnz < _DENSE_ENOUGH * len(queries) * self.n_items:
            scores = scores.copy()
            scores.sum_duplicates()
            return ListBlock(scores)
        present = with_values(scores, np.ones(scores.nnz, bool)).toarray()
        return Block(np.where(present, scores.toarray(), -np.inf))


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
            scores[span] = numbers(self.ranker, "score_pairs", given, shape, queries.ids)
        refuse_nan(self.ranker, scores, queries.ids, rows.searchsorted(np.arange(len(queries))))
        return scores
