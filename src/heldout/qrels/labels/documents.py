"""A task without judgments, from the user's own documents and queries."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.text import TEXT
from heldout.images import SUFFIXES
from heldout.qrels.folder import MANIFEST, load_task
from heldout.qrels.labels.fields import id_from
from heldout.qrels.labels.former import former_entries
from heldout.qrels.labels.store import is_former
from heldout.qrels.labels.written import marked
from heldout.qrels.logs.log import find_column
from heldout.tables import Column, Source
from heldout.tables.cells import ids_as_stored
from heldout.tables.options import options_of
from heldout.tables.spellings import TITLES
from heldout.task import Task
from heldout.task.content import KEYS, SETTLED, by_id, read_entries, role_headers, with_content
from heldout.task.spans import as_read

_TEXT_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst")
_DOCUMENTS = ("documents", "images", "corpus")
_FILES_NAMED = 10


def unlabelled(documents: Source, queries: Source | None = None, name: str | None = None) -> Task:
    """A task to pool and label.

    Args:
        documents: A folder of text files or images, whose ids are their paths without the suffix,
            or a table of `id` with `text`, `title` or `image`. Alone, a labelling folder: one that
            holds `documents` (or `images`) and `queries`, or a saved task.
        queries: A `.txt` file with a query on each line, TREC topics, a list of texts, or a
            table of `id` and `text` or `image`. A query without an id is named after its text.
    """
    path = Path(documents).expanduser() if isinstance(documents, str | os.PathLike) else None
    name = name or (path.resolve().stem if path else "unlabelled")
    if queries is None:
        if path is None or not path.is_dir():
            raise InputError(
                f"{path or 'That'} is not a labelling folder, and no queries are given."
            )
        if (path / MANIFEST).exists():
            return load_task(path)
        files = {"item": documents_in(path), "query": _only(path, "queries")}
        with ids_as_stored(former := is_former(path)):
            entries, asked = (former_entries(f, kind) if former else f for kind, f in files.items())
            return marked(unlabelled(entries, asked, name), path)
    inside = sorted(path.rglob("*")) if path and path.is_dir() else []
    others = (f for f in inside if f.suffix != ".parquet" and f.name[0] not in "._" and f.is_file())
    if path and path.is_dir() and (any(others) or not any(f.suffix == ".parquet" for f in inside)):
        found, notices = read_documents(path, inside)
        items = by_id(found).rename_axis("id").reset_index()
    else:
        items, notices = _read_entries(documents, "item"), []
    kept = items.drop(columns=["given", "title"], errors="ignore")
    task = Task(kept, _read_entries(queries, "query"), name=name, notices=notices)
    if "given" in items:  # for offsets of spans, which count in it
        task.corpus.source = items.set_index("id")["given"].dropna().to_dict() or None
    return task


def is_labelling_folder(path: Path) -> bool:
    return (path / MANIFEST).exists() or bool(_named(path, "queries"))


def documents_in(folder: Path) -> Path:
    return _only(folder, *_DOCUMENTS)


def titles_in(folder: Path) -> dict[str, str]:
    """By a document's whole text, the title that it starts with in the folder's table."""
    tables = [path for path in _named(folder, *_DOCUMENTS) if path.is_file()]
    if len(tables) != 1 or (folder / MANIFEST).exists():
        return {}
    with ids_as_stored(former := is_former(folder)):
        source = former_entries(tables[0], "item") if former else tables[0]
        rows = _read_entries(source, "item")
    return dict(rows.reindex(columns=["text", "title"]).dropna().to_numpy())


def _named(folder: Path, *stems: str) -> list[Path]:
    return sorted(entry for entry in folder.glob("*") if entry.stem.lower() in stems)


def _only(folder: Path, *stems: str) -> Path:
    found = _named(folder, *stems)
    if len(found) != 1:
        raise InputError(
            f"{folder} must hold one file or folder named {stems[0]}, such as {stems[0]}.csv, "
            f"and has {', '.join(entry.name for entry in found) or 'none'}."
        )
    return found[0]


def read_documents(
    folder: Path, paths: Iterable[Path]
) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """By id, the `text` and `image` of these files of a folder; and notices.

    A text is also there as it was `given`, if offsets in the two differ.
    """
    items: dict[str, dict[str, Any]] = {}
    passed: Counter[str] = Counter()
    for path in paths:
        inner, suffix = path.relative_to(folder), path.suffix.lower()
        if any(part.startswith(".") for part in inner.parts):
            continue
        if not path.is_file():
            passed.update(["a link to a folder or to nothing"] * path.is_symlink())
            continue
        kind = "text" if suffix in _TEXT_SUFFIXES else "image" if suffix in SUFFIXES else None
        if kind is None:
            passed[suffix or "no suffix"] += 1
            continue
        # So cat.txt is the caption of cat.jpg.
        item = items.setdefault(key := inner.with_suffix("").as_posix(), {})
        if kind in item:
            raise InputError(f"{path} and another file would both have the id {key!r}. Rename one.")
        item[kind] = path if kind == "text" else str(path.absolute())
    written = [item for item in items.values() if "text" in item]
    for item, text in zip(written, _texts([item["text"] for item in written]), strict=True):
        item["text"] = as_read(text).strip()
        if not text.startswith(item["text"]):
            item["given"] = text
    if not items:
        raise InputError(
            f"{folder} has no images and no text files ({', '.join(_TEXT_SUFFIXES)}). Convert "
            "other documents to text first."
        )
    notice = (
        f"Left out of the documents, as neither plain text nor an image: "
        f"{plural(passed.total(), 'file')} ({', '.join(sorted(passed))})."
    )
    return items, [notice] if passed else []


def _texts(paths: list[Path]) -> list[str]:
    texts, undecoded = [], []
    for path in paths:
        try:
            texts.append(path.read_bytes().decode())
        except UnicodeDecodeError:
            undecoded.append(str(path))
        except OSError as error:
            raise InputError(f"Could not read {path}: {error.strerror}.") from error
    if undecoded:
        more = len(undecoded) - _FILES_NAMED
        raise InputError(
            f"Found {plural(len(undecoded), 'file')} whose text is not UTF-8. Save as UTF-8: "
            + ", ".join(undecoded[:_FILES_NAMED])
            + (f" and {more:,} more." if more > 0 else ".")
        )
    return texts


def _read_entries(source: Any, kind: str) -> pd.DataFrame:
    if isinstance(source, list | tuple) and all(isinstance(text, str) for text in source):
        source = {"text": list(source)}
    key = f"{kind}_id"
    table = read_entries(
        source, kind, Column(key, "key", (*KEYS[kind], *["topic"] * (kind == "query"), "id"), False)
    )
    content = with_content(table, source, kind, {"features": None})
    rows = content.reindex(columns=[key, "text", "image"]).rename(columns={key: "id"})
    rows["text"] = rows["text"].where(rows["text"] != "")
    if rows[["text", "image"]].isna().all(axis=None):
        others = [name for name in table.frame if name != key]
        raise InputError(
            f"{table.label} has no text or image. Name a column text, or image"
            + (f", in place of one of: {', '.join(others)}." if others else ".")
        )
    if key not in table.frame:
        shown = zip(rows["text"], rows["image"], strict=True)
        rows["id"] = [id_from(str(image) if pd.isna(text) else text) for text, image in shown]
    rows = rows.dropna(axis=1, how="all").drop_duplicates(None if key in table.frame else "id")
    if kind == "item" and "text" in rows:
        if title := find_column(content, "title", *TITLES):
            rows["title"] = content[title]
        given = table.frame[role_headers(table, kind, "text", options_of(source).columns)[-1]]
        if (differs := given.astype(TEXT)[rows.index] != rows["text"]).any():
            rows["given"] = given.astype(TEXT).where(differs)
    if (twice := rows["id"].duplicated()).any():
        row = twice.idxmax()
        raise table.error(row, f"the id {rows['id'][row]!r} is used twice. Change one of them.")
    rows.attrs = SETTLED
    return rows
