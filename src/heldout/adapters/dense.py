"""Ranking by the similarity of encoded texts and images."""

import copy
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
import pandas as pd

from heldout.adapters.encoded import OnEncoder, filled
from heldout.adapters.encoding.encoder import Encoder
from heldout.adapters.encoding.function import EncodingFunction, FunctionEncoder
from heldout.adapters.encoding.inputs import Modality, Role
from heldout.adapters.encoding.layouts import Layout, unit_length
from heldout.adapters.encoding.spilling import ROWS_AT_ONCE, mapped, stack
from heldout.errors import InputError, RankerError
from heldout.helpers.arrays import Array, spans
from heldout.ranking import TwoTower
from heldout.task import Corpus, Queries


@dataclass(eq=False, repr=False)
class Dense(OnEncoder, TwoTower):
    """Scores by an encoder's similarity between the query and the item.

    A query with neither text nor image is the mean of the vectors of its user's liked items.

    Args:
        encoder: An `Encoder`, or a function from a list of texts or images to their vectors.
        use: What of an item to encode. By default all that the encoder reads: a text and an image
            together if it can, or else averaged. A plain function gets only such an item's text.
        dimensions: Keep only the first so many of each vector, as Matryoshka models allow.
    """

    encoder: Encoder | EncodingFunction
    use: Literal["text", "image", "both"] | None = None
    _: KW_ONLY
    dimensions: int | None = None

    public_arguments = ("use",)

    def __post_init__(self) -> None:
        if self.use not in (None, "text", "image", "both"):
            raise InputError(f"use must be 'text', 'image' or 'both', not {self.use!r}.")
        if self.dimensions is not None and self.dimensions < 1:
            raise InputError(f"dimensions must be 1 or more, not {self.dimensions}.")
        self._scaled = True
        self._start()

    def unscaled(self) -> "Dense":
        """The same, unfitted, with each vector as the model gives it."""
        other = copy.copy(self)
        other._start()
        other._scaled = False
        return other

    def fit(self, corpus: Corpus) -> None:
        self._start()
        wanted = [each for each in self._columns if self.use in (None, "both", each)]
        self._used = [each for each in wanted if corpus.has(each)]
        if len(self._used) < (2 if self.use == "both" else 1):
            raise self._unreadable(corpus, "items")
        if self._prefers_text and len(self._used) > 1:
            self._used = ["text"]
            unused = corpus.ids[filled(corpus, "image")]
            self._remark("document", "had an image, unused without use='image' or 'both'", unused)
        self._items = self._encode(corpus, self._used, "document")
        self._encoded_items(self._items[:1].nbytes)

    def item_vectors(self, corpus: Corpus) -> Array:
        if not self._by_distance:
            return self._items
        # The nearest item has the greatest q.x - |x|^2 / 2, which is one more dimension.
        return mapped(lambda x: np.c_[x, (x * x).sum(axis=1) / -2], self._items)

    def query_vectors(self, queries: Queries) -> Array:
        self._check_model()
        modalities = [each for each in self._columns if each in queries.table]
        vectors = np.zeros((len(queries), self._items.shape[1]), np.float32)
        own = np.ones(len(queries), bool)
        if queries.has("user"):
            own = np.any([~own, *(filled(queries, each) for each in modalities)], axis=0)
            vectors[~own] = self._mean_liked(queries[~own])
        elif not modalities or _holds_only_other_than(queries, modalities):
            raise self._unreadable(queries, "queries")
        if own.any():
            encoded = self._encode(queries[own], modalities, "query")
            if encoded.shape[1] != vectors.shape[1]:
                raise RankerError(
                    f"{self} has {encoded.shape[1]} dimensions for queries and {vectors.shape[1]} "
                    "for items. An encoder must put everything in one space."
                )
            vectors[own] = encoded
        return np.c_[vectors, own | vectors.any(axis=1)] if self._by_distance else vectors

    def shortened(self, vectors: Array) -> Array:
        """The first `dimensions` of each vector."""
        if (self.dimensions or 0) > vectors.shape[1]:
            raise InputError(
                f"{self} asks for more than the model's {vectors.shape[1]} dimensions."
            )
        return vectors[:, : self.dimensions]

    @property
    def _by_distance(self) -> bool:
        return self._scaled and self._encoder.similarity == "euclidean"

    @property
    def _layout(self) -> Layout:
        return "unit" if self._scaled and self._encoder.normalizes else "raw"

    @property
    def _prefers_text(self) -> bool:
        """Nothing tells whether a function reads images, so it gets them only in place of text."""
        function = isinstance(self._encoder, FunctionEncoder)
        return self.use is None and function and "text+image" not in self._encoder.modalities

    def _encode(self, rows: Corpus | Queries, modalities: list[Modality], role: Role) -> Array:
        masks = {modality: filled(rows, modality) for modality in modalities}
        if len(masks) > 1 and self._prefers_text:
            masks["image"] = masks["image"] & ~masks["text"]
        empty = ~np.any(list(masks.values()), axis=0)
        if "text" in masks:
            self._remark(role, "had an empty text", rows.ids[empty])
            masks["text"] = masks["text"] | empty
        else:
            self._remark(role, "had no image, and got a zero vector", rows.ids[empty])
        if len(masks) > 1 and "text+image" in self._encoder.modalities:
            both = masks["text"] & masks["image"]
            masks = {name: mask & ~both for name, mask in masks.items()} | {"text+image": both}
        # MTEB's own CLIP models add a text's and an image's vectors before they scale them.
        added = self._purpose is not None and len(masks) > 1
        layout = "raw" if added else self._layout
        parts: list[tuple[Array, Array]] = []
        for modality, mask in masks.items():
            if not mask.any():
                continue
            values = _values(rows, modality) if mask.all() else _values(rows, modality)[mask]
            vectors = self._vectors(values, modality, role, layout)
            if self.dimensions:
                scale = unit_length if layout == "unit" else np.ascontiguousarray
                vectors = mapped(scale, self.shortened(vectors))
            parts.append((vectors, np.flatnonzero(mask)))
        if not parts:  # a batch of queries that all lack their image
            return np.zeros((len(rows), self._items.shape[1]), np.float32)
        if len(parts) == 1 and len(parts[0][0]) == len(rows) and not added:
            return parts[0][0]
        if len({vectors.shape[1] for vectors, _ in parts}) > 1:
            raise RankerError(f"{self} cannot average text and image vectors of different lengths.")
        blocks = (self._average(parts, span) for span in spans(len(rows), ROWS_AT_ONCE))
        return stack(blocks, len(rows))

    def _average(self, parts: list[tuple[Array, Array]], span: slice) -> Array:
        total = np.zeros((span.stop - span.start, parts[0][0].shape[1]), np.float32)
        counts = np.zeros((len(total), 1), np.float32)
        for vectors, positions in parts:
            inside = slice(*positions.searchsorted([span.start, span.stop]))
            total[positions[inside] - span.start] += vectors[inside]
            counts[positions[inside] - span.start] += 1
        return unit_length(total) if self._layout == "unit" else total / counts.clip(1)

    def _mean_liked(self, queries: Queries) -> Array:
        liked = queries.liked
        counts = np.diff(liked.indptr)
        self._remark("query", "had no liked item, so all items tie", queries.ids[counts == 0])
        means: Array = (liked @ self._items) / counts.clip(1)[:, None]
        return means


def _holds_only_other_than(queries: Queries, modalities: list[Modality]) -> bool:
    held = set(filter(queries.has, ("text", "image")))
    return bool(held) and held.isdisjoint(modalities)


def _values(rows: Corpus | Queries, modality: Modality) -> pd.Series:
    if modality != "text+image":
        return rows.column(modality)
    pairs = zip(rows.column("text"), rows.column("image"), strict=True)
    return pd.Series([{"text": str(text), "image": image} for text, image in pairs], rows.ids)
