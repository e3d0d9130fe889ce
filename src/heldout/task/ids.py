"""Ids are opaque strings. These functions bring users' tables into that shape."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.images import are_image_paths, as_source

Rows: TypeAlias = pd.DataFrame | Mapping[Any, Any] | Iterable[Any]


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
        return pd.Index(pc.cast(pa.array(index), pa.large_string()), "str", name=index.name)
    return index.astype("str")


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
    if distinct.dtype == object:  # 7 and "7" may be in one column
        merged, names = names.factorize()
        codes = merged[codes]
    return pd.Categorical.from_codes(codes, names, validate=False)


def positions_in(ids: pd.Index, wanted: pd.Index) -> Array:
    """The position in `ids` of each of `wanted`, or -1. Both hold distinct strings.

    Only the shorter is hashed, so a few ids are found among millions in little time and memory.
    """
    longer, shorter = (ids, wanted) if len(ids) > len(wanted) else (wanted, ids)
    texts = [pa.array(index.astype("str").array, pa.large_string()) for index in (longer, shorter)]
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


def indexed_by_id(entities: Rows, kind: str) -> pd.DataFrame:
    """Items or queries as a table indexed by id.

    Takes a table with an id column or index, `{id: text}`, `{id: {column: value}}`, or bare ids.
    """
    if isinstance(entities, str | os.PathLike):
        raise InputError(
            f"A task takes its {kind} table as a DataFrame or a dict, not as the path "
            f"{str(entities)!r}. The functions of heldout.qrels make tasks from files."
        )
    if isinstance(entities, pd.DataFrame):
        column = next((name for name in (f"{kind}_id", "id") if name in entities), None)
        table = entities.set_index(column) if column else entities
    elif isinstance(entities, Mapping):
        rows = [row if isinstance(row, Mapping) else {"text": row} for row in entities.values()]
        table = pd.DataFrame(rows, index=list(entities))
    else:
        table = pd.DataFrame(index=pd.Index(entities))
    ids = as_ids(table.index, f"The {kind} id").rename(f"{kind}_id")
    if len(pc.unique(pa.array(ids.array))) < len(ids):
        raise InputError(f"The {kind} {ids[ids.duplicated()][0]!r} is listed twice.")
    return _with_images_checked(table.set_axis(ids), kind)


def _with_images_checked(table: pd.DataFrame, kind: str) -> pd.DataFrame:
    if "image" in table:
        if table["image"].dtype != object:
            return table
        return table.assign(image=table["image"].map(as_source))
    if "text" in table and are_image_paths(table["text"]):
        raise InputError(
            f"The text of each {kind} is an image's path, which encoders would read as words. Give "
            "paths in a column named 'image', as in {id: {'image': path}}. For a table of images "
            "and captions, use heldout.qrels.coco."
        )
    return table


def pair_table(pairs: pd.DataFrame, what: str) -> pd.DataFrame:
    """The table with its `query_id` and `item_id` columns as categories."""
    if missing := {"query_id", "item_id"} - set(pairs):
        raise InputError(f"{what} need the column {min(missing)}; found {list(pairs)}.")
    return pairs.reset_index(drop=True).assign(
        query_id=as_categories(pairs["query_id"], f"The query_id of {what.lower()}"),
        item_id=as_categories(pairs["item_id"], f"The item_id of {what.lower()}"),
    )
