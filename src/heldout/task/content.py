"""The text, image and features of items and queries, from a file or from memory."""

import ast
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.helpers.text import TEXT
from heldout.images import as_source
from heldout.tables import Column, Source, Table, read_table
from heldout.tables import spellings as usual
from heldout.tables.cells import NESTED, inferred, leaves
from heldout.tables.columns import Request
from heldout.tables.options import options_of
from heldout.task.topics import written_queries

#: In `attrs`, marks a table whose roles are settled, so that no title is joined to its text twice.
SETTLED = {"heldout": "settled"}
KEYS = {"item": usual.ITEM_KEYS, "query": usual.QUERY_IDS}
ROLES = ("text", "image", "features")

_OPTIONAL = Column("", "raw", required=False, blank=True)
_IMAGE = replace(_OPTIONAL, name="image", spellings=usual.IMAGES)
_FEATURES = replace(_OPTIONAL, name="features", spellings=usual.FEATURES)
_USUAL = {
    "item": (
        replace(_OPTIONAL, name="title", spellings=usual.TITLES),
        replace(_OPTIONAL, name="text", spellings=usual.TEXTS, rivals=usual.BODIES),
        _IMAGE,
        _FEATURES,
    ),
    # A title beside a query may be that of its answer, so the two are not joined.
    "query": (replace(_OPTIONAL, name="text", spellings=(*usual.QUERY_TEXTS, "title")), _IMAGE),
}


def read_entries(source: Source, kind: str, key: Column, header: str | None = None) -> Table:
    """The key and, raw, all the other columns of a table of items or of queries."""
    what = f"the {kind} table"
    if kind == "query" and isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.is_file() and (written := written_queries(source, path)) is not None:
            source, what = written, str(path)
    if is_by_id(source):
        source = by_id(source).rename_axis(key.name)
    # These tell a header from a row. They keep their headers, as the user may name other columns.
    known = [replace(column, rivals=()) for column in _USUAL[kind]]
    table = read_table(
        source,
        [key, *known],
        what=what,
        names={key.name: header or options_of(source).columns.get("id")},
        others=True,
        headerless=[(key.name, "text")],
    )
    if table.frame.empty:
        raise InputError(f"{table.label} has no rows.")
    headers = {c.name: table.headers[c.name] for c in known if c.name in table.headers}
    return replace(table, columns=table.frame.rename(columns=headers))


def is_by_id(source: Any) -> bool:
    """Whether it is `{id: text}` or `{id: {column: value}}`, and not `{column: values}`."""
    names = {"id", "_id", "text", "title", "item_id", "query_id", *usual.ITEM_KEYS}
    return isinstance(source, Mapping) and not any(
        isinstance(source.get(name), NESTED[:-1]) for name in names
    )


def by_id(entries: Any) -> pd.DataFrame:
    rows = [row if isinstance(row, Mapping) else {"text": row} for row in entries.values()]
    return pd.DataFrame(rows, index=list(entries))


def with_content(
    table: Table, source: Source, kind: str, names: Mapping[str, Any], *, once: bool = False
) -> pd.DataFrame:
    """The rows with their `text`, `image` and `features`, and with numbers as numbers.

    Args:
        names: For some roles, the headers that the user says they have.
        once: Whether a text that starts with its title goes without a second one.
    """
    rows, options = table.frame, options_of(source)
    names = {**options.columns, **names}
    text, image, features = (role_headers(table, kind, role, names) for role in ROLES)
    content: dict[str, Any] = {"text": joined_text(rows[text], once=once)} if text else {}
    if len(image) > 1:
        raise InputError("Name one column for the image, not several.")
    # Addresses are not fetched, so a column of them stays an ordinary one unless it was named.
    if image and (names.get("image") or not any(map(_is_address, rows[image[0]]))):
        is_file = isinstance(source, str | os.PathLike)
        folder = Path(table.label).expanduser().parent if is_file else Path()
        content["image"] = [_image(c, folder, table, n) for n, c in enumerate(rows[image[0]])]
        rows = rows.drop(columns=image)
    lists = {header: feature_lists(rows[header]) for header in features}
    if len(lists) > 1:
        labelled = ([[f"{h}={label}" for label in cell] for cell in lists[h]] for h in lists)
        lists["features"] = [list(chain(*cells)) for cells in zip(*labelled, strict=True)]
    elif lists:
        lists["features"] = lists[features[0]]
    content |= {header: pd.Series(cells, dtype=object) for header, cells in lists.items()}
    kept = {
        f"{kind}_id",
        "user",
        *text,
        *content,
        *role_headers(table, kind, "text", {}, ask=False),
    }
    others = {h: _plain(rows[h], options.decimal) for h in rows if h not in (*kept, *ROLES)}
    rows = rows.drop(columns=list(ROLES), errors="ignore").assign(**others, **content)
    rows.attrs = SETTLED
    return rows


def role_headers(
    table: Table, kind: str, role: str, names: Mapping[str, Any], *, ask: bool = True
) -> list[str]:
    if role in names:
        named: Sequence[str] = [names[role]] if isinstance(names[role], str) else names[role] or ()
        given = {f"{role} {n}": header for n, header in enumerate(named)}
        request = Request(table.label, [Column(name, "raw") for name in given], given)
    else:
        parts = [c for c in _USUAL[kind] if c.name == role or (c.name, role) == ("title", "text")]
        request = Request(table.label, parts if ask else [replace(c, rivals=()) for c in parts])
    headers = list(table.frame)
    return [headers[pick.place] for pick in request.pick(headers)]


def joined_text(parts: pd.DataFrame, *, once: bool = False) -> pd.Series:
    """The parts, such as a title and a body, with a space between them."""
    texts = [""] * len(parts)
    for _, cells in parts.items():
        pairs = zip(texts, map(_words, cells.tolist()), strict=True)
        texts = [b if once and b.startswith(a) else f"{a} {b}".strip() for a, b in pairs]
    return pd.Series(texts, parts.index, TEXT)


def _words(cell: Any) -> str:
    if isinstance(cell := parsed_list(cell), str):
        return cell.strip()
    return " ".join(str(leaf).strip() for leaf in leaves(cell))


def feature_lists(cells: pd.Series) -> list[list[Any]]:
    """Each cell as a list: from a list, `["a", "b"]`, `a|b`, or failing those `a; b` or `a, b`."""
    values = cells.tolist()
    written = "".join(cell for cell in values if isinstance(cell, str))
    separator = next((mark for mark in "|;," if mark in written), "|")
    # RecBole's sequences have spaces between their values.
    separator = " " if str(cells.name).endswith("_seq") else separator
    lists = []
    for cell in values:
        if isinstance(cell := parsed_list(cell, ("[",)), str) or not isinstance(cell, NESTED):
            labels = str(cell) if isinstance(cell, str) or pd.notna(cell) else ""
            lists.append(list(filter(None, map(str.strip, labels.split(separator)))))
        elif isinstance(cell, np.ndarray) and cell.dtype != object:
            lists.append(cell.ravel().tolist())
        else:
            lists.append(list(leaves(cell)))
    if str(cells.name).endswith(":float_seq"):
        with suppress(ValueError):
            return [list(map(float, numbers)) for numbers in lists]
    return lists


def parsed_list(cell: Any, starts: tuple[str, ...] = ("['", '["')) -> Any:
    """A list that a CSV file holds as Python's or JSON's text."""
    if isinstance(cell, str) and (cell.lstrip().startswith(starts) or cell == "[]"):
        for parse in (ast.literal_eval, json.loads):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell.strip())
    return cell


def _plain(cells: pd.Series, decimal: str | None) -> pd.Series:
    """A column with no role, in a form that a task folder can hold: records become JSON text."""
    cells = inferred(cells, decimal)
    if cells.dtype != object:
        return cells
    kinds = {type(cell) for cell in cells.dropna()}
    inner = {type(v) for cell in cells if isinstance(cell, list | np.ndarray) for v in cell[:9]}
    if (
        len(kinds) < 2
        and not any(issubclass(k, Mapping) for k in kinds | inner)
        and (len(inner) < 2 or inner == {int, float})
    ):
        return cells

    def as_text(cell: Any) -> str:
        nested = isinstance(cell, NESTED)
        return json.dumps(cell, ensure_ascii=False, default=_listed) if nested else str(cell)

    return cells.map(as_text, na_action="ignore").astype(TEXT).where(cells.notna())


def _listed(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _is_address(cell: Any) -> bool:
    return any(isinstance(v, str) and v.startswith(("http://", "https://")) for v in leaves(cell))


def _image(cell: Any, folder: Path, table: Table, row: int) -> str | bytes | None:
    if isinstance(cell := next(leaves(as_source(cell)), ""), bytes):
        return cell
    if not str(cell).strip():
        return None
    path = folder / os.path.expanduser(str(cell).strip().replace("\\", "/"))  # noqa: PTH111
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        raise table.error(
            row,
            f"there is no image file {str(path)[:200]!r}. Give a path relative to the "
            "table, leave the cell blank, or ignore the column (--column image=).",
        )
    return os.path.abspath(path)  # noqa: PTH100 (a link may be all that is within a served folder)
