"""EASE, the closed-form linear autoencoder of Steck (2019)."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_matrix

from heldout import parallel
from heldout.adapters.learning import check_range, training_matrix
from heldout.errors import RankerError
from heldout.helpers.arrays import Array, row_numbers, spans
from heldout.ranking import Scorer
from heldout.task import Corpus, Queries
from heldout.task.fingerprint import mix

_CELLS = 1 << 21


@dataclass(eq=False, repr=False)
class EASE(Scorer):
    """Predicts each item from the others by ridge regression. Every training row counts as 1.

    With X the users x items matrix and P the inverse of X'X + l2 I, a history h scores
    h - hP / diag(P). With fewer users than items, the users x users system gives the same scores.
    """

    l2: float = 500
    thread_safe = True

    def fit(self, corpus: Corpus) -> None:
        check_range(self, "l2")
        by_user = training_matrix(self, corpus)
        self._by_item = by_item = csr_matrix(by_user.T)
        self._few_users = by_user.shape[0] < by_user.shape[1]
        self._inverse = self._invert(by_user if self._few_users else by_item)
        if self._few_users:
            # Woodbury: l2 P = I - X'KX, where K is the inverse of XX' + l2 I.
            strips = (by_item[span] for span in spans(len(corpus), _CELLS // len(self._inverse)))
            own = [np.ravel(x.multiply(x @ self._inverse).sum(axis=1)) for x in strips]
            self._diagonal = 1 - np.concatenate(own)
        else:
            self._diagonal = self._inverse.diagonal().copy()
            self._copies, self._originals = _identical_rows(by_item)

    def score(self, queries: Queries) -> Array:
        history = queries.history
        seen = row_numbers(history.indptr), history.indices
        scores: Array
        if self._few_users:
            weights = self._inverse @ (self._by_item.T @ history.T.toarray(order="C"))
            scores = (self._by_item @ weights).T / self._diagonal
            scores[seen] += 1 - 1 / self._diagonal[history.indices]
            return scores
        # Column by column, so that each row of the inverse is read once.
        scores = history.tocsc() @ self._inverse
        scores /= -self._diagonal
        scores[seen] += 1
        # Items with the same users tie, but the inverse rounds them differently. A query's history
        # is one of those users', so it has both items or neither.
        scores[:, self._copies] = scores[:, self._originals]
        return scores

    def _invert(self, rows: csr_matrix) -> Array:
        """The inverse of MM' + l2 I, for the matrix M of these rows."""
        size = rows.shape[0]
        # The largest row sum of MM' bounds its eigenvalues.
        largest = (rows @ np.bincount(rows.indices, minlength=rows.shape[1])).max()
        # float32 keeps enough digits up to this condition number. Woodbury's subtraction costs one.
        limit = 1e3 if self._few_users else 1e4
        width = 4 if largest <= limit * self.l2 else 8
        advice = "Filter rare items out, or use a factor model such as ALS."
        parallel.ensure_memory(width * size**2, str(self), advice)
        gram = _lower_gram(rows, f"float{8 * width}")
        gram[np.diag_indices(size)] += self.l2
        factor, invert = lapack.get_lapack_funcs(("potrf", "potri"), (gram,))
        root, failed = factor(gram.T, overwrite_a=True, clean=False)
        if failed or largest > 1e13 * self.l2:
            raise RankerError(f"{self} cannot be solved in floating point. Raise l2.")
        inverse: Array = invert(root, overwrite_c=True)[0].T
        # LAPACK fills one triangle; mirror it in strips, to need no second matrix.
        for span in spans(size, 256):
            inverse[span, span] = np.tril(inverse[span, span]) + np.tril(inverse[span, span], -1).T
            inverse[span, span.stop :] = inverse[span.stop :, span].T
        return inverse


def _lower_gram(rows: csr_matrix, precision: str) -> Array:
    """The lower triangle of MM' for a binary M, as sparse rows times dense strips."""
    size, length = rows.shape
    gram = np.zeros((size, size), precision)
    # The narrowest integers that hold the counts are the fastest to add.
    rows = rows.astype(np.min_scalar_type(np.diff(rows.indptr).max()))

    def fill(rows: csr_matrix, span: slice) -> None:
        gram[span.start :, span] = rows[span.start :] @ rows[span].T.toarray(order="C")

    strips = list(spans(size, min(max(4 * _CELLS // length, 32), 256)))
    list(parallel.run(fill, rows, strips, local=True))
    return gram


def _identical_rows(matrix: csr_matrix) -> tuple[Array, Array]:
    """The non-empty rows of a binary matrix that repeat an earlier row, and those earlier rows."""
    filled = np.flatnonzero(np.diff(matrix.indptr))
    hashes = np.add.reduceat(mix(matrix.indices.astype(np.uint64) + 1), matrix.indptr[filled])
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    repeats = filled[first[group]] != filled
    return filled[repeats], filled[first[group]][repeats]
