"""Bringing the cells of one column, whatever the source made of them, to the column's kind."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldout.tables.columns import Column
from heldout.tables.numbers import plain_numbers
from heldout.tables.opening import RowError

#: An Arrow array, a pandas Series or a list of Python values.
Cells = Any
_PADDING = " \t\r\n\u00a0\u202f\u200b\ufeff"
_LIST_TYPES: dict[type, pa.DataType] = {str: pa.string(), float: pa.float64()}
_NOTHING = pa.scalar(None, pa.string())


def convert(cells: Cells, column: Column, *, typed: bool) -> Cells:
    """The cells in their kind, with blanks as nulls. Numbers that need more care stay strings.

    `typed` is for text and spreadsheets, where spaces around an id are not part of it.
    """
    if column.kind == "raw":
        if isinstance(cells, list):
            return pd.Series([None if isinstance(c, str) and not c else c for c in cells])
        return _blanks_as_nulls(cells) if isinstance(cells, pa.Array) else cells
    cells = cells if isinstance(cells, pa.Array) else _to_arrow(cells, column)
    if pa.types.is_dictionary(cells.type) and cells.type.value_type == pa.string_view():
        cells = cells.cast(pa.dictionary(cells.type.index_type, pa.string()))  # as from Polars
    if column.kind == "id":
        return _category(cells, column, typed)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if column.kind == "number":
        return _numbers(cells, column)
    strings = _strings(cells, column)
    strings = _untyped(strings) if typed and column.is_id else strings
    return _blanks_as_nulls(strings).cast(pa.large_string())


def _to_arrow(values: Sequence[Any] | pd.Series, column: Column) -> pa.Array:
    # To pandas NaN is a gap. In a list of numbers it is a value, to be refused by name.
    gaps = isinstance(values, pd.Series) or column.kind != "number"
    first = next((value for value in values[:1]), None)
    try:
        if not isinstance(first, list | dict):
            # Naming the type of a list spares Arrow a pass over it.
            known = _LIST_TYPES.get(type(first)) if isinstance(values, list) else None
            array = pa.array(values, known, from_pandas=gaps)
            array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
            if not isinstance(values, list) or not (column.is_id and array.type == pa.float64()):
                return array
    except (pa.ArrowException, OverflowError, UnicodeError):
        pass
    return pa.array([_text(value, row, column) for row, value in enumerate(values)], pa.string())


def _text(value: Any, row: int, column: Column) -> str | None:
    if isinstance(value, list | tuple | set | dict | np.ndarray):
        raise RowError(row, f"the {column.name} is a {type(value).__name__}, not a single value.")
    if pd.isna(value):
        return None
    if isinstance(value, float | np.floating) and column.is_id:
        if not (float(value).is_integer() and abs(float(value)) < 2**53):
            raise _inexact_id(row, value, column)
        return str(int(value))
    return str(value).encode(errors="backslashreplace").decode()


def _inexact_id(row: int, value: Any, column: Column) -> RowError:
    return RowError(
        row,
        f"the {column.name} {value} is stored as a float, which may have lost digits. "
        "Store ids as text.",
    )


def _strings(cells: pa.Array, column: Column) -> pa.Array:
    if pa.types.is_floating(cells.type) and column.is_id:
        values = cells.to_numpy(False)
        exact = np.abs(values) < 2.0 ** (np.finfo(values.dtype).nmant + 1)
        gaps = np.isnan(values)
        if (wrong := ~gaps & ~(exact & (values == np.round(values)))).any():
            raise _inexact_id(int(wrong.argmax()), values[wrong.argmax()], column)
        cells = pa.array(np.nan_to_num(values).astype(np.int64), mask=gaps)
    try:
        return cells if cells.type == pa.large_string() else cells.cast(pa.string())
    except pa.ArrowException:
        return pa.array(
            [_text(v, row, column) for row, v in enumerate(cells.to_pylist())], "string"
        )


def _category(cells: Cells, column: Column, typed: bool) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        # Encoding the codes again drops the values that no row has.
        used = cells.indices.dictionary_encode()
        cells = pa.DictionaryArray.from_arrays(used.indices, cells.dictionary.take(used.dictionary))
    if not (pa.types.is_integer(cells.type) or pa.types.is_dictionary(cells.type)):
        cells = _strings(cells, column)
    encoded = cells.dictionary_encode()
    names = _strings(encoded.dictionary, column).cast(pa.string())
    tidy = _blanks_as_nulls(_untyped(names) if typed else names)
    if tidy is names and not pa.types.is_dictionary(cells.type):
        return pa.DictionaryArray.from_arrays(encoded.indices, names, safe=False)
    return tidy.dictionary_encode().take(encoded.indices)


def _untyped(ids: pa.Array) -> pa.Array:
    """Ids without padding, and without the apostrophe with which `write_csv` stops a formula."""
    content = np.frombuffer(ids.buffers()[2] or b"", np.int8)
    if content.min(initial=127) > ord("'"):  # As int8, all that is not ASCII is below 0.
        return ids
    ids = pc.utf8_trim(ids, _PADDING)
    if pc.any(pc.starts_with(ids, "'")).as_py():
        return pc.replace_substring_regex(ids, r"^'('*\s*[=+\-@])", r"\1")
    return ids


def _blanks_as_nulls(cells: pa.Array) -> pa.Array:
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    lengths = pc.binary_length(cells)
    if pc.min(lengths).as_py() != 0:
        return cells
    return pc.if_else(pc.equal(lengths, 0), _NOTHING.cast(cells.type), cells)


def _numbers(cells: pa.Array, column: Column) -> pa.Array:
    kind = cells.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return cells.cast(pa.float64(), safe=False)
    cells = _strings(cells, column)
    if (numbers := plain_numbers(cells)) is not None:
        return numbers
    cells = _blanks_as_nulls(pc.utf8_trim(cells, _PADDING))
    return cells if (numbers := plain_numbers(cells)) is None else numbers
