"""A table of showings, checked row by row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT
from heldout.qrels.logs.items import ITEM_ROLES, filled
from heldout.qrels.logs.log import NAME_IT
from heldout.qrels.logs.times import parse_times
from heldout.tables import Column, Source, Table, read_table
from heldout.tables.spellings import ITEM_SPELLINGS, USER_SPELLINGS

_CLICKS = ("clicked", "is_click", "is_clicked", "clicks", "label", "reward")
_REQUESTS = ("request", "impression_id", "slate_id", "search_id", "page_view_id")
_PROPENSITIES = ("propensity_score", "pscore", "action_prob", "action_probability", "probability")
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def read_showings(
    source: Source, columns: Mapping[str, Any], time_format: str | None, *, training: bool = False
) -> Table:
    """The rows, with `item_id`, `click` and whichever of the other roles they have."""
    wanted = [
        Column("item_id", "id", ITEM_SPELLINGS, advice=NAME_IT.format("item_id")),
        Column("click", "raw", _CLICKS, required=not training, advice=NAME_IT.format("click")),
        Column("user_id", "id", USER_SPELLINGS, required=False, blank=True),
        Column("timestamp", "raw", ("ts", "datetime", "event_time", "time"), required=False),
        Column("request_id", "id", _REQUESTS, required=False),
        Column("position", "number", ("slot", "rank", "pos"), required=False),
        Column("propensity", "number", _PROPENSITIES, required=False, blank=True),
    ][: 4 if training else None]
    roles = [column.name for column in wanted]
    if not training and (unknown := columns.keys() - {*roles, *ITEM_ROLES}):
        raise InputError(f"There is no column {min(unknown)!r} to name. Use: {', '.join(roles)}.")
    ignored = [role for role in roles[2:] if columns.get(role, role) is None]
    table = read_table(
        source,
        [column for column in wanted if column.name not in ignored],
        what="the training rows" if training else "the impressions",
        names={} if training else {role: columns[role] for role in roles if columns.get(role)},
        others=True,
    )
    rows = filled(table)
    for role in set(ignored) & set(rows):
        del rows[role]
    if "click" in rows:
        words = rows["click"].astype(TEXT).str.strip().str.lower()
        clicks = pd.to_numeric(words.replace(_WORDS), errors="coerce").to_numpy(float)
        _check(table, np.isfinite(clicks), "click", "is not a number, such as 0 or 1")
        rows["click"] = np.maximum(clicks, 0)
    if "timestamp" in rows:
        times = parse_times(rows["timestamp"], lambda n: table.where(rows.index[n]), time_format)
        rows["timestamp"] = times
    if {"user_id", "request_id"} <= set(rows) and not training:
        rows["request_id"] = _own_requests(rows["user_id"], rows["request_id"])
    if "propensity" in rows and not training:
        chance = rows["propensity"].to_numpy()
        _check(table, (chance > 0) & (chance <= 1), "propensity", "must be above 0 and at most 1")
        if "position" in rows:
            place = rows["position"].to_numpy()
            whole = (place >= 1) & (place == np.round(place))
            _check(table, whole, "position", "must be a whole number, counted from 1")
            rows["position"] = place.astype(np.int64)
        elif "request_id" in rows and not rows["request_id"].is_unique:
            raise InputError(
                f"{table.label} has propensities and several rows for a request, so it needs each "
                f"row's position. {NAME_IT.format('position')}"
            )
    return table


def _own_requests(users: pd.Series, requests: pd.Series) -> pd.Series:
    """Where each user's requests are numbered from 1, as pages are, a request is `user/number`."""
    if users.groupby(requests, observed=True).nunique().max() <= 1:
        return requests
    return (users.astype(TEXT).fillna("") + "/" + requests.astype(TEXT)).astype("category")


def _check(table: Table, sound: Array, role: str, problem: str) -> None:
    if not sound.all():
        cell = table.frame[role].iloc[row := int(sound.argmin())]
        value = "(blank)" if pd.isna(cell) else cell
        raise table.error(table.frame.index[row], f"the {role} {value} {problem}.")
