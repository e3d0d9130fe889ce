"""A log's rows that have no user or no item, such as those of anonymous visitors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.text import matching
from heldout.qrels.logs.log import IDS
from heldout.tables import Table
from heldout.tables.spellings import NULLS

#: `NA` is as likely an id as a gap, unless it has this many rows or all other ids are numbers.
_MANY_ROWS = 10


def with_ids(table: Table, drop: bool, null_ids: bool = False) -> tuple[Table, list[str]]:
    """The rows that have both ids, under their row numbers, and notices about the others."""
    rows, notices = table.frame, []
    for role in IDS:
        ids = rows[role].array
        absent = [] if null_ids else _null_codes(ids, drop)
        if not len(absent) and ids.codes.min() >= 0:
            continue
        missing = np.isin(ids.codes, [-1, *absent])
        first, count = int(missing.argmax()), plural(int(missing.sum()), "row")
        if missing.all():
            raise InputError(f"{table.label} has no row with a value for {role}.")
        if not drop:
            blank = pd.isna(ids[first])
            value = "blank" if blank else f"{ids[first]}, which stands for no value"
            keep = " If it is a real id, say so with --null-ids (in Python, null_ids=True)."
            raise table.error(
                rows.index[first],
                f"the {role} is {value}. It is missing in {count} of {len(rows):,}. Fill them in, "
                "or leave them out with --drop-missing-ids (in Python, drop_missing_ids=True)."
                + ("" if blank else keep),
            )
        rows = rows[~missing]
        rows = rows.assign(**{name: rows[name].cat.remove_unused_categories() for name in IDS})
        notices.append(f"Left out {count} of the log with no {role}.")
    return replace(table, columns=rows), notices


def _null_codes(ids: pd.Categorical, drop: bool) -> list[int]:
    marked = ids.categories.isin(NULLS)
    for code in np.flatnonzero(ids.categories == "NA") if marked.any() and not drop else ():
        numbered = matching(ids.categories[~marked], r"[1-9]\d*|0").all()
        marked[code] = numbered or np.count_nonzero(ids.codes == code) >= _MANY_ROWS
    return list(map(int, np.flatnonzero(marked)))
