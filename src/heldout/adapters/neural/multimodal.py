"""A two-tower model over what an item is and who has used it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from heldout import parallel
from heldout.adapters.dense import Dense
from heldout.adapters.encoding.encoder import Encoder
from heldout.adapters.encoding.function import EncodingFunction
from heldout.adapters.learning import check_range
from heldout.adapters.neural.contrastive import ContrastiveTowers
from heldout.helpers.arrays import Array
from heldout.ranking.twins import first_twins, row_hashes
from heldout.task import Corpus


@dataclass(eq=False, repr=False)
class MultimodalTwoTower(ContrastiveTowers):
    """The item tower is an MLP over text, image, features and a vector learned from interactions.

    An item is placed from whichever of them it has. The encoders stay frozen.

    Args:
        text: The encoder of the items' text, as `Dense` takes it. Without one, text is not used.
        image: The same for their images.
        trust: An item with this many training rows has its learned vector hidden in half of the
            training steps, and a rarer one more often.
    """

    text: Encoder | EncodingFunction | None = None
    image: Encoder | EncodingFunction | None = None
    _: KW_ONLY
    trust: float = 5
    epochs: int = 12
    temperature: float = 0.1
    smoothing: float = 30

    def _build(self, networks: Any, corpus: Corpus) -> Any:
        check_range(self, "trust", zero=True)
        self._encoded: dict[str, Dense] = {}
        self._absent: list[str] = []
        contents = []
        for column in ("text", "image"):
            if (encoder := getattr(self, column)) is None:
                continue
            if not corpus.has(column):
                self._absent.append(column)
                continue
            self._encoded[column] = dense = Dense(encoder, use=column)
            dense.fit(corpus)
            contents.append(dense.item_vectors(corpus))
        if corpus.has("features") and (features := corpus.features()).nnz:
            needed = 24 * len(corpus) * features.shape[1]
            parallel.ensure_memory(needed, str(self), "Give the items fewer distinct features.")
            contents.append(features.toarray() / abs(features).max(axis=0).toarray().clip(1e-30))
        return networks.Fusion(self, corpus, [_standardized(part) for part in contents])

    def item_vectors(self, corpus: Corpus) -> Array:
        vectors = super().item_vectors(corpus)
        # New items with the same content tie, but the MLP rounds them differently.
        new = np.flatnonzero(corpus.counts() == 0)
        if len(new) and self._network.contents:
            content = np.hstack([part[new] for part in self._network.contents])
            vectors[new] = vectors[new[first_twins(content, row_hashes(content))]]
        else:
            vectors[new] = vectors[new[:1]]
        return vectors

    def provenance(self) -> dict[str, Any]:
        encoders = {column: dense.provenance() for column, dense in self._encoded.items()}
        return super().provenance() | encoders

    def notices(self) -> list[str]:
        unused = [
            f"No item has any {column}, so that encoder is unused." for column in self._absent
        ]
        return unused + [notice for dense in self._encoded.values() for notice in dense.notices()]


def _standardized(vectors: Array) -> Array:
    """Centred and of typical length 1. Zero rows, which stand for missing content, stay zero."""
    present = vectors.any(axis=1, keepdims=True)
    count = max(np.count_nonzero(present), 1)
    centred = (vectors - vectors.sum(axis=0, dtype=float) / count) * present
    scaled: Array = centred / max(np.sqrt(np.square(centred).sum() / count), 1e-6)
    return scaled.astype(np.float32)
