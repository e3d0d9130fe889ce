"""EASE, the closed-form linear autoencoder of Steck (2019)."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_matrix

from heldout import parallel
from heldout.arrays import Array, row_numbers, spans
from heldout.errors import RankerError
from heldout.ranking import Scorer
from heldout.task import Corpus, Queries
from heldout.task.fingerprint import mix

_CELLS = 1 << 23
# Above this share of filled cells, a dense product beats a sparse one.
_DENSE_ENOUGH = 0.015


@dataclass(eq=False, repr=False)
class EASE(Scorer):
    """Predicts each item from the others by ridge regression. Every training row counts as 1.

    With X the users x items matrix and P the inverse of X'X + l2 I, a history h scores
    h - hP / diag(P). With fewer users than items, the users x users system gives the same scores.
    """

    l2: float = 500
    thread_safe = True

    def fit(self, corpus: Corpus) -> None:
        if not self.l2 > 0:
            raise RankerError(f"{self} needs an l2 above 0.")
        matrix = corpus.matrix()
        if not matrix.nnz:
            raise RankerError(f"{self} needs training interactions, and this task has none.")
        size = min(matrix.shape)
        parallel.ensure_memory(
            8 * size**2, str(self), "Filter rare items out, or use a factor model such as ALS."
        )
        self._by_item = csr_matrix(matrix.T)
        self._by_users = matrix.shape[0] < matrix.shape[1]
        self._inverse = self._invert(self._by_item if self._by_users else matrix)
        if self._by_users:
            # Woodbury: l2 P = I - X'KX, where K is the inverse of XX' + l2 I.
            self._diagonal = 1 - self._own_weights()
        else:
            self._diagonal = self._inverse.diagonal().copy()
            self._copies, self._originals = _identical_rows(self._by_item)

    def score(self, queries: Queries) -> Array:
        history = queries.history
        seen = row_numbers(history.indptr), history.indices
        scores: Array
        if self._by_users:
            weights = (self._by_item.T @ history.T.toarray()).T @ self._inverse
            scores = (self._by_item @ np.ascontiguousarray(weights.T)).T / self._diagonal
            scores[seen] += 1 - 1 / self._diagonal[history.indices]
            return scores
        scores = (history.toarray() if _dense(history) else history) @ self._inverse
        scores /= -self._diagonal
        scores[seen] += 1
        # Items with the same users tie, but the inverse rounds them differently.
        copies, originals = self._copies, self._originals
        alike = history[:, copies].toarray() == history[:, originals].toarray()
        scores[:, copies] = np.where(alike, scores[:, originals], scores[:, copies])
        return scores

    def _invert(self, matrix: csr_matrix) -> Array:
        """The inverse of M'M + l2 I."""
        gram = _gram(matrix)
        size = len(gram)
        # The largest row sum bounds the condition number. float32 keeps enough digits below this.
        if gram.sum(axis=1).max() > 1e4 * self.l2:
            parallel.ensure_memory(8 * size**2, str(self), "Raise l2, or filter rare items out.")
            gram = gram.astype(float)
        gram[np.diag_indices(size)] += self.l2
        factor, invert = lapack.get_lapack_funcs(("potrf", "potri"), (gram,))
        root, failed = factor(gram.T, overwrite_a=True, clean=False)
        if failed:
            raise RankerError(f"{self} cannot be solved in floating point. Raise l2.")
        inverse: Array = invert(root, overwrite_c=True)[0].T
        # LAPACK fills one triangle; mirror it in strips, to need no second matrix.
        for span in spans(size, 256):
            inverse[span, span] = np.tril(inverse[span, span]) + np.tril(inverse[span, span], -1).T
            inverse[span, span.stop :] = inverse[span.stop :, span].T
        return inverse

    def _own_weights(self) -> Array:
        """diag(X'KX), in strips."""
        strips = spans(self._by_item.shape[0], _CELLS // len(self._inverse))
        items = (self._by_item[span] for span in strips)
        sums = [np.asarray(x.multiply(x @ self._inverse).sum(axis=1)).ravel() for x in items]
        return np.concatenate(sums)


def _dense(matrix: csr_matrix) -> bool:
    return bool(matrix.nnz > _DENSE_ENOUGH * matrix.shape[0] * matrix.shape[1])


def _gram(matrix: csr_matrix) -> Array:
    """M'M, dense, in strips that bound the working memory."""
    size = matrix.shape[1]
    gram = np.zeros((size, size), np.float32)
    if _dense(matrix):
        for span in spans(matrix.shape[0], max(4 * _CELLS // size, 1024)):
            strip = matrix[span].toarray()
            gram += strip.T @ strip
    else:
        columns = csr_matrix(matrix.T)
        for span in spans(size, _CELLS // size):
            (columns[span] @ matrix).toarray(out=gram[span])
    return gram


def _identical_rows(matrix: csr_matrix) -> tuple[Array, Array]:
    """The non-empty rows of a binary matrix that repeat an earlier row, and those earlier rows."""
    filled = np.flatnonzero(np.diff(matrix.indptr))
    hashes = np.add.reduceat(mix(matrix.indices.astype(np.uint64) + 1), matrix.indptr[filled])
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    repeats = filled[first[group]] != filled
    return filled[repeats], filled[first[group]][repeats]
