"""pytest's output goes to CI logs, and tests' ids to the report. Neither may name a user."""

import re
import sys
from collections.abc import Callable
from typing import Any

import pytest

from heldout.errors import HeldoutError

_QUOTED = re.compile(r"""(?<!\w)(?:'((?:[^'\\\n]|\\.)*)'|"((?:[^"\\\n]|\\.)*)")""")
_INTRODUCES_AN_ID = re.compile(
    r"\b(quer(y|ies)|users?|sessions?|requests?|customers?)([ _]ids?)?(,? like|, such as)? $", re.I
)
_HIDDEN = "<hidden>"
SHOW_IDS = "Ids are hidden. To see them, add -o heldout_show_ids=true."


def hide_ids(error: BaseException, is_id: Callable[[str], bool] | None = None) -> None:
    """Take ids out of an error's message, and out of those of its causes.

    An id is known by `is_id` or, in heldout's own errors, by the word before its quotes.
    """
    chain: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in chain:
        chain.append(cause)
        cause = cause.__cause__ or cause.__context__
    found: set[str] = set()
    for each in chain:
        for text in (part for part in each.args if isinstance(part, str)):
            found.update([text] if is_id and is_id(text) else [])
            for quoted in _QUOTED.finditer(text):
                inside = quoted[1] or quoted[2] or ""
                ours = isinstance(each, HeldoutError)
                introduced = ours and _INTRODUCES_AN_ID.search(text[: quoted.start()][-40:])
                found.update([inside] if introduced or (is_id and is_id(inside)) else [])

    def hidden(text: str) -> str:
        rest = _QUOTED.sub(lambda q: _HIDDEN if (q[1] or q[2]) in found else q[0], text)
        return _HIDDEN if text in found else rest

    for each in chain if found else ():
        each.args = tuple(hidden(part) if isinstance(part, str) else part for part in each.args)
    if found and SHOW_IDS not in getattr(error, "__notes__", ()):
        error.add_note(SHOW_IDS)


def public_id(item: pytest.Item) -> str:
    """The test's id, in which a parameter that may be text goes by its number."""
    if not (call := getattr(item, "callspec", None)):
        return item.nodeid
    naming, tasks = (sys.modules.get(f"heldout.{name}") for name in ("helpers.naming", "task"))
    public: Any = (
        int,
        float,
        type(None),
        *([naming.Named] if naming else []),
        *([tasks.Task] if tasks else []),
    )
    parts = [
        str(value) if isinstance(value, public) else f"#{call.indices.get(name, 0) + 1}"
        for name, value in call.params.items()
    ]
    return f"{item.nodeid.partition('[')[0]}[{'-'.join(parts)}]"
