"""A log's item table: the catalogue, with text, image paths and features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.qrels.logs.log import NAME_IT, find_column
from heldout.tables import Column, Source, Table
from heldout.tables.columns import plain_header, undecided
from heldout.tables.spellings import ITEM_SPELLINGS
from heldout.task.content import ROLES, SETTLED, read_entries, with_content
from heldout.task.ids import positions_in
from heldout.task.zeros import padded_twins

ITEM_ROLES = ("id", *ROLES)


def catalogue(
    source: Source | None,
    used: pd.Index,
    names: Mapping[str, Any],
    log_header: str,
    log: Table | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """The items by id, including all the `used` ones, and notices about them."""
    if source is None:
        items = pd.DataFrame(index=used.rename("item_id"))
        items.attrs = SETTLED
        return items, []
    # Here a plain `id` is likelier to be the key than `artist_id` is, unless the log uses that.
    spellings = (log_header, "id", *ITEM_SPELLINGS)
    key = Column("item_id", "key", spellings, advice=NAME_IT.format("id"))
    table = read_entries(source, "item", key, names.get("id"))
    header = table.headers["item_id"]
    if (
        log
        and not names.get("item_id")
        and plain_header(header) not in ("id", "itemid")
        and (rival := find_column(log.frame, header))
    ):
        raise undecided(log.label, "item_id", log_header, rival)
    items = once_each(table, with_content(table, source, "item", names, once=True), "item_id")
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
