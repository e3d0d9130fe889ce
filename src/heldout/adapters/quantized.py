"""Ranking with vectors that are stored in a byte, or a bit, for each dimension."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from heldout.adapters.encoded import BYTES_PER_ITEM
from heldout.adapters.encoding.spilling import mapped
from heldout.adapters.rerank import Rerank
from heldout.errors import InputError, RankerError
from heldout.helpers.arrays import Array
from heldout.ranking import TwoTower, Wrapper
from heldout.ranking.checks import numbers, refuse_nan
from heldout.task import Corpus, Queries

_BITS = {"int8": 8, "binary": 1}


@dataclass(eq=False, repr=False)
class Quantized(Wrapper):
    """A two-tower ranker, such as `Dense`, quantised as in sentence-transformers.

    Args:
        precision: "int8" cuts each dimension's range over the items into 256 steps, and scores by
            the integers' dot product. "binary" keeps the signs, and scores by Hamming distance.
        rescore: Order this many of the best again, by the query's full vector against the same
            quantised items.
    """

    ranker: TwoTower
    precision: Literal["int8", "binary"]
    _: KW_ONLY
    rescore: int | None = None

    public_arguments = ("precision",)

    def __post_init__(self) -> None:
        if not isinstance(self.ranker, TwoTower):
            raise InputError(f"Quantized takes a ranker such as Dense(encoder), not {self.ranker}.")
        if self.precision not in _BITS:
            raise InputError(f"precision must be 'int8' or 'binary', not {self.precision!r}.")
        if self.rescore is not None and (isinstance(self.rescore, bool) or self.rescore < 1):
            raise InputError(f"rescore is how many results to order again, not {self.rescore!r}.")
        self._codes = _Codes(self.ranker, self.precision, name=f"its {self.precision} scores")
        self.chosen = self._codes
        if self.rescore:
            self.chosen = Rerank(self._codes, _Rescoring(self._codes), self.rescore)

    def fit(self, corpus: Corpus) -> None:
        self.chosen.fit(corpus)

    def provenance(self) -> dict[str, Any]:
        return self.ranker.provenance()

    def notices(self) -> list[str]:
        return [*self.ranker.notices(), *self.chosen.notices()]

    def measurements(self) -> dict[str, float]:
        size = -(-self._codes.items.shape[1] * _BITS[self.precision] // 8)
        return {**self.ranker.measurements(), BYTES_PER_ITEM: float(size)}


@dataclass(eq=False, repr=False)
class _Codes(TwoTower):
    """The codes as floats, in which the engine's products of small integers are exact."""

    ranker: TwoTower
    precision: str

    def fit(self, corpus: Corpus) -> None:
        self.ranker.fit(corpus)
        given, shape = self.ranker.item_vectors(corpus), (len(corpus), None)
        vectors = numbers(self.ranker, "item_vectors", given, shape, corpus)
        if not isinstance(vectors, np.ndarray):
            raise RankerError(f"{self.ranker} gives sparse vectors, which are not quantised.")
        self._lowest = vectors.min(axis=0).astype(np.float32)
        if np.isnan(self._lowest).any():
            raise RankerError(f"{self.ranker} gave a NaN vector for an item.")
        steps = (vectors.max(axis=0).astype(np.float32) - self._lowest) / 255
        self.steps = np.where(steps, steps, 1) if self.precision == "int8" else np.float32(1)
        self.items = mapped(self._coded, vectors)

    def item_vectors(self, corpus: Corpus) -> Array:
        return self.items

    def query_vectors(self, queries: Queries) -> Array:
        # A zero vector, as of a user who liked nothing, ties all items. Its code would order them.
        vectors = self.full(queries)
        return np.asarray(self._coded(vectors) * vectors.any(axis=1, keepdims=True))

    def full(self, queries: Queries) -> Array:
        given, shape = self.ranker.query_vectors(queries), (len(queries), self.items.shape[1])
        vectors = np.asarray(numbers(self.ranker, "query_vectors", given, shape, queries))
        refuse_nan(self.ranker, vectors, queries.ids)
        return vectors

    def _coded(self, vectors: Array) -> Array:
        if self.precision == "binary":  # equal bits less unequal ones
            return np.asarray((vectors > 0).view(np.int8) * 2 - 1, np.float32)
        codes = np.floor((vectors - self._lowest) / self.steps).clip(0, 255) - 128
        return np.asarray(codes, np.float32)


@dataclass(eq=False, repr=False)
class _Rescoring(TwoTower):
    """The dot product with a decoded item, less a term that is the same for all items."""

    codes: _Codes

    def item_vectors(self, corpus: Corpus) -> Array:
        return self.codes.items

    def query_vectors(self, queries: Queries) -> Array:
        return np.asarray(self.codes.full(queries) * self.codes.steps)
