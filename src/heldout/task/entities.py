"""What items and queries have in common: a table of ids with optional text and images."""

import copy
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
    #: How often more than the ids was asked for, which a model trained elsewhere has no need of.
    reads = 0

    def __len__(self) -> int:
        return len(self._table)

    @property
    def ids(self) -> pd.Index:
        return self._table.index

    @property
    def texts(self) -> list[str]:
        """Each row's text; empty where it has none."""
        return list(self._column("text").fillna(""))

    @property
    def images(self) -> list[Any]:
        """Each row's image, as a path or as a file's bytes; None where it has none."""
        column = self._column("image").astype(object)
        return list(column.where(column.notna(), None))

    @cached_property
    def shuffle(self) -> Array:
        """A pseudo-random key for each row that depends on its id alone, to order ties by."""
        keys = np.concatenate([hash_texts(self.ids[span]) for span in spans(len(self), 1 << 16)])
        keys.flags.writeable = False
        return keys

    def has(self, column: str) -> bool:
        """Whether any row has a value in this column."""
        return column in self._table and bool(self._table[column].notna().any())

    def column(self, name: str) -> pd.Series:
        """A copy of one column."""
        return own_copy(self._column(name))

    def _column(self, name: str) -> pd.Series:
        if name not in self._table:
            found = ", ".join(map(str, self._table.columns)) or "ids only"
            raise InputError(f"The task's {self._plural} have no {name!r} column (found: {found}).")
        self.reads += 1
        return self._table[name]


def own_copy(data: Any) -> Any:
    """A table or column that shares nothing writable with this one, not even its cells."""
    if isinstance(data, pd.Series):
        if data.dtype != object:
            return data.copy()
        cells = np.fromiter(map(_own_cell, data.to_numpy()), object, len(data))
        return pd.Series(cells, data.index, object, data.name)
    table = data.copy()
    for place in np.flatnonzero(data.dtypes == np.dtype(object)):
        table.isetitem(place, own_copy(data.iloc[:, place]))
    return table


def _own_cell(cell: Any) -> Any:
    if isinstance(cell, np.ndarray | set):
        return cell.copy()
    if isinstance(cell, list | dict):
        flat = isinstance(cell, list) and not (
            cell and isinstance(cell[0], list | dict | np.ndarray)
        )
        return cell.copy() if flat else copy.deepcopy(cell)
    return cell
