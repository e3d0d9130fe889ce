"""Matrix factorization of implicit feedback. Every training row counts as 1."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.linalg import svds

from heldout import parallel
from heldout.adapters.learning import check_counts, check_range, diverged, training_matrix
from heldout.errors import require
from heldout.helpers.arrays import Array
from heldout.ranking import TwoTower
from heldout.task import Corpus, Queries


@dataclass(eq=False, repr=False)
class _Factorization(TwoTower):
    factors: int

    @abstractmethod
    def _factorize(self, matrix: csr_matrix) -> tuple[Array, Array]:
        """The users' vectors and the items'."""

    def fit(self, corpus: Corpus) -> None:
        check_counts(self, "factors")
        matrix = training_matrix(self, corpus)
        needed = 16 * self.factors * (sum(matrix.shape) + self.factors)
        parallel.ensure_memory(needed, str(self), "Use fewer factors.")
        users, self._items = self._factorize(matrix)
        self._users = corpus.users
        # The last row is for position -1: a user without training rows, for whom all items tie.
        self._tastes = np.vstack([users, np.zeros_like(users[:1])])
        # A session has no vector of its own, so it gets the one that best fits its items.
        sessions = corpus.protocol.get("name") == "next-item"
        self._fold_in = np.linalg.pinv(self._items).T if sessions else None

    def query_vectors(self, queries: Queries) -> Array:
        if self._fold_in is not None:
            return np.asarray(queries.history @ self._fold_in, self._items.dtype)
        vectors: Array = self._tastes[self._users.get_indexer(queries.users)]
        return vectors

    def item_vectors(self, corpus: Corpus) -> Array:
        return self._items


@dataclass(eq=False, repr=False, kw_only=True)
class _Implicit(_Factorization):
    l2: float
    iterations: int
    seed: int = 0

    @abstractmethod
    def _model(self, **shared: float) -> Any:
        """The library's model, not yet fitted."""

    def _factorize(self, matrix: csr_matrix) -> tuple[Array, Array]:
        check_counts(self, "iterations")
        check_range(self, "l2", zero=True)
        failure = require("implicit.recommender_base", "implicit").ModelFitError
        # implicit runs threads of its own, which a threaded BLAS slows down many times.
        with parallel.serial_blas():
            model = self._model(
                factors=self.factors,
                regularization=self.l2,
                iterations=self.iterations,
                random_state=self.seed,
            )
            try:
                model.fit(matrix, show_progress=False)
            except failure as error:
                raise diverged(self) from error
        return model.user_factors, model.item_factors


@dataclass(eq=False, repr=False)
class ALS(_Implicit):
    """Alternating least squares (Hu, Koren and Volinsky 2008), by the `implicit` library."""

    factors: int = 128
    _: KW_ONLY
    l2: float = 30
    iterations: int = 15
    #: The weight of a training row, relative to an empty cell.
    alpha: float = 5

    def _model(self, **shared: float) -> Any:
        check_range(self, "alpha")
        library = require("implicit.cpu.als", "implicit")
        return library.AlternatingLeastSquares(alpha=self.alpha, **shared)


@dataclass(eq=False, repr=False)
class BPR(_Implicit):
    """Bayesian personalized ranking (Rendle et al. 2009), by the `implicit` library."""

    factors: int = 64
    _: KW_ONLY
    l2: float = 0.01
    iterations: int = 100
    learning_rate: float = 0.02

    def _model(self, **shared: float) -> Any:
        check_range(self, "learning_rate")
        model = require("implicit.cpu.bpr", "implicit").BayesianPersonalizedRanking
        # More threads would race, and no seed could repeat the run.
        return model(learning_rate=self.learning_rate, num_threads=1, **shared)


@dataclass(eq=False, repr=False)
class PureSVD(_Factorization):
    """The truncated SVD of the users x items matrix (Cremonesi, Koren and Turrin 2010)."""

    factors: int = 24

    def _factorize(self, matrix: csr_matrix) -> tuple[Array, Array]:
        matrix = matrix.astype(float)
        if self.factors < min(matrix.shape):
            start = np.random.default_rng(0).standard_normal(min(matrix.shape))
            users = svds(matrix, self.factors, v0=start, return_singular_vectors="u")[0]
        else:
            users = np.linalg.svd(matrix.toarray(), full_matrices=False)[0]
        # A sparse product gives items with the same users the same vector, to the last bit.
        return users, matrix.T @ users
