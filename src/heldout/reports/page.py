"""The report: one HTML file that needs nothing else."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import combinations
from typing import Any

from heldout.metrics import Metric, Needs
from heldout.reports.boards import Board
from heldout.reports.browsing import Browser, short
from heldout.reports.falls import Reading, falls_of, readings_of
from heldout.reports.overall import Group, groups_of
from heldout.reports.overview import overview_of
from heldout.reports.rendering import colours_of, render, short_names
from heldout.reports.sampling import order_note
from heldout.reports.schema import ResultRecord, RunRecord
from heldout.results.stored import Scores

# The example queries get this many bytes of the page, besides their pictures.
_EXAMPLE_BYTES = 2_200_000


def report_page(run: RunRecord, boards: list[Board], *, home: str | None = None) -> str:
    """`home` is the address of the site that the page is part of, if any."""
    metrics = {name: metric for board in boards for name, metric in board.definitions.items()}
    groups = groups_of(boards)
    return render(
        "report.html",
        run=run,
        overview=overview_of(run),
        boards=boards,
        groups=groups,
        short=short_names([board.name for board in boards]),
        definitions={m.measure: _definition(m) for m in metrics.values() if _definition(m)},
        measures={name: metric.measure for name, metric in metrics.items()},
        data=page_data(boards, groups),
        home=home,
    )


def page_data(
    boards: list[Board], groups: list[Group], budget: int = _EXAMPLE_BYTES
) -> dict[str, Any]:
    """What the scripts draw from. Systems are in their leaderboard's order."""
    browsers = list(map(Browser, boards))
    examples: list[dict[str, Any]] = [{} for _ in boards]
    # What small tasks do not use of their share goes to the larger ones.
    claims = list(map(_claim, boards))
    for n in sorted(range(len(boards)), key=lambda n: browsers[n].appetite / claims[n]):
        examples[n], used = browsers[n].data(budget * claims[n] / sum(claims))
        budget, claims[n] = budget - used, 0
    pictures: dict[str, int] = {}
    for data in examples:
        holders = [(data["images"], key) for key in data["images"]]
        for holder, key in holders + [(e, "image") for e in data["examples"] if "image" in e]:
            holder[key] = pictures.setdefault(holder[key], len(pictures))
    return {
        "tasks": [
            _task(board, browser) | data
            for board, browser, data in zip(boards, browsers, examples, strict=True)
        ],
        "series": [
            {
                "metric": group.metric,
                "tasks": [board.name for board in group.boards],
                "starts": [board.window_start for board in group.boards],
            }
            for group in groups
            if group.series
        ],
        "hues": list(colours_of([list(board.loaded) for board in boards]).items()),
        "pictures": list(pictures),
    }


def _claim(board: Board) -> int:
    """A task in which something fell gets most room, and a variant of another task least."""
    return 16 if board.fallen else 1 if board.window or board.full else 4


def _definition(metric: Metric) -> str:
    return f"{metric.definition}{' Lower is better.' * metric.lower_is_better}".strip()


def _task(board: Board, browser: Browser) -> dict[str, Any]:
    full = {r["system"]: r["metrics"] for r in board.full.results} if board.full else {}
    systems = [
        _figures(result)
        | {
            "name": result["system"],
            "rank": board.rank(result),
            "slices": {name: _figures(part) for name, part in result["slices"].items()},
            "curves": {m: [(k, short(v)) for k, v in c] for m, c in result["curves"].items()},
            "seconds": short(sum(result["timings"].values())),
            "seeds": max(map(len, result["seeds"].values()), default=0),
            "full": full.get(result["system"], {}),
            "references": list(_references(result, browser)),
        }
        for result in board.results
    ]
    definitions = board.definitions.items()
    return {
        "name": board.name,
        "metrics": board.metrics,
        "lower": [name for name, metric in definitions if metric.lower_is_better],
        "beyond": [name for name, m in definitions if m.needs & (Needs.TASK | Needs.TABLE)],
        "measures": {name: metric.measure for name, metric in definitions},
        "cuts": {name: metric.k for name, metric in definitions},
        "nouns": ("user", "users") if board.task["personal"] else ("query", "queries"),
        "size": board.task["n_queries"],
        "slices": list(board.slices),
        "expected": (board.task["protocol"].get("sampled") or {"seed": 0}).get("seed") is None,
        "orders": {metric: order_note(board, metric) for metric in board.metrics if board.full},
        "fallen": board.fallen[0]["system"] if board.fallen else None,
        "systems": systems,
        "pairs": {metric: dict(_pairs(board, metric)) for metric in board.metrics},
    }


def _figures(scores: Scores) -> dict[str, Any]:
    intervals = {m: [short(end, 6) for end in ends] for m, ends in scores["intervals"].items()}
    return {
        "metrics": {m: short(v, 8) for m, v in scores["metrics"].items()},
        "intervals": intervals,
    }


def _references(result: ResultRecord, browser: Browser) -> Iterator[dict[str, Any]]:
    """What the result was held to. The gravest check of the gravest reference comes first."""
    readings: dict[str, list[Reading]] = {}
    for reading in readings_of(result):
        readings.setdefault(reading.check["against"], []).append(reading)
    for name, own in readings.items():
        yield {
            "name": name,
            "side": browser.references.get((result["system"], name)),
            "fallen": any(fall.check["against"] == name for fall in falls_of(result)),
            "checks": list(map(_check, own)),
        }


def _check(reading: Reading) -> dict[str, Any]:
    check: Any = reading.check
    kept = ("metric", "slice", "before", "after", "fell", "failed", "intervals", "where")
    found = check["difference"] and {key: short(v) for key, v in check["difference"].items()}
    tone, finding = reading.finding
    words = {"tone": tone, "finding": finding, "why": reading.explanation, "change": reading.change}
    return {key: check[key] for key in kept if check[key] is not None} | words | {"paired": found}


def _pairs(board: Board, metric: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """For pairs of leaderboard places, as "0,1": the test, with an interval on one metric."""
    comparison = board.comparison(metric)
    places = {result["system"]: place for place, result in enumerate(board.results)}
    for a, b in combinations(comparison.systems, 2) if comparison else ():
        assert comparison
        found = {"p": comparison.p_value(a, b)}
        if comparison.tied_by_correction(a, b):
            found["alone"] = comparison.p_value(a, b, corrected=False)
        if metric == board.metric:
            found |= asdict(comparison.difference(a, b))
        yield f"{places[a]},{places[b]}", {key: short(value) for key, value in found.items()}
