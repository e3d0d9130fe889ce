"""The usual names of queries' and documents' fields, in exports and in users' tables."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal

from heldout.tables import Column
from heldout.task.fingerprint import digest

#: The columns that only Label Studio's flat exports have.
BOOKKEEPING = ("annotation_id", "created_at", "updated_at", "lead_time", "agreement")
#: For each role, its spellings in order of preference, in lower case and without separators.
ROLES = {
    "query_id": ("queryid", "qid", "topicid", "questionid", "topic"),
    "query": ("query", "querytext", "question", "searchterm", "keywords"),
    "query_image": ("queryimage",),
    "item_id": (
        *("itemid", "docid", "documentid", "corpusid", "passageid", "productid", "imageid"),
        *("docno", "did", "pid", "sku", "item"),
    ),
    "title": ("title", "doctitle", "name"),
    "text": (
        *("text", "document", "doc", "passage", "doctext", "documenttext", "body", "content"),
        *("contents", "description", "abstract", "html"),
    ),
    "image": ("image", "img", "imageurl", "imagepath"),
    "annotator": ("annotator", "annotatorid", "assessor", "rater", "judge", "labeler", "labeller"),
    "id": ("id",),
    "checksum": ("checksum",),
    **{name: (name.replace("_", ""),) for name in BOOKKEEPING},
}


@lru_cache(maxsize=64)
def _roles(names: tuple[str, ...]) -> dict[str, str]:
    spelled = {re.sub(r"[\W_]", "", name).lower(): name for name in reversed(names)}
    return {
        role: spelled[spelling]
        for role, spellings in ROLES.items()
        for spelling in reversed(spellings)
        if spelling in spelled
    }


def roles(names: Iterable[str]) -> dict[str, str]:
    """For each role that one of these names plays, that name."""
    return _roles(tuple(names))


def column(role: str, *, required: bool = True, blank: bool = False) -> Column:
    """How to read a role's column of a table."""
    kind: Literal["key", "text"] = "key" if role.endswith("id") or role == "annotator" else "text"
    return Column(role, kind, ROLES[role], required, blank)


def by_role(record: Mapping[str, Any]) -> dict[str, str]:
    """A record's filled fields as text, under their roles' names."""
    values = {role: record[name] for role, name in roles(record).items()}
    return {
        role: number_as_text(value) if isinstance(value, float) else str(value)
        for role, value in values.items()
        if value not in (None, "")
    }


def id_from(content: str) -> str:
    """An id for a text that has none. Unlike a row number, it survives edits to other rows."""
    plain = " ".join(unicodedata.normalize("NFC", content).split())
    return "-".join([*re.findall(r"\w+", plain[:40]), digest(plain)[:12]])


def titled(title: str | None, text: str | None) -> str | None:
    return " ".join(part.strip() for part in (title, text) if part).strip() or None


def number_as_text(value: Any) -> str:
    """A user's or a task's number, which pandas writes as 5.0 once the column has a gap."""
    return re.sub(r"^(\d+)\.0+$", r"\1", str(value).strip())
