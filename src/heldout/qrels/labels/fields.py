"""The usual names of queries' and documents' fields, in exports and in users' tables."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal

from heldout.tables import Column
from heldout.tables import spellings as usual
from heldout.tables.cells import leaves
from heldout.tables.columns import plain_header
from heldout.task.fingerprint import digest

#: The columns that only Label Studio's flat exports have.
BOOKKEEPING = ("annotation_id", "created_at", "updated_at", "lead_time", "agreement")
#: For each role, its spellings in order of preference.
ROLES = {
    "query_id": ("query_id", *usual.QUERY_IDS, "topic"),
    "query": usual.QUERY_TEXTS,
    "query_image": ("query_image",),
    "item_id": (
        "item_id",
        *usual.DOCUMENT_IDS[1:],
        "product_id",
        "image_id",
        "docno",
        *usual.ITEM_KEYS[1:],
        "item",
    ),
    "title": ("title", *usual.TITLES),
    "text": ("text", "document", "doc", *usual.BODIES[1:], *usual.TEXTS),
    "image": ("image", "img", "image_url", *usual.IMAGES),
    "annotator": ("annotator", "annotatorid", "assessor", "rater", "judge", "labeler", "labeller"),
    "id": ("id",),
    "checksum": ("checksum",),
    **{name: (name.replace("_", ""),) for name in BOOKKEEPING},
}
_IDS = {role for role in ROLES if role.endswith("id")}


@lru_cache(maxsize=64)
def _roles(names: tuple[str, ...]) -> dict[str, str]:
    spelled = {plain_header(name): name for name in reversed(names)}
    return {
        role: spelled[spelling]
        for role, spellings in ROLES.items()
        for spelling in map(plain_header, reversed(spellings))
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
    found = {}
    for role, name in roles(record).items():
        if (value := record[name]) not in (None, ""):
            text = value if isinstance(value, str) else _as_text(value)
            found[role] = unicodedata.normalize("NFC", text) if role in _IDS else text
    return found


def _as_text(value: Any) -> str:
    number = isinstance(value, int | float)
    return number_as_text(value) if number else " ".join(map(str, leaves(value)))


def id_from(content: str) -> str:
    """An id for a text that has none. Unlike a row number, it survives edits to other rows."""
    plain = " ".join(unicodedata.normalize("NFC", content).split())
    return "-".join([*re.findall(r"\w+", plain[:40]), digest(plain)[:12]])


def titled(title: str | None, text: str | None) -> str | None:
    return " ".join(part.strip() for part in (title, text) if part).strip() or None


def number_as_text(value: Any) -> str:
    """A user's or a task's number, which pandas writes as 5.0 once the column has a gap."""
    text = str(value).strip()
    return re.sub(r"^(\d+)\.0+$", r"\1", text) if "." in text else text
