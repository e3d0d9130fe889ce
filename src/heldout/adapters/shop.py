"""The baseline that a shop must beat."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from heldout.adapters.learning import training_matrix
from heldout.ranking import Scorer
from heldout.task import Corpus, Queries


@dataclass(eq=False, repr=False)
class BuyAgain(Scorer):
    """The user's own liked items, the most often had first, and among those the most recent.

    It retrieves no other item, so it needs a task with repeats. `Fallback` fills up its lists.
    """

    thread_safe = True
    uses_queries = False  # it finds no new item, and the planted answer is one

    def fit(self, corpus: Corpus) -> None:
        n_users, n_items = training_matrix(self, corpus).shape
        rows = corpus.interactions
        if corpus.min_rating is not None:
            rows = rows[rows["rating"] >= corpus.min_rating]
        user, item = (rows[name].array.codes for name in ("user_id", "item_id"))
        pair, keys = pd.factorize(user.astype(np.int64) * n_items + item)
        recency = np.zeros(len(keys))
        if "timestamp" in rows:
            moment, moments = pd.factorize(rows["timestamp"], sort=True)
            np.maximum.at(recency, pair, moment / len(moments))
        # The last row, which is empty, serves users without training rows.
        scores = np.bincount(pair) + recency
        self._scores = csr_matrix((scores, np.divmod(keys, n_items)), (n_users + 1, n_items))
        self._users, self._repeats = corpus.users, corpus.protocol.get("repeats", True)

    def score(self, queries: Queries) -> csr_matrix:
        # A session's own items are in its history, though not in the training rows.
        return self._scores[self._users.get_indexer(queries.users)] + queries.liked

    def notices(self) -> list[str]:
        notice = "This task ranks no seen item, so BuyAgain finds nothing. Split with repeats."
        return [] if self._repeats else [notice]
