"""What a ranker may know of a request: nothing that came with its items or after them."""

from collections.abc import Sequence

import pandas as pd

from heldout.errors import InputError
from heldout.helpers.text import TEXT
from heldout.qrels.logs.log import find_column

_ROLES = ("item_id", "click", "position", "propensity", "request_id", "user_id", "query_id", "user")
#: With fewer rows, a column could follow the items or the clicks by chance.
_ENOUGH = 10


def context_columns(rows: pd.DataFrame, asked: str | Sequence[str]) -> list[str]:
    """The headers of these columns, none of which gives the shown item or the click away."""
    names = []
    for given in [asked] if isinstance(asked, str) else asked:
        name = find_column(rows, given)
        if name is None or name in _ROLES:
            others = ", ".join(str(header) for header in rows if header not in _ROLES) or "none"
            raise InputError(f"{given!r} cannot be context. The columns that can are: {others}.")
        if fault := _fault(rows, pd.Series(pd.factorize(rows[name].astype(TEXT))[0], rows.index)):
            raise InputError(
                f"The context column {name!r} {fault}, so it gives the answer away. "
                "Context is what was known before the items were chosen."
            )
        names.append(name)
    return names


def _fault(rows: pd.DataFrame, values: pd.Series) -> str | None:
    def follows(column: str) -> bool:
        return bool(values.groupby(rows[column], observed=True).nunique().max() == 1)

    if "request_id" in rows and not follows("request_id"):
        return "differs between the items of one request"
    if values.nunique() == 1:
        return None
    if len(rows) - rows["item_id"].nunique() >= _ENOUGH and follows("item_id"):
        return "depends on the shown item alone"
    clicked = rows["click"] > 0
    unclicked = values[~clicked].unique()
    enough = min(clicked.sum(), (~clicked).sum()) >= _ENOUGH
    if enough and len(unclicked) == 1 and (values[clicked] == unclicked[0]).mean() < 0.5:
        return "changes only where there was a click"
    return None
