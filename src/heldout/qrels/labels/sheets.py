"""Spreadsheets of pairs to grade."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from heldout.errors import InputError
from heldout.helpers.files import write_text
from heldout.qrels.labels.merging import PAIR, among
from heldout.tables import Column, csv_text, read_table
from heldout.task import Task

_LONGEST_CELL = 30_000  # Excel's limit is 32,767.
_COLUMNS = [
    *(Column(name, "key") for name in PAIR),
    Column("grade", "raw", blank=True),
    # As keys, they lose the apostrophe that writing adds again.
    *(Column(name, "key", required=False, blank=True) for name in ("query", "text")),
]

Texts = Mapping[str, Any]


def texts_of(task: Task) -> tuple[Texts, Texts]:
    return task.queries.table.get("text", {}), task.corpus.items.get("text", {})


def add_to_sheet(path: Path, pairs: pd.DataFrame, queries: Texts, items: Texts) -> int:
    """Append the pairs that the sheet lacks, with their texts and an empty grade. Count them."""
    separator = {".csv": ",", ".tsv": "\t"}.get(path.suffix.lower())
    if separator is None:
        raise InputError(f"The sheet is written as CSV, so name it {path.stem}.csv.")
    earlier = [read_table(path, _COLUMNS, others=True).frame] if path.exists() else []
    rows = pairs[~among(pairs, earlier[0])] if earlier else pairs
    rows = rows.assign(
        query=[_cell(queries.get(key)) for key in rows["query_id"]],
        text=[_cell(items.get(key)) for key in rows["item_id"]],
    )
    rows.insert(len(PAIR), "grade", None)
    if len(rows):
        # Without the mark, Excel does not take the file for UTF-8.
        write_text(path, "\ufeff" + csv_text(pd.concat([*earlier, rows]), separator))
    return len(rows)


def _cell(text: Any) -> str:
    """On one line, so that a line in a message is a row of the spreadsheet."""
    return " ".join(text.split())[:_LONGEST_CELL] if isinstance(text, str) else ""
