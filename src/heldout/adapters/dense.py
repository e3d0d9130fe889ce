"""Ranking by the similarity of encoded texts and images."""

import copy
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from heldout.adapters.encoding.encoder import Encoder
from heldout.adapters.encoding.function import EncodingFunction, FunctionEncoder, as_encoder
from heldout.adapters.encoding.inputs import Inputs, Modality, Role
from heldout.adapters.encoding.layouts import Layout, unit_length
from heldout.adapters.encoding.spilling import ROWS_AT_ONCE, stack
from heldout.errors import InputError, RankerError, plural
from heldout.helpers.arrays import Array, spans
from heldout.ranking import TwoTower
from heldout.shipping import Tally
from heldout.task import Corpus, Queries


@dataclass(eq=False, repr=False)
class Dense(TwoTower):
    """Scores by an encoder's similarity between the query and the item.

    A query with neither text nor image is the mean of the vectors of its user's liked items.

    Args:
        encoder: An `Encoder`, or a function from a list of texts or images to their vectors.
        use: What of an item to encode. By default all that the encoder reads: a text and an image
            together if it can, or else averaged. A plain function gets only the text of such items.
    """

    encoder: Encoder | EncodingFunction
    use: Literal["text", "image", "both"] | None = None

    def __post_init__(self) -> None:
        if self.use not in (None, "text", "image", "both"):
            raise InputError(f"use must be 'text', 'image' or 'both', not {self.use!r}.")
        self._encoder = as_encoder(self.encoder)
        self._scaled = True
        self._item_remarks: dict[str, int] = {}
        self._query_remarks = Tally()

    def unscaled(self) -> "Dense":
        """The same, unfitted, with each vector as the model gives it."""
        other = copy.copy(self)
        other.__post_init__()
        other._scaled = False
        return other

    def fit(self, corpus: Corpus) -> None:
        self._item_remarks.clear()
        self._query_remarks.clear()
        wanted = [each for each in self._columns if self.use in (None, "both", each)]
        self._used = [each for each in wanted if corpus.has(each)]
        if len(self._used) < (2 if self.use == "both" else 1):
            raise self._unreadable(corpus, "items")
        if self._prefers_text and len(self._used) > 1:
            self._used = ["text"]
            unused = corpus.ids[_filled(corpus, "image")]
            self._remark("document", "had an image, unused without use='image' or 'both'", unused)
        self._identity = self._encoder.identity(self._used[0], "document")
        self._items = self._encode(corpus, self._used, "document")

    def item_vectors(self, corpus: Corpus) -> Array:
        return self._items

    def query_vectors(self, queries: Queries) -> Array:
        if self._encoder.identity(self._used[0], "document") != self._identity:
            raise RankerError(f"The model of {self} changed after it encoded the items. Run again.")
        modalities = [each for each in self._columns if each in queries.table]
        vectors = np.zeros((len(queries), self._items.shape[1]), np.float32)
        own = np.ones(len(queries), bool)
        if queries.has("user"):
            own = np.any([~own, *(_filled(queries, each) for each in modalities)], axis=0)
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
        return vectors

    def provenance(self) -> dict[str, Any]:
        return {**self._encoder.provenance(), "items_encoded_from": list(self._used)}

    def notices(self) -> list[str]:
        of_queries = sorted(Counter(remark for remark, _ in self._query_remarks).items())
        return [
            *self._encoder.notices(),
            *(f"{plural(count, 'item')} {remark}." for remark, count in self._item_remarks.items()),
            *(f"{plural(count, 'query')} {remark}." for remark, count in of_queries),
        ]

    @property
    def _columns(self) -> list[Modality]:
        return [each for each in self._encoder.modalities if each != "text+image"]

    @property
    def _layout(self) -> Layout:
        return "unit" if self._scaled and self._encoder.normalizes else "raw"

    @property
    def _prefers_text(self) -> bool:
        """Nothing tells whether a function reads images, so it gets them only in place of text."""
        function = isinstance(self._encoder, FunctionEncoder)
        return self.use is None and function and "text+image" not in self._encoder.modalities

    def _encode(self, rows: Corpus | Queries, modalities: list[Modality], role: Role) -> Array:
        filled = {modality: _filled(rows, modality) for modality in modalities}
        if len(filled) > 1 and self._prefers_text:
            filled["image"] = filled["image"] & ~filled["text"]
        empty = ~np.any(list(filled.values()), axis=0)
        if "text" in filled:
            self._remark(role, "had an empty text", rows.ids[empty])
            filled["text"] = filled["text"] | empty
        else:
            self._remark(role, "had no image, and got a zero vector", rows.ids[empty])
        if len(filled) > 1 and "text+image" in self._encoder.modalities:
            both = filled["text"] & filled["image"]
            filled = {name: mask & ~both for name, mask in filled.items()} | {"text+image": both}
        parts: list[tuple[Array, Array]] = []
        for modality, mask in filled.items():
            if not mask.any():
                continue
            values = _values(rows, modality) if mask.all() else _values(rows, modality)[mask]
            vectors, cut = self._encoder.encode(Inputs.of(values, modality, role), self._layout)
            self._remark(role, "had a text cut at the model's length limit", values.index[cut])
            parts.append((vectors, np.flatnonzero(mask)))
        if not parts:  # a batch of queries that all lack their image
            return np.zeros((len(rows), self._items.shape[1]), np.float32)
        if len(parts) == 1 and len(parts[0][0]) == len(rows):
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

    def _remark(self, role: Role, remark: str, ids: pd.Index) -> None:
        if role == "query":  # these come in batches, and some come twice
            self._query_remarks.update((remark, query) for query in ids)
        elif len(ids):
            self._item_remarks[remark] = len(ids)

    def _unreadable(self, rows: Corpus | Queries, plural_noun: str) -> RankerError:
        return RankerError(
            f"{self} cannot encode these {plural_noun}. They have {_content(rows)}, and "
            f"{self._encoder} reads {' and '.join(self._columns)}."
        )


def _content(rows: Corpus | Queries) -> str:
    return " and ".join(filter(rows.has, ("text", "image"))) or "neither text nor image"


def _holds_only_other_than(queries: Queries, modalities: list[Modality]) -> bool:
    held = set(filter(queries.has, ("text", "image")))
    return bool(held) and held.isdisjoint(modalities)


def _values(rows: Corpus | Queries, modality: Modality) -> pd.Series:
    if modality != "text+image":
        return rows.column(modality)
    pairs = zip(rows.column("text"), rows.column("image"), strict=True)
    return pd.Series([{"text": str(text), "image": image} for text, image in pairs], rows.ids)


def _filled(rows: Corpus | Queries, modality: Modality) -> Array:
    column = rows.column(modality)
    if modality == "image":
        return np.asarray(column.notna())
    texts = column.astype("string").str  # Not by a pattern, for which pandas copies every text.
    return np.asarray(((texts.len() > 0) & ~texts.isspace()).fillna(False), bool)
