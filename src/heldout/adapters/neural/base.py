"""The settings and the `fit` that the neural rankers share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from heldout import parallel
from heldout.adapters.learning import check_counts, check_range, training_matrix
from heldout.errors import require
from heldout.ranking import Ranker
from heldout.task import Corpus


@dataclass(eq=False, repr=False, kw_only=True)
class Neural(Ranker):
    """Trained by AdamW for a fixed number of epochs, at a learning rate that falls to zero."""

    dimensions: int = 64
    epochs: int = 10
    batch_size: int = 32
    learning_rate: float = 0.01
    weight_decay: float = 0.1
    dropout: float = 0.2
    seed: int = 0
    device: str = "cpu"
    public_arguments = ("device",)

    @abstractmethod
    def _build(self, networks: Any, corpus: Corpus) -> Any:
        """The untrained network, from the module `networks`."""

    def fit(self, corpus: Corpus) -> None:
        check_counts(self, "dimensions", "epochs", "batch_size")
        check_range(self, "learning_rate")
        check_range(self, "weight_decay", zero=True)
        check_range(self, "dropout", zero=True, below=1)
        rows = sum(training_matrix(self, corpus).shape)
        # Two float32 tables, each with its gradient and Adam's two moments.
        parallel.ensure_memory(32 * rows * self.dimensions, str(self), "Use fewer dimensions.")
        training = require("heldout.adapters.neural.training", "neural")
        networks = require("heldout.adapters.neural.networks", "neural")
        with training.seeded(self):
            self._network = self._build(networks, corpus)
            self._losses: list[float] = training.train(self._network, self)

    def provenance(self) -> dict[str, Any]:
        return {"loss_by_epoch": np.round(self._losses, 4).tolist()}
