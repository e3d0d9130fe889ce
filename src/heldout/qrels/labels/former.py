"""Labelling folders that version 1 began. Their answers hang on the ids and texts that it read."""

from contextlib import suppress
from pathlib import Path

from heldout.errors import InputError
from heldout.tables import Column, Source, TableFile, read_table
from heldout.task.content import joined_text

_IDS = {
    "item": "item_id doc_id document_id corpus_id passage_id product_id image_id docno did pid sku "
    "item",
    "query": "query_id qid topic_id question_id topic",
}
_TEXTS = {
    "item": "document doc passage doc_text document_text body content contents description "
    "abstract html",
    "query": "query query_text question search_term keywords",
}


def former_entries(path: Path, kind: str) -> Source:
    """The folder's items or queries, from the columns and lines that version 1 took."""
    if path.is_dir():
        return path
    if kind == "query" and path.suffix.lower() == ".txt":
        with suppress(UnicodeError):  # The reader below names the line.
            lines = list(filter(None, map(str.strip, path.read_text("utf-8-sig").split("\n"))))
            if not all("\t" in line for line in lines):
                headers = ("queries", "text", *_TEXTS[kind].replace("_", "").split())
                return lines[lines[0].lower().rstrip(":") in headers :]
    columns = [
        Column("id", "key", _IDS[kind].split(), False),
        Column("title", "text", ("doc_title", "name"), False, True),
        Column("text", "text", _TEXTS[kind].split(), False, True),
        Column("image", "raw", ("img", "image_url", "image_path"), False, True),
    ]
    try:
        rows = read_table(path, columns, headerless=[("id", "text")]).frame
    except InputError:
        if path.suffix not in (".tsv", ".txt"):
            raise
        rows = read_table(TableFile(path, separator="\t", header=["id", "text"]), columns).frame
    if "image" in rows:
        folder = path.absolute().parent
        rows["image"] = [str(folder / i) if isinstance(i, str) else i for i in rows["image"]]
    if kind == "query" and "title" in rows:
        rows["text"] = joined_text(rows.filter(["title", "text"]))
    return rows
