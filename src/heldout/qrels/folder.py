"""A task on disk: a BEIR folder, with `task.json` and Parquet tables for what BEIR cannot hold."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from heldout.errors import DataUnavailable, InputError
from heldout.helpers.files import PathLike, atomic, json_value, read_versioned
from heldout.helpers.text import TEXT
from heldout.qrels.published.beir_files import read_judgments, read_texts, write_beir
from heldout.tables.cells import ids_as_stored
from heldout.task import Corpus, Task
from heldout.task.content import SETTLED
from heldout.task.fingerprint import table_hash
from heldout.task.ids import as_ids
from heldout.task.spans import settled

MANIFEST = "task.json"
VERSION = 2
#: A task without these tables is saved as version 1, which earlier releases open too.
_SINCE_VERSION_2 = ("history", "showings", "spans")

_TABLES = (
    "train",
    "qrels",
    "items",
    "queries",
    "slices",
    "groups",
    "times",
    "excluded",
    "candidates",
    "answer_slices",
    *_SINCE_VERSION_2,
)
_PAIRS = ("train", "qrels", "excluded", "candidates", "answer_slices", "history")
_IDS = ("user_id", "item_id", "query_id")
_SETTINGS = ("name", "protocol", "repeats", "min_grade", "notices", "details")
_CHANGED = "The task's files have been changed since it was saved."


def save_task(task: Task, folder: PathLike, *, overwrite: bool = False) -> Path:
    """Write a self-contained folder, which `load_task` and BEIR's own loader both open.

    With `overwrite`, an earlier task in the folder is replaced, and other files there are kept.
    """
    folder = Path(folder).expanduser().resolve()
    check_vacant(folder, overwrite)
    if not folder.exists():
        with atomic(folder) as scratch:
            scratch.mkdir()
            _write(task, scratch)
        return folder
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch_name:
        _write(task, Path(scratch_name))
        _move_in(Path(scratch_name), folder)
    return folder


def check_vacant(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} already exists and is a file. Choose a folder for the task.")
    if not overwrite and folder.exists() and any(folder.iterdir()):
        raise InputError(
            f"{folder} already exists. Choose another folder, or replace the task in it with "
            "--overwrite (in Python, overwrite=True)."
        )


def load_task(folder: PathLike, **changes: Any) -> Task:
    """The task that `save_task` or `heldout split` wrote. `changes` are `Task`'s arguments."""
    folder = Path(folder).expanduser()
    if not (folder / MANIFEST).exists():
        raise DataUnavailable(
            f"There is no {folder / MANIFEST}. Make a task folder with `heldout split` or "
            "save_task(), or open a plain BEIR folder with beir()."
        )
    saved = read_versioned(folder / MANIFEST, "task", VERSION)
    try:
        with ids_as_stored():
            task = Task(**_arguments(folder, saved) | changes)
        if not changes.keys() - {"name"} and task.fingerprint != saved["fingerprint"]:
            task.notices += () if _CHANGED in task.notices else (_CHANGED,)
        return task.sampled(**saved["sampled"]) if saved["sampled"] else task
    except KeyError as error:
        raise InputError(f"The task in {folder} is damaged: it lacks {error}.") from error
    except InputError as error:
        raise InputError(f"{folder}: {error}") from error


def _write(sampled: Task, folder: Path) -> None:
    task = sampled.full or sampled
    fingerprint = task.fingerprint  # this also checks that every image can be read
    write_beir(task, folder)
    tables = {name: table for name, table in _tables(task, folder).items() if table is not None}
    for name, table in tables.items():
        try:
            _write_table(table, folder / f"{name}.parquet")
        except pa.ArrowException as error:
            raise InputError(
                f"Could not store the {name} of {task}: {error.args[-1]}. "
                "Give each column values of one type."
            ) from error
    manifest = {
        "format": "heldout-task",
        "version": VERSION if tables.keys() & _SINCE_VERSION_2 else 1,
        "fingerprint": fingerprint,
        **{name: getattr(task, name) for name in _SETTINGS},
        "min_rating": task.corpus.min_rating,
        "sampled": sampled.protocol["sampled"] if sampled.full else None,
        "slices": list(task.slices),
        "texts": [name for name, side in _sides(task).items() if _has_plain_text(side)],
        "tables": list(tables),
    }
    text = json.dumps(manifest, indent=2, ensure_ascii=False, default=json_value)
    (folder / MANIFEST).write_text(text + "\n", encoding="utf-8", newline="\n")


def _sides(task: Task) -> dict[str, pd.DataFrame]:
    return {"items": task.corpus.shared_tables()[0], "queries": task.queries.table}


def _tables(task: Task, folder: Path) -> dict[str, pd.DataFrame | None]:
    rows = task.corpus.shared_tables()[1]
    members = [
        pd.DataFrame({"slice": label, "query_id": ids}) for label, ids in task.slices.items()
    ]
    return {
        "train": rows if len(rows) or task.corpus.min_rating is not None else None,
        **{name: _other_columns(side, folder) for name, side in _sides(task).items()},
        "qrels": None if _reads_back(task, folder) else task.qrels,
        "slices": pd.concat(members) if members else None,
        "groups": None if task.groups is None else task.groups.rename("group").reset_index(),
        "times": None if task.times is None else task.times.rename("time").reset_index(),
        "excluded": task.excluded,
        "candidates": task.candidates,
        "answer_slices": task.answer_slices,
        "history": task.history,
        "spans": task.spans,
        "showings": None if task.showings is None else task.showings.reset_index(),
    }


@ids_as_stored()
def _reads_back(task: Task, folder: Path) -> bool:
    """Whether BEIR's file holds the judgments exactly. It cannot hold an id like " 7" or "# 7"."""
    try:
        return table_hash(read_judgments(folder, "test", "double")) == table_hash(task.qrels)
    except InputError:
        return False


def _write_table(table: pd.DataFrame, path: Path) -> None:
    ids = [name for name in _IDS if name in table and table[name].dtype == "category"]
    # Ids are stored as strings for other readers. A whole dictionary keeps their order for ours.
    pq.write_table(
        pa.Table.from_pandas(table, preserve_index=False),
        path,
        use_dictionary=[*ids, "rating"],
        dictionary_pagesize_limit=1 << 30,
        store_schema=not ids,
    )


def _has_plain_text(side: pd.DataFrame) -> bool:
    """Whether BEIR's file holds the text column exactly: it has "" for a missing text."""
    return "text" in side and side["text"].dtype == TEXT and not side["text"].hasnans


def _other_columns(side: pd.DataFrame, folder: Path) -> pd.DataFrame | None:
    table = side.drop(columns="text") if _has_plain_text(side) else side
    if "image" in table:
        stored = table["image"].map(lambda image: _store(image, folder), na_action="ignore")
        table = table.assign(image=stored)
    return table.reset_index() if len(table.columns) else None


def _store(image: PathLike | bytes, folder: Path) -> str:
    """Copy an image into the folder, named by its content."""
    content = image if isinstance(image, bytes) else Path(image).read_bytes()
    suffix = "" if isinstance(image, bytes) else Path(image).suffix
    name = f"images/{hashlib.sha256(content).hexdigest()[:32]}{suffix}"
    (folder / "images").mkdir(exist_ok=True)
    (folder / name).write_bytes(content)
    return name


def _move_in(scratch: Path, folder: Path) -> None:
    files = [path.relative_to(scratch) for path in scratch.rglob("*") if path.is_file()]
    manifest, earlier = folder / MANIFEST, []
    if manifest.exists():
        listed = read_versioned(manifest, "task", VERSION).get("tables", ())
        earlier = [Path(f"{name}.parquet") for name in _TABLES if name in listed]
    for file in files:
        ours = manifest.exists() and (file.suffix != ".parquet" or file in earlier)
        if not ours and (folder / file).exists():
            raise InputError(
                f"{folder / file} is not part of a saved task, and would be lost. "
                "Move it, or choose another folder."
            )
    for file in sorted(files, key=lambda file: file.name == MANIFEST):
        (folder / file).parent.mkdir(exist_ok=True)
        (scratch / file).replace(folder / file)
    for file in set(earlier) - set(files):
        (folder / file).unlink(missing_ok=True)


def _arguments(folder: Path, saved: dict[str, Any]) -> dict[str, Any]:
    tables = {
        name: _read(folder / f"{name}.parquet") for name in _TABLES if name in saved["tables"]
    }
    items, queries = (
        _read_side(folder, file, name in saved["texts"], tables.get(name))
        for name, file in (("items", "corpus.jsonl"), ("queries", "queries.jsonl"))
    )
    listed = tables.get("slices", pd.DataFrame(columns=["slice", "query_id"]))
    members = dict(iter(listed["query_id"].groupby(listed["slice"])))
    by_query = {"groups": "group", "times": "time"}
    return {
        **{name: saved[name] for name in _SETTINGS},
        "corpus": Corpus(items, tables.get("train"), saved["min_rating"]),
        "queries": queries,
        "qrels": tables["qrels"] if "qrels" in tables else read_judgments(folder, "test", "double"),
        "slices": {s: members.get(s, ()) for s in saved["slices"]},
        **{n: tables[n].set_index("query_id")[c] for n, c in by_query.items() if n in tables},
        **{n: tables.get(n) for n in ("excluded", "candidates", "answer_slices", "history")},
        "spans": settled(tables["spans"]) if "spans" in tables else None,
        "showings": tables["showings"].set_index("query_id") if "showings" in tables else None,
    }


def _read_side(folder: Path, file: str, texts: bool, others: pd.DataFrame | None) -> pd.DataFrame:
    side = read_texts(folder, file)[["text"] if texts else []]
    if others is not None:
        side = side.join(others.iloc[:, 1:].set_axis(as_ids(others.iloc[:, 0], "An id")))
    if "image" in side:
        images = folder.resolve() / "images"
        side["image"] = side["image"].map(lambda n: str(images / Path(n).name), na_action="ignore")
    side.attrs = SETTLED
    return side


def _read(path: Path) -> pd.DataFrame:
    try:
        table = pq.read_table(path, read_dictionary=_IDS if path.stem in _PAIRS else None)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path.name} is missing or damaged. Save the task again.") from error
    frame = table.to_pandas()
    for field in table.schema:
        if pa.types.is_list(field.type):  # pandas would make each cell an array
            frame[field.name] = pd.Series(table[field.name].to_pylist(), frame.index, object)
    return frame
