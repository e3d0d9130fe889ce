"""A denoising autoencoder of the user's history."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from heldout.adapters.neural.base import Neural
from heldout.helpers.arrays import Array
from heldout.ranking import TwoTower
from heldout.task import Corpus, Queries


@dataclass(eq=False, repr=False, kw_only=True)
class Autoencoder(Neural, TwoTower):
    """Mult-DAE (Liang et al. 2018): rebuilds a history from a part of it, under a softmax.

    A batch is made of users, and `dropout` is the share of the history that is hidden.
    """

    epochs: int = 40
    batch_size: int = 64
    weight_decay: float = 0.5
    dropout: float = 0.75

    def _build(self, networks: Any, corpus: Corpus) -> Any:
        return networks.Denoiser(self, corpus)

    def query_vectors(self, queries: Queries) -> Array:
        codes = self._network.encode(queries.history).cpu()
        return np.column_stack([codes, np.ones(len(queries), np.float32)])

    def item_vectors(self, corpus: Corpus) -> Array:
        return np.column_stack([self._network.decoder.weight.cpu(), self._network.bias.cpu()])
