"""An interaction log, before it is split."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from pandas.api.types import union_categoricals

from heldout.tables.columns import NAME_IT as NAME_IT
from heldout.tables.columns import plain_header
from heldout.task.ids import positions_in

IDS = ("user_id", "item_id")
#: The columns that a ranker sees. A log's other columns serve to slice by.
COLUMNS = (*IDS, "rating", "timestamp")
EVENT_TYPES = (
    "To use event types, map them to numbers in a rating column (such as view 1, cart 2, "
    "purchase 3), and split with a minimum rating."
)


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Who interacted with what, and the catalogue that they chose from."""

    name: str
    #: `user_id` and `item_id` as categories of strings, and optionally `rating` and `timestamp`.
    interactions: pd.DataFrame
    #: Indexed by id. It has every item of the interactions, and may have more.
    items: pd.DataFrame
    #: Passed on to the tasks made from this log.
    notices: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    #: The header that each of `COLUMNS` was read from.
    headers: Mapping[str, str] = field(default_factory=dict)
    #: The further columns of the interactions that rankers may see.
    context: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.interactions)

    def __repr__(self) -> str:
        return f"<Log {self.name}: {len(self):,} rows, {len(self.items):,} items>"


def joined(first: Log, second: Log) -> Log:
    """The rows of one log and then of another. A column that one lacks is blank there."""
    tables, ids = (first.interactions, second.interactions), list(IDS)
    rows = pd.concat([table.drop(columns=ids) for table in tables], ignore_index=True)
    for column in ids:
        rows[column] = union_categoricals([table[column] for table in tables], sort_categories=True)
    items = pd.concat(
        [first.items, second.items[positions_in(first.items.index, second.items.index) < 0]]
    )
    notices = tuple(dict.fromkeys(first.notices + second.notices))
    name = first.name if first.name == second.name else f"{first.name}+{second.name}"
    context = tuple(dict.fromkeys(first.context + second.context))
    return Log(name, rows, items, notices, {**second.details, **first.details}, context=context)


def find_column(table: pd.DataFrame, *spellings: str) -> str | None:
    """The table's first column with one of these names, ignoring case and punctuation."""
    headers = {plain_header(column): column for column in table}
    found = (name if name in table else headers.get(plain_header(name)) for name in spellings)
    return next(filter(None, found), None)
