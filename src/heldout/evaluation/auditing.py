"""Looking for leaks and other faults in a task."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.arrays import contains, spans
from heldout.helpers.text import TEXT
from heldout.images import are_image_paths, image_digest
from heldout.task import Corpus, Queries, Task
from heldout.task.fingerprint import hash_texts
from heldout.task.ids import locate, positions_in
from heldout.task.zeros import padded_twins

if TYPE_CHECKING:
    from heldout.results.result import Result

_EXAMPLES = 3
_ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Finding:
    """One thing to know about a task. The message holds counts, and only `examples` holds ids."""

    kind: str
    count: int
    message: str
    examples: tuple[str, ...] = ()


# Every evaluation shows the findings, and a task has many evaluations.
_findings: WeakKeyDictionary[Task, list[Finding]] = WeakKeyDictionary()


def audit(task: Task, *results: "Result") -> list[Finding]:
    """The task's faults and, for each result, how far the order of ties could move its scores."""
    if not isinstance(task, Task):
        raise InputError(
            f"audit needs a Task, not {type(task).__name__}. Split a log, or use load_task(folder)."
        )
    task = task.full or task
    if task not in _findings:
        checks = (_judgments, _histories, _times, _duplicates, _zeros, _content)
        _findings[task] = [found for check in checks for found in check(task) if found.count]
    return [*_findings[task], *(_ties(result) for result in results if result.tie_ranges)]


def task_notices(task: Task) -> list[str]:
    """The task's own notices and the audit's findings. They hold counts, never ids."""
    return [*task.notices, *(finding.message for finding in audit(task))]


def _finding(kind: str, ids: pd.Index, noun: str, message: str) -> Finding:
    """A finding about these ids. Their number, with the noun, goes in the message's `{}`."""
    return Finding(kind, len(ids), message.format(plural(len(ids), noun)), tuple(ids[:_EXAMPLES]))


def _judgments(task: Task) -> Iterator[Finding]:
    query, item, _, relevant = task.judged
    queries = task.queries
    idle = np.bincount(query[relevant], minlength=len(queries)) == 0
    if task.showings is None:
        message = "Left out {} with no relevant item."
        yield _finding("no-relevant-item", queries.ids[idle], "query", message)
    judged = task.qrels["item_id"].array
    absent = judged[locate(task.corpus.ids, judged) < 0] if (item < 0).any() else []
    yield _finding(
        "missing-items",
        pd.Index(absent),
        "judgment",
        "Items that are not in the corpus have {}. The relevant ones count as missed.",
    )
    query, item = query[relevant & (item >= 0)], item[relevant & (item >= 0)]
    if task.repeats:  # without repeats, such a task cannot be made
        yield _finding(
            "held-out-in-training",
            queries.ids[query[contains(queries.history, query, item)]],
            "held-out pair",
            "The histories also have {}, which a ranker finds just by repeating the history.",
        )
    barred = contains(queries.excluded, query, item)
    if task.candidates is not None:
        barred |= ~contains(queries.candidates, query, item)
    yield _finding(
        "unranked-items",
        queries.ids[query[barred]],
        "relevant item",
        "Exclusions or candidate lists keep {} out of the ranking. They count as missed.",
    )


def _histories(task: Task) -> Iterator[Finding]:
    if not len(task.corpus.users) or not task.queries.has("user"):
        return
    empty = task.queries.ids[np.diff(task.queries.history.indptr) == 0]
    # A few sessions straddle any cut.
    if task.protocol.get("name") == "temporal" and len(empty) > 0.9 * len(task.queries):
        message = (
            "The history of {} is empty, as hardly any user has rows on both sides of the cut. If "
            "the users are sessions, split with next_item (--protocol next-item)."
        )
        yield _finding("no-histories", empty, "query", message)
    elif len(empty) == len(task.queries):
        message = "None of the {} has a user with training rows. Are the user ids spelled alike?"
        yield _finding("no-histories", empty, "query", message)


def _times(task: Task) -> Iterator[Finding]:
    rows, asked = task.corpus.shared_tables()[1], task.times
    if asked is None or asked.isna().all() or "timestamp" not in rows or rows.empty:
        return
    time = rows["timestamp"]
    if task.queries.has("user"):
        own, owners = rows, task.queries.users
        if task.history is not None and "timestamp" in task.history:
            own, owners = task.history.rename(columns={"query_id": "user_id"}), task.queries.ids
        latest = own["timestamp"].groupby(own["user_id"], observed=True).max()
        latest = latest.set_axis(latest.index.astype(TEXT)).reindex(owners)
        latest = latest.set_axis(asked.index)
        yield _finding(
            "own-later-rows",
            asked.index[latest > asked],
            "query",
            "The history of {} has rows from after a held-out one: rankers see a user's future.",
        )
        yield _finding(
            "equal-times",
            asked.index[latest == asked],
            "query",
            "The history of {} ends at the very time of a held-out row, so their order is unknown.",
        )
    later, typical = int((time > asked.min()).sum()), (time > asked.median()).mean()
    yield Finding(
        "later-rows",
        later,
        f"Training has {plural(later, 'row')} from after the first held-out row, and "
        f"{typical:.0%} of it is from after the median one. Rankers can learn from "
        "that future; a temporal split prevents it.",
    )


def _duplicates(task: Task) -> Iterator[Finding]:
    corpus, queries = task.corpus, task.queries
    yield _finding(
        "duplicate-items",
        _copies(corpus),
        "item",
        "The corpus has {} with the same content as another. Content rankers tie them.",
    )
    yield _finding(
        "duplicate-queries",
        _copies(queries),
        "query",
        "The task has {} with the same content as another. Each of them counts.",
    )
    if corpus.has("text") and queries.has("text"):
        item = positions_in(corpus.ids, queries.ids)
        query = np.flatnonzero(item >= 0)
        texts = (
            side.column("text").iloc[at] for side, at in ((corpus, item[query]), (queries, query))
        )
        query = query[np.equal(*(text.to_numpy(object, na_value=np.nan) for text in texts))]
        yield _finding(
            "own-document",
            queries.ids[query[~contains(queries.excluded, query, item[query])]],
            "query",
            "The corpus has a copy of {}, with the same id and text, that is not excluded.",
        )


def _zeros(task: Task) -> Iterator[Finding]:
    ids = {"item id": (task.corpus.ids, task.qrels["item_id"].cat.categories)}
    if task.queries.has("user"):
        ids["user id"] = (task.corpus.users, task.queries.users)
    for noun, indexes in ids.items():
        yield _finding(
            "leading-zeros",
            padded_twins(*indexes),
            noun,
            "The data has {} both with and without leading zeros. They count as different ids. "
            "If a spreadsheet or read_csv dropped the zeros, load the ids again as text.",
        )


def _content(task: Task) -> Iterator[Finding]:
    corpus, queries = task.corpus, task.queries
    if not corpus.has("image"):
        columns = pd.Index(
            [name for name, cells in corpus.shared_tables()[0].items() if are_image_paths(cells)]
        )
        yield _finding(
            "unused-images",
            columns,
            "column",
            "The items have image paths in {} that no encoder reads. Name it 'image'.",
        )
    if corpus.has("text") and queries.has("text"):
        query, item, _, relevant = task.judged
        query, item = query[relevant & (item >= 0)], item[relevant & (item >= 0)]
        asked = queries.column("text").array[query]
        same = np.asarray(asked == corpus.column("text").array[item], bool)
        same = same & np.asarray(asked != "", bool)
        yield _finding(
            "query-in-item",
            queries.ids[np.unique(query[same])],
            "query",
            "The text of {} is, word for word, that of a relevant item, so matching it is enough.",
        )


def _copies(entities: Corpus | Queries) -> pd.Index:
    """The ids whose text and image are those of an earlier row."""
    content = {name: entities.column(name) for name in ("text", "image") if entities.has(name)}
    if not content:
        return entities.ids[:0]
    table = pd.DataFrame(content, copy=False)
    # Comparing a short key first spares copying a whole corpus, or reading every image.
    keys = pd.concat(_short_keys(table.iloc[span]) for span in spans(len(table), _ROWS_AT_ONCE))
    table = table[(keys.duplicated(keep=False) & (keys != 0)).to_numpy()]
    if "image" in table:
        table["image"] = table["image"].map(image_digest, na_action="ignore")
    return table.index[table.duplicated()]


def _short_keys(table: pd.DataFrame) -> pd.Series:
    """A hash of each row's last few letters and image size, or 0 if it has neither."""
    parts = [table["text"].astype(TEXT).str[-40:]] if "text" in table else []
    if "image" in table:
        parts.append(table["image"].map(_image_size, na_action="ignore").astype("Int64"))
    keys = reduce(add, (part.astype(TEXT).fillna("") for part in parts))
    return pd.Series(np.where(keys == "", np.uint64(0), hash_texts(keys)))


def _image_size(image: str | Path | bytes) -> int | None:
    if isinstance(image, bytes):
        return len(image)
    return Path(image).stat().st_size if Path(image).is_file() else None


def _ties(result: "Result") -> Finding:
    moves = (
        f"{metric} from {low:.4f} to {high:.4f} (expected {result[metric]:.4f})"
        for metric, (low, high) in result.tie_ranges.items()
    )
    message = f"The order of {result.system}'s ties could move {', '.join(moves)}."
    return Finding("ties", len(result.tie_ranges), message)
