"""Ranking with two towers that were trained on in-batch negatives."""

from dataclasses import dataclass

import numpy as np

from heldout.adapters.learning import check_counts, check_range
from heldout.adapters.neural.base import Neural
from heldout.adapters.neural.histories import Histories
from heldout.errors import RankerError
from heldout.helpers.arrays import Array, spans
from heldout.ranking import TwoTower
from heldout.task import Corpus, Queries

_ROWS_AT_ONCE = 1024


@dataclass(eq=False, repr=False, kw_only=True)
class ContrastiveTowers(Neural, TwoTower):
    """Scores `cosine / temperature + popularity * log(the item's training rows + smoothing)`.

    The user's tower reads their last `window` training rows, and a batch is made of such windows.
    """

    batch_size: int = 24
    window: int = 40
    temperature: float = 0.15
    popularity: float = 1
    smoothing: float = 1

    def fit(self, corpus: Corpus) -> None:
        check_counts(self, "window")
        check_range(self, "temperature", "smoothing")
        check_range(self, "popularity", zero=True)
        if 0 < len(corpus.interactions) == len(corpus.users):
            raise RankerError(f"{self} needs some users with two or more training rows.")
        super().fit(corpus)
        items = np.arange(len(corpus))
        towers = (self._network.item_tower(items[s]) for s in spans(len(items), _ROWS_AT_ONCE))
        self._vectors = np.concatenate([vectors.cpu() for vectors in towers])

    def query_vectors(self, queries: Queries) -> Array:
        batches = (Histories(queries.timeline[s]) for s in spans(len(queries), _ROWS_AT_ONCE))
        towers = (self._network.latest(b, b.latest(self.window), self._vectors) for b in batches)
        users = np.concatenate([vectors.cpu() for vectors in towers])
        return np.column_stack([users, np.full(len(users), self.popularity, np.float32)])

    def item_vectors(self, corpus: Corpus) -> Array:
        prior = np.log(corpus.counts() + self.smoothing).astype(np.float32)
        return np.column_stack([self._vectors, prior])
