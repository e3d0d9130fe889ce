"""The BEIR layout: `corpus.jsonl`, `queries.jsonl` and `qrels/<split>.tsv`."""

import csv
from json.encoder import encode_basestring as quoted
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from heldout.errors import DataUnavailable, InputError
from heldout.helpers.arrays import spans
from heldout.helpers.text import TEXT
from heldout.qrels.logs.items import filled, once_each
from heldout.tables import Column, TableFile, read_qrels, read_table
from heldout.task import Task
from heldout.task.entities import Entities

_TEXT_COLUMNS = (
    Column("id", "key", ("doc_id", "corpus_id", "query_id")),
    Column("title", "text", required=False, blank=True),
    Column("text", "text", blank=True),
)


def read_judgments(
    folder: Path, split: str, quoting: Literal["double"] | None = None
) -> pd.DataFrame:
    splits = sorted(path.stem for path in _part(folder, "qrels").glob("*.tsv"))
    if split not in splits:
        raise InputError(f"{folder} has no split {split!r}. It has: {', '.join(splits) or 'none'}.")
    return read_qrels(TableFile(folder / "qrels" / f"{split}.tsv", quoting=quoting))


def read_texts(folder: Path, name: str, *, titles: bool = False) -> pd.DataFrame:
    """`text`, after any title and a space, by id. Identical repeats count once."""
    table = read_table(_part(folder, name), _TEXT_COLUMNS)
    rows = filled(table)
    texts = rows["text"].fillna("") if rows["text"].hasnans else rows["text"]
    if "title" in rows and rows["title"].notna().any():
        texts = (rows["title"] + " ").fillna("") + texts
    kept = rows.reindex(columns=["id", "title"] if titles else ["id"])
    return once_each(table, kept.assign(text=texts), "id")


def write_beir(task: Task, folder: Path) -> None:
    _write_texts(task.corpus, folder / "corpus.jsonl", '"title": "", ')
    _write_texts(task.queries, folder / "queries.jsonl")
    grades = task.qrels["grade"].to_numpy()
    columns = {
        "query-id": task.qrels["query_id"].tolist(),
        "corpus-id": task.qrels["item_id"].tolist(),
        "score": np.ceil(grades).astype(np.int64).tolist(),
    }
    # BEIR's loader takes only whole scores, and ignores further columns.
    if (grades != np.ceil(grades)).any():
        columns["grade"] = grades.tolist()
    (folder / "qrels").mkdir()
    with (folder / "qrels" / "test.tsv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))


def _part(folder: Path, name: str) -> Path:
    if not (folder / name).exists():
        raise DataUnavailable(
            f"{folder} has no {name}. A task or BEIR folder holds corpus.jsonl, queries.jsonl "
            "and qrels/test.tsv."
        )
    return folder / name


def _write_texts(entities: Entities, path: Path, fixed: str = "") -> None:
    texts = entities.column("text").astype(TEXT).fillna("") if entities.has("text") else ""
    texts = pd.Series(texts, entities.ids)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for span in spans(len(texts), 10_000):
            rows = zip(texts.index[span].tolist(), texts.iloc[span].tolist(), strict=True)
            file.writelines(
                f'{{"_id": {quoted(n)}, {fixed}"text": {quoted(t)}}}\n' for n, t in rows
            )
