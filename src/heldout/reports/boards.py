"""A task's leaderboard, worked out once for the terminal, the page and every export."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

from heldout.errors import plural
from heldout.metrics import Metric
from heldout.reports.falls import Reading, change_text, falls_of, readings_of
from heldout.reports.glossary import STOCK_SLICES
from heldout.reports.schema import ResultRecord, RunRecord, TaskRecord
from heldout.results.comparison import Comparison, compare
from heldout.results.result import Result
from heldout.results.stored import StoredResult, load_metric, load_result


@dataclass(frozen=True)
class Cell:
    value: float
    interval: tuple[float, float] | None
    baseline: float | None
    best: bool
    #: Whether it cannot be told apart from the best.
    tied: bool
    lower_is_better: bool
    #: The depth of the lists, if they were cut and the metric is not.
    depth: int | None
    #: The gate's check of it, if there was one.
    reading: Reading | None

    @property
    def change(self) -> str:
        """Since the reference, such as `+1.2%`. Empty if there is none to speak of."""
        return "" if self.baseline is None else change_text(self.baseline, self.value)


class Board:
    def __init__(self, name: str, task: TaskRecord, results: list[ResultRecord]) -> None:
        self.name, self.task = name, task
        used = Counter(metric for result in results for metric in result["metrics"])
        #: The metrics that most systems have come first, and the first of all is the headline.
        self.metrics = [metric for metric, _ in used.most_common()]
        self.metric = self.metrics[0] if used else ""
        self.definitions: dict[str, Metric] = {
            name: load_metric(name, stored)
            for result in results
            for name, stored in result["definitions"].items()
        }
        self.measurements = list(dict.fromkeys(m for r in results for m in r["measurements"]))
        #: The number of queries in each slice.
        self.slices = {name: s["n_queries"] for r in results for name, s in r["slices"].items()}
        #: Best first.
        self.results = sorted(results, key=lambda result: badness(result, self.metric))
        #: For a sampled task, the board of the same task over the full catalogue.
        self.full: Board | None = None
        self._comparisons: dict[Any, Comparison | None] = {}

    @cached_property
    def loaded(self) -> dict[str, Result]:
        return {record["system"]: self.load(record) for record in self.results}

    def load(self, record: StoredResult) -> Result:
        """Without its lists."""
        return load_result({**record, "top": None, "chunks": None}, self.task)

    def tested(self, metric: str) -> set[str]:
        """The systems that have a value for every query."""
        whole = (r for r in self.results if r["n_queries"] == self.task["n_queries"])
        return {result["system"] for result in whole if metric in result["values"]}

    def comparison(self, metric: str, *others: "Board") -> Comparison | None:
        """The tests among the systems with per-query values here and on the `others`, if two do."""
        if (key := (metric, *others)) not in self._comparisons:
            shared = sorted(tested_on([self, *others], metric))
            results = [board.loaded[name] for name in shared for board in (self, *others)]
            self._comparisons[key] = compare(results, metric) if len(shared) > 1 else None
        return self._comparisons[key]

    def cell(self, result: ResultRecord, metric: str) -> Cell | None:
        if metric not in result["metrics"]:
            return None
        leader = min(self.results, key=lambda other: badness(other, metric))
        best = result["metrics"][metric] == leader["metrics"][metric]
        return Cell(
            value=result["metrics"][metric],
            interval=result["intervals"].get(metric),
            baseline=result["gate"]["baseline"].get(metric) if result["gate"] else None,
            best=best and len(self.results) > 1,
            tied=not best and result["system"] in self._rivals(leader, metric),
            lower_is_better=self.definitions[metric].lower_is_better,
            depth=None if self.definitions[metric].k else result["depth"],
            reading=self.reading(result, metric),
        )

    def reading(self, result: ResultRecord, metric: str, part: str | None = None) -> Reading | None:
        """The gravest check of the metric, on the whole task or on a slice."""
        return self._readings.get((result["system"], metric, part))

    @cached_property
    def _readings(self) -> dict[tuple[str, str, str | None], Reading]:
        return {
            (result["system"], each.check["metric"], each.check["slice"]): each
            for result in self.results
            for each in reversed(readings_of(result))
        }

    def letters(self, result: ResultRecord) -> str:
        """Systems that share a letter cannot be told apart on the headline metric."""
        comparison = self.comparison(self.metric)
        return comparison.letters.get(result["system"], "") if comparison else ""

    def rank(self, result: ResultRecord) -> int:
        own = badness(result, self.metric)
        return 1 + sum(badness(other, self.metric) < own for other in self.results)

    @cached_property
    def span(self) -> tuple[float, float]:
        """The range that holds every system's headline metric with its interval."""
        ends = [end for r in self.results for end in r["intervals"].get(self.metric, ())]
        ends += [r["metrics"][self.metric] for r in self.results if self.metric in r["metrics"]]
        return min(ends, default=0), max(ends, default=0)

    @property
    def size(self) -> str:
        counts = {"query": self.task["n_queries"], "item": self.task["n_items"]}
        return ", ".join(plural(count, noun) for noun, count in counts.items() if count)

    @cached_property
    def verdict(self) -> tuple[str, str]:
        """The leading system, and the rest of a sentence on how sure its lead is."""
        leader, *others = (
            r for r in self.results if self.metric in r["metrics"] or not self.metric
        )
        if not self.metric:
            return leader["system"], "has no score."
        score = f"{self.metric} {leader['metrics'][self.metric]:.4f}"
        if not others:
            return leader["system"], f"scores {score}."
        if self.rank(others[0]) == 1:
            return leader["system"], f"shares first place with {others[0]['system']} at {score}."
        comparison = self.comparison(self.metric)
        if comparison and (
            len(comparison.systems) > len(others) or self._rivals(leader, self.metric)
        ):
            return lead_of(comparison, self.metric)
        return leader["system"], f"leads with {score}. Without per-query values, it is untested."

    @cached_property
    def split_verdicts(self) -> list[str]:
        """The figures that the verdict may hide, such as those of returning and of new users."""
        if comparison := self.comparison(self.metric):
            return split_verdicts(comparison)
        leader = self.results[0]
        parts = (
            (n, leader["slices"].get(n)) for n in self.task["details"].get("verdict_slices", ())
        )
        return [
            f"On {name}, it scores {self.metric} {part['metrics'][self.metric]:.4f}."
            for name, part in parts
            if part and self.metric in part["metrics"]
        ]

    @cached_property
    def fallen(self) -> list[ResultRecord]:
        """The results with a fall, failed or accepted, the gravest first."""
        return sorted(filter(falls_of, self.results), key=lambda r: falls_of(r)[0].gravity)

    @property
    def window(self) -> dict[str, Any]:
        """For a rolling window, its `series`, `index`, `start` and `until`."""
        window = self.task["details"].get("window")
        return window if isinstance(window, dict) and {"series", "index"} <= set(window) else {}

    @property
    def window_start(self) -> str:
        return str(self.window.get("start", self.window["index"])).removesuffix("T00:00:00")[:16]

    @property
    def slice_definitions(self) -> dict[str, str]:
        """A user's own "head" may mean anything, so only a split's slices get the stock words."""
        stock = STOCK_SLICES if self.task["personal"] and self.task["protocol"] else {}
        known = self.task["details"].get("slice_definitions") or stock
        return {name: known[name] for name in self.slices if name in known}

    @cached_property
    def detectable(self) -> float | None:
        """The smallest difference that the queries can show, typically, between close systems."""
        comparison = self.comparison(self.metric)
        if not comparison:
            return None
        neighbours = zip(comparison.systems, comparison.systems[1:], strict=False)
        sizes = [comparison.paired(*pair).detectable for pair in neighbours]
        sizes = [size for size in sizes if 0 < size < float("inf")]
        return median(sizes) if sizes else None

    @property
    def notices(self) -> list[tuple[str, str]]:
        """(system, notice), where the system is empty for a notice that every result has."""
        shared = [
            n for n in self.results[0]["notices"] if all(n in r["notices"] for r in self.results)
        ]
        own = [(r["system"], n) for r in self.results for n in r["notices"] if n not in shared]
        return [("", notice) for notice in shared] + own

    def _rivals(self, leader: ResultRecord, metric: str) -> list[str]:
        comparison = self.comparison(metric)
        if not comparison or leader["system"] not in comparison.systems:
            return []
        others = (name for name in comparison.systems if name != leader["system"])
        return [n for n in others if comparison.p_value(leader["system"], n) > comparison.alpha]


def tested_on(boards: list[Board], metric: str) -> set[str]:
    return set.intersection(*(board.tested(metric) for board in boards))


def badness(result: ResultRecord, metric: str) -> float:
    """A sort key that puts the best first, and a result without the metric last."""
    if metric not in result["metrics"]:
        return float("inf")
    return result["metrics"][metric] * (
        1 if result["definitions"][metric]["lower_is_better"] else -1
    )


def boards_of(run: RunRecord) -> list[Board]:
    """A board per task, by name, with each sampled task after its full one."""
    results: dict[str, list[ResultRecord]] = {}
    for result in run["results"]:
        results.setdefault(result["task"], []).append(result)
    boards = {name: Board(name, run["tasks"][name], found) for name, found in results.items()}
    for board in boards.values():
        board.full = boards.get(board.task["full"] or "")
    return sorted(
        boards.values(), key=lambda b: ((b.task["full"] or b.name).lower(), bool(b.full), b.name)
    )


def lead_of(comparison: Comparison, measure: str) -> tuple[str, str]:
    """The leading system, and the rest of a sentence on how sure its lead is."""
    (leader, *others), rivals = comparison.systems, comparison.best[1:]
    score = f"{measure} {comparison.table['value'].iloc[0]:.4f}"
    if rivals:
        named = " or ".join(rivals) if len(rivals) < 3 else f"{len(rivals)} other systems"
        return leader, f"leads with {score}, but cannot be told apart from {named}."
    field = others[0] if len(others) == 1 else "every other system"
    return leader, f"is best with {score}, significantly ahead of {field}."


def split_verdicts(comparison: Comparison) -> list[str]:
    leads = {name: lead_of(part, part.metric) for name, part in comparison.slices.items()}
    return [
        *(f"On {name}, {' '.join(lead)}" for name, lead in leads.items()),
        *comparison.disagreements,
    ]
