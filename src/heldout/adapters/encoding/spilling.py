"""Building arrays of vectors that may be larger than memory."""

import itertools
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from heldout.errors import HeldoutError
from heldout.helpers.arrays import Array, spans
from heldout.helpers.files import cache_folder

#: An array of more bytes than this is memory-mapped.
LARGEST_IN_MEMORY = 1 << 28
ROWS_AT_ONCE = 1 << 14
_ABANDONED_AFTER_SECONDS = 7 * 24 * 3600


def stack(blocks: Iterable[Array], rows: int) -> Array:
    """Join float32 blocks that have `rows` rows in all: in memory if small, or else on disk."""
    blocks = iter(blocks)
    first = next(blocks)
    if rows * first[:1].nbytes <= LARGEST_IN_MEMORY:
        return np.concatenate([first, *blocks])
    path = _scratch_file()
    try:
        for block in itertools.chain([first], blocks):
            # Not through the map, where a full disk would kill the process with SIGBUS.
            with writing_to(path.parent), path.open("ab") as file:
                file.write(block.tobytes())
        vectors = np.memmap(path, first.dtype, "r", shape=(rows, first.shape[1]))
    except BaseException:
        _remove(path)
        raise
    weakref.finalize(vectors.base, _remove, path)
    return vectors


def mapped(function: Callable[[Array], Array], vectors: Array) -> Array:
    """`function(vectors)`, for a function that takes each row by itself."""
    rows = len(vectors)
    return stack((function(vectors[span]) for span in spans(rows, ROWS_AT_ONCE)), rows)


def take(vectors: Array, rows: Array) -> Array:
    """`vectors[rows]`. A large run of consecutive rows is a view, and costs nothing."""
    if len(rows) * vectors[:1].nbytes > LARGEST_IN_MEMORY and (np.diff(rows) == 1).all():
        return vectors[rows[0] : rows[-1] + 1]
    return mapped(vectors.__getitem__, rows)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HeldoutError(
            f"Could not write vectors to {folder}: {error.strerror or error}. Make room there, or "
            "set HELDOUT_CACHE to another folder. The vectors cached so far are intact."
        ) from error


def _scratch_file() -> Path:
    # In the cache and under a name, so that a cluster's workers can map it too.
    folder = cache_folder("embeddings", "scratch")
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
    for left in folder.iterdir():  # by a process that was killed
        with suppress(OSError):
            if time.time() - left.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                left.unlink()
    return folder / uuid.uuid4().hex


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
