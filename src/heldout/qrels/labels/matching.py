"""From the ids that a file of grades gives to those of the task."""

from collections.abc import Callable
from difflib import get_close_matches

import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.text import TEXT
from heldout.qrels.labels.fields import id_from
from heldout.task import Task


def matched(
    rows: pd.DataFrame,
    task: Task | None,
    where: Callable[[int], str],
    former: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """The rows with the task's own ids, or a refusal that names the first unknown one.

    A query may be given by its text, and 007 by the 7 that a spreadsheet makes of it. An id is
    no mistake if it was once the task's: its row has a checksum, or a `former` pair has it.
    """
    if task is None:
        return rows
    for kind, ids in (("query", task.queries.ids), ("item", task.corpus.ids)):
        given = rows[f"{kind}_id"].astype(TEXT)
        strange = given[ids.get_indexer(given) < 0].drop_duplicates()
        if strange.empty:
            continue
        aliases = [(key.lstrip("0") or "0", key) for key in ids if key.isdecimal()]
        aliases += [(key, key) for key in ids if not key.isascii()]  # in another Unicode form
        if kind == "query" and task.queries.has("text"):
            aliases += [(text, key) for key, text in task.queries.column("text").dropna().items()]
        meant = pd.Series([key for _, key in aliases], [id_from(alias) for alias, _ in aliases])
        meant = meant[~meant.index.duplicated(keep=False)]
        found = strange.map(id_from).map(meant)
        excused = [
            *given[rows["checksum"] != ""],
            *([] if former is None else former[f"{kind}_id"]),
        ]
        if len(unknown := strange[found.isna() & ~strange.isin(excused)]):
            nearest = get_close_matches(unknown.iloc[0], list(ids), n=1, cutoff=0.4)
            raise InputError(
                f"{where(unknown.index[0])}: {task.name} has no {kind} {unknown.iloc[0]!r}."
                + (f" The nearest id is {nearest[0]!r}." if nearest else "")
                + f" Correct it ({plural(len(unknown), f'unknown {kind} id')} in all), or delete "
                "the row if its text was removed."
            )
        renamed = given.map(dict(zip(strange, found, strict=True)))
        renamed = given.mask(renamed.notna(), renamed.astype(object))
        rows = rows.assign(**{f"{kind}_id": renamed})
    return rows
