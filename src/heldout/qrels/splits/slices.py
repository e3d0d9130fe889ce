"""Slices of a split's queries. A query is in an item slice if all its held-out items are."""

import re

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array
from heldout.qrels.logs.log import Log, find_column

#: An item with fewer training rows than this is cold.
COLD_BELOW = 5
#: The most popular part of the catalogue.
HEAD_SHARE = 0.2
MOST_VALUES = 100
#: Slice names get published, and a value that fewer users have could identify one of them.
FEWEST_USERS = 10
_ADDRESS = re.compile(r"\w@[\w-]+\.\w")


def standard_slices(
    answers: csr_matrix, popularity: Array, catalogue: Array, activity: Array
) -> dict[str, Array]:
    """Masks of queries, by item popularity and by user activity.

    Args:
        answers: Queries x items, the held-out pairs.
        popularity: The training rows of each of its columns.
        catalogue: The training rows of each item in the catalogue.
        activity: The training rows of each query's user.
    """
    cold = popularity < COLD_BELOW
    head = popularity > np.quantile(catalogue, 1 - HEAD_SHARE)
    by_item = {"warm": ~cold, "cold": cold, "head": head, "tail": ~head}
    slices = {label: answers @ ~items == 0 for label, items in by_item.items()}
    known = activity > 0
    heavy = activity > (np.median(activity[known]) if known.any() else 0)
    slices |= {"heavy-users": heavy, "light-users": known & ~heavy}
    return slices if known.all() else slices | {"new-users": ~known}


def column_slices(
    log: Log, column: str, held: Array, query: Array
) -> tuple[dict[str, Array], list[str]]:
    """A mask of queries for each common value of a column of the log or its items, and notices.

    `held` masks the held-out rows, and `query` is the query of each of them.
    """
    if (name := find_column(log.interactions, column)) is not None:
        cells = log.interactions[name][held]
    elif (name := find_column(log.items, column)) is not None:
        cells = log.items[name].reindex(log.interactions["item_id"][held])
    else:
        found = ", ".join(map(str, [*log.interactions, *log.items]))
        raise InputError(f"{log.name} has no column {column!r} to slice by. It has: {found}.")
    # A cell that lists several labels, such as genres, counts for each of them.
    labels = cells.reset_index(drop=True).explode().dropna()
    codes, values = pd.factorize(labels.astype("str").str.strip(), sort=True)
    if len(values) > MOST_VALUES:
        raise InputError(
            f"The column {name!r} takes {len(values):,} values in the held-out rows, and at most "
            f"{MOST_VALUES} can be slices. Group them in a new column."
        )
    rows, slices, private = labels.index.to_numpy(), {}, 0
    for code in np.flatnonzero(values != ""):
        others = np.ones(len(query), bool)
        others[rows[codes == code]] = False
        users = np.count_nonzero(np.bincount(query[~others]))
        if users < FEWEST_USERS or _ADDRESS.search(values[code]):
            private += 1
        elif (members := np.bincount(query, others) == 0).any():
            slices[f"{name}={values[code]}"] = members
    notice = (
        f"{plural(private, 'value')} of {name!r} got no slice. Slice names get published, so a "
        f"value must be shared by {FEWEST_USERS} tested users, and not be an email address."
    )
    if private and not slices:
        raise InputError(f"{notice} Slice by a column that puts users in larger groups.")
    return slices, [notice] if private else []
