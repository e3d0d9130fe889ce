"""(query, item) pairs with a 64-bit key each, so that millions of ids need no hash table.

Equal pairs have equal keys. Keys only narrow a search: whoever finds two equal compares the ids.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from heldout.helpers import pd
from heldout.helpers.arrays import Array, mix
from heldout.tables.arrow import as_arrow, as_index, as_numpy, take
from heldout.tables.table import Table, in_threads

_LOW_BYTES = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_LONGEST_HASHED = 1024
_ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False)
class Pairs:
    """A run or qrels: parallel arrays with an entry per pair, in the order of the source."""

    #: The distinct query ids, and each entry's position among them.
    names: pa.Array
    query: Array
    items: pa.ChunkedArray
    #: Fingerprints depend on these.
    keys: Array
    #: The scores or the grades.
    values: Array

    @cached_property
    def queries(self) -> "pd.Index":
        return as_index(self.names)

    def ids(self, entry: int) -> tuple[str, str]:
        return self.names[self.query[entry]].as_py(), self.items[entry].as_py()

    def where(self, kept: Array) -> Self:
        if kept.all():
            return self
        arrays = {name: getattr(self, name)[kept] for name in ("query", "keys", "values")}
        return replace(self, items=self.items.filter(as_arrow(kept)), **arrays)

    def repeats(self) -> tuple[Array, Array]:
        """The entries whose query and item are those of an earlier entry, and the first such."""

        def shared_keys(part: Array) -> Array:
            ordered = np.sort(part)
            twice: Array = ordered[1:][ordered[1:] == ordered[:-1]]
            return twice

        # Entries that are grouped by query can be sorted a few queries at a time, within the cache.
        query = self.query
        cuts = query.searchsorted(query[_ROWS_AT_ONCE::_ROWS_AT_ONCE]) if is_sorted(query) else 1
        shared = np.concatenate(list(in_threads(shared_keys, np.split(self.keys, cuts))))
        if not len(shared):
            return np.empty(0, int), np.empty(0, int)
        suspects = among(self.keys, shared)
        item = as_numpy(take(self.items, suspects).dictionary_encode().indices)
        _, firsts, pair = np.unique(query[suspects].astype(np.int64) << 32 | item, True, True)
        again = suspects != suspects[firsts[pair]]
        return suspects[again], suspects[firsts[pair[again]]]


def pairs_of(table: Table, values: Array) -> Pairs:
    """The table's `query_id` and `item_id`."""
    (query, names), items = table.columns["query_id"], table.columns["item_id"]
    salts = mix(_hashes(names))
    keys = np.empty(len(query), np.uint64)
    batches = pa.table({"id": items}).to_batches(_ROWS_AT_ONCE)

    def fill(part: tuple[pa.RecordBatch, int]) -> None:
        rows = slice(part[1], part[1] + len(part[0]))
        np.add(_hashes(part[0][0]), salts.take(query[rows]), out=keys[rows])

    starts = np.cumsum([0, *map(len, batches)])
    list(in_threads(fill, list(zip(batches, starts, strict=False))))
    return Pairs(names, query, items, keys, values)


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


def is_sorted(values: Array) -> bool:
    return bool((values[1:] >= values[:-1]).all())


def _hashes(ids: pa.Array) -> Array:
    offsets = np.frombuffer(ids.buffers()[1], np.int64, len(ids) + 1, 8 * ids.offset)
    content = np.zeros(offsets[-1] - offsets[0] + 32, np.uint8)
    content[:-32] = np.frombuffer(ids.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    # The 32 bytes that start at each byte. Fetching them costs no more than fetching eight.
    windows = np.ndarray(len(content) - 31, "V32", content, strides=(1,))
    starts, left = offsets[:-1] - offsets[0], np.diff(offsets)
    hashes = np.zeros(len(ids), np.uint64)
    rows: Array | slice = slice(None)
    for step in range(_LONGEST_HASHED // 8 if len(ids) else 0):
        if step % 4 == 0:
            words = windows[starts + 8 * step].view("<u8").reshape(-1, 4)
        word, shortest = words[:, step % 4], left.min()
        mixed = hashes[rows] ^ (word & _LOW_BYTES.take(left, mode="clip") if shortest < 8 else word)
        mixed *= _ODD
        hashes[rows] = mixed ^ (mixed >> np.uint64(32))
        if shortest <= 8:
            if not len(longer := np.flatnonzero(left > 8)):
                break
            rows, starts, left = np.arange(len(ids))[rows][longer], starts[longer], left[longer]
            words = words.take(longer, axis=0)
        left -= 8
    return hashes
