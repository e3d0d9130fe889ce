"""The queries that a page can open, with each system's and each reference's side of them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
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

    def data(self, budget: float) -> dict[str, Any]:
        """The queries that must open, and as many others as fit in `budget` bytes."""
        rows, needed = self._rows
        while (size := size_of(data := self._data(rows))) > budget and len(rows) > needed:
            rows = rows[: max(needed, int(0.95 * len(rows) * budget / size))]
        return data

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

    def _extremes(
        self, rows: Array, pairs: list[tuple[int, int]], columns: list[Any], count: int
    ) -> Iterator[int]:
        for column in map(self._columns.index, columns):
            for a, b in pairs:
                first, second = self._values[a][column], self._values[b][column]
                if first is not None and second is not None and len(first) == len(second):
                    for gains in (second[rows] - first[rows], first[rows] - second[rows]):
                        yield from rows[largest(gains, count)].tolist()

    def _data(self, rows: list[int]) -> dict[str, Any]:
        preview, places = self._preview, dict[str, int]()
        labels = json.loads(unpack(preview["labels"])) if preview and preview["labels"] else None

        def numbered(entries: Any) -> list[Any]:
            return [[places.setdefault(item, len(places)), *rest] for item, *rest in entries]

        examples = []
        for row in sorted(rows):
            example: dict[str, Any] = dict(preview["examples"][str(row)]) if preview else {}
            example["history"] = numbered(example.get("history", ()))
            example["relevant"] = [n for (n,) in numbered(zip(example.get("relevant", ())))]
            if labels and not example["text"].startswith(labels[row].removesuffix("…")):
                example["label"] = labels[row]
            example["slices"] = [n for n, mask in enumerate(self._members.values()) if mask[row]]
            example["sides"], example["grades"] = [], {}
            for side, columns in zip(self._sides, self._values, strict=True):
                listed, ranks = side.listed(str(row)), side.ranks(str(row))
                hits = numbered(listed or ())
                example["grades"] |= {n: grade for n, grade in hits if grade is not None}
                values = [None if each is None else short(each[row]) for each in columns]
                items = None if listed is None else [n for n, _ in hits]
                example["sides"].append([values, items, ranks and numbered(ranks)])
            examples.append({"row": row} | {key: value for key, value in example.items() if value})
        known = preview["items"] if preview else {}
        items_shown = [known.get(item, Entity(text="", image=None)) for item in places]
        return {
            "examples": examples,
            "columns": self._columns,
            "sliceNames": list(self._members),
            "cutoffs": [next((f["cutoff"] for f in s.findings), None) for s in self._sides],
            "minGrade": preview and preview["min_grade"],
            "titles": [e["text"] or item for e, item in zip(items_shown, places, strict=True)],
            "passages": {n: e["passage"] for n, e in enumerate(items_shown) if "passage" in e},
            "images": {n: e["image"] for n, e in enumerate(items_shown) if e["image"]},
        }

    def _findings(self, result: ResultRecord, name: str) -> list[Findings]:
        previews: list[Preview | None] = [result["gate"]["preview"] if result["gate"] else None]
        previews.append(self._board.task["preview"])
        return [p["findings"][name] for p in previews if p and name in p["findings"]]

    def _has_own_values(self, part: str | None) -> bool:
        return any(r["slices"][part]["values"] for r in self._board.results if part in r["slices"])


def size_of(data: dict[str, Any]) -> int:
    """Pictures do not count, since there is a limit to them already."""
    examples = [example | {"image": None} for example in data["examples"]]
    return len(json.dumps(data | {"images": None, "examples": examples}, separators=(",", ":")))


def short(number: float | None, digits: int = 4) -> float | None:
    if number is None or not np.isfinite(number):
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
