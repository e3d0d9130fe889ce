"""`impressions`: a task from a log of what was shown."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.text import TEXT
from heldout.qrels.logs.items import catalogue
from heldout.qrels.logs.log import COLUMNS, Log
from heldout.qrels.showings.context import context_columns
from heldout.qrels.showings.reading import read_showings
from heldout.qrels.splits.events import Events, SliceBy
from heldout.qrels.splits.slice_values import declared_values, public_values
from heldout.tables import Source
from heldout.task import Corpus, Task

_WITHIN = (
    "A ranker orders only each request's shown items, as the logging policy did. If that chose "
    "them from the catalogue, pass within_request=False."
)


def impressions(
    rows: Source,
    items: Source | None = None,
    train: Log | Source | None = None,
    *,
    columns: Mapping[str, Any] | None = None,
    context: str | Sequence[str] = (),
    slice_by: SliceBy = (),
    within_request: bool | None = None,
    time_format: str | None = None,
    name: str | None = None,
) -> Task:
    """A task from showings: `item_id`, `click`, and a `request_id` or a `propensity`.

    With a `request_id`, a request is a query and its shown items are the candidates. With
    propensities, a row is a query, and the metrics are `ctr_ips` and `ctr_snips`.

    Args:
        items: The catalogue, as for `read_log`.
        train: Earlier rows to learn from. Those that were not clicked are left out.
        columns: Headers that are not the usual ones, for those four and `position`, `user_id`,
            `timestamp` and the item table's. None ignores an optional column.
        context: Columns that describe the request, which rankers may see.
        slice_by: Columns whose common values become slices.
        within_request: With propensities, whether the logging policy only ordered a request's
            items, and did not choose them from the catalogue. By default the propensities tell.
    """
    table = read_showings(rows, columns or {}, time_format)
    shown = table.frame
    if not (weighted := "propensity" in shown) and "request_id" not in shown:
        raise InputError(
            f"{table.label} needs a request_id, to rank each request's items, or a propensity, to "
            "estimate a click rate. Name its header, as in columns={'request_id': 'page'}."
        )
    names = context_columns(shown, context)
    shown = _in_order(shown, names)
    own_rows = pd.RangeIndex(len(shown)).astype(TEXT)
    shown["query_id"] = own_rows if weighted else shown["request_id"].astype(TEXT)
    first = shown.drop_duplicates("query_id").set_index("query_id")
    queries = first[names]
    if "user_id" in shown:
        queries = queries.assign(user=_or_anonymous(first["user_id"], "visitor"))

    past, notices = _training(train, shown, time_format)
    used = shown["item_id"].cat.categories.union(past["item_id"].astype(TEXT).unique())
    gaps: list[str] = []
    if items is None and isinstance(train, Log):
        listed = train.items.reindex(train.items.index.union(used).rename("item_id"))
    else:
        listed, gaps = catalogue(items, used.sort_values(), columns or {}, table.headers["item_id"])
    clicks = shown.groupby(["query_id", "item_id"], observed=True)["click"].max()
    qrels = clicks.rename("grade").reset_index()
    within = _only_ordered(shown) if within_request is None or not weighted else within_request
    slices, left_out = _slices(shown, listed, slice_by)
    stem = (
        Path(table.label).name.partition(".")[0] if isinstance(rows, str | os.PathLike) else "log"
    )
    return Task(
        Corpus(listed, past),
        queries,
        qrels,
        name=name or f"{stem} impressions{'(propensities=True)' if weighted else ''}",
        slices={label: pairs["query_id"] for label, pairs in slices.items()},
        answer_slices=_flags(qrels, slices) if slices and not weighted else None,
        showings=first.reindex(columns=["position", "propensity"]).fillna(1) if weighted else None,
        groups=_groups(first, queries),
        times=first.get("timestamp"),
        candidates=_slates(shown) if within else None,
        repeats=True,
        protocol={"name": "impressions", "propensities": weighted, "within_request": within},
        notices=[*gaps, *notices, *left_out, *([_WITHIN] if weighted and within else [])],
    )


def _in_order(rows: pd.DataFrame, context: Iterable[str]) -> pd.DataFrame:
    """By time, and then by a hash, so that a row's number depends on no order in the file."""
    roles = ("user_id", "request_id", "item_id", "position", "propensity", "click")
    cells = rows[[name for name in (*roles, *context) if name in rows]]
    cells = cells.astype({name: TEXT for name in cells if cells[name].dtype == object})
    keys = [pd.util.hash_pandas_object(cells, index=False).to_numpy()]
    keys += [rows["timestamp"].to_numpy()] if "timestamp" in rows else []
    return rows.iloc[np.lexsort(keys)].reset_index(drop=True)


def _or_anonymous(users: pd.Series, kind: str) -> pd.Series:
    """A row without a user is somebody of its own."""
    return users.astype(object).where(
        users.notna(), f"anonymous {kind} " + users.index.astype(TEXT)
    )


def _training(
    train: Log | Source | None, shown: pd.DataFrame, time_format: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """The clicked training rows, without a user's own from their first showing on."""
    if train is None:
        return pd.DataFrame({"user_id": [], "item_id": []}, dtype=TEXT), []
    if isinstance(train, Log):
        events = Events(train, None)
        rows, notices, context = events.rows[events.liked], [*events.log.notices], train.context
    else:
        rows, notices, context = read_showings(train, {}, time_format, training=True).frame, [], ()
        rows = _in_order(rows[rows["click"] > 0] if "click" in rows else rows, ())
        users = rows.get("user_id", pd.Series(None, rows.index, object))
        rows = rows.drop(columns="rating", errors="ignore").assign(
            user_id=_or_anonymous(users, "row")
        )
    rows = rows[[name for name in (*COLUMNS, *context) if name in rows]]
    if "timestamp" not in shown or "timestamp" not in rows:
        return rows, notices
    users = shown.get("user_id", pd.Series(None, shown.index)).astype(object)
    starts = shown["timestamp"].groupby(users).min().reindex(rows["user_id"].astype(object))
    # All that tells an anonymous visitor's own row is its item and its moment.
    clicks, anonymous = (
        pd.MultiIndex.from_arrays(
            [each["item_id"].astype(TEXT), each["timestamp"].astype("M8[us]")]
        )
        for each in (rows, shown[users.isna()])
    )
    own = (rows["timestamp"].to_numpy() >= starts.to_numpy()) | clicks.isin(anonymous)
    if own.any():
        count = plural(int(own.sum()), "training row")
        notices.append(f"Left out {count} from their user's first impression or after it.")
    return rows[~own], notices


def _only_ordered(shown: pd.DataFrame) -> bool:
    """Whether the logging policy had no more items to choose from than it showed.

    The mean of 1 / propensity estimates how many items it could have put at a position.
    """
    if "propensity" not in shown or "request_id" not in shown:
        return "request_id" in shown
    size = shown.groupby("request_id", observed=True)["item_id"].transform("size").mean()
    choices = (1 / shown["propensity"]).mean()
    return bool(size > 1 and choices < (size + min(shown["item_id"].nunique(), 2 * size)) / 2)


def _slates(shown: pd.DataFrame) -> pd.DataFrame:
    if "request_id" not in shown:
        raise InputError("within_request needs a request_id column.")
    asking = shown[["query_id", "request_id"]].drop_duplicates("query_id")
    return asking.merge(shown[["request_id", "item_id"]])[["query_id", "item_id"]]


def _groups(first: pd.DataFrame, queries: pd.DataFrame) -> pd.Series | None:
    """The rows of one user, or else of one request, are not independent."""
    groups = queries["user"] if "user" in queries else first.get("request_id")
    if "user" in queries and "request_id" in first:
        groups = groups.where(first["user_id"].notna(), first["request_id"].astype(object))
    return None if groups is None or groups.is_unique else groups


def _slices(
    shown: pd.DataFrame, items: pd.DataFrame, slice_by: SliceBy
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """For each slice, its rows' queries and items."""
    slices: dict[str, pd.DataFrame] = {}
    notices = []
    for column, declared in declared_values(slice_by).items():
        users = shown.get("user_id", shown.get("request_id", shown["query_id"]))
        rows = shown.assign(user_id=_or_anonymous(users, "row").astype("category"))
        events = Events(Log("the impressions", rows, items), None, label=())
        header, values, left_out = public_values(events, column, np.ones(len(rows), bool), declared)
        slices |= {
            f"{header}={v}": shown[["query_id", "item_id"]].iloc[at] for v, at in values.items()
        }
        notices += left_out
    return slices, notices


def _flags(qrels: pd.DataFrame, slices: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    pairs = qrels[["query_id", "item_id"]]
    index = pd.MultiIndex.from_frame(pairs)
    return pairs.assign(**{n: index.isin(pd.MultiIndex.from_frame(s)) for n, s in slices.items()})
