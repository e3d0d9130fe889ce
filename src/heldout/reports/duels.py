"""The data behind "side by side": any two systems, query by query."""

import json
from dataclasses import asdict
from itertools import combinations
from typing import Any

import numpy as np

from heldout.arrays import Array
from heldout.reports.boards import Board
from heldout.reports.schema import unpack, unpack_values

_LARGEST_SHOWN = 8


def pair_data(board: Board, *, with_queries: bool) -> dict[str, Any]:
    """For each pair of leaderboard places, as "0,1": the test, and the largest wins and losses."""
    comparison = board.comparison(board.metric)
    if comparison is None:
        return {"pairs": {}, "labels": {}}
    places = {result["system"]: place for place, result in enumerate(board.results)}
    pairs, rows = {}, set()
    for a, b in combinations(comparison.systems, 2):
        paired = comparison.paired(a, b)
        found = {key: _short(value) for key, value in asdict(paired.difference()).items()}
        pair = found | {"p": _short(comparison.p_value(a, b))}
        for key, gains in (("won", paired.gains), ("lost", -paired.gains)):
            largest = _largest(gains) if with_queries else []
            pair[key] = [[n, _short(paired.first[n]), _short(paired.second[n])] for n in largest]
            rows.update(largest)
        pairs[f"{places[a]},{places[b]}"] = pair
    preview = board.task["preview"]
    if not preview or not preview["labels"]:
        return {"pairs": pairs, "labels": {}}
    labels = json.loads(unpack(preview["labels"]))
    rows.update(int(row) for result in board.results for row in result["top"])
    return {
        "pairs": pairs,
        "labels": {row: labels[row] for row in sorted(rows)},
    }


def example_data(board: Board, budget: int) -> dict[str, Any]:
    """The example queries with each system's top list: as many as fit in `budget` bytes."""
    preview = board.task["preview"]
    listed = {row for result in board.results for row in result["top"]}
    # Every listed query has a preview, unless it was passed over to save thumbnails.
    rows = sorted(listed & preview["examples"].keys() if preview else listed, key=int)
    values = [
        unpack_values(result["values"][board.metric]) if board.metric in result["values"] else None
        for result in board.results
    ]
    while (size := len(json.dumps(data := _examples(board, rows, values)))) > budget and rows:
        kept = np.linspace(0, len(rows) - 1, int(0.95 * len(rows) * budget / size))
        rows = [rows[int(place)] for place in kept]
    return data


def _examples(board: Board, rows: list[str], values: list[Array | None]) -> dict[str, Any]:
    preview = board.task["preview"]
    places: dict[str, int] = {}

    def place(item: str) -> int:
        return places.setdefault(item, len(places))

    examples = []
    for row in rows:
        example: dict[str, Any] = {"row": int(row)}
        if preview:
            given = preview["examples"][row]
            example |= given | {
                "history": [[place(item), rating] for item, rating in given["history"]],
                "relevant": list(map(place, given["relevant"])),
            }
        tops = [result["top"].get(row) for result in board.results]
        example["lists"] = [top and [place(item) for item, _ in top] for top in tops]
        example["grades"] = {
            place(item): grade for top in tops for item, grade in top or () if grade is not None
        }
        example["values"] = [None if v is None else _short(v[int(row)]) for v in values]
        examples.append(example)
    known = preview["items"] if preview else {}
    return {
        "examples": examples,
        "minGrade": preview and preview["min_grade"],
        "titles": [(item in known and known[item]["text"]) or item for item in places],
        "images": {
            n: known[i]["image"] for i, n in places.items() if i in known and known[i]["image"]
        },
    }


def _largest(gains: Array) -> list[int]:
    rows = np.flatnonzero(gains > 0)
    if len(rows) > _LARGEST_SHOWN:
        rows = rows[gains[rows] >= np.partition(gains[rows], -_LARGEST_SHOWN)[-_LARGEST_SHOWN]]
    return list(rows[np.argsort(-gains[rows], kind="stable")[:_LARGEST_SHOWN]].tolist())


def _short(number: float) -> float | None:
    if isinstance(number, int):
        return number
    return float(f"{number:.5g}") if np.isfinite(number) else None
