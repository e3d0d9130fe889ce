"""Reading and hashing the data sets inside an MTEB task."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from heldout.errors import require

_ROWS_AT_ONCE = 256


def images_of(dataset: Any) -> list[Any]:
    """The `image` column as files' bytes or paths, so that nothing is decoded before its time."""
    undecoded = require("datasets", "mteb").Image(decode=False)
    cells = dataset.select_columns("image").cast_column("image", undecoded)["image"]
    return [cell and (cell["bytes"] or cell["path"]) for cell in cells]


def content_hash(data: Any) -> str:
    """A hash of nested data sets. Row order counts, since MTEB draws its samples by position."""
    hasher = hashlib.sha256()
    _feed(hasher, data)
    return hasher.hexdigest()


def _feed(hasher: Any, value: Any) -> None:
    if isinstance(value, str | int | float | None):
        hasher.update(f"{value!r},".encode())
    elif isinstance(value, Mapping) and value.keys() == {"bytes", "path"}:
        _feed(hasher, value["bytes"] or Path(value["path"]).read_bytes())
    elif isinstance(value, Mapping):
        _feed(hasher, [(key, value[key]) for key in sorted(value, key=str)])
    elif isinstance(value, list | tuple):
        hasher.update(f"[{len(value)}".encode())
        for part in value:
            _feed(hasher, part)
    elif hasattr(value, "with_format"):
        for table in value.with_format("arrow").iter(_ROWS_AT_ONCE):
            _feed(hasher, table.to_pydict())
    elif isinstance(value, bytes):
        hasher.update(hashlib.sha256(value).digest())
    elif (array := np.asarray(value)).dtype != object:  # a decoded image, for one
        _feed(hasher, array.tobytes())
    else:
        _feed(hasher, array.tolist() if array.ndim else str(value))
