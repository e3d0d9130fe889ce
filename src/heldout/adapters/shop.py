"""The baseline that a shop must beat, and a way to fill the gaps in a ranker's lists."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from heldout.adapters.composite import Composite
from heldout.adapters.embeddings import Embeddings
from heldout.adapters.learning import training_matrix
from heldout.errors import plural
from heldout.helpers.arrays import Array
from heldout.ranking import Ranker, Scorer, ScoreReader
from heldout.ranking.engine import DEFAULT_DEPTH
from heldout.shipping import Tally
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


@dataclass(eq=False, repr=False)
class Fallback(Composite):
    """The first ranker's list, and after it the second's order of the items that it leaves out.

    The second takes over a query for which the first has no vector, or scores all items alike, as
    a collaborative model does for a new user.
    """

    first: Ranker
    second: Ranker

    def __post_init__(self) -> None:
        self._check_parts()

    @property
    def parts(self) -> dict[str, Ranker]:
        return {"first": self.first, "second": self.second}

    def fit(self, corpus: Corpus) -> None:
        for part in self.parts.values():
            part.fit(corpus)
        self._first, self._second = (ScoreReader(part, corpus) for part in self.parts.values())
        self._n_items, self._taken_over = len(corpus), Tally()

    def score(self, queries: Queries) -> Array:
        scores = np.full((len(queries), self._n_items), -np.inf)
        known = np.arange(len(queries))
        if isinstance(self.first, Embeddings):
            known = known[self.first.covers(queries)]
        if len(known):
            scores[known] = self._first.scores(queries[known])
        served, candidates = scores > -np.inf, queries.candidates
        if candidates is None:
            rankable = self._n_items - np.diff(queries.excluded.indptr)
        else:
            rankable = np.diff((candidates > queries.excluded).indptr)
        whole = served.sum(axis=1) == rankable
        flat = scores.max(axis=1) == scores.min(axis=1, where=served, initial=np.inf)
        served[whole & flat] = False
        self._taken_over.update(queries.ids[~served.any(axis=1)])
        if len(lacking := np.flatnonzero(flat | ~whole)):
            for row, rest in zip(lacking, self._second.scores(queries[lacking]), strict=True):
                places = np.unique(scores[row, served[row]], return_inverse=True)[1]
                # The step grows with the scores, since adding 1 to a huge one changes nothing.
                top = float(np.abs(rest[rest > -np.inf]).max(initial=1))
                scores[row] = rest
                scores[row, served[row]] = top * (places + 2)
        return scores

    def notices(self) -> list[str]:
        notice = f"{self.second} alone served {plural(len(self._taken_over), 'query')}."
        return [*super().notices(), *([notice] if self._taken_over else [])]

    @property
    def truncated(self) -> bool:
        return self.second.truncated

    def list_length(self, asked: int) -> int:
        return self.second.list_length(min(asked, DEFAULT_DEPTH))
