"""What `predict(clip=False)` gives, for whole blocks of users and items at once.

Sums keep Surprise's order of operations, so estimates that tie there tie here.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from heldout.adapters.simple import Random
from heldout.adapters.surprise.neighbourhoods import Neighbourhoods, rating_lists
from heldout.helpers.arrays import Array, spans
from heldout.ranking import PairScorer, Ranker, Scorer
from heldout.task import Corpus, Queries


@dataclass(eq=False, repr=False)
class Predictions(PairScorer):
    """Any algorithm, one `predict` at a time."""

    algorithm: Any

    def fit(self, corpus: Corpus) -> None:
        self._items = corpus.ids

    def score_pairs(self, queries: Queries, rows: Array, items: Array) -> Array:
        pairs = zip(queries.users[rows].tolist(), self._items[items].tolist(), strict=True)
        return np.array([self.algorithm.predict(*pair, clip=False).est for pair in pairs], float)


@dataclass(eq=False, repr=False)
class Baselines(Scorer):
    """The global mean, plus the user's and the item's bias where the algorithm has them.

    Subclasses refine this for the users and items that have training rows.
    """

    algorithm: Any
    thread_safe = True

    def fit(self, corpus: Corpus) -> None:
        trainset = self.algorithm.trainset
        self._mean = float(trainset.global_mean)
        self._users = pd.Index([trainset.to_raw_uid(user) for user in trainset.all_users()])
        items = pd.Index([trainset.to_raw_iid(item) for item in trainset.all_items()])
        self._items = items.get_indexer(corpus.ids)
        kind = type(self.algorithm).__name__
        biased = getattr(self.algorithm, "biased", kind in ("BaselineOnly", "KNNBaseline", "SVDpp"))
        # The last place is for position -1: an unknown user or item.
        self._user_bias, self._item_bias = np.zeros(len(self._users) + 1), np.zeros(len(items) + 1)
        if biased:
            self._user_bias[:-1], self._item_bias[:-1] = self.algorithm.bu, self.algorithm.bi
        self._biased = biased

    def score(self, queries: Queries) -> Array:
        users = self._users.get_indexer(queries.users)
        scores: Array = (self._mean + self._user_bias[users])[:, None] + self._item_bias
        known = slice(None) if users.min() >= 0 else users >= 0
        if users.max() >= 0:
            scores[known, :-1] = self.refine(users[known], scores[known, :-1])
        in_catalogue_order: Array = scores.take(self._items, axis=1)
        return in_catalogue_order

    def refine(self, users: Array, baselines: Array) -> Array:
        """Estimates for these users and every item, both by Surprise's inner ids."""
        return baselines


class Factors(Baselines):
    """SVD, SVD++ and NMF."""

    def fit(self, corpus: Corpus) -> None:
        super().fit(corpus)
        self._tastes = self.algorithm.pu
        if hasattr(self.algorithm, "yj"):
            rated = rating_lists(self.algorithm.trainset.ur)
            rated.data[:] = 1
            lengths = np.sqrt(np.diff(rated.indptr))[:, None]
            self._tastes = self._tastes + rated @ self.algorithm.yj / lengths

    def refine(self, users: Array, baselines: Array) -> Array:
        products: Array = self._tastes[users] @ self.algorithm.qi.T
        if self._biased:
            products += baselines
        return products


class CoClusters(Baselines):
    def refine(self, users: Array, baselines: Array) -> Array:
        model = self.algorithm
        rows, columns = model.cltr_u[users], model.cltr_i
        estimates: Array = model.avg_cocltr[rows][:, columns] + model.user_mean[users, None]
        estimates -= model.avg_cltr_u[rows, None]
        estimates += model.item_mean
        estimates -= model.avg_cltr_i[columns]
        return estimates


class Slopes(Baselines):
    def refine(self, users: Array, baselines: Array) -> Array:
        model = self.algorithm
        for row, user in zip(baselines, users.tolist(), strict=True):
            rated = [item for item, _ in model.trainset.ur[user]]
            total, count = np.zeros((2, len(row)))
            for span in spans(len(rated), 16):
                shared = model.freq[rated[span]] > 0
                # dev is antisymmetric, and its rows are faster to read than its columns.
                deviations = np.where(shared, model.dev[rated[span]], 0)
                deviations[0] += total
                total = deviations.sum(axis=0)
                count += shared.sum(axis=0, dtype=np.uint8)
            row[:] = model.user_mean[user] - total / np.maximum(count, 1)
        return baselines


class Neighbours(Baselines):
    """The four k-NN algorithms, by user or by item."""

    def fit(self, corpus: Corpus) -> None:
        super().fit(corpus)
        self._neighbourhoods = Neighbourhoods(self.algorithm)

    def refine(self, users: Array, baselines: Array) -> Array:
        model = self.algorithm
        x, y = model.switch(users, np.arange(baselines.shape[1]))
        by_user = model.sim_options["user_based"]
        averages, enough = self._neighbourhoods.averages(x, y)
        if hasattr(model, "sigmas"):
            averages *= model.sigmas[x, None]
        if hasattr(model, "means"):
            averages += model.means[x, None]
        elif not self._biased:
            averages[~enough] = self._mean
        estimates = averages if by_user else averages.T
        return baselines + estimates if self._biased else estimates


@dataclass(eq=False, repr=False)
class NormalDraws(Random):
    """`NormalPredictor`'s distribution, drawn from the ids and not from NumPy's global state."""

    algorithm: Any = None

    def score(self, queries: Queries) -> Array:
        shares = np.clip(super().score(queries) / 2.0**64 + 0.5, 1e-15, 1 - 1e-15)
        draws: Array = self.algorithm.trainset.global_mean + self.algorithm.sigma * ndtri(shares)
        return draws


_READERS: dict[str, Any] = {
    "BaselineOnly": Baselines,
    "CoClustering": CoClusters,
    "NormalPredictor": NormalDraws,
    "SlopeOne": Slopes,
    **dict.fromkeys(("SVD", "SVDpp", "NMF"), Factors),
    **dict.fromkeys(("KNNBasic", "KNNWithMeans", "KNNWithZScore", "KNNBaseline"), Neighbours),
}


def reader_for(algorithm: Any, name: str) -> Ranker:
    """The fastest ranker that is sure to give this fitted algorithm's estimates."""
    cls = type(algorithm)
    patched = any(hasattr(cls, key) for key in vars(algorithm))
    stock = cls.__module__.startswith("surprise.") and not patched
    reader = _READERS.get(cls.__name__, Predictions) if stock else Predictions
    ranker: Ranker = reader(algorithm=algorithm, name=name)
    return ranker
