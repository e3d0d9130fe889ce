"""The embedding cache: for each model and role, two files that only ever grow.

`vectors` holds float32 rows and `index` one record for each. A row is written and flushed before
its record, so whatever a kill or a full disk leaves behind, every whole record has its vector.
Readers need no lock.
"""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock

from heldout.adapters.encoding.spilling import writing_to
from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.helpers.files import cache_folder, read_versioned, write_text
from heldout.task.fingerprint import digest

KEY = np.dtype("V16")
_RECORD = np.dtype([("key", KEY), ("cut", "?")])
_NUMBER = np.dtype("<f4")
_VERSION = 1


class Encoded(NamedTuple):
    """A vector for each input, and whether the input was cut at the model's length limit."""

    vectors: Array
    cut: Array


class Cache:
    """The vectors of one `identity`: JSON-like values that cover all but the input's content."""

    def __init__(self, identity: Any) -> None:
        self.folder = cache_folder("embeddings", digest([_VERSION, identity]))
        self._index, self._vectors = self.folder / "index", self.folder / "vectors"
        self._header = self.folder / "header.json"

    def find(self, keys: Array) -> Array:
        """The row of each of these distinct keys, or -1, in one pass over the index."""
        stored = pc.index_in(_as_arrow(self._records()["key"]), _as_arrow(keys))
        wanted = stored.fill_null(-1).to_numpy()
        hits = np.flatnonzero(wanted >= 0)
        # Should two processes both have stored a key, everyone uses the earlier row.
        rows = np.full(len(keys), len(wanted))
        np.minimum.at(rows, wanted[hits], hits)
        return np.where(rows < len(wanted), rows, -1)

    def contents(self) -> Encoded:
        """Everything stored, memory-mapped."""
        records = self._records()
        shape = (len(records), self._width())
        return Encoded(np.memmap(self._vectors, _NUMBER, "r", shape=shape), records["cut"])

    def add(self, keys: Array, encoded: Encoded) -> None:
        records = np.empty(len(keys), _RECORD)
        records["key"], records["cut"] = keys, encoded.cut
        width = encoded.vectors.shape[1]
        with self._lock("append"), writing_to(self.folder):
            if not (count := self._count()):
                header = {"format": "heldout-embeddings", "version": _VERSION, "width": width}
                write_text(self._header, json.dumps(header))
            elif width != (stored := self._width()):
                raise InputError(
                    f"The encoder gives {width} dimensions, but gave {stored} before. "
                    "A changed model needs a new version."
                )
            _write_rows(self._index, count, records[:0])  # drops records that lost their vectors
            _write_rows(self._vectors, count, encoded.vectors.astype(_NUMBER, copy=False))
            _write_rows(self._index, count, records)

    def turn(self, keys: Array) -> Any:
        """A lock under which to encode, so that a process with the same keys waits for ours."""
        return self._lock(f"{np.bitwise_xor.reduce(keys.view(np.uint8)[:: KEY.itemsize]):02x}")

    @contextmanager
    def _lock(self, name: str) -> Iterator[None]:
        lock = FileLock(self.folder / "locks" / name)
        with writing_to(self.folder):
            (self.folder / "locks").mkdir(parents=True, exist_ok=True)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _width(self) -> int:
        return int(read_versioned(self._header, "embeddings", _VERSION)["width"])

    def _count(self) -> int:
        """The rows that both files hold whole. What is damaged or missing is encoded again."""
        try:
            records = self._index.stat().st_size // _RECORD.itemsize
            return min(records, self._vectors.stat().st_size // (self._width() * _NUMBER.itemsize))
        except (OSError, InputError):
            return 0

    def _records(self) -> Array:
        count = self._count()
        return np.fromfile(self._index, _RECORD, count) if count else np.empty(0, _RECORD)


def distinct(keys: Array) -> tuple[Array, Array]:
    """Where each distinct key first occurs, in order, and each key's number among those."""
    codes = _as_arrow(keys).dictionary_encode().indices.to_numpy()
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1)), codes


def _as_arrow(keys: Array) -> Any:
    buffer = pa.py_buffer(np.ascontiguousarray(keys).view(np.uint8))
    return pa.Array.from_buffers(pa.binary(KEY.itemsize), len(keys), [None, buffer])


def _write_rows(path: Path, start: int, rows: Array) -> None:
    with path.open("ab") as file:
        if file.tell() > (size := start * rows.itemsize * math.prod(rows.shape[1:])):
            file.truncate(size)  # what an interrupted write left
        file.write(rows.tobytes())
        file.flush()
        os.fsync(file.fileno())
