"""A collaborative model of Cornac, which scores one user at a time."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from heldout.adapters.peers.recommender import PeerRecommender, latest_of_each_pair
from heldout.errors import RankerError, require
from heldout.helpers.arrays import Array
from heldout.ranking import Scorer
from heldout.task import Corpus, Queries


class Cornac(PeerRecommender, Scorer):
    """As in `Cornac(BPR(k=50))`. A row without a rating is rated 1, and an unset seed is 0."""

    def dataset(self, rows: pd.DataFrame, corpus: Corpus) -> Any:
        """The `Dataset` of these rows. Override it to add modalities."""
        triples = list(rows[["user_id", "item_id", "rating"]].itertuples(index=False, name=None))
        return require("cornac.data", "cornac").Dataset.from_uir(triples, seed=0)

    def _train(self, rows: pd.DataFrame, corpus: Corpus) -> Any:
        models = require("cornac.models", "cornac")
        in_sequence = (models.NextItemRecommender, models.NextBasketRecommender)
        if not isinstance(self.model, models.Recommender) or isinstance(self.model, in_sequence):
            raise RankerError(
                f"{self} needs a Cornac model object that learns from users, items and ratings, as "
                "in Cornac(BPR()). For a model of sequences, write a Scorer on queries.sequences."
            )
        # Cornac's fit carries on from earlier factors, and its constructors use the seed.
        unseeded = getattr(self.model, "seed", 0) is None
        if unseeded or self.model.is_fitted:
            self.fitted = self.model.clone({"seed": 0} if unseeded else None)
        else:
            self.fitted = copy.deepcopy(self.model)
        rows = latest_of_each_pair(rows.assign(rating=rows.get("rating", 1.0)))
        dataset = self.dataset(rows, corpus)
        self.fitted.fit(dataset)
        self._users = dataset.uid_map
        return list(dataset.iid_map)

    def score(self, queries: Queries) -> Array:
        refusal = require("cornac.exception", "cornac").ScoreException
        scores = np.full((len(queries), len(self._corpus)), -np.inf)
        for row, user in enumerate(queries.users):
            try:
                # As in Cornac's own evaluation, a new user has a number past the known ones.
                values = self.fitted.score(self._users.get(user, len(self._users)))
            except (refusal, IndexError):
                if user in self._users:
                    raise
                self._unserved.add(queries.ids[row])
            else:
                scores[row, self._items] = np.ravel(values)
        self._unread.update(queries.ids[self._has_own_history(queries)])
        return scores
