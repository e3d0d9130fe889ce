"""Next-item prediction from the order of a history."""

from dataclasses import dataclass
from typing import Any

from heldout.adapters.neural.contrastive import ContrastiveTowers
from heldout.errors import RankerError
from heldout.task import Corpus


@dataclass(eq=False, repr=False, kw_only=True)
class NextItem(ContrastiveTowers):
    """A GRU that reads the user's latest items in order, as in GRU4Rec (Hidasi et al. 2016)."""

    def _build(self, networks: Any, corpus: Corpus) -> Any:
        if "timestamp" not in corpus.interactions:
            raise RankerError(f"{self} needs a timestamp column, to put each history in order.")
        return networks.Recurrent(self, corpus)
