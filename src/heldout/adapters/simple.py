"""Rankers that every leaderboard should have: chance, popularity and item features."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from heldout.adapters.columns import ByColumns
from heldout.adapters.learning import check_range
from heldout.errors import RankerError
from heldout.helpers.arrays import Array, spans, unit_rows
from heldout.ranking import Scorer
from heldout.task import Corpus, Queries
from heldout.task.fingerprint import hash_texts, mix

_CELLS_IN_CACHE = 1 << 14
_TASTES_AT_ONCE = 32


@dataclass(eq=False, repr=False)
class Random(ByColumns):
    """A random order for each query, fixed by the seed and the ids."""

    seed: int = 0
    uses_queries = False

    def fit(self, corpus: Corpus) -> None:
        super().fit(corpus)
        self._items = corpus.shuffle

    def _columns(self, queries: Queries, items: Array | slice) -> Array:
        keys, own = mix(hash_texts(queries.ids, self.seed)), self._items[items]
        scores = np.empty((len(queries), len(own)))
        for span in spans(len(keys), max(_CELLS_IN_CACHE // len(own), 1)):
            scores[span] = mix(own + keys[span, None]).view(np.int64)
        return scores


@dataclass(eq=False, repr=False)
class Popularity(Scorer):
    """The same order for everyone: by the number of training rows, in all or in the last `days`."""

    days: float | None = None
    thread_safe = True
    uses_queries = False

    def fit(self, corpus: Corpus) -> None:
        self._scores = corpus.counts() if self.days is None else self._recent(corpus, self.days)
        # float32 compares fastest, and holds counts exactly up to 2^24.
        if self._scores.max() < 2**24:
            self._scores = self._scores.astype(np.float32)

    def score(self, queries: Queries) -> Array:
        return np.broadcast_to(self._scores, (len(queries), len(self._scores)))

    def _recent(self, corpus: Corpus, days: float) -> Array:
        check_range(self, "days", below=100_000)
        rows = corpus.interactions
        if "timestamp" not in rows or rows["timestamp"].dtype.kind != "M":
            raise RankerError(f"{self} needs training rows with dates in a timestamp column.")
        times = rows["timestamp"]
        recent = (times.max() - times < pd.Timedelta(days=days)).to_numpy()
        return np.bincount(rows["item_id"].array.codes[recent], minlength=len(corpus))


@dataclass(eq=False, repr=False)
class Features(ByColumns):
    """The cosine between an item's features and the mean of the user's liked items."""

    def fit(self, corpus: Corpus) -> None:
        super().fit(corpus)
        self._unit = unit_rows(corpus.features())
        if not self._unit.nnz:
            raise RankerError(f"{self} needs items with features, and no item has any.")
        if np.isnan(self._unit.data).any():
            raise RankerError(f"{self} needs finite features, and an item has an infinite one.")

    def _columns(self, queries: Queries, items: Array | slice) -> Array:
        tastes, own = unit_rows(queries.liked @ self._unit), self._unit[items]
        # Rounding to float32 restores the ties between different sums of the same terms.
        scores = np.empty((len(queries), own.shape[0]), np.float32)
        for span in spans(len(queries), _TASTES_AT_ONCE):
            # An item has far fewer features than a user's taste, so its side is the sparse one.
            scores[span] = (own @ tastes[span].T.toarray(order="C")).T
        return scores
