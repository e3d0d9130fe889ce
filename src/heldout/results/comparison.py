"""`compare`: which systems differ, on one task or over several, and which cannot be told apart."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import cached_property
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.metrics import Metric
from heldout.results.grid import Grid, grid_of, task_names, units_of
from heldout.results.notebook import as_html, as_text
from heldout.results.result import Result
from heldout.results.stats.intervals import mean_interval
from heldout.results.stats.paired import Difference, Paired
from heldout.results.stats.randomization import PERMUTATIONS, holm


def compare(
    *results: Result | Iterable[Result] | str | Metric,
    metric: str | Metric | None = None,
    alpha: float = 0.05,
    permutations: int = PERMUTATIONS,
    seed: int = 0,
) -> "Comparison":
    """Test every pair of systems: `compare(a, b, "ndcg@10")` or `compare([a, b, c])`.

    The tests are two-sided, paired and Holm-corrected. The metric defaults to the results' first.
    With several tasks, every system must have every task, and each task counts equally.
    """
    listed: list[Any] = []
    for given in results:
        if isinstance(given, str | Metric) and metric is None:
            metric = given
        else:
            many = isinstance(given, Iterable) and not isinstance(given, str)
            listed += given if many else [given]  # type: ignore[arg-type]
    if len(listed) < 2:
        raise InputError(f"compare needs two results or more, and got {len(listed)}.")
    if not 0 < alpha < 1 or permutations < 100:
        raise InputError("compare needs an alpha between 0 and 1, and 100 permutations or more.")
    grid = grid_of(listed)
    tested = [m for m in listed[0].per_query if all(m in other.per_query for other in listed)]
    name = listed[0].metric_name(metric or [*tested, *listed[0].metrics][0])
    if len({(r.metric(name).k, r.metric(name).sign) for r in listed}) > 1:
        raise InputError(f"The tasks have two different metrics under the name {name}.")
    return Comparison(grid, name, alpha, permutations, seed)


class Comparison:
    """What `compare` found. Print it, or read `table`, `by_task`, `pairs` and `groups`."""

    def __init__(self, grid: Grid, metric: str, alpha: float, permutations: int, seed: int) -> None:
        self.metric, self.alpha, self._grid = metric, alpha, grid
        self._draws = {"permutations": permutations, "seed": seed}
        row = next(iter(grid.values()))
        self._metric = row[0].metric(metric)
        #: The tasks' names, in the order given.
        self.tasks = task_names(row)
        self._means = {name: fmean(r[metric] for r in row) for name, row in grid.items()}
        #: The systems' names, best first.
        self.systems = sorted(grid, key=lambda name: -self._metric.sign * self._means[name])
        self._samples = {name: [r.sample(metric) for r in row] for name, row in grid.items()}
        self._units = units_of(grid)
        pairs = list(combinations(self.systems, 2))
        tests = (self.paired(*pair) for pair in pairs)
        p_values = [2 * min(test.p_value(), test.p_value(worse=True)) for test in tests]
        self._unadjusted = dict(zip(pairs, p_values, strict=True))
        self._adjusted = dict(zip(pairs, holm(np.array(p_values)).tolist(), strict=True))

    def paired(self, a: Result | str, b: Result | str) -> Paired:
        first, second = (self._samples[self._name(system)] for system in (a, b))
        return Paired(self._metric, first, second, self._units, **self._draws)

    def difference(self, a: Result | str, b: Result | str) -> Difference:
        """`a` minus `b`, with its interval, wins, ties, losses and the test set's resolution."""
        return self.paired(a, b).difference(1 - self.alpha)

    def p_value(self, a: Result | str, b: Result | str, *, corrected: bool = True) -> float:
        """The two-sided p-value, corrected for the number of pairs."""
        a, b = self._name(a), self._name(b)
        p_values = self._adjusted if corrected else self._unadjusted
        return p_values.get((a, b), p_values.get((b, a), 1.0))

    def tied_by_correction(self, a: Result | str, b: Result | str) -> bool:
        """Whether the two differ on their own, and tie only because many pairs are tested."""
        return self.p_value(a, b, corrected=False) <= self.alpha < self.p_value(a, b)

    @property
    def best(self) -> list[str]:
        """The leader, then the systems that cannot be told apart from it."""
        return [name for name in self.systems if self.p_value(self.systems[0], name) > self.alpha]

    @cached_property
    def groups(self) -> list[list[str]]:
        """The largest sets of systems in which no two differ significantly. They may overlap."""
        groups = {frozenset(self.systems)}
        for pair in (pair for pair, p in self._adjusted.items() if p <= self.alpha):
            broken = {group for group in groups if group.issuperset(pair)}
            groups -= broken
            parts = {group - {name} for group in broken for name in pair}
            groups |= {part for part in parts if not any(part < group for group in groups)}
        places = sorted(sorted(map(self.systems.index, group)) for group in groups)
        return [[self.systems[place] for place in group] for group in places]

    @cached_property
    def letters(self) -> dict[str, str]:
        """A letter for each of a system's groups: systems that share one are statistically tied."""
        marks = [chr(97 + n % 26) + "'" * (n // 26) for n in range(len(self.groups))]
        marked = list(zip(marks, self.groups, strict=True))
        return {name: "".join(m for m, group in marked if name in group) for name in self.systems}

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per system, best first: `value`, its interval `low` to `high`, and `group`."""
        ends = {n: mean_interval(self._metric, self._samples[n], self._units) for n in self.systems}
        rows = [(self._means[name], *ends[name], self.letters[name]) for name in self.systems]
        index = pd.Index(self.systems, name="system")
        return pd.DataFrame(rows, index, ["value", "low", "high", "group"])

    @cached_property
    def by_task(self) -> pd.DataFrame:
        """A row per system, best first, and its value in a column per task."""
        rows = [[result[self.metric] for result in self._grid[name]] for name in self.systems]
        return pd.DataFrame(rows, self.table.index, pd.Index(self.tasks, name="task"))

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """A row per pair, the better system as `a`: its `Difference`, and the test's outcome."""
        return pd.DataFrame(
            {"a": a, "b": b, **asdict(self.difference(a, b)), "p": self._unadjusted[a, b]}
            | {"p_holm": p, "significant": p <= self.alpha}
            | {"tied_by_correction": self.tied_by_correction(a, b)}
            for (a, b), p in self._adjusted.items()
        )

    @cached_property
    def slices(self) -> dict[str, "Comparison"]:
        """The comparison on each slice that a verdict may hide, such as returning and new users."""
        grids: dict[str, Grid] = {}
        for column in zip(*self._grid.values(), strict=True):
            names = column[0].task.details.get("verdict_slices") or ()
            if not all(name in result.slice_names for name in names for result in column):
                continue
            for name in names:
                parts = [result.part(name) for result in column]
                if all(self.metric in part.per_query for part in parts):
                    for system, part in zip(self._grid, parts, strict=True):
                        grids.setdefault(name, {}).setdefault(system, []).append(part)
        return {n: Comparison(g, self.metric, self.alpha, **self._draws) for n, g in grids.items()}

    @property
    def disagreements(self) -> list[str]:
        """A sentence for each of `slices` on which another system is ahead of the leader."""
        leader, found = self.systems[0], []
        for name, part in self.slices.items():
            ahead, means = part.systems[0], part._means
            if not np.isclose(means[ahead], means[leader], rtol=1e-6, atol=0):
                how = "within noise" if leader in part.best else "beyond noise"
                found.append(
                    f"The slice {name!r} disagrees: there {ahead} is ahead of {leader}, "
                    f"{means[ahead]:.4f} to {means[leader]:.4f}, which is {how}."
                )
        return found

    def __repr__(self) -> str:
        return as_text(*self._shown())

    def _repr_html_(self) -> str:
        return as_html(*self._shown())

    def _shown(self) -> tuple[str, pd.DataFrame, Iterator[str], pd.DataFrame | None]:
        several = len(self.tasks) > 1
        where = f"{len(self.tasks)} tasks, each counting equally" if several else self.tasks[0]
        table = self.table.copy()
        for name, part in self.slices.items():
            some = len(part.tasks) < len(self.tasks)
            table[name + f" ({plural(len(part.tasks), 'task')})" * some] = part.table["value"]
        by_task = self.by_task.T if several else None
        return f"{self.metric} on {where}", table, self._sentences(), by_task

    def _sentences(self) -> Iterator[str]:
        yield f"Systems that share a letter cannot be told apart at the {self.alpha:g} level."
        for a, b in self._adjusted:
            if (corrected := self.tied_by_correction(a, b)) or a == self.systems[0]:
                yield (
                    f"{a} against {b}: {self.difference(a, b)}; p = {self.p_value(a, b):.2g}"
                    + f". Only the correction for {len(self._adjusted)} pairs makes this a tie."
                    * corrected
                )
        yield from self.disagreements

    def _name(self, system: Result | str) -> str:
        if isinstance(system, str) and system in self._grid:
            return system
        for name, row in self._grid.items():
            if any(result is system for result in row):
                return name
        raise InputError(f"{system!r} is not among those compared: {', '.join(self.systems)}.")
