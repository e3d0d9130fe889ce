"""What each grade was given for, so that it does not outlive its text."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd

from heldout.helpers.text import TEXT
from heldout.images import image_digest
from heldout.qrels.labels.judgments import VOTE, Judgments, in_order
from heldout.task import Task
from heldout.task.entities import Entities
from heldout.task.fingerprint import digest

_DIGITS = 10
#: Each side's id column, and its half of a checksum. The letters keep it text in a spreadsheet.
_SIDES = {"query_id": slice(1, _DIGITS + 1), "item_id": slice(_DIGITS + 2, None)}
#: By id, the hashes that were asked for, since one command asks many times.
_KNOWN = WeakKeyDictionary[Entities, dict[str, str]]()


def checksums(pairs: pd.DataFrame, task: Task) -> pd.Series:
    """For each pair, a hash of its query's and its item's content now. Empty if either is gone."""
    query, item = (_hashes(entities, pairs[side]) for side, entities in _sides(task))
    return _joined(query, item)


def standing(judgments: Judgments, task: Task) -> Judgments:
    """The votes on the task's present texts, with the others in `set_aside`.

    A vote follows its text to a new id. One without a checksum stands while its ids do.
    """
    votes = judgments.votes.reset_index(drop=True)
    for side, entities in _sides(task):
        given = votes["checksum"].str[_SIDES[side]]
        if (lost := ~votes[side].isin(entities.ids) & (given != "")).any():
            known = _hashes(entities, pd.Series(entities.ids, entities.ids))
            known = known.drop_duplicates(keep=False)
            moved = given[lost].map(dict(zip(known, known.index, strict=True)))
            votes = votes.assign(**{side: moved.reindex(votes.index).fillna(votes[side])})
    now = checksums(votes, task)
    stands = (now != "") & ((votes["checksum"] == now) | (votes["checksum"] == ""))
    kept = in_order(votes[stands]).drop_duplicates(VOTE, keep="last")
    return replace(
        judgments, votes=kept.sort_values(VOTE, ignore_index=True), set_aside=votes[~stands]
    )


def as_shown(judgments: Judgments, task: Task) -> Judgments:
    """Give checksums to the votes of an export that has none, from the texts that it holds."""
    votes, halves = judgments.votes, []
    for (side, entities), shown in zip(
        _sides(task), (judgments.queries, judgments.items), strict=True
    ):
        rewritten = votes[side].map(_rewritten(entities, shown)).astype(object)
        halves.append(rewritten.where(rewritten.notna(), _hashes(entities, votes[side])))
    found = _joined(*halves)
    differs = (votes["checksum"] == "") & (found != checksums(votes, task))
    return replace(judgments, votes=votes.assign(checksum=votes["checksum"].mask(differs, found)))


def _rewritten(entities: Entities, shown: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """By id, the hash of each shown text that the task no longer has.

    A project may show an excerpt, or add a title. If no text at all is found in the task, it
    showed another form of them, such as a translation, which says nothing about edits.
    """
    texts = entities.column("text").dropna().to_dict() if entities.has("text") else {}
    both = {key: each["text"] for key, each in shown.items() if "text" in each and key in texts}
    changed = {key: _hash(then) for key, then in both.items() if not _alike(then, texts[key])}
    return changed if len(changed) < len(both) else {}


def _alike(first: str, second: str) -> bool:
    if first == second:
        return True
    plain = (re.sub(r"<[^<>]*>|[\W_]", "", _plain(text)).casefold() for text in (first, second))
    shorter, longer = sorted(plain, key=len)
    return shorter in longer


def _sides(task: Task) -> list[tuple[str, Entities]]:
    return list(zip(_SIDES, (task.queries, task.corpus), strict=True))


def _hashes(entities: Entities, ids: pd.Series) -> pd.Series:
    """The hash of each id's content; missing for an id that is not there."""
    known = _KNOWN.setdefault(entities, {})
    if len(new := entities.ids.intersection([key for key in ids.unique() if key not in known])):
        texts, images = (
            entities.column(name).loc[new].tolist() if entities.has(name) else [None] * len(new)
            for name in ("text", "image")
        )
        known.update(zip(new, map(_hash, texts, images), strict=True))
    return ids.map(known).astype(object)


def _hash(text: Any, image: Any = None) -> str:
    picture = [] if pd.isna(image) else [image_digest(image).hex()]
    return digest(["" if pd.isna(text) else _plain(text), *picture])[:_DIGITS]


def _plain(text: str) -> str:
    """Wrapping lines again, or saving on another system, changes no text."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _joined(query: pd.Series, item: pd.Series) -> pd.Series:
    both = zip(query.tolist(), item.tolist(), strict=True)
    sums = [f"q{a}d{b}" if isinstance(a, str) and isinstance(b, str) else "" for a, b in both]
    return pd.Series(sums, query.index, TEXT)
