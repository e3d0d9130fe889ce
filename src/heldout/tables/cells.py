"""Bringing the cells of one column, whatever the source made of them, to the column's kind."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from heldout.helpers import pd
from heldout.helpers.arrays import Array
from heldout.tables.amounts import amounts, are_numeric
from heldout.tables.columns import Column, quoted
from heldout.tables.numbers import Numbers
from heldout.tables.opening import RowError
from heldout.tables.spellings import NULLS

#: An Arrow array, a pandas Series or a list of Python values.
Cells = Any
NESTED = (list, tuple, set, np.ndarray, Mapping)
_PADDING = " \t\r\n\u00a0\u202f\u200b\ufeff"
_LIST_TYPES: dict[type, pa.DataType] = {str: pa.string(), float: pa.float64()}
_ANY_NUMBER = Column("", "number")
_CODE = r"(?i)^\s*(0\d|\+|[a-z])|\d{16}|\de\d"
_LOST_DIGITS = "so it may have lost digits. Store ids as text, and export the table again."
AS_STORED = ContextVar("heldout_ids_as_stored", default=False)


@contextmanager
def ids_as_stored(kept: bool = True) -> Iterator[None]:
    """Within it, ids are neither composed nor checked for rounding: fingerprints depend on them."""
    token = AS_STORED.set(kept)
    try:
        yield
    finally:
        AS_STORED.reset(token)


def convert(
    cells: Cells, column: Column, numbers: Numbers | None = None, *, typed: bool = False
) -> Cells:
    """The cells in their kind, with blanks as nulls.

    `typed` is for text and spreadsheets, where spaces around an id are not part of it.
    """
    if column.kind == "raw":
        if isinstance(cells, list):
            return pd.Series(
                [None if isinstance(c, str) and not c else c for c in cells], None, object
            )
        return _blanks_as_nulls(cells) if isinstance(cells, pa.Array) else cells
    cells = cells if isinstance(cells, pa.Array) else _to_arrow(cells, column)
    if pa.types.is_dictionary(cells.type):
        values = cells.dictionary  # Arrow cannot take from Polars' views.
        values = values.cast(pa.string()) if values.type == pa.string_view() else values
        if column.kind != "id":
            cells = values.take(cells.indices)
        else:  # Encoding the codes again drops the values that no row has.
            used = cells.indices.dictionary_encode()
            return _ids(values.take(used.dictionary), column, typed, used.indices)
    if column.kind == "number":
        numbers = numbers or Numbers(column.name, None)
        plain = pa.types.is_primitive(cells.type) and not pa.types.is_temporal(cells.type)
        return cells.cast(pa.float64(), safe=False) if plain else numbers(_strings(cells, column))
    if column.kind == "id":
        cells = cells if pa.types.is_integer(cells.type) else _strings(cells, column)
        coded = cells.dictionary_encode()
        return _ids(coded.dictionary, column, typed, coded.indices)
    texts = _strings(cells, column)
    texts = canonical(texts, column.name, typed=typed) if column.is_id else texts
    return _blanks_as_nulls(texts).cast(pa.large_string())


def canonical(ids: pa.Array, name: str, *, typed: bool = False) -> pa.Array:
    """The rule for all ids: they are strings in Unicode's composed form, with all their digits."""
    content = np.frombuffer(ids.buffers()[2] or b"", np.int8)
    if (lowest := content.min(initial=127)) > ord("+"):  # All that is not ASCII is below 0.
        return ids
    if typed:
        ids = pc.utf8_trim(ids, _PADDING)
        if pc.any(pc.starts_with(ids, "'")).as_py():  # With it, `write_csv` stops a formula.
            ids = pc.replace_substring_regex(ids, r"^'('*\s*[=+\-@])", r"\1")
    if AS_STORED.get():
        return ids
    if (content == ord("+")).any():
        rounded = pc.match_substring_regex(ids, r"^\d([.,]\d+)?[eE]\+[1-9]\d$")
        if (row := pc.index(rounded, True).as_py()) >= 0:
            problem = f"is in a spreadsheet's scientific notation, {_LOST_DIGITS}"
            raise RowError(row, f"the {name} {quoted(ids[row])} {problem}")
    if lowest >= 0:
        return ids
    from heldout.helpers.text import composed

    return composed(ids)


def leaves(cell: Any) -> Iterator[Any]:
    """The single values in a cell. A record with a name, as `{id, name}`, stands for that."""
    pending = [cell]
    while pending:
        if isinstance(cell := pending.pop(), Mapping):
            names = [cell[key] for key in ("name", "label", "text", "raw", "title") if key in cell]
            pending += names[:1] or reversed([*cell.values()])
        elif isinstance(cell, NESTED):
            pending += sorted(cell, key=str)[::-1] if isinstance(cell, set) else [*cell][::-1]
        elif not pd.isna(cell):
            yield cell


def inferred(cells: "pd.Series", decimal: str | None = None) -> "pd.Series":
    """A column with no role as numbers, if all its values are and none is written like a code."""
    kinds = ("string", "mixed", "mixed-integer", "integer", "floating", "mixed-integer-float")
    if cells.dtype.kind != "O" or pd.api.types.infer_dtype(cells) not in kinds:
        return cells
    if re.search(r"(^|[\W_])(?i:id)s?$|[a-z]I[dD]$|:token(_seq)?$", str(cells.name)):
        return cells
    for read in (_plain_numbers, amounts):
        with suppress(RowError):
            if not are_numeric(_filled(cells[:64])):  # The first few nearly always tell.
                break
            values = pd.Series(read(_filled(cells), decimal).to_numpy(False), cells.index)
            whole = ((values.abs() < 2**53) & (values % 1 == 0)).all()
            if values.count():
                return values.astype(np.int64 if whole else float).rename(cells.name)
    return cells


def _filled(cells: "pd.Series") -> pa.Array:
    texts = _strings(_to_arrow(cells, _ANY_NUMBER), _ANY_NUMBER)
    return pc.if_else(pc.is_in(texts, pa.array(("", *NULLS), texts.type)), None, texts)


def _plain_numbers(texts: pa.Array, decimal: str | None) -> pa.Array:
    if pc.any(pc.match_substring_regex(texts, _CODE)).as_py():
        raise RowError(0, "a value is written like a code.")
    return Numbers("", decimal)(texts)


def _to_arrow(values: Cells, column: Column) -> pa.Array:
    # To pandas NaN is a gap. In a list of numbers it is a value, to be refused by name.
    gaps = isinstance(values, pd.Series) or column.kind != "number"
    first = next(iter(values), None)
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        if not isinstance(first, NESTED):
            # Naming the type of a list spares Arrow a pass over it.
            known = _LIST_TYPES.get(type(first)) if isinstance(values, list) else None
            array = pa.array(values, known, from_pandas=gaps)
            if not (isinstance(values, list) and column.is_id and array.type == pa.float64()):
                return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    return pa.array([_text(value, row, column) for row, value in enumerate(values)], pa.string())


def _text(value: Any, row: int, column: Column) -> str | None:
    if isinstance(value, NESTED):
        if column.kind != "text":
            raise RowError(row, f"the {column.name} is a {type(value).__name__}, not one value.")
        value = " ".join(map(str, leaves(value)))
    if pd.isna(value):
        return None
    if isinstance(value, float | np.floating) and column.is_id:
        value = _whole(np.array([value]), column, row)[0]
    return str(value).encode(errors="backslashreplace").decode()


def _whole(floats: Array, column: Column, first: int = 0) -> pa.Array:
    """pandas turns a column of whole numbers into floats when it meets a gap: 7.0 was 7."""
    inexact = np.abs(floats) >= 2.0 ** (np.finfo(floats.dtype).nmant + 1)
    for row in np.flatnonzero(inexact | (np.ceil(floats) > floats))[:1]:
        problem = f"the {column.name} {floats[row]} is stored as a float, {_LOST_DIGITS}"
        raise RowError(first + int(row), problem)
    return pa.array(floats, from_pandas=True).cast(pa.int64())


def _strings(cells: pa.Array, column: Column) -> pa.Array:
    if pa.types.is_floating(cells.type) and column.is_id:
        cells = _whole(cells.to_numpy(False), column)
    with suppress(pa.ArrowException):
        return cells if cells.type == pa.large_string() else cells.cast(pa.string())
    return pa.array([_text(v, row, column) for row, v in enumerate(cells.to_pylist())], "string")


def _ids(distinct: pa.Array, column: Column, typed: bool, codes: pa.Array) -> pa.Array:
    try:
        names = canonical(_strings(distinct, column).cast(pa.string()), column.name, typed=typed)
    except RowError as error:
        raise RowError(pc.index(codes, error.line).as_py(), error.problem) from None
    if (names := _blanks_as_nulls(names)).null_count:
        return names.dictionary_encode().take(codes)
    return pa.DictionaryArray.from_arrays(codes, names, safe=False)


def _blanks_as_nulls(cells: pa.Array) -> pa.Array:
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    lengths = pc.binary_length(cells)
    return pc.if_else(pc.equal(lengths, 0), None, cells) if pc.min(lengths).as_py() == 0 else cells
