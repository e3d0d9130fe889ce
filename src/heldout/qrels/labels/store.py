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
from heldout.helpers.text import TEXT
from heldout.qrels.labels.checksums import checksums
from heldout.qrels.labels.judgments import ANSWER, VOTE, Judgments, latest, vote_table
from heldout.qrels.labels.merging import PAIR, is_model
from heldout.qrels.labels.pools import POOL, read_pool
from heldout.qrels.labels.scales import Scale, whole
from heldout.task import Task
from heldout.task.fingerprint import digest

JUDGMENTS = "judgments.json"
FORMAT = "heldout-judgments"
#: Version 1 had no checksums. Its answers get them when the file is next written.
_VERSION = 2
_HASHED = re.compile("annotator-[0-9a-f]{6}")
#: Two people hardly ever agree on every one of this many pairs.
_TOO_ALIKE = 20


def read_store(path: Path, scale: Scale) -> Judgments:
    content, history = _load(path)
    votes = latest(history, str(path))
    declared = scale.grades or tuple(content.get("scale") or ()) or None
    _require_scale(votes, declared, path)
    left_out = Counter[str](content.get("left_out", {}))
    notices, models = tuple(content.get("notices", ())), content.get("models", {})
    return Judgments(votes, declared, left_out, notices=notices, models=models)


def stored(folder: Path) -> Judgments:
    """All the folder's answers, whatever has become of their texts. It may have none yet."""
    path = folder / JUDGMENTS
    return read_store(path, Scale()) if path.exists() else Judgments(vote_table([]))


def is_former(folder: Path) -> bool:
    """Whether version 1 began the folder's labelling, which its judgments then remember."""
    if (folder / JUDGMENTS).exists():
        content = read_versioned(folder / JUDGMENTS, "judgments", _VERSION)
        return bool(content.get("begun_in", content["version"]) == 1)
    return (folder / POOL).exists() and "checksums" not in read_versioned(folder / POOL, "pool", 1)


def add_to_store(path: Path, judgments: Judgments, task: Task | None) -> int:
    """Append the answers that the file lacks, and return their number. No line is ever removed."""
    with writing_to(path):
        content, history = _load(path) if path.exists() else ({}, vote_table([]))
        scale = [whole(grade) for grade in judgments.declared or content.get("scale") or ()]
        if content.get("scale") and scale != content["scale"]:
            raise InputError(
                f"{path} is on the scale {content['scale']}, and the new answers on {scale}. "
                "Grades on two scales cannot be mixed, so keep them in another folder."
            )
        votes = pd.concat([judgments.votes, judgments.set_aside], ignore_index=True)
        names = {pseudonym(name): name for name in votes["annotator"].unique()}
        votes = votes.assign(annotator=votes["annotator"].map(pseudonym).astype(TEXT))
        if task is not None:
            history, votes = _with_checksums(history, votes, task, path.parent)
        # An answer without a time is new if it differs from the one that now stands.
        standing = latest(history, str(path))
        known = pd.concat([history.dropna(subset="time"), standing])
        unseen = votes[_found(votes, known, [*ANSWER, "grade", "time"]).isna()]
        after = latest(pd.concat([standing, unseen.assign(serial=len(history))]), str(path))
        _require_scale(after, tuple(scale) or None, path)
        _require_own_work(names, judgments.presumed, unseen, standing, after)
        models = content.get("models", {})
        for name, model in judgments.models.items():
            prompts = models.get(name, {}).get("prompts", {}) | model["prompts"]
            models[name] = model | {"prompts": prompts}
        # These counts are those of the latest pull, which a model's grades do not outdate.
        pulled = not all(map(is_model, names)) or judgments.left_out
        head = {
            "format": FORMAT,
            "version": _VERSION,
            **({"begun_in": 1} if is_former(path.parent) else {}),
            "scale": scale or None,
            "left_out": judgments.left_out if pulled else content.get("left_out", {}),
            "notices": list(dict.fromkeys([*content.get("notices", ()), *judgments.notices])),
            "models": models,
        }
        earlier = zip(content.get("judgments", ()), history["checksum"], strict=True)
        rows = [row | {"checksum": checksum} if checksum else row for row, checksum in earlier]
        rows += map(_row, unseen.astype(object).where(unseen.notna(), None).to_dict("records"))
        lines = ",\n".join(map(json.JSONEncoder(ensure_ascii=False).encode, rows))
        write_text(path, f'{json.dumps(head)[:-1]}, "judgments": [\n{lines}\n]}}\n')
    return len(unseen)


def record_texts(folder: Path, task: Task) -> None:
    """Give the present texts' checksums to the answers that were stored without any."""
    votes = stored(folder).votes
    if (checksums(votes[votes["checksum"] == ""], task) != "").any():
        add_to_store(folder / JUDGMENTS, Judgments(vote_table([])), task)


def writing_to(path: Path) -> FileLock:
    """A lock on a path, kept out of the user's folder."""
    return FileLock(cache_folder("locks", digest(str(path.resolve()))))


def pseudonym(annotator: str) -> str:
    """A user's number on the server is one already. A name or an address is hashed."""
    if annotator.isdecimal() or is_model(annotator) or _HASHED.fullmatch(annotator):
        return annotator
    return f"annotator-{digest(annotator)[:6]}"


def _with_checksums(
    history: pd.DataFrame, votes: pd.DataFrame, task: Task, folder: Path
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """An answer without a checksum gets that of its copy on the other side, or else today's."""
    same = [*VOTE, "grade", "time"]

    def filled(answers: pd.DataFrame, copies: pd.DataFrame) -> pd.DataFrame:
        found = _found(answers, copies[copies["checksum"] != ""], same)
        found = found.where(found.notna(), checksums(answers, task))
        return answers.assign(checksum=answers["checksum"].mask(answers["checksum"] == "", found))

    history = filled(history, votes)
    # So an old file, pulled again, revives nothing. A pair pooled again may get the same grade.
    pool = read_pool(folder, required=False)
    asked = _found(history.assign(checksum=checksums(history, task)), pool, [*PAIR, "checksum"])
    return history, filled(votes, history[asked.isna() | history["time"].notna()])


def _found(answers: pd.DataFrame, others: pd.DataFrame, key: list[str]) -> pd.Series:
    """For each answer, the checksum of the last of the others with the same key, if any."""
    others = others.drop_duplicates(key, keep="last").assign(found=lambda each: each["checksum"])
    both = answers[key].merge(others[[*key, "found"]], "left", on=key)
    return both["found"].astype(object).set_axis(answers.index)


def _require_scale(votes: pd.DataFrame, grades: tuple[float, ...] | None, path: Path) -> None:
    for vote in votes.drop_duplicates("grade").itertuples():
        Scale(grades).grade(vote.grade, f"An answer of {vote.annotator} in {path}")


def _require_own_work(
    names: dict[str, str],
    presumed: frozenset[str],
    unseen: pd.DataFrame,
    before: pd.DataFrame,
    after: pd.DataFrame,
) -> None:
    """Where a name is only presumed, refuse two people under one name, and one under two."""
    doubtful = {who for who in unseen["annotator"].unique() if names[who] in presumed}
    both = unseen[unseen["annotator"].isin(doubtful)].merge(before, on=ANSWER)
    replaced = both["annotator"][both["grade_x"] != both["grade_y"]]
    for who, changed in replaced.value_counts().head(1).items():
        raise InputError(
            f"This would replace {plural(changed, 'grade')} stored for {names[who]!r}, so nothing "
            "was pulled. If these are another person's answers, add --annotator THEIR_NAME. "
            f"If they are corrections, add --annotator {shlex.quote(names[who])}."
        )
    after, sizes = after[[*ANSWER, "grade", "time"]], after["annotator"].value_counts()
    both = after[after["annotator"].isin(doubtful)].merge(after, on=[*PAIR, "checksum"])
    # Answers that were given at different times are no copies.
    apart = (both["time_x"] - both["time_y"]).abs() > pd.Timedelta(0)
    alike = (both["grade_x"] == both["grade_y"]) & ~apart
    shared = alike.groupby([both["annotator_x"], both["annotator_y"]]).agg(["size", "all"])
    for (who, other), n in shared["size"][shared["all"]].items():
        if who != other and (n >= _TOO_ALIKE or n == sizes[who] == sizes[other]):
            raise InputError(
                f"The grades of {names[who]!r} look like a copy of those of "
                f"{names.get(other, other)!r}: all {n:,} that both gave are the same, so nothing "
                "was pulled. If two people did grade alike, pull each file alone with "
                "--annotator NAME."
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
    row |= {"time": vote["time"].isoformat()} if vote["time"] else {}
    more = ("project", "task", "checksum", "prompt")
    return row | {name: vote[name] for name in more if vote[name]}
