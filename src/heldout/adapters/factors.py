"""Matrix factorization of implicit feedback. Every training row counts as 1."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.linalg import svds
from threadpoolctl import threadpool_limits

from heldout import parallel
from heldout.adapters.learning import check_counts, check_range, diverged, training_matrix
from heldout.arrays import Array
from heldout.errors import require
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

    def query_vectors(self, queries: Queries) -> Array:
        vectors: Array = self._tastes[self._users.get_indexer(queries.users)]
        return vectors

    def item_vectors(self, corpus: Corpus) -> Array:
        return self._items

    def _fit_implicit(
        self, module: str, model: str, matrix: csr_matrix, **settings: float
    ) -> tuple[Array, Array]:
        library = require(f"implicit.cpu.{module}", "implicit")
        # implicit runs threads of its own, which a threaded BLAS slows down many times.
        with threadpool_limits(1, "blas"):
            fitted = getattr(library, model)(factors=self.factors, **settings)
            try:
                fitted.fit(matrix, show_progress=False)
            except require("implicit.recommender_base", "implicit").ModelFitError as error:
                raise diverged(self) from error
        return fitted.user_factors, fitted.item_factors


@dataclass(eq=False, repr=False)
class ALS(_Factorization):
    """Alternating least squares (Hu, Koren and Volinsky 2008), by the `implicit` library.

    `alpha` is the weight of a training row, relative to an empty cell.
    """

    factors: int = 64
    l2: float = 30
    alpha: float = 5
    iterations: int = 15
    seed: int = 0

    def _factorize(self, matrix: csr_matrix) -> tuple[Array, Array]:
        check_counts(self, "iterations")
        check_range(self, "l2", "alpha")
        return self._fit_implicit(
            "als",
            "AlternatingLeastSquares",
            matrix,
            regularization=self.l2,
            alpha=self.alpha,
            iterations=self.iterations,
            random_state=self.seed,
        )


@dataclass(eq=False, repr=False)
class BPR(_Factorization):
    """Bayesian personalized ranking (Rendle et al. 2009), by the `implicit` library."""

    factors: int = 64
    l2: float = 0.01
    learning_rate: float = 0.02
    iterations: int = 100
    seed: int = 0

    def _factorize(self, matrix: csr_matrix) -> tuple[Array, Array]:
        check_counts(self, "iterations")
        check_range(self, "learning_rate")
        check_range(self, "l2", zero=True)
        return self._fit_implicit(
            "bpr",
            "BayesianPersonalizedRanking",
            matrix,
            regularization=self.l2,
            learning_rate=self.learning_rate,
            iterations=self.iterations,
            random_state=self.seed,
            num_threads=1,  # more would race, and no seed could repeat the run
        )


@dataclass(eq=False, repr=False)
class PureSVD(_Factorization):
    """The truncated SVD of the users x items matrix (Cremonesi, Koren and Turrin 2010)."""

    factors: int = 16

    def _factorize(self, matrix: csr_matrix) -> tuple[Array, Array]:
        matrix = matrix.astype(float)
        if self.factors < min(matrix.shape):
            users = svds(matrix, self.factors, rng=0, return_singular_vectors="u")[0]
        else:
            users = np.linalg.svd(matrix.toarray(), full_matrices=False)[0]
        # A sparse product gives items with the same users the same vector, to the last bit.
        return users, matrix.T @ users
