"""The private part of a report: the example queries, and what each system did with them."""

import copy
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from heldout.evaluation.evidence import Evidence
from heldout.helpers.arrays import Array
from heldout.reports.entities import count_images, entities
from heldout.reports.examples import examples_of, passages_of, ranks_of
from heldout.reports.schema import Entity, Findings, Preview
from heldout.results.lists import joined_lists, pack_lists
from heldout.results.result import Result
from heldout.results.slicing import rows_of
from heldout.task import Task
from heldout.task.ids import positions_in

#: How many of the largest wins, and of the largest losses, of each pair of systems must open.
LARGEST = 5
_ITEM_LENGTH = 140
_MOST_EMPTY = 5000
# Pictures are slow and large, so of more than this many only some examples get theirs.
_MANY_IMAGES, _PICTURED_EXAMPLES = 500, 20
_NONE = np.zeros(0, int)


class _System(NamedTuple):
    """What is kept of a result. Its task is not, which must be free to go."""

    values: dict[str, Array]
    evidence: Evidence | None
    #: Its own lists, as each entry's row and item; the rows that have one; and its chunks.
    rows: Array
    items: Array
    listed: Array
    chunks: pd.DataFrame


class Previewer:
    """Describes the examples among these queries, each part once, however many systems show it."""

    def __init__(self, task: Task, ids: pd.Index, *, show_ids: bool = False) -> None:
        self._ids, self._show_ids, self._n_images = ids, show_ids, count_images(task)
        #: Each row's position in the task.
        self._positions = positions_in(task.queries.ids, ids)
        self._first = np.argsort(task.queries.shuffle[self._positions])[:_PICTURED_EXAMPLES]
        self._systems: dict[str, _System] = {}
        #: For each row and each item: 1 once it was described, and 2 if with its picture.
        self._queries = np.zeros(len(ids), np.int8)
        self._items = np.zeros(len(task.corpus), np.int8)

    def news(self, task: Task, results: Mapping[str, Result]) -> Preview:
        """What these results need and no earlier one did, with the extremes of each new pair."""
        wanted: dict[str, list[int]] = {}
        for name, result in results.items():
            self._systems.pop(name, None)
            new, wanted[name] = self._system(task, result), self._first.tolist()
            for other, old in self._systems.items():
                wanted[name] += (rows := _extremes(new, old))
                # What it has lists for was described, but for the pictures if they are many.
                if self._n_images > _MANY_IMAGES or not np.isin(rows, old.listed).all():
                    wanted.setdefault(other, []).extend(rows)
            self._systems[name] = new
        return self._preview(task, self._systems, wanted, whole=results)

    def beside(self, task: Task, results: Mapping[str, Result], rows: Sequence[int]) -> Preview:
        """These rows, as far as `news` lacks them. It is not remembered, since it may be dropped.

        A result from another process has only its lists, so all their items are described.
        """
        own = copy.copy(self)
        own._queries, own._items = self._queries.copy(), self._items.copy()
        systems = {name: self._system(task, result) for name, result in results.items()}
        whole = [name for name, system in systems.items() if not system.evidence]
        return own._preview(task, systems, dict.fromkeys(systems, rows), whole)

    def _system(self, task: Task, result: Result) -> _System:
        ids, rows, items, chunks = result.per_query.index, _NONE, _NONE, result.chunks
        if len(top := result.top):
            rows, items = rows_of(ids, top["query_id"]), rows_of(task.corpus.ids, top["item_id"])
        if len(chunks):
            own = rows_of(ids, chunks["query_id"])
            chunks = chunks.assign(row=own, query_id=self._ids[own])
        values = {name: column.to_numpy() for name, column in result.per_query.items()}
        return _System(values, result.origin.evidence, rows, items, np.unique(rows), chunks)

    def _preview(
        self,
        task: Task,
        systems: Mapping[str, _System],
        wanted: Mapping[str, Sequence[int]],
        whole: Container[str],
    ) -> Preview:
        """Each system's `wanted` rows and, of the `whole` ones, all that they have lists for."""
        least = task.min_grade and float(task.min_grade)
        preview = Preview(min_grade=least, examples={}, items={}, findings={})
        # How fully each row is to be described, and the rows and items of the lists.
        needs, rows, items = np.zeros_like(self._queries), [_NONE], [_NONE]
        for name, asked in wanted.items():
            system, shown = systems[name], np.unique(np.array(asked, int))
            needs[shown] = 2
            empty = _NONE
            if name in whole:
                unanswered = system.evidence.unanswered() if system.evidence else _NONE
                empty = np.flatnonzero(np.isin(self._positions, unanswered))[:_MOST_EMPTY]
                shown = np.unique(np.concatenate([shown, system.listed, empty]))
                needs[shown] = np.maximum(needs[shown], 1 + (self._n_images <= _MANY_IMAGES))
            own = np.isin(system.rows, shown)
            found, passages, more = self._findings(task, system, shown, empty)
            preview["findings"][name] = found
            preview["items"] |= passages
            rows += [system.rows[own], more[0]]
            items += [system.items[own], more[1]]
        if len(new := np.flatnonzero(needs > self._queries)):
            self._queries[new], positions = needs[new], self._positions[new]
            examples, places, mentioned = examples_of(
                task, positions, needs[new] == 2, self._n_images, show_ids=self._show_ids
            )
            preview["examples"] = dict(zip(map(str, new.tolist()), examples, strict=True))
            rows, items = [*rows, new[places]], [*items, mentioned]
        fullness = needs[np.concatenate(rows)]
        preview["items"] |= self._new_items(task, np.concatenate(items), fullness)
        return preview

    def _findings(
        self, task: Task, system: _System, shown: Array, empty: Array
    ) -> tuple[Findings, dict[str, Entity], tuple[Array, Array]]:
        """With any passages that its lists name, and the rows and items of its further lists."""
        evidence, rows, items, grades = system.evidence, _NONE, _NONE, _NONE
        ranks, passages = pack_lists(_NONE, _NONE, _NONE, _NONE), dict[str, Entity]()
        if evidence:
            lacking = np.setdiff1d(shown, system.listed)
            top, grades = evidence.lists(task, self._positions[lacking])
            rows, items = lacking[top.query], top.item
            ranks = ranks_of(task, evidence, shown, self._positions[shown])
        lists = pack_lists(rows, task.corpus.ids[items], grades, known=empty)
        if len(system.chunks) and len(chunks := system.chunks[system.chunks["row"].isin(shown)]):
            passages, of_chunks = passages_of(task, chunks)
            lists = joined_lists([lists, of_chunks])
        found = Findings(lists=lists, ranks=ranks, cutoff=evidence.cutoff if evidence else None)
        return found, passages, (rows, items)

    def _new_items(self, task: Task, items: Array, needs: Array) -> dict[str, Entity]:
        lacks = (items >= 0) & (needs > self._items[items])
        if not len(new := np.unique(items[lacks])):
            return {}
        np.maximum.at(self._items, items[lacks], needs[lacks])
        table = task.corpus.shared_tables()[0].iloc[new]
        if task.corpus.titles is not None:
            table = table.assign(title=task.corpus.titles.iloc[new].to_numpy())
        return entities(table, _ITEM_LENGTH, self._items[new] == 2, self._n_images)


def merged_previews(previews: Iterable[Preview]) -> Preview:
    """Of two descriptions of a thing, the one with a picture stays. Of two findings, the later."""
    merged = Preview(min_grade=None, examples={}, items={}, findings={})
    findings: dict[str, list[Findings]] = {}
    for preview in previews:
        merged["min_grade"] = merged["min_grade"] or preview["min_grade"]
        known: Any
        for known, more in ((merged[key], preview[key]) for key in ("examples", "items")):
            known |= {key: new for key, new in more.items() if key not in known or "image" in new}
        for system, found in preview["findings"].items():
            findings.setdefault(system, []).append(found)
    for system, own in findings.items():
        lists, ranks = (joined_lists([found[key] for found in own]) for key in ("lists", "ranks"))
        merged["findings"][system] = Findings(lists=lists, ranks=ranks, cutoff=own[-1]["cutoff"])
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


def _extremes(system: _System, other: _System) -> list[int]:
    """Of equal gains, those that already have lists are taken."""
    metric = next((name for name in system.values if name in other.values), None)
    if metric is None:
        return []
    found, differences = [], system.values[metric] - other.values[metric]
    for gains in (differences, -differences):
        beyond = gains > np.sort(np.append(gains[system.listed], [0] * LARGEST))[-LARGEST]
        beyond[system.listed] = False
        rows = np.append(system.listed, np.flatnonzero(beyond))
        found += rows[largest(gains[rows], LARGEST)].tolist()
    return found
