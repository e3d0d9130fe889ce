"""`compare`: which systems differ on a task, and which cannot be told apart."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from functools import cached_property
from itertools import combinations
from typing import Any

import pandas as pd

from heldout.errors import InputError
from heldout.metrics import Metric
from heldout.results.result import Result, check_comparable
from heldout.results.stats.paired import Difference, Paired
from heldout.results.stats.randomization import PERMUTATIONS, holm, tail_chances
from heldout.results.stats.terms import group_codes


def compare(
    *results: Result | Iterable[Result] | str | Metric,
    metric: str | Metric | None = None,
    alpha: float = 0.05,
    permutations: int = PERMUTATIONS,
    seed: int = 0,
) -> "Comparison":
    """Test every pair of results: `compare(a, b, "ndcg@10")` or `compare([a, b, c])`.

    The tests are two-sided, paired and Holm-corrected. The metric defaults to the results' first.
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
    check_comparable(listed)
    metric = metric or next(iter(listed[0].per_query), next(iter(listed[0].metrics)))
    return Comparison(listed, listed[0].metric_name(metric), alpha, permutations, seed)


class Comparison:
    """What `compare` found. Print it, or read `table`, `pairs` and `groups`."""

    def __init__(
        self, results: list[Result], metric: str, alpha: float, permutations: int, seed: int
    ) -> None:
        self.metric, self.alpha, self._seed = metric, alpha, seed
        named = zip(_distinct_names(results), results, strict=True)
        self._metric = results[0].metric(metric)
        sign = -self._metric.sign
        self._results = dict(sorted(named, key=lambda entry: sign * entry[1][metric]))
        #: The systems' names, best first.
        self.systems = list(self._results)
        self._values = {name: result.values(metric) for name, result in self._results.items()}
        self._groups = group_codes(results[0].groups)
        pairs = list(combinations(self.systems, 2))
        totals = (self.paired(*pair).totals for pair in pairs)
        p_values = 2 * tail_chances(totals, permutations=permutations, seed=seed)
        self._unadjusted = dict(zip(pairs, p_values.tolist(), strict=True))
        self._adjusted = dict(zip(pairs, map(float, holm(p_values)), strict=True))

    def paired(self, a: Result | str, b: Result | str) -> Paired:
        first, second = (self._values[self._name(system)] for system in (a, b))
        return Paired(self._metric, first, second, self._groups)

    def difference(self, a: Result | str, b: Result | str) -> Difference:
        """`a` minus `b`, with its interval, wins, ties, losses and the test set's resolution."""
        return self.paired(a, b).difference(self._seed)

    def p_value(self, a: Result | str, b: Result | str) -> float:
        """The two-sided p-value, corrected for the number of pairs."""
        a, b = self._name(a), self._name(b)
        return self._adjusted.get((a, b), self._adjusted.get((b, a), 1.0))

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
        rows = [
            (result[self.metric], *result.interval(self.metric), self.letters[name])
            for name, result in self._results.items()
        ]
        index = pd.Index(self.systems, name="system")
        return pd.DataFrame(rows, index, ["value", "low", "high", "group"])

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """A row per pair, the better system as `a`: its `Difference`, and the test's outcome."""
        return pd.DataFrame(
            {"a": a, "b": b, **asdict(self.difference(a, b)), "p": self._unadjusted[a, b]}
            | {"p_holm": p, "significant": p <= self.alpha}
            for (a, b), p in self._adjusted.items()
        )

    def __repr__(self) -> str:
        leader, *others = self.systems
        against = (
            f"{leader} against {other}: {self.difference(leader, other)}; "
            f"p = {self.p_value(leader, other):.2g}"
            for other in others
        )
        return "\n".join(
            [
                f"{self.metric} on {self._results[leader].task.name}",
                self.table.to_string(float_format="{:.4f}".format, index_names=False),
                f"Systems that share a letter cannot be told apart at the {self.alpha:g} level.",
                *against,
            ]
        )

    def _name(self, system: Result | str) -> str:
        if isinstance(system, str) and system in self._results:
            return system
        for name, result in self._results.items():
            if result is system:
                return name
        raise InputError(f"{system!r} is not among those compared: {', '.join(self.systems)}.")


def _distinct_names(results: list[Result]) -> Iterable[str]:
    """A model and its retrained self have one name, so the second becomes `name #2`."""
    seen: Counter[str] = Counter()
    for result in results:
        seen[result.system] += 1
        yield result.system + (f" #{seen[result.system]}" if seen[result.system] > 1 else "")
