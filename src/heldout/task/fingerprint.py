"""Content hashes that depend on neither row order, storage type nor machine.

Committed baselines hold these, so a change here is a change of format.
"""

import json
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array, Sparse, row_numbers, spans
from heldout.helpers.arrays import mix as mix
from heldout.helpers.files import short_hash
from heldout.images import image_digest

_ROWS_AT_ONCE = 1 << 16


def hash_texts(texts: Iterable[str], seed: int = 0) -> Array:
    """A uint64 for each string. Sorting by it is a shuffle that ignores the given order."""
    hashes = pd.util.hash_array(np.asarray(texts, dtype=object), categorize=False)
    return mix(hashes + np.uint64(seed % 2**64))


def table_hash(table: pd.DataFrame) -> int:
    """A hash of the rows as a multiset, with the index if it has a name."""
    table = table.reset_index(drop=table.index.name is None)
    columns = sorted((name for name in table if table[name].notna().any()), key=str)
    categories = {
        name: np.append(_hash_cells(table[name].cat.categories.to_series(name=name)), np.uint64(0))
        for name in columns
        if isinstance(table[name].dtype, pd.CategoricalDtype)
    }
    total = 0
    for span in spans(len(table), _ROWS_AT_ONCE):
        rows = np.zeros(span.stop - span.start, np.uint64)
        for name, salt in zip(columns, hash_texts(list(map(str, columns))), strict=True):
            cells = table[name].iloc[span]
            hashes = categories[name][cells.array.codes] if name in categories else None
            rows = mix(rows + salt + (_hash_cells(cells) if hashes is None else hashes))
        total += int(rows.sum())
    return total % 2**64


def matrix_hash(matrix: Sparse, rows: pd.Index, columns: pd.Index) -> int:
    """A hash of the (row id, column id) pairs of a binary matrix."""
    left = hash_texts(rows, seed=1)[row_numbers(matrix.indptr)]
    return int(mix(left + hash_texts(columns)[matrix.indices]).sum())


def digest(parts: Any) -> str:
    """The fingerprint of JSON-like values."""
    return short_hash(json.dumps(parts, sort_keys=True).encode())


def _hash_cells(cells: pd.Series) -> Array:
    present = cells.notna().to_numpy()
    hashes = np.zeros(len(cells), np.uint64)
    cells = cells if present.all() else cells[present].infer_objects()
    if cells.name == "image":
        hashes[present] = hash_texts([image_digest(image).hex() for image in cells])
    elif cells.dtype.kind == "M":
        hashes[present] = cells.dt.as_unit("us").astype("int64").to_numpy().view(np.uint64)
    elif cells.dtype.kind in "fiub":
        hashes[present] = (cells.to_numpy(np.float64) + 0.0).view(np.uint64)
    else:
        hashes[present] = hash_texts(cells.map(_as_text) if cells.dtype == object else cells)
    return hashes


def _as_text(cell: Any) -> str:
    if not isinstance(cell, (list, tuple, set, np.ndarray)):
        return str(cell)
    if {str, np.str_}.issuperset(map(type, cell)) or all(isinstance(v, str) for v in cell):
        return "\x1f".join(sorted(cell))
    return "\x1f".join(_as_text(float(v) if isinstance(v, Real | np.bool_) else v) for v in cell)
