"""Numbers as people write them. A column has one decimal mark, which its values must prove."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from heldout.helpers.arrays import Array
from heldout.tables.columns import quoted
from heldout.tables.opening import RowError

_GROUPERS = " '\u00a0\u202f\u2019"
_GLANCE = 64
_WORDS = {"\u2212": "-", "true": "1", "false": "0"}


def plain_numbers(texts: pa.Array) -> pa.Array | None:
    """A chunk as floats, unless it takes the rest of the column to tell what its values mean."""
    if _first_misfit(texts[:_GLANCE], ",") < 0 and b"." in _content(texts):
        return None  # The points may group thousands.
    return _cast(texts)


def join_numbers(chunks: Sequence[pa.Array], name: str, *, decimal_comma: bool) -> Array:
    """One float64 array from chunks of floats and of strings. A null becomes NaN.

    `decimal_comma` settles a column in which every comma could also be one between thousands.
    """
    floats = list(map(_cast, chunks))
    if any(chunk is None for chunk in floats):
        floats = _parse(chunks, name, decimal_comma)
    return np.concatenate([np.empty(0), *(np.asarray(chunk) for chunk in floats)])


def _cast(cells: pa.Array) -> pa.Array | None:
    try:
        # A cast that fails is slow to say so, and the first cells nearly always tell.
        cells[:_GLANCE].cast(pa.float64())
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _content(texts: pa.Array) -> bytes:
    return bytes(texts.buffers()[2] or b"")


def _parse(chunks: Sequence[pa.Array], name: str, decimal_comma: bool) -> list[pa.Array]:
    texts = pa.chunked_array([chunk.cast(pa.string()) for chunk in chunks])
    misfit = {mark: _first_misfit(texts, mark) for mark in ".,"}
    marks = [mark for mark, row in misfit.items() if row < 0]
    if not marks:
        row = max(misfit.values())
        cell, other = texts[row].as_py(), texts[min(misfit.values())].as_py()
        if all(_first_misfit(texts[row : row + 1], mark) == 0 for mark in ".,"):
            raise RowError(row, f"the {name} {quoted(cell)} is not a number.")
        raise RowError(
            row, f"the {name} {cell!r} and the earlier {other!r} differ in decimal mark. Use one."
        )
    if len(marks) == 2 and not decimal_comma:
        row = pc.index(pc.match_substring_regex(texts, "[.,]"), True).as_py()
        if row >= 0 and "," in texts[row].as_py():
            raise RowError(
                row,
                f"the comma in the {name} {texts[row].as_py()!r} may be a decimal mark or may "
                "group thousands. Write numbers with a decimal point and no grouping.",
            )
        marks = ["."]
    return [_read(chunk, marks[-1]) for chunk in texts.chunks]


def _first_misfit(texts: pa.Array | pa.ChunkedArray, mark: str) -> int:
    """The first row that is not a number with this decimal mark, or -1."""
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{_other(mark)}{_GROUPERS}]\d{{3}})+"
    digits = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"
    pattern = f"^(?:[+\\-\u2212]?(?:{digits}|inf|infinity|nan)|true|false)$"
    return int(pc.index(pc.match_substring_regex(texts, pattern, ignore_case=True), False).as_py())


def _read(texts: pa.Array, mark: str) -> pa.Array:
    texts = pc.ascii_lower(texts)
    content = _content(texts)
    for old, new in (dict.fromkeys(_other(mark) + _GROUPERS, "") | _WORDS | {mark: "."}).items():
        if old != new and old.encode() in content:
            texts = pc.replace_substring(texts, old, new)
    return texts.cast(pa.float64())


def _other(mark: str) -> str:
    return "," if mark == "." else "."
