"""Items and queries, however users hold them, as a table indexed by id."""

import os
from collections.abc import Mapping, Sized
from dataclasses import replace
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldout.errors import InputError
from heldout.helpers.text import with_text_typed
from heldout.images import are_image_paths, as_source
from heldout.tables import Column, Source, Table
from heldout.tables.cells import NESTED
from heldout.tables.columns import Request
from heldout.tables.options import options_of
from heldout.tables.spellings import ITEM_KEYS, ITEM_RIVALS, USER_IDS
from heldout.task import content
from heldout.task.ids import as_ids

Rows: TypeAlias = Source


def indexed_by_id(entities: Rows, kind: str, *, needs_text: bool = True) -> pd.DataFrame:
    """Items or queries as a table indexed by id.

    Takes a file, a table with an id column or index, `{id: text}`, `{id: {column: value}}`, or
    bare ids. Unless it `needs_text`, a table that has no column of that name gets none.
    """
    key = _key(kind)
    if isinstance(entities, str | os.PathLike):
        read = content.read_entries(entities, kind, key)
        entities = content.with_content(read, entities, kind, {})
    table = _keyed(entities, key)
    ids = as_ids(table.index, f"The {kind} id").rename(key.name)
    if len(pc.unique(pa.array(ids.array))) < len(ids):
        raise InputError(f"The {kind} {ids[ids.duplicated()][0]!r} is listed twice.")
    table = with_text_typed(table.set_axis(ids))
    if not content.SETTLED.items() <= table.attrs.items():
        table = _with_roles(table, kind, needs_text)
        table.attrs = content.SETTLED
    return _with_images_checked(table, kind)


def given_texts(items: Rows) -> pd.Series | None:
    """Each item's text as it was given, untrimmed and without its title, if that is still known."""
    key, is_file = _key("item"), isinstance(items, str | os.PathLike)
    table = _keyed(content.read_entries(items, "item", key).frame if is_file else items, key)
    if content.SETTLED.items() <= table.attrs.items():
        return None
    named = options_of(items).columns if is_file else {"text": "text"} if "text" in table else {}
    headers = content.role_headers(Table(table, "The item table"), "item", "text", named)
    return table[headers[-1]].set_axis(as_ids(table.index, "The item id")) if headers else None


def _key(kind: str) -> Column:
    advice = "If there are no ids, heldout.qrels.unlabelled names each row after its text."
    return Column(
        f"{kind}_id", "key", ("id", *content.KEYS[kind]), rivals=ITEM_RIVALS, advice=advice
    )


def _keyed(entities: Any, key: Column) -> pd.DataFrame:
    if content.is_by_id(entities):
        return content.by_id(entities)
    if hasattr(entities, "__arrow_c_stream__") and hasattr(entities, "schema"):
        entities = pa.table(entities).to_pandas()
    if not isinstance(entities, pd.DataFrame):
        entities = entities if isinstance(entities, Sized) else list(entities)
        if not (isinstance(entities, Mapping) or isinstance(next(iter(entities), ""), Mapping)):
            return pd.DataFrame(index=pd.Index(entities))
        entities = pd.DataFrame(entities if isinstance(entities, Mapping) else list(entities))
    headers = [name for name in (key.name, "id") if name in entities]
    if not headers and entities.index.name is None and entities.index.dtype.kind in "iu":
        # Such an index is only row numbers, if a column holds ids.
        picks = Request(f"The table of {key.name}s", [replace(key, required=False)]).pick(
            list(entities)
        )
        headers = [entities.columns[pick.place] for pick in picks]
    return entities.set_index(headers[0]) if headers else entities


def _with_roles(table: pd.DataFrame, kind: str, needs_text: bool) -> pd.DataFrame:
    """A table from memory with its title in its text, and its cells as a file's would be read."""
    parts = []
    if "text" in table:
        titles = table["title"].dropna() if "title" in table and kind == "item" else ()
        texts = table["text"][titles.index] if len(titles) else ()
        if not all(
            str(text).startswith(str(title).strip())
            for title, text in zip(titles, texts, strict=True)
        ):
            parts = ["title", "text"]
        elif table["text"].dtype == object and any(isinstance(c, NESTED) for c in table["text"]):
            parts = ["text"]
    elif needs_text and not {"image", "user", "user_id"} & set(table):
        parts = content.role_headers(Table(table, f"The {kind} table"), kind, "text", {})
    if parts:
        table = table.assign(text=content.joined_text(table[parts]))
    if "features" in table and any(map(_needs_reading, table["features"])):
        table = table.assign(
            features=pd.Series(content.feature_lists(table["features"]), table.index)
        )
    return table


def _needs_reading(cell: Any) -> bool:
    if isinstance(cell, str):
        return "|" in cell or cell.startswith("[")
    return isinstance(cell, Mapping) or (
        isinstance(cell, NESTED) and isinstance(next(iter(cell), ""), NESTED)
    )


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


def with_usual_ids(rows: pd.DataFrame) -> pd.DataFrame:
    """Interactions whose users and items are under any of a log's headers for them."""
    if {"user_id", "item_id"} <= set(rows):
        return rows
    columns = (
        Column("user_id", "id", USER_IDS, rivals=USER_IDS),
        Column("item_id", "id", ITEM_KEYS, rivals=ITEM_RIVALS),
    )
    picks = Request("The table of interactions", columns).pick(list(rows))
    return rows.rename(columns={rows.columns[pick.place]: pick.column.name for pick in picks})
