"""Products of sparse vectors, such as a history and the items' co-occurrence counts."""

from typing import Any

import numpy as np
import scipy

from heldout import parallel
from heldout.helpers.arrays import Sparse, spans
from heldout.ranking.blocks import Block, sparse_block, without
from heldout.ranking.checks import float_type

# A dense sum is so much faster than a sparse one that it pays from this share of filled cells.
_DENSE_ENOUGH = 1 / 16
_MOST_DENSE_BYTES = 1 << 30
# So that a batch's scores for one strip of items stay in cache.
_STRIP = 1024


class SparseItems:
    """Item vectors by dimension. The few dimensions that many items have take most of the work.

    Those are kept dense. An item whose score is 0 is not retrieved, as in SciPy's own product.
    """

    def __init__(self, items: Any) -> None:
        self.dtype = float_type(items)
        by_dimension = scipy.sparse.csr_matrix(items.T, dtype=self.dtype)
        values, sizes = by_dimension.data, np.diff(by_dimension.indptr)
        self.largest = float(np.maximum(values.max(initial=0), -values.min(initial=0)))
        self._strips = list(spans(n_items := items.shape[0], _STRIP))
        room = min(_MOST_DENSE_BYTES, parallel.free_memory() // 4) // (n_items * values.itemsize)
        fullest = np.argsort(-sizes, kind="stable")[:room]
        self._full = np.sort(fullest[sizes[fullest] >= _DENSE_ENOUGH * n_items])
        self._others = np.setdiff1d(np.arange(len(sizes)), self._full)
        self._sparse = by_dimension[self._others]
        self._dense = [
            np.empty((len(self._full), x.stop - x.start), self.dtype) for x in self._strips
        ]
        chunks = list(spans(len(self._full), (1 << 20) // n_items))
        list(parallel.run(self._spread, by_dimension, chunks, local=True))

    def _spread(self, by_dimension: Sparse, span: slice) -> None:
        rows = by_dimension[self._full[span]].toarray()
        for strip, dense in zip(self._strips, self._dense, strict=True):
            dense[span] = rows[:, strip]

    def product(self, vectors: Sparse) -> Block:
        rest, weights = vectors[:, self._others] @ self._sparse, vectors[:, self._full].tocsc()
        if not weights.nnz:
            return sparse_block(rest)
        scores = rest.toarray()
        for strip, dense in zip(self._strips, self._dense, strict=True):
            part = weights @ dense
            part += scores[:, strip]
            scores[:, strip] = without(part, part == 0)
        return Block(scores)
