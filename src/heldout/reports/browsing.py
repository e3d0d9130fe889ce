"""The queries that a page can open, with each system's and each reference's side of them."""

import json
import math
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations, islice, zip_longest
from typing import Any

import numpy as np

from heldout.helpers.arrays import Array
from heldout.reports.boards import Board
from heldout.reports.falls import falls_of
from heldout.reports.previews import LARGEST, largest, merged_previews
from heldout.reports.schema import Entity, Findings, Preview
from heldout.results.lists import Lists, ListsByRow
from heldout.results.result import Result
from heldout.results.stored import StoredResult

_WORST_SHOWN = 10


class Side:
    """A result or a reference, with all that was found of its queries. Later lists win."""

    def __init__(self, result: Result, tops: list[Lists | None], findings: list[Findings]) -> None:
        self.result, self.cutoff = result, findings[-1]["cutoff"] if findings else None
        self.lists = ListsByRow([*filter(None, tops), *(found["lists"] for found in findings)])
        self.ranks = ListsByRow([found["ranks"] for found in findings])

    def values(self, metric: str, part: str | None, rows: Array) -> Array | None:
        """The values of these rows, with NaN outside a slice."""
        scores = self.result.parts.get(part) if part else self.result
        if scores is None or metric not in scores.per_query:
            return None
        return np.asarray(scores.per_query[metric].reindex(rows).to_numpy())


class Browser:
    """The sides are the board's systems in order, then the references that differ from them."""

    def __init__(self, board: Board) -> None:
        self._board, gates = board, [r["gate"] for r in board.results if r["gate"]]
        previews = [p for p in (board.task["preview"], *(g["preview"] for g in gates)) if p]
        descriptions: Iterator[Preview] = ({**p, "findings": {}} for p in previews)
        self._preview = merged_previews(descriptions) if previews else None
        self._sides = [
            Side(
                board.loaded[r["system"]], [r["top"]], _findings(r["system"], board.task, r["gate"])
            )
            for r in board.results
        ]
        #: By system and reference, the reference's place among the sides.
        self.references: dict[tuple[str, str], int] = {}
        for result in board.results:
            for name, other in result["gate"]["references"].items() if result["gate"] else ():
                self.references[result["system"], name] = len(self._sides)
                self._sides.append(self._reference(name, other, result["gate"]))
        self._members = {
            name: flags.to_numpy()
            for result in board.loaded.values()
            for name, flags in result.slices.items()
        }
        gated = (c for g in gates for c in g["checks"] if c["slice"] in self._members)
        apart = {name for result in board.loaded.values() for name in result.parts}
        own = {(c["metric"], c["slice"]): None for c in gated if c["slice"] in apart}
        tested = [m for m in board.metrics if any(m in r["values"] for r in board.results)]
        self._columns = [*((metric, None) for metric in tested), *own]
        listed = (
            self._preview["examples"]
            if self._preview
            else {n for s in self._sides for n in s.lists}
        )
        #: The rows of the described queries. Elsewhere a query goes by its place among them.
        self._rows = np.array(sorted(map(int, listed)), int)
        self._values = [
            [s.values(*column, self._rows) for column in self._columns] for s in self._sides
        ]

    @property
    def appetite(self) -> int:
        """Roughly in proportion to the room that all its queries would take."""
        return len(self._rows) * len(self._sides)

    def data(self, budget: float) -> tuple[dict[str, Any], int]:
        """The queries that must open, others while `budget` bytes last, and the bytes used.

        Pictures do not count, since there is a limit to them already.
        """
        (rows, needed), preview = self._order(), self._preview
        known, size = preview["items"] if preview else {}, 0
        places: dict[str, int] = {}
        examples: list[dict[str, Any]] = []
        items: list[Entity] = []
        while len(examples) < len(rows) and (len(examples) < needed or size < budget):
            examples.append(self._example(rows[len(examples)], places))
            newest = list(islice(reversed(places), len(places) - len(items)))[::-1]
            new = [known.get(item) or Entity(text="") for item in newest]
            new = [{**e, "text": e["text"] or item} for e, item in zip(new, newest, strict=True)]
            texts = [[entity["text"], entity.get("passage")] for entity in new]
            size += len(json.dumps([examples[-1] | {"image": 0}, texts], separators=(",", ":")))
            items += new
        return {
            "examples": sorted(examples, key=lambda example: example["row"]),
            "columns": self._columns,
            "sliceNames": list(self._members),
            "cutoffs": [side.cutoff for side in self._sides],
            "minGrade": preview and preview["min_grade"],
            "titles": [item["text"] for item in items],
            "passages": {n: item["passage"] for n, item in enumerate(items) if "passage" in item},
            "images": {n: item["image"] for n, item in enumerate(items) if "image" in item},
        }, size

    def _reference(self, name: str, record: StoredResult, gate: Any) -> Side:
        """One that is among the run's results has all the lists and ranks of that one."""
        board = self._board
        twins = [r for r in board.results if r["system"] == name and _agree(r, record)]
        result = board.loaded[name] if twins else board.load(record)
        findings = _findings(name, board.task if twins else None, gate)
        return Side(result, [r["top"] for r in (*twins, record)], findings)

    def _order(self) -> tuple[list[int], int]:
        """The described queries, the most telling first, and how many of them must be kept."""
        board, rows = self._board, np.arange(len(self._rows))
        places = {result["system"]: n for n, result in enumerate(board.results)}
        pairs = list(combinations(places.values(), 2))
        needed = list(self._extremes(rows, pairs, self._columns[:1], LARGEST))
        others: list[int] = []
        for fall in (fall for result in board.fallen for fall in falls_of(result)):
            system, metric, part = fall.result["system"], fall.check["metric"], fall.check["slice"]
            if (side := self.references.get((system, fall.check["against"]))) is not None:
                among = rows[self._members[part][self._rows]] if part in self._members else rows
                columns = [c for c in ((metric, part), (metric, None)) if c in self._columns][:1]
                needed += self._extremes(among, [(places[system], side)], columns, _WORST_SHOWN)
                others += self._extremes(among, [(places[system], side)], columns, len(rows))
        pairs += [(places[system], side) for (system, _), side in self.references.items()]
        others += self._extremes(rows, pairs, self._columns, 2)
        others += np.random.default_rng(0).permutation(rows).tolist()
        return list(dict.fromkeys(needed + others)), max(len(set(needed)), 1)

    @cached_property
    def _opens(self) -> list[Array]:
        """For each system, a mask of the queries with its list or ranks; and then one of all."""
        found = ([*side.lists, *side.ranks] for side in self._sides[: len(self._board.results)])
        return [np.isin(self._rows, rows) | (not rows) for rows in (*found, [])]

    def _extremes(
        self, rows: Array, pairs: list[tuple[int, int]], columns: list[Any], count: int
    ) -> Iterator[int]:
        for column in map(self._columns.index, columns):
            for a, b in pairs:
                first, second = self._values[a][column], self._values[b][column]
                if first is not None and second is not None:
                    # Against a reference, a query opens with the system's side alone.
                    among = rows[(self._opens[a] & self._opens[min(b, len(self._opens) - 1)])[rows]]
                    for gains in (second[among] - first[among], first[among] - second[among]):
                        yield from among[largest(gains, count)].tolist()

    def _example(self, place: int, numbers: dict[str, int]) -> dict[str, Any]:
        """Its items go by their entry in `numbers`, to which new ones are added."""

        def numbered(items: list[str]) -> list[int]:
            return [numbers.setdefault(item, len(numbers)) for item in items]

        row = int(self._rows[place])
        example: dict[str, Any] = dict(self._preview["examples"][str(row)]) if self._preview else {}
        history = numbered(example.get("history", []))
        example["history"] = list(zip_longest(history, example.pop("ratings", [])[: len(history)]))
        example["relevant"] = numbered(example.get("relevant", []))
        if example.get("text", "").startswith(example.get("label", "").removesuffix("…")):
            example.pop("label", None)
        example["slices"] = [n for n, mask in enumerate(self._members.values()) if mask[row]]
        example["sides"], example["grades"] = [], {}
        for side, columns in zip(self._sides, self._values, strict=True):
            listed, ranks = side.lists.get(row), side.ranks.get(row)
            if listed is not None:
                graded = zip(items := numbered(listed[0]), listed[1], strict=True)
                example["grades"] |= {n: grade for n, grade in graded if not math.isnan(grade)}
                listed = items
            if ranks is not None:
                ends = zip(numbered(ranks[0]), *ranks[1:], strict=True)
                ranks = [(item, int(first), int(last)) for item, first, last in ends]
            values = [None if each is None else short(float(each[place])) for each in columns]
            example["sides"].append([values, listed, ranks])
        return {"row": row} | {key: value for key, value in example.items() if value}


def short(number: float | None, digits: int = 4) -> float | None:
    if number is None or not math.isfinite(number):
        return None
    return int(number) if number == int(number) else float(f"{number:.{digits}g}")


def _findings(name: str, *holders: Any) -> list[Findings]:
    """A system's, in the previews of a task and of a gate."""
    previews = (holder["preview"] for holder in holders if holder and holder["preview"])
    return [preview["findings"][name] for preview in previews if name in preview["findings"]]


def _agree(first: StoredResult, second: StoredResult) -> bool:
    return all(second["values"].get(m, packed) == packed for m, packed in first["values"].items())
