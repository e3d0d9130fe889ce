"""Single queries: their history and answers, and where a system ranked those."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from heldout.evaluation.evidence import Evidence, entries_of
from heldout.helpers.arrays import Array
from heldout.reports.entities import entities, headings, passage, shortened
from heldout.reports.schema import Entity, Example
from heldout.results.lists import Lists, pack_lists, places_in_list
from heldout.results.slicing import rows_of
from heldout.task import Task
from heldout.task.ids import locate

_QUERY_LENGTH, _LABEL_LENGTH, _TITLE_LENGTH = 500, 100, 80
_LISTED = 12


class Answers(NamedTuple):
    """Some queries' relevant items that are in the corpus, the highest grades first."""

    #: Its query's place among those asked for, and its own among their judgments.
    query: Array
    pair: Array
    item: Array
    #: Whether it is among those that are shown.
    listed: Array


def answers_of(task: Task, positions: Array) -> Answers:
    pairs, query = entries_of(task.judged.query, positions)
    _, item, grade, relevant = (column[pairs] for column in task.judged)
    order = np.flatnonzero(relevant & (item >= 0))
    order = order[np.lexsort((-grade[order], query[order]))]
    return Answers(query[order], order, item[order], places_in_list(query[order]) < _LISTED)


def examples_of(
    task: Task, positions: Array, pictured: Array, n_images: int, *, show_ids: bool
) -> tuple[list[Example], Array, Array]:
    """These queries described, and each item that they mention with its query's place."""
    queries = task.queries[positions].table
    answers = answers_of(task, positions)
    owners, items = answers.query[answers.listed], answers.item[answers.listed]
    pairs, judged = entries_of(task.judged.query, positions)
    counts = np.bincount(judged[task.judged.relevant[pairs]], minlength=len(queries))
    past, sizes = _histories(task, queries)
    always: dict[str, list[Any]] = {
        "history": _split(task.corpus.ids[past["item"]].tolist(), past["query"], len(queries)),
        "n_history": sizes,
        "relevant": _split(task.corpus.ids[items].tolist(), owners, len(queries)),
        "n_relevant": counts.tolist(),
    }
    extras: dict[str, list[Any]] = {"label": _labels(task, queries, show_ids)}
    if "rating" in past:
        ratings = past["rating"].astype(object).where(np.isfinite(past["rating"]), None).tolist()
        extras["ratings"] = _split(ratings, past["query"], len(queries))
    if spans := _spans(task, queries.index):
        texts = task.corpus.shared_tables()[0]["text"]
        extras["quotes"] = [
            [shortened(texts[i][a:b], _QUERY_LENGTH) for i, a, b in spans.get(name, [])[:_LISTED]]
            for name in queries.index
        ]
    examples: list[Any] = list(entities(queries, _QUERY_LENGTH, pictured, n_images).values())
    for example in examples:
        example["text"] = " ".join([example["text"], *example.pop("passage", ())])
    for key, values in (always | extras).items():
        for example, value in zip(examples, values, strict=False):
            if key in always or (value and value != example["text"]):
                example[key] = value
    return examples, np.append(owners, past["query"]), np.append(items, past["item"])


def ranks_of(task: Task, evidence: Evidence, rows: Array, positions: Array) -> Lists:
    """The ranks of the answers that are listed, and of each query's best one."""
    query, pair, item, listed = answers_of(task, positions)
    first, last = (ranks[pair] for ranks in evidence.ranks(positions))
    order = np.flatnonzero(first)
    order = order[np.lexsort((pair[order], first[order], query[order]))]
    order = order[listed[order] | (places_in_list(query[order]) == 0)]
    items = task.corpus.ids[item[order]]
    return pack_lists(rows[query[order]], items, first[order], last[order], known=rows)


def passages_of(task: Task, chunks: pd.DataFrame) -> tuple[dict[str, Entity], Lists]:
    """Each chunk as an item of its own, and the lists of them. `chunks` has each query's `row`."""
    documents = task.corpus.shared_tables()[0].loc[chunks["item_id"].unique()]
    texts = documents["text"].to_dict()
    titles = headings(documents.drop(columns="text"), _TITLE_LENGTH)
    names = {item: title or item for item, title in zip(texts, titles, strict=True)}
    spans, found, keys, grades = _spans(task, chunks["query_id"].unique()), {}, [], []
    chunks = chunks.sort_values(["row", "rank"])
    columns = (chunks[name].tolist() for name in ("query_id", "row", "item_id", "start", "end"))
    for query, row, item, start, end in zip(*columns, strict=True):
        answers = [span[1:] for span in spans.get(query, ()) if span[0] == item]
        pieces = passage(texts[item], start, end, answers)
        # What is marked depends on the query.
        keys.append(f"{item}\t{start}\t{end}" + f"\t{row}" * (len(pieces) > 1))
        found[keys[-1]] = Entity(text=f"{names[item]} [{start}:{end}]", passage=pieces)
        grades.append((task.min_grade or 1) if pieces[1:] else np.nan)
    return found, pack_lists(chunks["row"].to_numpy(), np.array(keys, object), np.array(grades))


def _labels(task: Task, queries: pd.DataFrame, show_ids: bool) -> list[str]:
    """An id shows only where it is surely an image's: a bare id may be a user's."""
    titles = headings(queries, _LABEL_LENGTH)
    if show_ids or (task.queries.has("image") and not task.queries.has("user")):
        return [
            f"{i}: {text}" if text else i for i, text in zip(queries.index, titles, strict=True)
        ]
    return titles if task.queries.has("text") else []


def _spans(task: Task, ids: Any) -> dict[str, list[Any]]:
    """By query id, each span's item, start and end."""
    found: dict[str, list[Any]] = {}
    if task.spans is not None:
        spans = task.spans[task.spans["query_id"].isin(ids)]
        columns = (spans[name].tolist() for name in ("query_id", "item_id", "start", "end"))
        for query, *span in zip(*columns, strict=True):
            found.setdefault(query, []).append(tuple(span))
    return found


def _histories(task: Task, queries: pd.DataFrame) -> tuple[pd.DataFrame, list[int]]:
    """The latest rows of each `query`, with the `item` and any `rating`; and how many it has."""
    if task.history is not None:
        rows, users, owners = task.history, task.history["query_id"].array, queries.index
    elif "user" in queries:
        rows = task.corpus.shared_tables()[1]
        users, owners = rows["user_id"].array, pd.Index(queries["user"])
    else:
        return pd.DataFrame(np.zeros((0, 2), int), columns=["query", "item"]), [0] * len(queries)
    wanted = rows_of(users.categories, owners)
    own = np.flatnonzero(np.isin(np.arange(len(users.categories)), wanted)[users.codes])
    if "timestamp" in rows:
        times = rows["timestamp"].iloc[own].reset_index(drop=True)
        own = own[times.sort_values(ascending=False, kind="stable").index]
    own = own[users.codes[own].argsort(kind="stable")]
    entries, query = entries_of(users.codes[own].astype(int), wanted)
    latest = places_in_list(query) < _LISTED
    shown = rows.iloc[own[entries[latest]]]
    past = pd.DataFrame({"query": query[latest], "item": locate(task.corpus.ids, shown["item_id"])})
    if "rating" in rows:
        past["rating"] = shown["rating"].to_numpy(float, na_value=np.nan)
    return past[past["item"] >= 0], np.bincount(query, minlength=len(queries)).tolist()


def _split(values: list[Any], owners: Any, count: int) -> list[list[Any]]:
    bounds = np.searchsorted(np.asarray(owners), np.arange(count + 1)).tolist()
    return [values[start:end] for start, end in pairwise(bounds)]
