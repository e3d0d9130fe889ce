"""The texts or images of one call, read a slice at a time."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from heldout import parallel
from heldout.adapters.encoding.cache import KEY
from heldout.adapters.encoding.spilling import ROWS_AT_ONCE
from heldout.errors import InputError
from heldout.helpers.arrays import Array, spans
from heldout.helpers.text import TEXT
from heldout.images import image_digest, read_image

#: An input of "text+image" is a dict with those two keys, for a model that reads them together.
Modality = Literal["text", "image", "text+image"]
Role = Literal["query", "document"]
KINDS = {"query": "query", "document": "item"}

# A chunk is what a kill can lose: seconds of work, yet enough to fill batches of similar lengths.
_CHARACTERS_PER_CORE = 1 << 17
_MOST_CORES = 16
_LEAST_CHARACTERS = {"text": 64, "image": 1 << 11, "text+image": 1 << 11}


@dataclass(frozen=True)
class Inputs:
    """`values` is indexed by the ids that errors name."""

    values: pd.Series
    modality: Modality
    role: Role

    @classmethod
    def of(cls, values: Sequence[Any] | pd.Series, modality: Modality, role: Role) -> "Inputs":
        if role not in ("query", "document"):
            raise InputError(f"The role must be 'query' or 'document', not {role!r}.")
        if isinstance(values, str | bytes):
            raise InputError(f"Pass a list of {modality}s, not a single one.")
        if not isinstance(values, pd.Series):
            values = pd.Series(np.fromiter(values, object), dtype=object)
        return cls(values, modality, role)

    def __len__(self) -> int:
        return len(self.values)

    def owner(self, row: int) -> str:
        return f"{KINDS[self.role]} {self.values.index[row : row + 1].tolist()[0]!r}"

    def at(self, rows: Any) -> "Inputs":
        """The inputs at these ascending rows."""
        # A slice first, since Arrow would join the whole column to take rows from it.
        values = self.values.iloc[rows[0] : rows[-1] + 1]
        return replace(self, values=values.take(np.subtract(rows, rows[0])))

    @cached_property
    def sizes(self) -> Array:
        """The work of each input, in characters."""
        sizes: Array = np.full(len(self), _LEAST_CHARACTERS[self.modality])
        if self.modality != "text":
            return sizes
        lengths = self.values.astype(TEXT).str.len().fillna(0).to_numpy(int)
        return np.asarray(np.maximum(sizes, lengths))

    def read(self) -> Sequence[Any]:
        """Strings, RGB images, or dicts of both."""
        if self.modality != "text":
            return _Images(self, read_image)
        texts: list[str] = self.values.astype(TEXT).fillna("").tolist()
        return texts

    def keys(self) -> Array:
        """A 128-bit hash of each input's content."""
        keys = np.empty(len(self), KEY)
        for span in spans(len(self), ROWS_AT_ONCE):
            part = replace(self, values=self.values.iloc[span])
            if self.modality == "text":
                digests: list[Any] = [
                    hashlib.sha256(text.encode()).digest() for text in part.read()
                ]
            else:
                digests = list(_Images(part, image_digest))
            if self.modality == "text+image":
                both = (each["image"] + each["text"].encode() for each in digests)
                digests = [hashlib.sha256(each).digest() for each in both]
            keys[span] = np.frombuffer(b"".join(digests), KEY)[::2]
        return keys

    def chunks(self, rows: Array, size: int | None = None) -> Iterator["Inputs"]:
        """The inputs at these ascending rows, in chunks of `size`, or else of about equal work."""
        budget = _CHARACTERS_PER_CORE * min(parallel.cores(), _MOST_CORES)
        for span in spans(len(rows), size or ROWS_AT_ONCE):
            part = self.at(rows[span])
            starts = np.flatnonzero(np.diff((part.sizes.cumsum() - 1) // budget)) + 1
            yield from [part] if size else map(part.at, np.split(np.arange(len(part)), starts))


class _Images(Sequence[Any]):
    """Reads each image only when asked, since decoded photographs take tens of megabytes each."""

    def __init__(self, inputs: Inputs, read: Callable[[Any, str], Any]) -> None:
        self._sources, self._ids = inputs.values.tolist(), inputs.values.index.tolist()
        self._kind, self._read = KINDS[inputs.role], read
        self._with_text = inputs.modality == "text+image"

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[each] for each in range(len(self))[row]]
        source, owner = self._sources[row], f"the image of {self._kind} {self._ids[row]!r}"
        if self._with_text:
            return {"text": source["text"], "image": self._read(source["image"], owner)}
        return self._read(source, owner)
