"""Blocks from a `Scorer`: dense, sparse, or on its own device."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from heldout import parallel
from heldout.errors import RankerError
from heldout.helpers.arrays import Array, Sparse, spans
from heldout.ranking.blocks import CELLS, Block, ListBlock, entries, sparse_block, with_values
from heldout.ranking.checks import batch_name, float_type, mislabelled, numbers, refuse_nan
from heldout.ranking.device import DeviceBlock, counts_in_place
from heldout.ranking.interface import Scorer
from heldout.ranking.jobs import Job, Ranking, Wanted, place_in, stacked
from heldout.ranking.light_blocks import BorrowedBlock, SharedBlock, shared_height
from heldout.ranking.sources import BlockSource, masked
from heldout.task import Queries

# A ranker may spread its scores out on the way, or give dense ones for a later batch.
_MOST_BATCHES_AS_ONE = 16
# An entry of a sparse block takes the memory of about this many dense scores.
_CELLS_PER_ENTRY = 4


class ScorerSource(BlockSource):
    """Sparse scores, and those that all queries share, are light and so get taller batches.

    `seen.T @ seen` is a CSC matrix, which SciPy converts for each product with a history. So a
    ranker that holds a large one gets batches whose sparse scores are about as large.
    """

    def __init__(self, ranker: Scorer, ids: pd.Index) -> None:
        super().__init__(len(ids))
        self._ids = ids
        self.ranker = ranker
        self.threads = ranker.thread_safe
        held = filter(scipy.sparse.issparse, vars(ranker).values())
        self._converted = max((x.nnz for x in held if x.format == "csc"), default=0)
        #: How many rows like those of the last batch fit in a block.
        self._height = 0

    def scored(self, queries: Queries, prepared: Any) -> Block:
        # The ranker may write over its scores while other parts of a composite are asked.
        return masked(self._block(self._scores(queries), queries, borrow=False), queries)

    def block_height(self, queries: Queries) -> int:
        least, height = self.batch_size(queries), min(self._height, shared_height(queries))
        most = least * _MOST_BATCHES_AS_ONE if self.ranker.uses_queries else height
        return max(min(height, most), least)

    def place_batch(self, job: Job, needs: Wanted) -> Ranking:
        def place_span(whole: Sparse, span: slice) -> Ranking:
            part = job[span]
            return place_in(masked(sparse_block(_rows(whole, span)), part.queries), part, needs)

        scores, size = self._scores(job.queries), len(job.queries)
        if scipy.sparse.issparse(scores):
            height = max(_rows_that_fit(scores), self.batch_size(job.queries))
            if size > 2 * height:
                parts = list(spans(size, height))
                return stacked(list(parallel.run(place_span, scores, parts, local=True)))
        block = self._block(scores, job.queries, borrow=True)
        return place_in(masked(block, job.queries), job, needs)

    def _scores(self, queries: Queries) -> Any:
        shape = (len(queries), self.n_items)
        # Its own copy of the batch, so that nothing it does can alter the masks.
        given = self.ranker.score(queries[:])
        if counts_in_place(given) and given.shape == shape and not given.isnan().any():
            return given.detach()
        scores = numbers(self.ranker, "score", given, shape, queries)
        if isinstance(given, pd.DataFrame) and mislabelled(given.columns, self._ids):
            raise RankerError(
                f"{self.ranker}.score returned a table whose columns are not corpus.ids, in that "
                f"order, for {batch_name(queries)}."
            )
        if scipy.sparse.issparse(scores):
            scores = scipy.sparse.csr_matrix(scores, dtype=float_type(scores))
            refuse_nan(self.ranker, scores.data, queries, scores.indptr)
            as_large = len(queries) * self._converted // (scores.nnz + 1)
            self._height = max(_rows_that_fit(scores), as_large)
        elif len(queries) > 1:
            self._height = _shared_rows_that_fit(scores[0]) if scores.strides[0] == 0 else 0
        return scores

    def _block(self, scores: Any, queries: Queries, *, borrow: bool) -> Block:
        """It never writes to the scores, which may be the ranker's own."""
        if scipy.sparse.issparse(scores):
            return sparse_block(scores)
        if not isinstance(scores, np.ndarray):
            exact = scores.float() if scores.element_size() < 4 else scores
            return DeviceBlock(exact.clone() if exact.is_floating_point() else exact.double())
        if (candidates := queries.candidates) is not None:
            scores = scores[entries(candidates)].astype(float_type(scores))
            refuse_nan(self.ranker, scores, queries, candidates.indptr)
            return ListBlock(with_values(candidates, scores))
        shared = scores.strides[0] == 0  # as `np.broadcast_to` gives
        taken = np.asarray if borrow else np.array
        scores = taken(scores[:1] if shared else scores, float_type(scores), order="C")
        refuse_nan(self.ranker, scores, queries)
        if shared:
            return SharedBlock(scores[0], len(queries))
        return BorrowedBlock(scores) if borrow else Block(scores)


def _rows_that_fit(scores: Sparse) -> int:
    return CELLS // (_CELLS_PER_ENTRY * int(np.diff(scores.indptr).max(initial=1)))


def _shared_rows_that_fit(row: Array) -> int:
    """A `Fallback` lists every row's items if there are gaps to fill."""
    retrieved = int(np.count_nonzero(row > -np.inf))
    return CELLS if retrieved == len(row) else CELLS // (_CELLS_PER_ENTRY * retrieved + 1)


def _rows(matrix: Sparse, span: slice) -> Sparse:
    """`matrix[span]`, in a fraction of the time."""
    indptr = matrix.indptr[span.start : span.stop + 1]
    cells = slice(indptr[0], indptr[-1])
    parts = matrix.data[cells], matrix.indices[cells], indptr - indptr[0]
    return scipy.sparse.csr_matrix(parts, (len(indptr) - 1, matrix.shape[1]))
