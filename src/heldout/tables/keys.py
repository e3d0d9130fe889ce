"""A 64-bit key for each (query, item) pair, so that millions of ids need no hash table.

Equal pairs have equal keys. Keys only narrow a search: whoever finds two equal compares the ids.
"""

import numpy as np
import pandas as pd
import pyarrow as pa

from heldout.helpers.arrays import Array, mix
from heldout.tables.table import in_threads

_LOW_BYTES = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_LONGEST_HASHED = 1024
_ROWS_AT_ONCE = 1 << 16


def strings(values: pd.Series | pd.Index) -> pa.ChunkedArray:
    """The Arrow strings behind pandas' own, without a copy."""
    array = pa.array(values, pa.large_string())
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def take(ids: pa.ChunkedArray, rows: Array) -> pa.Array:
    """The ids at these ascending rows. Arrow's own `take` would first copy all the chunks."""
    starts = np.cumsum([0, *map(len, ids.chunks)])
    bounds = rows.searchsorted(starts)
    parts = zip(ids.chunks, starts, bounds, bounds[1:], strict=False)
    return pa.concat_arrays([chunk.take(rows[a:b] - start) for chunk, start, a, b in parts])


def pair_keys(pairs: pd.DataFrame) -> Array:
    """Keys for a table of `query_id` (a category) and `item_id`. Fingerprints depend on them."""
    queries = pairs["query_id"].array
    salts = mix(_hashes(strings(queries.categories).combine_chunks()))
    keys = np.empty(len(pairs), np.uint64)
    batches = pa.table({"id": strings(pairs["item_id"])}).to_batches(_ROWS_AT_ONCE)

    def fill(part: tuple[pa.RecordBatch, int]) -> None:
        rows = slice(part[1], part[1] + len(part[0]))
        np.add(_hashes(part[0][0]), salts.take(queries.codes[rows]), out=keys[rows])

    starts = np.cumsum([0, *map(len, batches)])
    list(in_threads(fill, list(zip(batches, starts, strict=False))))
    return keys


def among(keys: Array, wanted: Array) -> Array:
    """The rows whose key is among the wanted ones, and a few others."""
    bits = min(max(len(wanted).bit_length() + 6, 16), 26)
    shift = np.uint64(64 - bits)
    marked = np.zeros(1 << bits, bool)
    marked[wanted >> shift] = True

    def search(start: int) -> Array:
        slots = keys[start : start + _ROWS_AT_ONCE] >> shift
        return start + np.flatnonzero(marked.take(slots.view(np.int64)))

    return np.concatenate(list(in_threads(search, range(0, len(keys) + 1, _ROWS_AT_ONCE))))


def repeated(pairs: pd.DataFrame, keys: Array) -> pd.DataFrame:
    """The rows whose query and item are also those of another row."""

    def shared_keys(part: Array) -> Array:
        ordered = np.sort(part)
        twice: Array = ordered[1:][ordered[1:] == ordered[:-1]]
        return twice

    # Rows that are grouped by query can be sorted a few queries at a time, within the cache.
    query = pairs["query_id"].array.codes
    cuts = (
        np.unique(query.searchsorted(query[_ROWS_AT_ONCE::_ROWS_AT_ONCE]))
        if is_sorted(query)
        else 1
    )
    shared = np.concatenate(list(in_threads(shared_keys, np.split(keys, cuts))))
    suspects = pairs.iloc[among(keys, shared)] if len(shared) else pairs[:0]
    return suspects[suspects.duplicated(["query_id", "item_id"], keep=False)]


def is_sorted(values: Array) -> bool:
    return bool((values[1:] >= values[:-1]).all())


def _hashes(ids: pa.Array) -> Array:
    offsets = np.frombuffer(ids.buffers()[1], np.int64, len(ids) + 1, 8 * ids.offset)
    content = np.zeros(offsets[-1] - offsets[0] + 8, np.uint8)
    content[:-8] = np.frombuffer(ids.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    # The eight bytes that start at each byte, as one number.
    words = np.ndarray(len(content) - 7, "<u8", content, strides=(1,))
    starts, left = offsets[:-1] - offsets[0], np.diff(offsets)
    hashes = np.zeros(len(ids), np.uint64)
    rows: Array | slice = slice(None)
    for _ in range(_LONGEST_HASHED // 8):
        mixed = (hashes[rows] ^ (words[starts] & _LOW_BYTES.take(left, mode="clip"))) * _ODD
        hashes[rows] = mixed ^ (mixed >> np.uint64(32))
        if not (longer := left > 8).any():
            break
        if not longer.all():
            rows, starts, left = np.arange(len(ids))[rows][longer], starts[longer], left[longer]
        starts, left = starts + 8, left - 8
    return hashes
