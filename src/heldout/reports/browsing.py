"""The queries that a page can open, with each system's and each reference's side of them."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice
from typing import Any

import numpy as np

from heldout.helpers.arrays import Array
from heldout.reports.boards import Board
from heldout.reports.falls import falls_of
from heldout.reports.previews import LARGEST, largest, merged_previews
from heldout.reports.schema import Entity, Findings, Preview, ResultRecord
from heldout.results.stored import StoredResult, unpack, unpack_members, unpack_values

_WORST_SHOWN = 10


@dataclass
class Side:
    """A result or a reference, with all that was found of its queries. Earlier findings win."""

    record: StoredResult
    findings: list[Findings]
    #: The same system's own result, if it is a reference that the run has.
    twin: StoredResult | None = None

    def listed(self, row: str) -> list[Any] | None:
        tops = [record["top"] for record in (self.record, self.twin) if record]
        return _first(row, [*(found["lists"] for found in self.findings), *tops])

    def ranks(self, row: str) -> list[Any] | None:
        return _first(row, [found["ranks"] for found in self.findings])

    def values(self, metric: str, part: str | None, members: Array | None) -> Array | None:
        """A value for each of the task's queries, with NaN outside a slice."""
        scores = self.record["slices"].get(part) if part else self.record
        if not scores or metric not in scores["values"]:
            return None
        values = unpack_values(scores["values"][metric])
        if members is None:
            return values
        spread = np.full(len(members), np.nan)
        spread[members] = values
        return spread


class Browser:
    """The sides are the board's systems in order, then the references that differ from them."""

    def __init__(self, board: Board) -> None:
        self._board, gates = board, [r["gate"] for r in board.results if r["gate"]]
        previews = [p for p in (board.task["preview"], *(g["preview"] for g in gates)) if p]
        self._preview = merged_previews(previews) if previews else None
        self._members = {
            name: unpack_members(part["members"], result["n_queries"])
            for result in board.results
            for name, part in result["slices"].items()
            if part["members"]
        }
        self._sides = [Side(r, self._findings(r, r["system"])) for r in board.results]
        #: By system and reference, the reference's place among the sides.
        self.references: dict[tuple[str, str], int] = {}
        systems = {result["system"]: result for result in board.results}
        for result in board.results:
            for name, other in result["gate"]["references"].items() if result["gate"] else ():
                if _differ(result, other):
                    self.references[result["system"], name] = len(self._sides)
                    self._sides.append(Side(other, self._findings(result, name), systems.get(name)))
        gated = (c for g in gates for c in g["checks"] if c["slice"] in self._members)
        own = {(c["metric"], c["slice"]): None for c in gated if self._has_own_values(c["slice"])}
        tested = [m for m in board.metrics if any(m in r["values"] for r in board.results)]
        self._columns = [*((metric, None) for metric in tested), *own]

    @property
    def appetite(self) -> int:
        """Roughly in proportion to the room that all its queries would take."""
        return len(self._rows[0]) * len(self._sides)

    def data(self, budget: float) -> tuple[dict[str, Any], int]:
        """The queries that must open, others while `budget` bytes last, and the bytes used.

        Pictures do not count, since there is a limit to them already.
        """
        (rows, needed), preview = self._rows, self._preview
        known, size = preview["items"] if preview else {}, 0
        places: dict[str, int] = {}
        examples: list[dict[str, Any]] = []
        items: list[Entity] = []
        while len(examples) < len(rows) and (len(examples) < needed or size < budget):
            examples.append(self._example(rows[len(examples)], places))
            newest = list(islice(reversed(places), len(places) - len(items)))[::-1]
            new = [known.get(item) or Entity(text="", image=None) for item in newest]
            new = [{**e, "text": e["text"] or item} for e, item in zip(new, newest, strict=True)]
            texts = [[entity["text"], entity.get("passage")] for entity in new]
            size += len(json.dumps([examples[-1] | {"image": 0}, texts], separators=(",", ":")))
            items += new
        return {
            "examples": sorted(examples, key=lambda example: example["row"]),
            "columns": self._columns,
            "sliceNames": list(self._members),
            "cutoffs": [next((f["cutoff"] for f in s.findings), None) for s in self._sides],
            "minGrade": preview and preview["min_grade"],
            "titles": [item["text"] for item in items],
            "passages": {n: item["passage"] for n, item in enumerate(items) if "passage" in item},
            "images": {n: item["image"] for n, item in enumerate(items) if item["image"]},
        }, size

    @cached_property
    def _labels(self) -> list[str] | None:
        packed = self._preview and self._preview["labels"]
        return json.loads(unpack(packed)) if packed else None

    @cached_property
    def _values(self) -> list[list[Array | None]]:
        return [
            [side.values(m, part, self._members.get(part or "")) for m, part in self._columns]
            for side in self._sides
        ]

    @cached_property
    def _rows(self) -> tuple[list[int], int]:
        """The described queries, the most telling first, and how many of them must be kept."""
        board = self._board
        lists = (self._preview["examples"],) if self._preview else (r["top"] for r in board.results)
        rows = np.array(sorted({int(row) for listed in lists for row in listed}), int)
        if not len(rows):
            return [], 0
        places = {result["system"]: n for n, result in enumerate(board.results)}
        pairs = list(combinations(places.values(), 2))
        needed = list(self._extremes(rows, pairs, self._columns[:1], LARGEST))
        others: list[int] = []
        for fall in (fall for result in board.fallen for fall in falls_of(result)):
            system, metric, part = fall.result["system"], fall.check["metric"], fall.check["slice"]
            if (side := self.references.get((system, fall.check["against"]))) is not None:
                among = rows[self._members[part][rows]] if part in self._members else rows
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
        masks = []
        for side in self._sides[: len(self._board.results)]:
            found: list[Any] = [side.record["top"], *(each["ranks"] for each in side.findings)]
            rows = [int(row) for rows in found for row in rows]
            masks.append(np.full(self._board.task["n_queries"], not rows))
            masks[-1][rows] = True
        return [*masks, np.ones(self._board.task["n_queries"], bool)]

    def _extremes(
        self, rows: Array, pairs: list[tuple[int, int]], columns: list[Any], count: int
    ) -> Iterator[int]:
        for column in map(self._columns.index, columns):
            for a, b in pairs:
                first, second = self._values[a][column], self._values[b][column]
                if first is not None and second is not None and len(first) == len(second):
                    # Against a reference, a query opens with the system's side alone.
                    among = rows[(self._opens[a] & self._opens[min(b, len(self._opens) - 1)])[rows]]
                    for gains in (second[among] - first[among], first[among] - second[among]):
                        yield from among[largest(gains, count)].tolist()

    def _example(self, row: int, places: dict[str, int]) -> dict[str, Any]:
        """Its items go by their number in `places`, to which new ones are added."""

        def number(item: str) -> int:
            return places.setdefault(item, len(places))

        example: dict[str, Any] = dict(self._preview["examples"][str(row)]) if self._preview else {}
        example["history"] = [(number(item), rating) for item, rating in example.get("history", ())]
        example["relevant"] = list(map(number, example.get("relevant", ())))
        if self._labels and not example["text"].startswith(self._labels[row].removesuffix("…")):
            example["label"] = self._labels[row]
        example["slices"] = [n for n, mask in enumerate(self._members.values()) if mask[row]]
        example["sides"], example["grades"] = [], {}
        for side, columns in zip(self._sides, self._values, strict=True):
            listed, ranks = side.listed(str(row)), side.ranks(str(row))
            example["grades"] |= {
                number(i): grade for i, grade in listed or () if grade is not None
            }
            values = [None if each is None else short(each[row]) for each in columns]
            items = listed and [number(item) for item, _ in listed]
            ranks = ranks and [(number(item), first, last) for item, first, last in ranks]
            example["sides"].append([values, items, ranks])
        return {"row": row} | {key: value for key, value in example.items() if value}

    def _findings(self, result: ResultRecord, name: str) -> list[Findings]:
        previews: list[Preview | None] = [result["gate"]["preview"] if result["gate"] else None]
        previews.append(self._board.task["preview"])
        return [p["findings"][name] for p in previews if p and name in p["findings"]]

    def _has_own_values(self, part: str | None) -> bool:
        return any(r["slices"][part]["values"] for r in self._board.results if part in r["slices"])


def short(number: float | None, digits: int = 4) -> float | None:
    if number is None or not math.isfinite(number):
        return None
    return int(number) if number == int(number) else float(f"{number:.{digits}g}")


def _first(row: str, sources: list[dict[str, list[Any]]]) -> list[Any] | None:
    return next((source[row] for source in sources if row in source), None)


def _differ(result: StoredResult, other: StoredResult) -> bool:
    pairs = [
        (unpack_values(result["values"][m]), unpack_values(packed))
        for m, packed in other["values"].items()
        if m in result["values"]
    ]
    return any(len(a) == len(b) and not np.allclose(a, b, atol=1e-7) for a, b in pairs)
