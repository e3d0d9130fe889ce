"""`judgments.json`: every answer ever pulled, one to a line, under pseudonyms."""

import json
import re
import shlex
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from heldout.errors import InputError, plural
from heldout.helpers.files import cache_folder, read_versioned, write_text
from heldout.qrels.labels.judgments import VOTE, Judgments, is_model, latest, vote_table
from heldout.qrels.labels.merging import PAIR
from heldout.qrels.labels.scales import Scale, whole
from heldout.task.fingerprint import digest

JUDGMENTS = "judgments.json"
FORMAT = "heldout-judgments"
_VERSION = 1
_HASHED = re.compile("annotator-[0-9a-f]{6}")
#: Two people hardly ever agree on every one of this many pairs.
_TOO_ALIKE = 20


def read_store(path: Path, scale: Scale) -> Judgments:
    content, history = _load(path)
    votes = latest(history, str(path))
    declared = scale.grades or tuple(content.get("scale") or ()) or None
    _require_scale(votes, declared, path)
    left_out = Counter[str](content.get("left_out", {}))
    return Judgments(votes, declared, left_out, notices=tuple(content.get("notices", ())))


def add_to_store(path: Path, judgments: Judgments) -> int:
    """Append the answers that the file lacks, and return their number. No line is ever removed."""
    with writing_to(path):
        content, history = _load(path) if path.exists() else ({}, vote_table([]))
        scale = [whole(grade) for grade in judgments.declared or content.get("scale") or ()]
        if content.get("scale") and scale != content["scale"]:
            raise InputError(
                f"{path} is on the scale {content['scale']}, and the new answers on {scale}. "
                "Grades on two scales cannot be mixed, so keep them in another folder."
            )
        votes = judgments.votes.assign(annotator=judgments.votes["annotator"].map(pseudonym))
        # An answer without a time is new if it differs from the one that now stands.
        standing = latest(history, str(path))
        known = pd.concat([history.dropna(subset="time"), standing])
        same = [*VOTE, "grade", "time"]
        unseen = votes.merge(known[same].drop_duplicates(), how="left_anti", on=same)
        after = latest(pd.concat([standing, unseen.assign(serial=len(history))]), str(path))
        _require_scale(after, tuple(scale) or None, path)
        _require_own_work(judgments, unseen, standing, after)
        head = {
            "format": FORMAT,
            "version": _VERSION,
            "scale": scale or None,
            "left_out": judgments.left_out,
            "notices": list(dict.fromkeys([*content.get("notices", ()), *judgments.notices])),
        }
        rows = [*content.get("judgments", ()), *map(_row, unseen.to_dict("records"))]
        lines = ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
        write_text(path, f'{json.dumps(head)[:-1]}, "judgments": [\n{lines}\n]}}\n')
    return len(unseen)


def writing_to(path: Path) -> FileLock:
    """A lock on a path, kept out of the user's folder."""
    return FileLock(cache_folder("locks", digest(str(path.resolve()))))


def pseudonym(annotator: str) -> str:
    """A user's number on the server is one already. A name or an address is hashed."""
    if annotator.isdecimal() or is_model(annotator) or _HASHED.fullmatch(annotator):
        return annotator
    return f"annotator-{digest(annotator)[:6]}"


def _require_scale(votes: pd.DataFrame, grades: tuple[float, ...] | None, path: Path) -> None:
    for vote in votes.drop_duplicates("grade").itertuples():
        where = f"Query {vote.query_id!r}, item {vote.item_id!r} of {path}"
        Scale(grades).grade(vote.grade, where)


def _require_own_work(
    judgments: Judgments, unseen: pd.DataFrame, before: pd.DataFrame, after: pd.DataFrame
) -> None:
    """Where a name is only presumed, refuse two people under one name, and one under two."""
    names = {pseudonym(name): name for name in judgments.annotators}
    for who, new in unseen.groupby("annotator"):
        if (name := names[who]) not in judgments.presumed:
            continue
        both = new.merge(before, on=VOTE)
        if changed := int((both["grade_x"] != both["grade_y"]).sum()):
            raise InputError(
                f"This would replace {plural(changed, 'grade')} stored for {name!r}, so nothing "
                "was pulled. If these are another person's answers, add --annotator THEIR_NAME. "
                f"If they are corrections, add --annotator {shlex.quote(name)}."
            )
        own = after[after["annotator"] == who]
        for other, theirs in after[after["annotator"] != who].groupby("annotator"):
            both = own.merge(theirs, on=PAIR)
            # Answers that were given at different times are no copies.
            apart = (both["time_x"] - both["time_y"]).abs() > pd.Timedelta(0)
            enough = len(both) >= _TOO_ALIKE or len(both) == len(own) == len(theirs)
            if enough and not apart.any() and (both["grade_x"] == both["grade_y"]).all():
                raise InputError(
                    f"The grades of {name!r} look like a copy of those of "
                    f"{names.get(other, other)!r}: all {len(both):,} that both gave are the same, "
                    "so nothing was pulled. If two people did grade alike, pull each file alone "
                    "with --annotator NAME."
                )


def _load(path: Path) -> tuple[dict[str, Any], pd.DataFrame]:
    content = read_versioned(path, "judgments", _VERSION)
    try:
        rows = pd.DataFrame(content["judgments"], dtype=object)
        history = vote_table(rows.assign(serial=range(len(rows))))
        if history[[*VOTE, "grade"]].isna().any(axis=None):
            raise ValueError("a judgment lacks its query_id, item_id, annotator or grade")
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged ({error}). Restore it from version control."
        ) from error
    return content, history


def _row(vote: dict[Any, Any]) -> dict[str, Any]:
    row = {name: vote[name] for name in VOTE} | {"grade": whole(vote["grade"])}
    row |= {"time": vote["time"].isoformat()} if pd.notna(vote["time"]) else {}
    return row | {name: vote[name] for name in ("project", "task") if pd.notna(vote[name])}
