"""Checks on what rankers return. Each error names the ranker and a query or an item."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from heldout.errors import RankerError
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT
from heldout.ranking.interface import Ranker
from heldout.ranking.tensors import to_host
from heldout.task import Corpus, Queries


def name_of(rows: Queries | Corpus, position: int) -> str:
    """A query or an item in an error. In these words, the plugin can hide a user's id."""
    return f"{'item' if isinstance(rows, Corpus) else 'query'} {rows.ids[position]!r}"


def batch_name(rows: Queries | Corpus) -> str:
    return "the items" if isinstance(rows, Corpus) else f"the batch starting at {name_of(rows, 0)}"


def numbers(
    ranker: Ranker, method: str, value: Any, shape: tuple[int | None, ...], rows: Queries | Corpus
) -> Any:
    """`value` as an array or sparse matrix of `shape`, in which None stands for any size."""
    who = batch_name(rows)
    if isinstance(value, pd.DataFrame) and mislabelled(value.index, rows.ids):
        raise RankerError(f"{ranker}.{method} returned a table whose rows are not those of {who}.")
    if isinstance(value, np.ma.MaskedArray):
        value = np.where(np.ma.getmaskarray(value), -np.inf, value.data)
    try:
        array: Any = [*map(to_host, value)] if isinstance(value, list | tuple) else to_host(value)
        array = array if scipy.sparse.issparse(array) else np.asarray(array)
    except ValueError as error:
        raise RankerError(f"{ranker}.{method} returned uneven rows for {who}.") from error
    if array.dtype.kind not in "fiub":
        raise RankerError(
            f"{ranker}.{method} returned {type(value).__name__}, not numbers, for {who}."
        )
    if array.ndim != len(shape) or any(
        size not in (None, found) for size, found in zip(shape, array.shape, strict=True)
    ):
        wanted = ", ".join("dimensions" if size is None else str(size) for size in shape)
        raise RankerError(
            f"{ranker}.{method} returned the shape {array.shape} for {who}; "
            f"the shape must be ({wanted})."
        )
    return array


def mislabelled(labels: pd.Index, ids: pd.Index) -> bool:
    """Whether a table's labels say that it is in another order than its positions are read in."""
    named = labels.astype(TEXT)
    # 0, 1, 2, ... are no labels at all, unless they are also the ids.
    unlabelled = labels.equals(pd.RangeIndex(len(labels))) and set(named) != set(ids)
    return not unlabelled and not named.equals(ids)


def float_type(*arrays: Any) -> np.dtype[Any]:
    """float32 where it holds the values exactly, else float64."""
    return np.result_type(np.float32, *(array.dtype for array in arrays))


def refuse_nan(
    ranker: Ranker, scores: Array, queries: Queries, indptr: Array | None = None
) -> None:
    """`scores` has a row per query, or is flat and cut into rows by `indptr`."""
    if not scores.size or not np.isnan(scores.max()):
        return
    first = np.argwhere(np.isnan(scores))[0, 0]
    row = first if indptr is None else indptr.searchsorted(first, "right") - 1
    raise RankerError(f"{ranker} gave {name_of(queries, int(row))} a NaN score, which has no rank.")
