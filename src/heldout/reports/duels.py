"""The data behind "side by side": any two systems, query by query."""

import json
from dataclasses import asdict
from itertools import combinations
from typing import Any

import numpy as np

from heldout.helpers.arrays import Array
from heldout.reports.boards import Board
from heldout.results.stored import unpack, unpack_values

_LARGEST_SHOWN = 8


def duel_data(board: Board, budget: int) -> dict[str, Any]:
    """The pairs' tests, as many examples as fit in `budget` bytes, and their queries' labels."""
    pairs, examples, preview = (
        _pairs(board),
        _fitting_examples(board, budget),
        board.task["preview"],
    )
    rows = {row for pair in pairs.values() for row, _, _ in pair["won"] + pair["lost"]}
    rows.update(example["row"] for example in examples["examples"])
    labels = json.loads(unpack(preview["labels"])) if preview and preview["labels"] else None
    named = {row: labels[row] for row in sorted(rows)} if labels else {}
    return {"pairs": pairs, "labels": named, **examples}


def _pairs(board: Board) -> dict[str, dict[str, Any]]:
    """For each pair of leaderboard places, as "0,1": the test, and the largest wins and losses."""
    comparison = board.comparison(board.metric)
    if comparison is None:
        return {}
    places = {result["system"]: place for place, result in enumerate(board.results)}
    pairs = {}
    for a, b in combinations(comparison.systems, 2):
        paired = comparison.paired(a, b)
        found = asdict(paired.difference()) | {"p": comparison.p_value(a, b)}
        pair: dict[str, Any] = {key: _short(value) for key, value in found.items()}
        for key, gains in (("won", paired.gains), ("lost", -paired.gains)):
            largest = _largest(gains) if board.task["preview"] else []
            pair[key] = [[n, _short(paired.first[n]), _short(paired.second[n])] for n in largest]
        pairs[f"{places[a]},{places[b]}"] = pair
    return pairs


def _fitting_examples(board: Board, budget: int) -> dict[str, Any]:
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
