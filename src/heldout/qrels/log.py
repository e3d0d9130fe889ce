"""An interaction log, before it is split."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

#: The columns that a ranker sees. A log's other columns serve to slice by.
COLUMNS = ("user_id", "item_id", "rating", "timestamp")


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

    def __len__(self) -> int:
        return len(self.interactions)

    def __repr__(self) -> str:
        return f"<Log {self.name}: {len(self):,} rows, {len(self.items):,} items>"


def find_column(table: pd.DataFrame, name: str) -> str | None:
    """The table's column of this name, in any letter case."""
    matches = (column for column in table if str(column).casefold() == name.casefold())
    return name if name in table else next(matches, None)
