"""Ids are opaque strings. These functions bring users' tables into that shape."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT
from heldout.tables import Column
from heldout.tables.cells import canonical, ids_as_stored
from heldout.tables.judgments import read_pairs
from heldout.tables.opening import RowError


def as_ids(values: Any, what: str) -> pd.Index:
    """Values as strings, refusing missing ones."""
    index = pd.Index(values)
    if index.hasnans:
        raise InputError(f"{what} is missing in row {int(np.argmax(index.isna())) + 1}.")
    if index.dtype.kind == "f":
        # pandas turns a whole-number column into floats when it meets a gap; 7.0 was 7.
        exact = np.abs(index) < 2.0 ** (np.finfo(index.to_numpy().dtype).nmant + 1)
        if not (exact & (index == np.round(index))).all():
            raise InputError(f"{what} holds floats, which may have lost digits. Give it as text.")
        index = index.astype("int64")
    if index.dtype.kind in "iu":
        # Arrow writes numbers ten times as fast as pandas does.
        return pd.Index(pc.cast(pa.array(index), pa.large_string()), TEXT, name=index.name)
    index = index.astype(TEXT)
    texts = pa.table({"id": index})["id"].combine_chunks().cast(pa.large_string())
    try:
        ids = canonical(texts, "id")
    except RowError as error:
        raise InputError(f"{what}: {error.problem}") from None
    return index if ids is texts else pd.Index(ids.to_pandas(), TEXT, name=index.name)


def follow_rule(*groups: Any) -> bool:
    """Whether `as_ids` accepts these strings and leaves them as they are."""
    try:
        with ids_as_stored(False):
            return all(as_ids(ids, "").equals(pd.Index(ids)) for ids in groups if len(ids))
    except InputError:
        return False


def as_categories(column: pd.Series, what: str) -> pd.Categorical:
    """A column of ids as codes into distinct strings, converting each distinct id only once."""
    codes, distinct = (
        (column.cat.codes.to_numpy(), column.cat.categories)
        if isinstance(column.dtype, pd.CategoricalDtype)
        else column.factorize()
    )
    if len(codes) and codes.min() < 0:
        raise InputError(f"{what} is missing in row {int(codes.argmin()) + 1}.")
    names = as_ids(distinct, what)
    if distinct.dtype.kind == "O" and not names.equals(distinct):  # 7 and "7" may both be there
        merged, names = names.factorize()
        codes = merged[codes]
    return pd.Categorical.from_codes(codes, names, validate=False)


def positions_in(ids: pd.Index, wanted: pd.Index) -> Array:
    """The position in `ids` of each of `wanted`, or -1. Both hold distinct strings.

    Only the shorter is hashed, so a few ids are found among millions in little time and memory.
    """
    longer, shorter = (ids, wanted) if len(ids) > len(wanted) else (wanted, ids)
    texts = [pa.array(index.astype(TEXT).array, pa.large_string()) for index in (longer, shorter)]
    found: Array = np.asarray(pc.index_in(*texts).fill_null(-1))
    if longer is wanted:
        return found
    positions = np.full(len(wanted), -1, np.int32)
    positions[found[found >= 0]] = np.flatnonzero(found >= 0)
    return positions


def locate(ids: pd.Index, column: pd.Series | pd.Categorical) -> Array:
    """The position in `ids` of each value of a categorical column, or -1."""
    values = column.array if isinstance(column, pd.Series) else column
    positions: Array = positions_in(ids, values.categories)[values.codes]
    return positions


def pair_table(pairs: Any, what: str) -> pd.DataFrame:
    """The table with its `query_id` and `item_id` columns as categories."""
    if not (isinstance(pairs, pd.DataFrame) and {"query_id", "item_id"} <= set(pairs)):
        unread = Column("value", "raw", required=False, blank=True)
        pairs = read_pairs(pairs, what, [unread], [("query_id", "item_id")], others=True).frame
    return pairs.reset_index(drop=True).assign(
        query_id=as_categories(pairs["query_id"], f"The query_id of {what.lower()}"),
        item_id=as_categories(pairs["item_id"], f"The item_id of {what.lower()}"),
    )
