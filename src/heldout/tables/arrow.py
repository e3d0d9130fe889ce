"""Between Arrow and NumPy, without a copy. Arrow's own conversions all import pandas."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from heldout.helpers import pd
from heldout.helpers.arrays import Array


class Ids(NamedTuple):
    """A column of ids: each row's position among the distinct names, or -1 for a blank."""

    codes: Array
    names: pa.Array


def as_arrow(values: Array) -> pa.Array:
    """Numbers or flags."""
    kind, length = pa.from_numpy_dtype(values.dtype), len(values)
    values = np.packbits(values, bitorder="little") if kind == pa.bool_() else values
    return pa.Array.from_buffers(kind, length, [None, pa.py_buffer(np.ascontiguousarray(values))])


def as_numpy(cells: pa.Array | pa.ChunkedArray, gap: float = -1) -> Array:
    """Integers, doubles or flags. The result is read-only."""
    cells = (
        pa.concat_arrays(cells.chunks or [pa.nulls(0, cells.type)])
        if isinstance(cells, pa.ChunkedArray)
        else cells
    )
    if cells.type == pa.bool_():
        return as_numpy(cells.cast(pa.uint8()), False).view(bool)
    kind = np.dtype(str(cells.type))
    cells = cells.fill_null(as_arrow(np.array([gap], kind))[0]) if cells.null_count else cells
    return np.frombuffer(cells.buffers()[1] or b"", kind, len(cells), cells.offset * kind.itemsize)


def as_cell(content: bytes) -> pa.Array:
    """An array of this one value."""
    ends = pa.py_buffer(np.array([0, len(content)], np.int64))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, ends, pa.py_buffer(content)])


def as_index(names: pa.Array, name: str | None = None) -> "pd.Index":
    from heldout.helpers.text import TEXT

    return pd.Index(pd.array(names.cast(pa.large_string()), TEXT), name=name)


def strings(values: Any) -> pa.ChunkedArray:
    """The Arrow strings behind pandas' own."""
    array = values if isinstance(values, pa.Array) else pa.array(values, pa.large_string())
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def take(cells: pa.ChunkedArray, rows: Array) -> pa.Array:
    """The cells at these ascending rows. Arrow's own `take` would first copy all the chunks."""
    starts = np.cumsum([0, *map(len, cells.chunks)])
    bounds = rows.searchsorted(starts)
    parts = zip(cells.chunks, starts, bounds, bounds[1:], strict=False)
    return pa.concat_arrays([c.take(as_arrow(rows[a:b] - start)) for c, start, a, b in parts])


def rows_in(values: pa.Array, wanted: pa.Array) -> Array:
    """The first row of `values` that holds each of `wanted`, or -1."""
    return as_numpy(pc.index_in(wanted, values))
