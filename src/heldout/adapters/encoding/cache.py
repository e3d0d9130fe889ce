"""The embedding cache: for each model and role, two files that only ever grow.

`vectors` holds float32 rows and `index` one record for each input, which in a ragged cache says
where the input's rows end. Rows are written and flushed before their record, so whatever a kill or
a full disk leaves behind, every whole record has its rows. Readers need no lock.
"""

import bisect
import json
import math
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock

from heldout.adapters.encoding.layouts import Ragged
from heldout.adapters.encoding.spilling import writing_to
from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.helpers.files import cache_folder, read_versioned, write_text
from heldout.task.fingerprint import digest

KEY = np.dtype("V16")
_RECORD = np.dtype([("key", KEY), ("cut", "?")])
_RAGGED_RECORD = np.dtype([*_RECORD.descr, ("stop", "<i8")])
_NUMBER = np.dtype("<f4")
_VERSION = 1


class Encoded(NamedTuple):
    """An array or a `Ragged` by input, and whether each was cut at the model's length limit."""

    vectors: Any
    cut: Array


class Cache:
    """The vectors of one `identity`: JSON-like values that cover all but the input's content."""

    def __init__(self, identity: Any, *, ragged: bool = False, member: str = "") -> None:
        self.folder = cache_folder("embeddings", digest([_VERSION, identity]) + member)
        self._identity, self._ragged = identity, ragged
        self._record = _RAGGED_RECORD if ragged else _RECORD
        self._index, self._vectors = self.folder / "index", self.folder / "vectors"
        self._header = self.folder / "header.json"

    def __len__(self) -> int:
        """The inputs that both files hold whole. What is damaged or missing is encoded again."""
        try:
            records = self._index.stat().st_size // self._record.itemsize
            rows = self._vectors.stat().st_size // (self._width() * _NUMBER.itemsize)
        except (OSError, InputError):
            return 0
        if self._ragged and records:
            stops = np.memmap(self._index, self._record, "r", shape=records)["stop"]
            return bisect.bisect_right(stops, rows)
        return min(records, rows)

    def members(self) -> list["Cache"]:
        """The caches of the different models that have claimed this identity."""
        folders = sorted(self.folder.parent.glob(f"{self.folder.name}-*"))
        members = (self._member(each.name.removeprefix(self.folder.name)) for each in folders)
        return [member for member in members if len(member)]

    def new_member(self) -> "Cache":
        return self._member(f"-{uuid.uuid4().hex[:12]}")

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
        shape = (self._rows(len(records)), self._width())
        rows = np.memmap(self._vectors, _NUMBER, "r", shape=shape) if shape[0] else np.empty(shape)
        vectors = Ragged.of(rows, np.diff(records["stop"], prepend=0)) if self._ragged else rows
        return Encoded(vectors, records["cut"])

    def add(self, keys: Array, encoded: Encoded) -> None:
        records = np.empty(len(keys), self._record)
        records["key"], records["cut"] = keys, encoded.cut
        rows = encoded.vectors.packed() if self._ragged else encoded.vectors
        width = rows.shape[1]
        with self._lock("append"), writing_to(self.folder):
            if not (count := len(self)):
                header = {"format": "heldout-embeddings", "version": _VERSION, "width": width}
                write_text(self._header, json.dumps(header))
            elif width != (stored := self._width()):
                raise InputError(
                    f"The encoder gives {width} dimensions, but gave {stored} before. "
                    "A changed model needs a new version."
                )
            start = self._rows(count)
            if self._ragged:
                records["stop"] = start + encoded.vectors.lengths.cumsum()
            _write_rows(self._index, count, records[:0])  # drops records that lost their vectors
            _write_rows(self._vectors, start, rows.astype(_NUMBER, copy=False))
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

    def _member(self, name: str) -> "Cache":
        return Cache(self._identity, ragged=self._ragged, member=name)

    def _rows(self, count: int) -> int:
        """How many rows the first `count` inputs have."""
        if not (self._ragged and count):
            return count
        return int(np.memmap(self._index, self._record, "r", shape=count)["stop"][-1])

    def _records(self) -> Array:
        count = len(self)
        return np.fromfile(self._index, self._record, count) if count else np.empty(0, self._record)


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
