"""The usual names of queries' and documents' fields, in exports and in users' tables."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal

from heldout.files import slug
from heldout.tables import Column

#: For each role, its spellings in order of preference, in lower case and without separators.
ROLES = {
    "query_id": ("queryid", "qid", "topicid", "questionid", "topic"),
    "query": ("query", "querytext", "question", "searchterm", "keywords"),
    "query_image": ("queryimage",),
    "item_id": (
        *("itemid", "docid", "documentid", "corpusid", "passageid", "productid", "imageid"),
        *("docno", "did", "pid", "sku"),
    ),
    "title": ("title", "doctitle", "name"),
    "text": (
        *("text", "document", "doc", "passage", "doctext", "documenttext", "body", "content"),
        *("contents", "description", "abstract", "html"),
    ),
    "image": ("image", "img", "imageurl", "imagepath"),
    "annotator": ("annotator", "annotatorid", "assessor", "rater", "judge", "labeler", "labeller"),
    "id": ("id",),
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
    return {role: str(value) for role, value in values.items() if value not in (None, "")}


def id_from(content: str) -> str:
    """An id for a text that has none. Unlike a row number, it survives edits to other rows."""
    return slug(" ".join(content.split()))


def titled(title: str | None, text: str | None) -> str | None:
    return " ".join(filter(None, [title, text])) or None
