"""What the rankers that stand on an encoder share: its identity, and remarks on its inputs."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from heldout.adapters.encoding.encoder import Encoder, Probed
from heldout.adapters.encoding.function import EncodingFunction, as_encoder
from heldout.adapters.encoding.inputs import Inputs, Modality, Role
from heldout.adapters.encoding.layouts import Layout
from heldout.adapters.encoding.prompts import purpose
from heldout.errors import RankerError, plural
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT
from heldout.shipping import Tally
from heldout.task import Corpus, Queries

#: The measurement of what an index of the items' vectors would take.
BYTES_PER_ITEM = "bytes per item"


class OnEncoder:
    """Mixed into a ranker, whose `fit` calls `_start` first and `_encoded_items` last."""

    encoder: Encoder | EncodingFunction

    def provenance(self) -> dict[str, Any]:
        return {**self._encoder.provenance(), "items_encoded_from": list(self._used)}

    def notices(self) -> list[str]:
        of_queries = sorted(Counter(remark for remark, _ in self._query_remarks).items())
        return [
            *self._encoder.notices(),
            *(f"{plural(count, 'item')} {remark}." for remark, count in self._item_remarks.items()),
            *(f"{plural(count, 'query')} {remark}." for remark, count in of_queries),
        ]

    def measurements(self) -> dict[str, float]:
        return dict(self._sizes)

    def _start(self) -> None:
        self._purpose = purpose.get()
        self._encoder = as_encoder(self.encoder).for_purpose(self._purpose)
        self._probed: Probed = {}
        self._used: list[Modality] = []
        self._item_remarks: dict[str, int] = {}
        self._query_remarks = Tally()
        self._sizes: dict[str, float] = {}

    def _encoded_items(self, bytes_per_item: float) -> None:
        self._sizes = {BYTES_PER_ITEM: float(bytes_per_item)}
        self._identity = self._encoder.identity(self._used[0], "document")

    def _check_model(self) -> None:
        if self._encoder.identity(self._used[0], "document") != self._identity:
            raise RankerError(f"The model of {self} changed after it encoded the items. Run again.")

    @property
    def _columns(self) -> list[Modality]:
        return [each for each in self._encoder.modalities if each != "text+image"]

    def _vectors(self, values: pd.Series, modality: Modality, role: Role, layout: Layout) -> Any:
        vectors, cut = self._encoder.encode(Inputs.of(values, modality, role), layout, self._probed)
        self._remark(role, "had a text cut at the model's length limit", values.index[cut])
        return vectors

    def _remark(self, role: Role, remark: str, ids: pd.Index) -> None:
        if role == "query":  # these come in batches, and some come twice
            self._query_remarks.update((remark, query) for query in ids)
        elif len(ids):
            self._item_remarks[remark] = self._item_remarks.get(remark, 0) + len(ids)

    def _unreadable(self, rows: Corpus | Queries, plural_noun: str) -> RankerError:
        content = " and ".join(filter(rows.has, ("text", "image"))) or "neither text nor image"
        return RankerError(
            f"{self} cannot encode these {plural_noun}. They have {content}, and "
            f"{self._encoder} reads {' and '.join(self._columns)}."
        )


def filled(rows: Corpus | Queries, modality: Modality) -> Array:
    """Which rows have a text, or an image."""
    column = rows.column(modality)
    if modality == "image":
        return np.asarray(column.notna())
    texts = column.astype(TEXT).str  # Not by a pattern, for which pandas copies every text.
    return np.asarray((texts.len() > 0) & texts.isspace().ne(True), bool)
