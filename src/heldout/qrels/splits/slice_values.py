"""Which values of a column may name a slice. Those get published, so none may name a person."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT
from heldout.qrels.logs.log import find_column
from heldout.qrels.splits.events import Events, SliceBy
from heldout.tables.columns import plain_header

MOST_VALUES = 100
#: A value that fewer people have could identify one of them.
FEWEST_USERS = 10
_ADDRESS = re.compile(r"\w@[\w-]+\.\w")
_PERSON = re.compile(
    r".*(user|cust(omer)?|client|member|account|person|buyer|shopper|visitor|household|subscriber"
    r"|login|loyalty)(id|no|nr|num|number|key|code|ref|hash|uuid|name)?"
    r"|uid|.*email(address)?|.*phone(no|number)?|(full|last|sur)name|ip(address)?"
)
_VISIT = re.compile(r"session|invoice|order|basket|cart|visit(?!or)|transaction|receipt|request")
_CATEGORY = re.compile(
    r".*(country|region|state|city|town|market|language|locale|currency|device|platform|browser"
    r"|channel|source|medium|campaign|page|store|shop|segment|type|category|variant|group|tier"
    r"|plan|band|gender|age|day|week|month|year|hour)|os"
)
_FEW_VALUES = 5
_FLAGS = ("0", "1", "0.0", "1.0", "true", "false", "yes", "no", "y", "n")


def declared_values(slice_by: SliceBy) -> Mapping[str, Iterable[Any] | None]:
    """Each column, with the values that the user lists for it, if any."""
    if isinstance(slice_by, Mapping):
        return slice_by
    return dict.fromkeys([slice_by] if isinstance(slice_by, str) else slice_by)


def public_values(
    events: Events, column: str, held: Array, declared: Iterable[Any] | None
) -> tuple[str, dict[str, Array], list[str]]:
    """The column's header, the places among the held-out rows of each public value, and notices."""
    rows, items = events.rows, events.log.items
    name = find_column(rows, column) or find_column(items, column)
    if name is None:
        found = ", ".join(map(str, [*rows, *items]))
        raise InputError(
            f"{events.log.name} has no column {column!r} to slice by. It has: {found}."
        )
    cells = rows[name][held] if name in rows else items[name].reindex(rows["item_id"][held])
    # A cell that lists several labels, such as genres, counts for each of them.
    labels = cells.reset_index(drop=True).explode().dropna().astype(TEXT).str.strip()
    labels = labels[labels != ""]
    places = {
        str(v): labels.index.to_numpy()[at] for v, at in labels.groupby(labels).indices.items()
    }
    if declared is not None:
        wanted = [str(value) for value in ([declared] if isinstance(declared, str) else declared)]
        found_values = {value: places[value] for value in wanted if value in places}
        notice = (
            f"No held-out row has {plural(len(wanted) - len(found_values), 'value')} of {name!r}."
        )
        return name, found_values, [notice] if len(found_values) < len(wanted) else []
    if len(places) > MOST_VALUES:
        raise InputError(
            f"The column {name!r} takes {len(places):,} values in the held-out rows, and at most "
            f"{MOST_VALUES} can be slices. Group them in a new column."
        )
    people = _people(events, held)
    public = {
        value: places[value]
        for value in sorted(places)
        if min(len(pd.unique(person[places[value]])) for person in people) >= FEWEST_USERS
        and not _ADDRESS.search(value)
    }
    notice = (
        f"{plural(len(places) - len(public), 'value')} of {name!r} got no slice. Slice names get "
        f"published, so a value must be shared by {FEWEST_USERS} tested users who are different "
        "people, and not be an email address."
    )
    if places and not public:
        raise InputError(f"{notice} Slice by a column that puts users in larger groups.")
    if name in rows and _may_name_a_visitor(events, name):
        raise InputError(
            f"The users of {events.log.name} may be sessions or orders, so many can be one person, "
            f"and the column {name!r} could name them. Slice names get published, so list the "
            f"values that may be: slice_by={{{name!r}: ['A', 'B']}} (--slice-by {name}=A,B)."
        )
    return name, public, [notice] if len(public) < len(places) else []


def _people(events: Events, held: Array) -> list[Array]:
    """Who each held-out row belongs to, by its user and by each other column that names people."""
    user = events.rows["user_id"].array.codes[held].astype(np.int64)
    people = [user]
    for name, cells in events.rows.drop(columns="user_id").items():
        # A flag such as `is_member` names nobody.
        if _PERSON.fullmatch(plain_header(name)) and cells.astype(TEXT).nunique() > 2:
            texts = cells[held].astype(TEXT).where(cells[held].notna(), "")
            people.append(np.where(texts == "", -1 - user, pd.factorize(texts)[0]))
    return people


def _may_name_a_visitor(events: Events, name: str) -> bool:
    """Whether the users are visits, each with one value of a column that is no plain category."""
    rows, header = events.rows, plain_header(name)
    if _CATEGORY.fullmatch(header) and not _PERSON.fullmatch(header):
        return False
    cells = rows[name].dropna().astype(TEXT)
    if (cells.groupby(rows["user_id"], observed=True).nunique() > 1).mean() > 0.5:
        return False
    values = pd.Series(cells.unique())
    if len(values) <= _FEW_VALUES and not values.str.contains(r"\d{3}").any():
        return bool(_PERSON.fullmatch(header)) and not values.str.lower().isin(_FLAGS).all()
    if "timestamp" not in rows or _VISIT.search(plain_header(events.log.headers.get("user_id"))):
        return True
    times = rows["timestamp"].groupby(rows["user_id"], observed=True)
    return bool((times.max() - times.min() < pd.Timedelta(days=1)).mean() > 0.9)
