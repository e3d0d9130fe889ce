"""pytest's output goes to CI logs, and tests' ids to the report. Neither may name a user."""

import re
import sys
from numbers import Integral
from operator import is_not
from traceback import walk_tb
from types import FrameType
from typing import Any

import pytest

from heldout.errors import HeldoutError

_QUOTED = re.compile(r"""(?<!\w)(?:'((?:[^'\\\n]|\\.)*)'|"((?:[^"\\\n]|\\.)*)")""")
_INTRODUCES_AN_ID = re.compile(
    r"\b(quer(y|ies)|users?|sessions?|requests?|customers?)([ _]ids?)?(,? like|, such as)? $", re.I
)
# Outside of quotes, only what cannot be an ordinary word or a small number.
_BARE = re.compile(r"(?<![\w.@-])(?!\d{1,4}\b(?![.@-]\w))(?=[\w.-]*[\d@])\w+(?:[.@-]\w+)*")
_OWN_MODULE = re.compile(r"heldout\.(?!plugin)")
_HIDDEN = "<hidden>"
SHOW_IDS = "Ids are hidden. To see them, add -o heldout_show_ids=true."


def hide_ids(error: BaseException) -> None:
    """Take ids out of an error's message, and out of those of its causes.

    They are those of the task that heldout was working on. In heldout's own errors, an id is also
    known by the word before its quotes.
    """
    chain: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in chain:
        chain.append(cause)
        cause = cause.__cause__ or cause.__context__
    known, found = _ids_in_use(error), False

    def is_id(text: str) -> bool:
        return any(text in ids for ids in known)

    def hidden(part: object, each: BaseException) -> object:
        if not isinstance(part, str):
            key = isinstance(each, KeyError) and isinstance(part, Integral)
            return _HIDDEN if key and is_id(str(part)) else part

        def quoted(match: re.Match[str]) -> str:
            before = part[: match.start()][-80:]
            introduced = isinstance(each, HeldoutError) and _INTRODUCES_AN_ID.search(before)
            return _HIDDEN if introduced or is_id(match[1] or match[2] or "") else match[0]

        rest = _BARE.sub(lambda m: _HIDDEN if is_id(m[0]) else m[0], _QUOTED.sub(quoted, part))
        return _HIDDEN if is_id(part) else part if rest == part else rest

    for each in chain:
        parts = tuple(hidden(part, each) for part in each.args)
        found |= any(map(is_not, parts, each.args))
        each.args = parts
    if found and SHOW_IDS not in getattr(error, "__notes__", ()):
        error.add_note(SHOW_IDS)


def hide_arguments(report: pytest.TestReport) -> None:
    """A long traceback lists each function's arguments, which are ids, tables and keys."""
    for traceback, *_ in getattr(report.longrepr, "chain", ()):
        for entry in traceback.reprentries:
            entry.reprfuncargs = None


def own_frames(error: BaseException) -> list[FrameType]:
    """The calls of heldout's that an error passed through."""
    frames = (frame for frame, _ in walk_tb(error.__traceback__))
    return [frame for frame in frames if _OWN_MODULE.match(str(frame.f_globals.get("__name__")))]


def _ids_in_use(error: BaseException) -> list[Any]:
    known, tasks = {}, sys.modules.get("heldout.task")
    for frame in own_frames(error) if tasks else ():
        task, queries = map(frame.f_locals.get, ("task", "queries"))
        if tasks and isinstance(task, tasks.Task):
            known[id(task)] = [task.queries.ids, task.corpus.users]
        elif tasks and isinstance(queries, tasks.Queries):
            known[id(queries)] = [queries.ids]
    return [ids for own in known.values() for ids in own]


def is_named(value: object) -> bool:
    """Whether it is a ranker, an encoder or a task, whose name is public. It imports nothing."""
    homes = {"helpers.naming": "Named", "task": "Task"}
    kinds = (getattr(sys.modules.get(f"heldout.{home}"), kind, ()) for home, kind in homes.items())
    return isinstance(value, tuple(kinds))


def public_id(item: pytest.Item) -> str:
    """The test's id, in which a parameter that may be text goes by its number."""
    if not (call := getattr(item, "callspec", None)):
        return item.nodeid
    parts = [
        str(value)
        if isinstance(value, int | float | None) or is_named(value)
        else f"#{call.indices.get(name, 0) + 1}"
        for name, value in call.params.items()
    ]
    return f"{item.nodeid.partition('[')[0]}[{'-'.join(parts)}]"
