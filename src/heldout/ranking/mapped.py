"""Sending a memory-mapped array to another process as its place on disk, not as its contents."""

from pathlib import Path
from typing import Any

import numpy as np

from heldout.arrays import Array
from heldout.errors import HeldoutError


def by_reference(array: Array) -> Any:
    """The array, or for a view of a file, an object that unpickles as the same view."""
    root: Any = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    # Changes to a copy-on-write map are not in its file.
    if not isinstance(root, np.memmap) or root.filename is None or root.mode == "c":
        return array
    offset = root.offset + array.ctypes.data - root.ctypes.data
    return _Reference(str(root.filename), array.shape, array.dtype.str, offset, array.strides)


class _Reference:
    def __init__(self, *place: Any) -> None:
        self._place = place

    def __reduce__(self) -> tuple[Any, ...]:
        return _open, self._place


def _open(path: str, shape: Any, dtype: str, offset: int, strides: Any) -> Array:
    if not Path(path).exists():
        raise HeldoutError(
            f"A worker cannot see {path}. Workers must share the storage that holds the vectors, "
            "under the same path."
        )
    return np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides)
