"""Neural collaborative filtering."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from heldout.adapters.learning import check_counts
from heldout.adapters.neural.base import Neural
from heldout.helpers.arrays import Array, spans
from heldout.ranking import PairScorer
from heldout.task import Corpus, Queries

_PAIRS_AT_ONCE = 1 << 12


@dataclass(eq=False, repr=False, kw_only=True)
class NeuralCF(Neural, PairScorer):
    """NeuMF (He et al. 2017): a dot product plus an MLP of the user's and the item's vectors.

    A batch is made of training rows, each with `negatives` uniformly drawn items.
    """

    dimensions: int = 32
    epochs: int = 12
    batch_size: int = 1024
    learning_rate: float = 0.02
    negatives: int = 10

    def _build(self, networks: Any, corpus: Corpus) -> Any:
        check_counts(self, "negatives")
        self._users = corpus.users
        return networks.PairNetwork(self, corpus, self.negatives)

    def score_pairs(self, queries: Queries, rows: Array, items: Array) -> Array:
        # Position -1, an unknown user, becomes the table's last row, which stays zero.
        users = (self._users.get_indexer(queries.users) % (len(self._users) + 1))[rows]
        parts = spans(len(rows), _PAIRS_AT_ONCE)
        return np.concatenate([self._network(users[part], items[part]).cpu() for part in parts])
