"""A task's leaderboard, worked out once for the terminal, the page and every export."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from statistics import median

from heldout.errors import plural
from heldout.metrics import Metric
from heldout.reports.schema import ResultRecord, RunRecord, TaskRecord
from heldout.results.comparison import Comparison, compare
from heldout.results.result import Result
from heldout.results.stored import load_metric, load_result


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

    @property
    def change(self) -> str:
        """Since the baseline, such as `+1.2%`. Empty if there is none to speak of."""
        if self.baseline is None or abs(self.value - self.baseline) <= 5e-4 * abs(self.baseline):
            return ""
        if not self.baseline:
            return f"{self.value:+.4f}"
        return f"{(self.value - self.baseline) / abs(self.baseline):+.1%}"

    @property
    def improved(self) -> bool:
        return self.baseline is not None and (self.value < self.baseline) == self.lower_is_better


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
        self._comparisons: dict[str, Comparison | None] = {}

    @cached_property
    def loaded(self) -> dict[str, Result]:
        """Each system's result."""
        return {record["system"]: load_result(record, self.task) for record in self.results}

    def comparison(self, metric: str) -> Comparison | None:
        """The tests among the systems that have per-query values, if two do."""
        if metric not in self._comparisons:
            results = [
                self.loaded[record["system"]]
                for record in self.results
                if metric in record["values"] and record["n_queries"] == self.task["n_queries"]
            ]
            self._comparisons[metric] = compare(results, metric) if len(results) > 1 else None
        return self._comparisons[metric]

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
        )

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
        if rivals := self._rivals(leader, self.metric):
            named = " or ".join(rivals) if len(rivals) < 3 else f"{len(rivals)} other systems"
            return leader["system"], f"leads with {score}, but cannot be told apart from {named}."
        comparison = self.comparison(self.metric)
        if not comparison or len(comparison.systems) <= len(others):
            return leader[
                "system"
            ], f"leads with {score}. Without per-query values, it is untested."
        field = others[0]["system"] if len(others) == 1 else "every other system"
        return leader["system"], f"is best with {score}, significantly ahead of {field}."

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

    def swaps(self, metric: str) -> list[tuple[str, str]]:
        """The pairs in which sampling puts the first ahead, and the full catalogue the second."""
        places = [
            {r["system"]: badness(r, metric) for r in board.results if metric in r["metrics"]}
            for board in (self, self.full or self)
        ]
        sampled, full = places
        shared = sorted(sampled.keys() & full.keys(), key=lambda name: (sampled[name], name))
        pairs = combinations(shared, 2)
        return [(a, b) for a, b in pairs if sampled[a] < sampled[b] and full[a] > full[b]]

    @cached_property
    def sampling_note(self) -> str:
        """For a sampled task, a warning that says whether sampling changed the order."""
        if not self.task["full"]:
            return ""
        note = "Sampled negatives: these scores are not comparable with full-catalogue ones."
        for metric in self.metrics:
            # Near 1, as recall@100 is among 100 negatives, the order of systems is noise.
            lowest = min(r["metrics"][metric] for r in self.results if metric in r["metrics"])
            if lowest < 0.95 and (swaps := self.swaps(metric)):
                ahead, behind = swaps[0]
                return (
                    f"{note} Sampling changes the order of {plural(len(swaps), 'pair')} by "
                    f"{metric}: it puts {ahead} ahead of {behind}, and the full catalogue does not."
                )
        return note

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
