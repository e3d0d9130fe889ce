"""Single queries: their history and answers, and where a system ranked those."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array
from heldout.reports.entities import entities, headings, passage, shortened
from heldout.reports.schema import Entity, Example, Findings
from heldout.results.result import Result, rows_of
from heldout.task import Task

_QUERY_LENGTH, _TITLE_LENGTH = 500, 80
_LISTED = 12


def by_row(ids: pd.Index, lists: pd.DataFrame | None) -> pd.DataFrame:
    """A table by query id, with each query's `row` among `ids`."""
    if lists is None or not len(lists):
        return pd.DataFrame({"row": np.zeros(0, int), "item_id": np.zeros(0, object)})
    return lists.assign(row=rows_of(ids, lists["query_id"]))


def grouped(table: pd.DataFrame, *columns: str, by: str = "row") -> dict[str, list[Any]]:
    lists: dict[str, list[Any]] = {}
    cells = (table[name].tolist() for name in (by, *columns) if len(table))
    for key, *entry in zip(*cells, strict=True):
        lists.setdefault(str(key), []).append(tuple(entry))
    return lists


def answers_of(task: Task, ids: pd.Index, rows: Array) -> pd.DataFrame:
    """These queries' relevant items, the highest grades first. `listed` marks those shown."""
    row_of = np.full(len(task.queries), -1)
    row_of[task.queries.ids.get_indexer(ids[rows])] = rows
    query, item, grade, relevant = task.judged
    pairs = np.flatnonzero(relevant & (row_of[query] >= 0))
    pairs = pairs[np.lexsort((-grade[pairs], item[pairs] < 0))]
    table = pd.DataFrame({"row": row_of[query[pairs]], "item_id": task.corpus.ids[item[pairs]]})
    return table.assign(listed=(table.groupby("row").cumcount() < _LISTED) & (item[pairs] >= 0))


def examples_of(
    task: Task, ids: pd.Index, rows: Sequence[int], answers: pd.DataFrame, pictured: Container[int]
) -> dict[str, Example]:
    if not rows:
        return {}
    queries = task.queries[task.queries.ids.get_indexer(ids[rows])].table
    histories, sizes = _histories(task, queries)
    relevant, counts = grouped(answers[answers["listed"]], "item_id"), answers["row"].value_counts()
    with_picture = set(ids[[row for row in rows if row in pictured]])
    described = entities(task, queries, _QUERY_LENGTH, with_picture)
    quotes = _spans(task, queries.index)
    examples = {}
    for row, count, (name, entity), size in zip(
        rows, counts.reindex(rows, fill_value=0).tolist(), described.items(), sizes, strict=True
    ):
        examples[str(row)] = Example(
            text=" ".join([entity["text"], *entity.get("passage", ())]),
            image=entity["image"],
            history=histories.get(name, []),
            n_history=size,
            relevant=[item for (item,) in relevant.get(str(row), ())],
            n_relevant=count,
        )
        if name in quotes:
            texts = task.corpus.shared_tables()[0]["text"]
            quoted = (texts[item][start:end] for item, start, end in quotes[name][:_LISTED])
            examples[str(row)]["quotes"] = [shortened(text, _QUERY_LENGTH) for text in quoted]
    return examples


def ranks_of(task: Task, result: Result, rows: Array, answers: pd.DataFrame) -> dict[str, Any]:
    """The ranks of the answers that are listed, and of each query's best one."""
    ids = result.per_query.index
    ranks = by_row(ids, result.origin.evidence.ranks(task, ids[rows]))
    if len(ranks):
        ranks = ranks.merge(answers, on=["row", "item_id"]).sort_values("first", kind="stable")
        ranks = ranks[ranks["listed"] | ~ranks["row"].duplicated()]
    return {str(row): [] for row in rows.tolist()} | grouped(ranks, "item_id", "first", "last")


def passages_of(
    task: Task, ids: pd.Index, chunks: pd.DataFrame, findings: Findings
) -> dict[str, Entity]:
    """Each chunk as an item of its own. The lists of them go into `findings`."""
    if not len(chunks):
        return {}
    documents = task.corpus.shared_tables()[0].loc[chunks["item_id"].unique()]
    texts = documents["text"].to_dict()
    titles = headings(documents.drop(columns="text"), _TITLE_LENGTH)
    names = {item: title or item for item, title in zip(texts, titles, strict=True)}
    spans, found = _spans(task, ids[chunks["row"].unique()]), {}
    for row, listed in grouped(chunks.sort_values("rank"), "item_id", "start", "end").items():
        answers, findings["lists"][row] = spans.get(ids[int(row)], []), []
        for item, start, end in listed:
            pieces = passage(texts[item], start, end, [a[1:] for a in answers if a[0] == item])
            # What is marked depends on the query.
            key = f"{item}\t{start}\t{end}" + f"\t{row}" * (len(pieces) > 1)
            title = f"{names[item]} [{start}:{end}]"
            found[key] = Entity(text=title, image=None, passage=pieces)
            findings["lists"][row].append((key, (task.min_grade or 1) if pieces[1:] else None))
    return found


def _spans(task: Task, ids: pd.Index) -> dict[str, list[Any]]:
    if task.spans is None:
        return {}
    spans = task.spans[task.spans["query_id"].isin(ids)]
    return grouped(spans, "item_id", "start", "end", by="query_id")


def _histories(task: Task, queries: pd.DataFrame) -> tuple[dict[str, list[Any]], list[int]]:
    """By query id, the latest (item, rating) pairs; and each query's number of earlier rows."""
    if task.history is not None:
        rows, owners = task.history.rename(columns={"query_id": "user_id"}), queries.index.tolist()
    elif "user" in queries:
        rows, owners = task.corpus.shared_tables()[1], queries["user"].tolist()
    else:
        return {}, [0] * len(queries)
    rows = rows[rows["user_id"].isin(owners)]
    if "timestamp" in rows:
        rows = rows.sort_values("timestamp", ascending=False, kind="stable")
    sizes = rows["user_id"].value_counts().to_dict()
    rows = rows.groupby("user_id", observed=True).head(_LISTED)
    rows = rows.assign(rating=rows["rating"].astype(float) if "rating" in rows else None)
    latest = grouped(rows, "item_id", "rating", by="user_id")
    pairs = zip(queries.index.tolist(), owners, strict=True)
    return {name: latest.get(owner, []) for name, owner in pairs}, [sizes.get(o, 0) for o in owners]
