"""Products of sparse vectors, such as a history and the items' co-occurrence counts."""

from typing import Any

import numpy as np
import scipy

from heldout import parallel
from heldout.helpers.arrays import Array, Sparse, spans
from heldout.ranking.blocks import Block, entries, sparse_block, without
from heldout.ranking.checks import float_type
from heldout.ranking.jobs import Job

# A dense sum is so much faster than a sparse one that it pays from this share of filled cells.
_DENSE_ENOUGH = 1 / 16
_MOST_DENSE_BYTES = 1 << 30
# So that a batch's scores for one strip of items stay in cache.
_STRIP = 1024
_HEAVIEST = 512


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
        self._width = min(n_items, _STRIP)
        self._dense = np.zeros((len(self._strips), len(self._full), self._width), self.dtype)
        chunks = list(spans(len(self._full), (1 << 20) // n_items))
        list(parallel.run(self._spread, by_dimension, chunks, local=True))

    def _spread(self, by_dimension: Sparse, span: slice) -> None:
        rows = by_dimension[self._full[span]].toarray()
        for strip, dense in zip(self._strips, self._dense, strict=True):
            dense[span, : strip.stop - strip.start] = rows[:, strip]

    def product(self, vectors: Sparse) -> Block:
        rest, weights = vectors[:, self._others] @ self._sparse, vectors[:, self._full].tocsc()
        if not weights.nnz:
            return sparse_block(rest)
        scores = rest.toarray()
        for strip, dense in zip(self._strips, self._dense, strict=True):
            part = (weights @ dense)[:, : strip.stop - strip.start]
            part += scores[:, strip]
            scores[:, strip] = without(part, part == 0)
        return Block(scores)

    def terms(self, vectors: Sparse, items: Array) -> tuple[Array, Array]:
        """The row and the value of each term of each vector's product with its own item."""
        rest, weights = vectors[:, self._others], vectors[:, self._full]
        (rows, dimensions), (more, full) = entries(rest), entries(weights)
        sparse = np.ravel(self._sparse[dimensions, items[rows]]) if len(rows) else rest.data
        strip, column = np.divmod(items[more], self._width)
        values = rest.data * sparse, weights.data * self._dense[strip, full, column]
        return np.concatenate([rows, more]), np.concatenate(values)


class SparseScreen:
    """The heaviest items. Most queries have enough of them above a held-out item to settle it."""

    LEAST_ITEMS = 8 * _HEAVIEST

    def __init__(self, items: Any) -> None:
        weights = items @ np.ones(items.shape[1], float_type(items))
        self._heaviest = np.argsort(-weights)[:_HEAVIEST]
        picked = items if items.format == "csc" else scipy.sparse.csr_matrix(items)
        self._items = SparseItems(picked[self._heaviest])

    def hopeful(self, every: SparseItems, job: Job, cutoff: int | None) -> Array:
        """A mask with all of the job's pairs that are retrieved within the cutoff."""
        rows, terms = every.terms(job.prepared[job.rows], job.judged)
        counts, scores, sizes = (
            np.bincount(rows, x, len(job.rows)) for x in (None, terms, abs(terms))
        )
        hopeful: Array = sizes > 0
        if cutoff and cutoff < _HEAVIEST // 2:
            block = self._items.product(job.prepared)
            block.remove(*entries(job.queries.excluded[:, self._heaviest]))
            # Each sum may be rounded in another way than the full product's.
            greatest = np.ravel(abs(job.prepared).sum(axis=1))[job.rows] * every.largest
            limits = scores + 2 * (counts + 4) * np.finfo(terms.dtype).eps * greatest
            hopeful &= block.count(job.rows, limits.astype(terms.dtype), cutoff)[0] < cutoff
        return hopeful
