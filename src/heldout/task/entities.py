"""What items and queries have in common: a table of ids with optional text and images."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.helpers.arrays import Array, spans
from heldout.task.fingerprint import hash_texts


class Entities:
    """Rows are addressed by position: row `i` of any matrix or array belongs to `ids[i]`."""

    _table: pd.DataFrame
    _plural: str

    def __len__(self) -> int:
        return len(self._table)

    @property
    def ids(self) -> pd.Index:
        return self._table.index

    @property
    def texts(self) -> list[str]:
        """Each row's text; empty where it has none."""
        return list(self.column("text").fillna(""))

    @property
    def images(self) -> list[Any]:
        """Each row's image, as a path or as a file's bytes; None where it has none."""
        column = self.column("image").astype(object)
        return list(column.where(column.notna(), None))

    @cached_property
    def shuffle(self) -> Array:
        """A pseudo-random key for each row that depends on its id alone, to order ties by."""
        return np.concatenate([hash_texts(self.ids[span]) for span in spans(len(self), 1 << 16)])

    def has(self, column: str) -> bool:
        """Whether any row has a value in this column."""
        return column in self._table and bool(self._table[column].notna().any())

    def column(self, name: str) -> pd.Series:
        if name not in self._table:
            found = ", ".join(map(str, self._table.columns)) or "ids only"
            raise InputError(f"The task's {self._plural} have no {name!r} column (found: {found}).")
        return self._table[name]
