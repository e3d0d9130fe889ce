"""`judgments.json`: every answer ever pulled, one to a line, under pseudonyms."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from heldout.errors import InputError
from heldout.files import cache_folder, read_versioned, write_text
from heldout.qrels.labels.judgments import VOTE, Judgments, is_model, latest, vote_table
from heldout.qrels.labels.scales import Scale, whole
from heldout.task.fingerprint import digest

JUDGMENTS = "judgments.json"
FORMAT = "heldout-judgments"
_VERSION = 1
_HASHED = re.compile("annotator-[0-9a-f]{6}")


def read_store(path: Path, scale: Scale) -> Judgments:
    content, history = _load(path)
    votes = latest(history, str(path))
    declared = scale.grades or tuple(content.get("scale") or ()) or None
    for vote in votes.drop_duplicates("grade").itertuples():
        where = f"Query {vote.query_id!r}, item {vote.item_id!r} of {path}"
        Scale(declared).grade(vote.grade, where)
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
        known = pd.concat([history.dropna(subset="time"), latest(history, str(path))])
        same = [*VOTE, "grade", "time"]
        unseen = votes.merge(known[same].drop_duplicates(), how="left_anti", on=same)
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
