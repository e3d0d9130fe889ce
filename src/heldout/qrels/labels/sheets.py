"""Spreadsheets of pairs to grade."""

import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from heldout.errors import InputError
from heldout.helpers.files import write_text
from heldout.qrels.labels.checksums import checksums
from heldout.qrels.labels.documents import titles_in
from heldout.qrels.labels.merging import PAIR
from heldout.tables import Column, csv_text, read_table
from heldout.task import Task

_LONGEST_CELL = 30_000  # Excel's limit is 32,767.
_COLUMNS = [
    *(Column(name, "key") for name in PAIR),
    Column("grade", "raw", blank=True),
    # As keys, they lose the apostrophe that writing adds again.
    *(Column(name, "key", required=False, blank=True) for name in ("query", "text", "checksum")),
]

Texts = Mapping[str, Any]


def texts_of(task: Task, folder: Path | None = None) -> tuple[Texts, Texts]:
    """By id, the queries' and the items' texts to show. A title is a paragraph of its own."""
    items, titles = task.corpus.items, titles_in(folder) if folder else {}
    texts, own = _cells(items, "text"), _cells(items, "title")
    for key, text in texts.items():
        title = titles.get(text) or own.get(key)
        if isinstance(title, str) and text.startswith(title := title.strip()):
            texts[key] = f"{title}\n\n{text[len(title) :].strip()}".strip()
    return _cells(task.queries.table, "text"), texts


def _cells(table: pd.DataFrame, name: str) -> dict[str, Any]:
    return dict(table[name].dropna().to_dict()) if name in table else {}


def add_folder_to_sheet(path: Path, pairs: pd.DataFrame, task: Task, folder: Path) -> int:
    """`add_to_sheet`, with checksums, and with its file's path where an item is only an image."""
    queries, items = texts_of(task, folder)
    paths = _cells(task.corpus.items, "image")
    images = {
        k: os.path.relpath(file, folder) for k, file in paths.items() if isinstance(file, str)
    }
    pairs = pairs.assign(checksum=checksums(pairs, task))
    return add_to_sheet(path, pairs, queries, {**images, **items})


def add_to_sheet(path: Path, pairs: pd.DataFrame, queries: Texts, items: Texts) -> int:
    """Append the pairs that the sheet lacks, with their texts and an empty grade. Count them."""
    separator = {".csv": ",", ".tsv": "\t"}.get(path.suffix.lower())
    if separator is None:
        raise InputError(f"The sheet is written as CSV, so name it {path.stem}.csv.")
    earlier = [read_table(path, _COLUMNS, others=True).frame] if path.exists() else []
    cell = cache(_cell)
    rows = pairs.assign(
        query=[cell(queries.get(key)) for key in pairs["query_id"].tolist()],
        text=[cell(items.get(key)) for key in pairs["item_id"].tolist()],
    )
    rows = rows[~_held(rows, earlier[0])] if earlier else rows
    rows = rows[sorted(rows, key=lambda name: name == "checksum")]
    rows.insert(len(PAIR), "grade", None)
    if len(rows):
        # Without the mark, Excel does not take the file for UTF-8.
        write_text(path, "\ufeff" + csv_text(pd.concat([*earlier, rows]), separator))
    return len(rows)


def _held(rows: pd.DataFrame, sheet: pd.DataFrame) -> pd.Series:
    """Whether the sheet has each pair with its present texts: by checksum, or else by its cells."""
    held = pd.Series(False, rows.index)
    for key in ([*PAIR, "checksum"], [*PAIR, "query", "text"]):
        if set(key) <= set(rows) & set(sheet):
            own, theirs = (
                pd.MultiIndex.from_frame(
                    each[key].astype(object).fillna("").replace(" ¶", "", regex=True)
                )
                for each in (rows, sheet)
            )
            held |= own.isin(theirs)
    return held


def _cell(text: Any) -> str:
    """On one line, so that a line in a message is a row of the spreadsheet."""
    if not isinstance(text, str):
        return ""
    return " ".join(re.sub(r"\n\s*\n", " ¶ ", text).split())[:_LONGEST_CELL]
