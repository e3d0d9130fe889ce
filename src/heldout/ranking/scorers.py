"""Blocks from a `Scorer`: dense, sparse, or on its own device."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from heldout import parallel
from heldout.errors import RankerError
from heldout.helpers.arrays import Sparse, spans
from heldout.ranking.blocks import Block, ListBlock, SharedBlock, entries, sparse_block, with_values
from heldout.ranking.checks import batch_name, float_type, mislabelled, numbers, refuse_nan
from heldout.ranking.device import DeviceBlock, counts_in_place
from heldout.ranking.interface import Scorer
from heldout.ranking.jobs import Job, Ranking, Wanted, place_in, stacked
from heldout.ranking.sources import BlockSource, masked
from heldout.task import Queries

_MOST_BATCHES_AS_ONE = 16
# Converting this many entries takes about as long as counting in one batch.
_WORTH_A_BATCH = 1 << 19


class ScorerSource(BlockSource):
    """`seen.T @ seen` is a CSC matrix, which SciPy converts for each product with a history.

    So a ranker that holds a large one, and whose scores are sparse, gets batches whose scores are
    about as large as that matrix.
    """

    def __init__(self, ranker: Scorer, ids: pd.Index) -> None:
        super().__init__(len(ids))
        self._ids = ids
        self.ranker = ranker
        self.threads = ranker.thread_safe
        held = filter(scipy.sparse.issparse, vars(ranker).values())
        self._converted = max((x.nnz for x in held if x.format == "csc"), default=0)

    def scored(self, queries: Queries, prepared: Any) -> Block:
        return masked(self._block(self._scores(queries), queries), queries)

    def plan(self, queries: Queries, prepared: Any, needs: Wanted) -> tuple[int, int]:
        self._least = self._height = self.batch_size(queries)
        batches = min(max(self._converted // _WORTH_A_BATCH, 1), _MOST_BATCHES_AS_ONE)
        return self._least * batches, self.n_items

    def place(self, job: Job, needs: Wanted) -> Ranking:
        def place_span(scored: tuple[Job, Any], span: slice) -> Ranking:
            part, scores = scored[0][span], _rows(scored[1], span)
            return place_in(masked(sparse_block(scores), part.queries), part, needs)

        if len(job.queries) <= self._least:
            return super().place(job, needs)
        done, start = list[Ranking](), 0
        while start < len(job.queries):
            batch = job[start : min(start + self._height, len(job.queries))]
            scores, size = self._scores(batch.queries), len(batch.queries)
            if scipy.sparse.issparse(scores):
                self._height = max(size * self._converted // (scores.nnz + 1), self._least)
            if scipy.sparse.issparse(scores) and size > self._least:
                parts = list(spans(size, self._least))
                done += parallel.run(place_span, (batch, scores), parts, local=True)
            else:
                block = masked(self._block(scores, batch.queries), batch.queries)
                done.append(place_in(block, batch, needs))
            start += size
        return stacked(done)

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
        return scores

    def _block(self, scores: Any, queries: Queries) -> Block:
        """Always a copy, since masking writes into it and the scores may be the ranker's own."""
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
        scores = np.array(scores[:1] if shared else scores, float_type(scores), order="C")
        refuse_nan(self.ranker, scores, queries)
        return SharedBlock(scores[0], len(queries)) if shared else Block(scores)


def _rows(matrix: Sparse, span: slice) -> Sparse:
    """`matrix[span]`, in a fraction of the time."""
    indptr = matrix.indptr[span.start : span.stop + 1]
    cells = slice(indptr[0], indptr[-1])
    parts = matrix.data[cells], matrix.indices[cells], indptr - indptr[0]
    return scipy.sparse.csr_matrix(parts, (len(indptr) - 1, matrix.shape[1]))
