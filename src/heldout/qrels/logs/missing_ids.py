"""A log's rows that have no user or no item, such as those of anonymous visitors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array
from heldout.qrels.logs.log import IDS
from heldout.tables import Table

#: What databases and programs write for "no value". Each can also be a real id.
_MARKERS = (
    *("NULL", "null", "Null", "(null)", "\\N", "None", "nil", "undefined"),
    *("NaN", "nan", "NA", "<NA>", "N/A", "n/a", "#N/A"),
)
_FEWEST_ROWS = 10


def with_ids(table: Table, drop: bool) -> tuple[Table, list[str]]:
    """The rows that have both ids, under their row numbers, and notices about the others."""
    rows, notices = table.frame, []
    for role in IDS:
        ids = rows[role].array
        absent = _null_codes(ids)
        if not len(absent) and ids.codes.min() >= 0:
            continue
        missing = np.isin(ids.codes, [-1, *absent])
        first, count = int(missing.argmax()), plural(int(missing.sum()), "row")
        if missing.all():
            raise InputError(f"{table.label} has no row with a value for {role}.")
        if not drop:
            value = "blank" if pd.isna(ids[first]) else f"{ids[first]}, which stands for no value"
            raise table.error(
                rows.index[first],
                f"the {role} is {value}. It is missing in {count} of {len(rows):,}. Fill them in, "
                "or leave them out with --drop-missing-ids (in Python, drop_missing_ids=True).",
            )
        rows = rows[~missing]
        rows = rows.assign(**{name: rows[name].cat.remove_unused_categories() for name in IDS})
        notices.append(f"Left out {count} of the log with no {role}.")
    return replace(table, frame=rows), notices


def _null_codes(ids: pd.Categorical) -> Array:
    """The codes of the markers that have far more rows than a real id would."""
    marked = ids.categories.isin(_MARKERS)
    if marked.any():
        counts = np.bincount(ids.codes + 1, minlength=len(marked) + 1)[1:]
        # Not the very busiest id, which may be a crawler.
        busy = 0 if marked.all() else np.quantile(counts[~marked], 0.99)
        marked &= (counts >= _FEWEST_ROWS) & (counts > 2 * busy)
    return np.flatnonzero(marked)
