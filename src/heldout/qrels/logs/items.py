"""A log's item table: the catalogue, with text, image paths and features."""

import ast
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.qrels.logs.log import NAME_IT, find_column
from heldout.tables import Column, Source, Table, read_table
from heldout.tables.spellings import ITEM_SPELLINGS
from heldout.task.ids import positions_in
from heldout.task.zeros import padded_twins

ITEM_ROLES = ("id", "text", "image", "features")

#: For each role, its parts, and for each part the headers that may hold it.
_USUAL = {
    "text": (
        ("title", "name", "item_name", "product_name"),
        ("text", "description", "overview", "plot", "summary", "abstract", "body"),
    ),
    "image": (("image", "image_path", "image_file", "img", "photo", "picture", "poster"),),
    "features": (("features", "genres", "genre", "tags", "categories", "category"),),
}
_LISTS = (list, tuple, set, np.ndarray)


def catalogue(
    source: Source | None, used: pd.Index, names: Mapping[str, Any], log_header: str
) -> tuple[pd.DataFrame, list[str]]:
    """The items by id, including all the `used` ones, and notices about them."""
    if source is None:
        return pd.DataFrame(index=used.rename("item_id")), []
    # Here a plain `id` is likelier to be the key than `artist_id` is, unless the log uses that.
    spellings = (log_header, "id", *ITEM_SPELLINGS)
    table = read_table(
        source,
        [Column("item_id", "key", spellings, advice=NAME_IT.format("id"))],
        what="the item table",
        names={"item_id": names.get("id")},
        others=True,
    )
    items = once_each(table, _with_roles(table, source, names), "item_id")
    unlisted = used[positions_in(items.index, used) < 0]
    if not len(unlisted):
        return items, []
    twins = len(padded_twins(items.index, unlisted)) - len(padded_twins(items.index))
    cause = f" Leading zeros may have been lost from {plural(twins, 'id')}" if twins else ""
    if len(unlisted) == len(used):
        raise InputError(
            f"No item of the log is in {table.label}: the log has ids like {used[0]!r}, and the "
            f"column {table.headers['item_id']!r} has {list(items.index[:3])}."
            + (cause and f"{cause}: read and save ids as text.")
        )
    notice = (
        f"The item table lacks {plural(len(unlisted), 'item')} of the log. They have no content."
        + (cause and f"{cause}: `heldout audit` shows examples.")
    )
    return items.reindex(items.index.append(unlisted).rename("item_id")), [notice]


def filled(table: Table) -> pd.DataFrame:
    if table.frame.empty:
        raise InputError(f"{table.label} has no rows.")
    return table.frame


def once_each(table: Table, rows: pd.DataFrame, key: str) -> pd.DataFrame:
    """The rows indexed by their key. Identical repeats count once, and others are an error."""
    rows = rows.set_index(key)
    if rows.index.nunique() == len(rows):
        return rows
    repeated = np.flatnonzero(rows.index.duplicated(keep=False))
    differing = rows.iloc[repeated].reset_index().map(repr).set_axis(repeated).drop_duplicates()
    if len(clashes := differing.index[differing[key].duplicated()]):
        problem = f"{rows.index[clashes[0]]!r} is listed twice, with different values. Keep one."
        raise table.error(clashes[0], problem)
    return rows[~rows.index.duplicated()]


def _with_roles(table: Table, source: Source, names: Mapping[str, Any]) -> pd.DataFrame:
    rows = filled(table)
    text, image, features = (_headers(table, role, names) for role in _USUAL)
    items = rows.drop(columns=list(_USUAL), errors="ignore")
    if text:
        items["text"] = _text(rows[text])
    if len(image) > 1:
        raise InputError("Name one column for the image, not several.")
    # Addresses are not fetched, so a column of them stays an ordinary one unless it was named.
    if image and (names.get("image") or not any(map(_is_address, rows[image[0]]))):
        folder = (
            Path(source).expanduser().parent if isinstance(source, str | os.PathLike) else Path()
        )
        items = items.drop(columns=image, errors="ignore")
        items["image"] = [
            _image(cell, folder, table, row) for row, cell in enumerate(rows[image[0]])
        ]
    lists = {header: _lists(rows[header]) for header in features}
    if len(lists) > 1:
        labelled = ([[f"{h}={label}" for label in cell] for cell in lists[h]] for h in lists)
        lists["features"] = [list(chain(*cells)) for cells in zip(*labelled, strict=True)]
    elif lists:
        lists["features"] = lists[features[0]]
    return items.assign(**{h: pd.Series(cells, dtype=object) for h, cells in lists.items()})


def _headers(table: Table, role: str, names: Mapping[str, Any]) -> list[str]:
    if role not in names:
        return list(filter(None, (find_column(table.frame, *part) for part in _USUAL[role])))
    named: Sequence[str] = [names[role]] if isinstance(names[role], str) else names[role] or ()
    headers = [find_column(table.frame, name) for name in named]
    if None in headers:
        raise InputError(
            f"{table.label} has no column {named[headers.index(None)]!r} for the {role}. "
            f"Its columns are: {', '.join(table.headers.values())}."
        )
    return list(filter(None, headers))


def _text(parts: pd.DataFrame) -> pd.Series:
    """The parts joined by spaces. A text that starts with its title does not get it twice."""
    texts = []
    for cells in parts.astype("str").fillna("").itertuples(index=False):
        text = ""
        for part in map(str.strip, cells):
            text = part if part.startswith(text) else f"{text} {part}".strip()
        texts.append(text)
    return pd.Series(texts, dtype="str")


def _is_address(cell: Any) -> bool:
    return isinstance(cell, str) and cell.startswith(("http://", "https://"))


def _image(cell: Any, folder: Path, table: Table, row: int) -> str | bytes | None:
    if isinstance(cell, bytes):
        return cell
    if pd.isna(cell) is True or not str(cell).strip():
        return None
    path = folder / os.path.expanduser(str(cell).strip().replace("\\", "/"))  # noqa: PTH111
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        raise table.error(
            row,
            f"there is no image file {str(path)[:200]!r}. Give a path relative to the item "
            "table, leave the cell blank, or ignore the column (--column image=).",
        )
    return str(path.resolve())


def _lists(cells: pd.Series) -> list[list[Any]]:
    """Each cell as a list: from a list, `["a", "b"]`, `a|b`, or failing those `a; b` or `a, b`."""
    written = "".join(cell for cell in cells if isinstance(cell, str))
    separator = next((mark for mark in "|;," if mark in written), "|")
    return [_list(cell, separator) for cell in cells]


def _list(cell: Any, separator: str) -> list[Any]:
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            cell = ast.literal_eval(cell.strip())
    if isinstance(cell, _LISTS):
        return list(cell.tolist() if isinstance(cell, np.ndarray) else cell)
    labels = [] if pd.isna(cell) else str(cell).split(separator)
    return list(filter(None, map(str.strip, labels)))
