"""Pickling work for another process: code by value, mapped files by path, and tallies both ways."""

import io
import sys
import sysconfig
from pathlib import Path
from pickle import loads
from types import ModuleType
from typing import Any

import numpy as np

from heldout.errors import HeldoutError, require
from heldout.helpers.arrays import Array


class Tally(set[Any]):
    """A set that a ranker adds to while it scores. What cluster workers add is brought back."""


def pack(value: Any) -> tuple[bytes, list[Tally]]:
    """The value as bytes, and the tallies within it, in the order in which `unpack` lists them."""
    cloudpickle = require("cloudpickle", "cluster")
    tallies: list[Tally] = []

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc,name-defined]
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, Tally) and not any(part is known for known in tallies):
                tallies.append(part)
            place = _place_on_disk(part) if isinstance(part, np.ndarray) else None
            return (_open_mapped, place) if place else super().reducer_override(part)

    own = _users_modules()
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        # The list is pickled after the value, and so is complete by then.
        Pickler(content := io.BytesIO()).dump((value, tallies))
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
    return content.getvalue(), tallies


def unpack(content: bytes) -> tuple[Any, list[Tally]]:
    value, tallies = loads(content)
    return value, tallies


def _users_modules() -> list[ModuleType]:
    """These travel as code, since workers have only the installed packages."""
    installed = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), sys.base_prefix)
    return [
        module
        for name, module in list(sys.modules.items())
        if (file := str(getattr(module, "__dict__", {}).get("__file__"))).endswith(".py")
        and not file.startswith(installed)
        and "site-packages" not in file
        and name.partition(".")[0] != "heldout"
        and name == module.__name__
    ]


def _place_on_disk(array: Array) -> tuple[Any, ...] | None:
    root: Any = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    # Changes to a copy-on-write map are not in its file.
    if not isinstance(root, np.memmap) or root.filename is None or root.mode == "c":
        return None
    offset = root.offset + array.ctypes.data - root.ctypes.data
    return str(root.filename), array.shape, array.dtype, offset, array.strides


def _open_mapped(path: str, shape: Any, dtype: Any, offset: int, strides: Any) -> Array:
    if not Path(path).exists():
        raise HeldoutError(
            f"A worker cannot see {path}. Workers must share the storage that holds the vectors, "
            "under the same path."
        )
    return np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides)
