"""Rows that say no: a return, a showing that was not clicked, a dislike."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT, matching
from heldout.qrels.logs.log import COLUMNS, Log, find_column
from heldout.tables.columns import plain_header

_AGAINST = (
    r"return(ed)?|refund(ed)?|cancel(l?ed|l?ation)?|dislike[ds]?|skip(ped)?|hate|hid(e|den)|negative"
    r"|thumbs?down|downvote|dismiss(ed)?|reject(ed)?|notinterested|remove(d|fromcart)?"
)
#: The kinds of label, by their headers.
_KINDS = {
    "verdict": r"label|target|y|click(ed)?|liked?|purchased?|bought|ordered|book(ed|ing)|converted"
    r"|conversion|relevan(t|ce)|grade|positive|response|feedback|outcome|vote|thumbs?(up)?"
    r"|watched|played|listened|read|recommended|accepted|interact(ed|ion)",
    "count": r"(order|item|line)?(quantity|qty)(ordered|sold)?|units(sold)?|clicks|purchases|plays"
    r"|(click|play|purchase)?count|reward",
    "money": r"(line|total|sales|net)?(amount|revenue|total|sales)",
    "against": _AGAINST,
    "event": r"(event|action|behaviou?r)(type|name)?|(interaction|transaction|order)?(type|status)",
}
_NO = rf"false|no?|f|not?click(ed)?|unclicked|impression|shown|down|{_AGAINST}"
_YES = r"true|y(es)?|t"
#: A column with more values than this holds something else, such as classes.
_MOST_VALUES = {"verdict": 11, "event": 100}
_NAME_IT = "label={0!r} (--label {0})"


def without_refusals(log: Log, min_rating: float | None, label: str | Iterable[str] | None) -> Log:
    """The log without the rows that a label column turns down, and with notices of all that do.

    They leave training too, where a ranker would take them for purchases.
    """
    rows, notices = log.interactions, []
    found = _usual_labels(log) if label is None else _named_labels(log, label)
    if label is None and min_rating is not None and "rating" in rows:
        # The ratings say what is liked, so other columns only get a mention.
        liked = rows["rating"].to_numpy() >= min_rating
        notices += [
            f"The column {name!r} says no to {plural(count, 'liked row')}, which can be held out. "
            f"To leave them out, pass {_NAME_IT.format(name)}."
            for name, refused in found.items()
            if (count := int((refused & liked).sum()))
        ]
        found = {}
    elif label is None:
        _check_agreement(log, found)
        notices += [
            f"The column {name!r} holds only yes and no, and rows with either can be held out. "
            f"If it marks the rows to predict, pass {_NAME_IT.format(name)}; if not, label=()."
            for name in rows
            if name not in COLUMNS and not _kind(name) and _is_flag(rows[name])
        ]
    if found:
        refused, names = np.logical_or.reduce([*found.values()]), " or ".join(map(repr, found))
        if refused.all():
            raise InputError(
                f"Every row of {log.name} says no in {names}. If that is no label, "
                "pass label=() (--label '')."
            )
        rows = rows[~refused]
        notices.append(
            f"Left out {plural(int(refused.sum()), 'row')} for saying no in {names}. If that is no "
            "label, pass label=(). To keep such rows as seen, name it as the rating."
        )
    return replace(log, interactions=rows, notices=(*log.notices, *notices))


def says_no(cells: pd.Series, kind: str = "verdict") -> Array:
    """Which cells turn their row down. A blank does not."""
    codes, values = pd.factorize(cells)
    texts = pd.Series(values).astype(TEXT).str.strip()
    numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
    words = texts.str.lower().str.replace(r"[\W_]+", "", regex=True)
    if kind == "against":
        refusing = (numbers > 0) | matching(words, _YES)
    elif kind == "event":
        refusing = matching(words, _NO) & (words.str.len() > 1)
    else:
        refusing = (numbers < 0 if kind == "money" else numbers <= 0) | matching(words, _NO)
    refused: Array = np.append(refusing.to_numpy(bool), False)[codes]
    return refused


def _kind(header: str) -> str | None:
    patterns = ((kind, rf"(is|was|has|did|user)?({_KINDS[kind]})(flag)?") for kind in _KINDS)
    return next(
        (kind for kind, usual in patterns if re.fullmatch(usual, plain_header(header))), None
    )


def _usual_labels(log: Log) -> dict[str, Array]:
    found = {}
    for name, cells in log.interactions.items():
        if (kind := _kind(name)) and _are_scalars(cells):
            classes = kind in _MOST_VALUES and cells.nunique() > _MOST_VALUES[kind]
            if not classes and (refused := says_no(cells, kind)).any():
                found[name] = refused
    return found


def _named_labels(log: Log, label: str | Iterable[str]) -> dict[str, Array]:
    found = {}
    for given in filter(None, [label] if isinstance(label, str) else label):
        if (name := find_column(log.interactions, given)) is None:
            raise InputError(
                f"{log.name} has no column {given!r} for the label. "
                f"It has: {', '.join(map(str, log.interactions))}."
            )
        if (refused := says_no(log.interactions[name], _kind(name) or "verdict")).any():
            found[name] = refused
    return found


def _check_agreement(log: Log, found: dict[str, Array]) -> None:
    verdicts = [name for name in found if _kind(name) == "verdict"]
    for other in verdicts[1:]:
        if not np.array_equal(found[verdicts[0]], found[other]):
            raise InputError(
                f"In {log.name}, both {verdicts[0]!r} and {other!r} look like labels, and they say "
                f"no to different rows. Name the one to predict, as in {_NAME_IT.format(other)}, "
                "or neither with label=() (--label '')."
            )


def _are_scalars(cells: pd.Series) -> bool:
    return cells.dtype != object or bool(cells.map(pd.api.types.is_scalar).all())


def _is_flag(cells: pd.Series) -> bool:
    if not _are_scalars(cells) or cells[:1000].nunique() > 2:  # most columns end here
        return False
    words = {str(value).strip().lower().removesuffix(".0") for value in cells.dropna().unique()}
    return words in ({"0", "1"}, {"-1", "1"}, {"false", "true"}, {"no", "yes"}, {"n", "y"})
