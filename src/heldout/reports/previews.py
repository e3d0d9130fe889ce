"""The private part of a report: the example queries, and what each system did with them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT
from heldout.reports.entities import count_images, entities, headings
from heldout.reports.examples import answers_of, by_row, examples_of, grouped, passages_of, ranks_of
from heldout.reports.schema import Entity, Findings, Preview
from heldout.results.result import Origin, Result, rows_of
from heldout.results.stored import pack
from heldout.task import Task
from heldout.task.ids import positions_in

#: How many of the largest wins, and of the largest losses, of each pair of systems must open.
LARGEST = 5
_LABEL_LENGTH, _ITEM_LENGTH = 100, 140
_MOST_EMPTY = 5000
# Pictures are slow and large, so of more than this many only some examples get theirs.
_MANY_IMAGES, _PICTURED_EXAMPLES = 500, 20


class Previewer:
    """Describes one task's examples, each part once, however many systems show it."""

    def __init__(self, *, show_ids: bool = False) -> None:
        self._show_ids = show_ids
        self._earlier: dict[str, Result] = {}
        #: The queries' rows and the items that were described, and whether with their pictures.
        self._queries: dict[int, bool] = {}
        self._items: dict[str, bool] = {}

    def news(self, task: Task, result: Result, system: str) -> Preview:
        """What this result needs and no earlier one did, with its extremes against each of them."""
        ids = result.per_query.index
        labels = None if self._earlier else self._labels(task, ids)
        shuffle = task.queries.shuffle[positions_in(task.queries.ids, ids)]
        first = np.argsort(shuffle)[:_PICTURED_EXAMPLES].tolist()
        self._earlier.pop(system, None)
        listed = np.zeros(len(ids), bool)
        listed[by_row(ids, result.top)["row"]] = True
        extremes = {name: _extremes(result, old, listed) for name, old in self._earlier.items()}
        parts = [self.of(task, result, system, sorted(set(first).union(*extremes.values())))]
        every_row = count_images(task) > _MANY_IMAGES
        for name, rows in extremes.items():
            if lacking := [row for row in rows if every_row or not listed[row]]:
                parts.append(self.of(task, self._earlier[name], name, lacking, listed=False))
        # Without its task, which must be free to go.
        self._earlier[system] = replace(result, origin=Origin(evidence=result.origin.evidence))
        return merged_previews(parts) | {"labels": labels}

    def of(
        self, task: Task, result: Result, system: str, rows: Sequence[int], *, listed: bool = True
    ) -> Preview:
        """These rows in full and, with `listed`, the others that the result has lists for."""
        ids, evidence = result.per_query.index, result.origin.evidence
        if ids.dtype.kind == "i":  # it was loaded, and its task may not be the one that it had
            return merged_previews([])
        top, chunks = by_row(ids, result.top), by_row(ids, result.chunks)
        lacking = np.setdiff1d(rows, top["row"]).astype(int)
        more = by_row(
            ids, evidence.lists(task, ids[lacking]) if evidence and len(lacking) else None
        )
        empty = rows_of(ids, evidence.unanswered()).tolist() if evidence else []
        shown = np.union1d(rows, [*top["row"], *empty[:_MOST_EMPTY]] if listed else []).astype(int)
        lists = pd.concat(
            [part[["row", "item_id"]].astype({"item_id": TEXT}) for part in (top, more)]
        )
        lists = lists[lists["row"].isin(shown)]
        pictured = set(rows if count_images(task) > _MANY_IMAGES else shown.tolist())
        new = [n for n in shown.tolist() if self._queries.get(n, -1) < (n in pictured)]
        self._queries |= {row: row in pictured for row in new}
        answers = answers_of(task, ids, shown)
        examples = examples_of(task, ids, new, answers, pictured)
        findings = Findings(
            lists={str(row): [] for row in np.intersect1d(empty, shown).astype(int)}
            | grouped(more, "item_id", "grade"),
            ranks=ranks_of(task, result, shown, answers) if evidence else {},
            cutoff=evidence and evidence.cutoff,
        )
        passages = passages_of(task, ids, chunks[chunks["row"].isin(shown)], findings)
        mentions = list(zip(lists["row"].tolist(), lists["item_id"].tolist(), strict=True))
        for row in new:
            mentions += [(row, item) for item, _ in examples[str(row)]["history"]]
            mentions += [(row, item) for item in examples[str(row)]["relevant"]]
        with_picture = {item for row, item in mentions if row in pictured}
        items = self._new_items(task, {item for _, item in mentions}, with_picture)
        return Preview(
            labels=None,
            min_grade=task.min_grade,
            examples=examples,
            items=items | {key: part for key, part in passages.items() if key not in self._items},
            findings={system: findings},
        )

    def _new_items(self, task: Task, wanted: set[str], pictured: set[str]) -> dict[str, Entity]:
        new = sorted(item for item in wanted if self._items.get(item, -1) < (item in pictured))
        self._items |= {item: item in pictured for item in new}
        places = positions_in(task.corpus.ids, pd.Index(new, dtype=TEXT))
        table = task.corpus.shared_tables()[0].iloc[places[places >= 0]]
        if task.corpus.titles is not None:
            table = table.assign(title=task.corpus.titles.iloc[places[places >= 0]].to_numpy())
        return entities(task, table, _ITEM_LENGTH, pictured)

    def _labels(self, task: Task, ids: pd.Index) -> str | None:
        """An id shows only where it is surely an image's: a bare id may be a user's."""
        queries = task.queries
        if self._show_ids or (queries.has("image") and not queries.has("user")):
            texts = headings(queries.table.loc[ids], _LABEL_LENGTH)
            labels = [f"{i}: {text}" if text else i for i, text in zip(ids, texts, strict=True)]
        elif queries.has("text"):
            labels = headings(queries.table.loc[ids], _LABEL_LENGTH)
        else:
            return None
        return pack(json.dumps(labels).encode())


def merged_previews(previews: Sequence[Preview]) -> Preview:
    """Of two descriptions of a thing, the one with a picture stays."""
    merged = Preview(labels=None, min_grade=None, examples={}, items={}, findings={})
    for preview in previews:
        merged["labels"] = merged["labels"] or preview["labels"]
        merged["min_grade"] = merged["min_grade"] or preview["min_grade"]
        known: Any
        for known, more in ((merged[key], preview[key]) for key in ("examples", "items")):
            known |= {key: new for key, new in more.items() if new["image"] or key not in known}
        for system, new in preview["findings"].items():
            old = merged["findings"].get(system, new)
            lists, ranks = old["lists"] | new["lists"], old["ranks"] | new["ranks"]
            merged["findings"][system] = Findings(lists=lists, ranks=ranks, cutoff=new["cutoff"])
    return merged


def largest(gains: Array, count: int) -> list[int]:
    """The rows of the largest positive gains, the first of equal ones first."""
    rows = np.flatnonzero(gains > 0)
    # Stored values are single precision, and the page must find the same rows in them.
    sizes = gains[rows].astype(np.float32).round(5)
    if len(rows) > count:
        keep = sizes >= np.partition(sizes, -count)[-count]
        rows, sizes = rows[keep], sizes[keep]
    return list(rows[np.argsort(-sizes, kind="stable")[:count]].tolist())


def _extremes(result: Result, other: Result, listed: Array) -> list[int]:
    """Of equal gains, those that already have lists are taken."""
    metric = next((name for name in result.per_query if name in other.per_query), None)
    if metric is None or len(result.per_query) != len(other.per_query):
        return []
    order = np.argsort(~listed, kind="stable")
    gains = (result.per_query[metric].to_numpy() - other.per_query[metric].to_numpy())[order]
    return list(order[largest(gains, LARGEST) + largest(-gains, LARGEST)].tolist())
