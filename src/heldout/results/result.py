"""The outcome of one system on one task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.helpers.files import PathLike
from heldout.metrics import Metric
from heldout.results import slicing
from heldout.results.stats.intervals import Interval, mean_interval
from heldout.results.stats.paired import Paired
from heldout.results.stats.terms import Sample, group_codes


@dataclass(frozen=True)
class TaskInfo:
    """What a result says about its task."""

    name: str
    fingerprint: str
    n_items: int | None = None
    protocol: Mapping[str, Any] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    #: For a sampled task, the name of the same task over the full catalogue.
    full: str | None = None
    #: Whether the queries are users, whose ids and histories are private.
    personal: bool = False
    #: The number of training rows.
    n_rows: int | None = None

    def sliced(self, name: str) -> "TaskInfo":
        return replace(
            self,
            name=f"{self.name} [{name}]",
            fingerprint=f"{self.fingerprint}:{name}",
            full=self.full and f"{self.full} [{name}]",
        )


@dataclass(frozen=True)
class Origin:
    """What only the process that made a result knows. None of it is stored, pickled or shown."""

    #: The task itself or, for a result that was loaded, the stored preview of its examples.
    task: Any = None
    preview: Any = None
    #: Gives the system's lists again, to a depth or, for None, as deep as the metrics need.
    lists: Callable[[int | None], pd.DataFrame] | None = None
    #: For a report, single queries' lists and the ranks of their relevant items.
    evidence: Any = None
    #: A digest of all the ranker's arguments, the hidden ones too.
    configuration: str | None = None
    #: The name with its text arguments, under which version 1 filed its baseline.
    former_name: str | None = field(default=None, repr=False)
    #: The metrics with their functions.
    metrics: Sequence[Metric] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return Origin, ()


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """`result["ndcg@10"]` is a mean over queries, and `result.per_query` holds its terms."""

    system: str
    task: TaskInfo
    #: Each metric's value for the whole task.
    metrics: Mapping[str, float]
    #: A row per query, sorted by id, and a column for each metric that has per-query values.
    per_query: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: The same rows, and a boolean column per slice.
    slices: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: The same rows: each query's group, where queries are not independent.
    groups: pd.Series | None = None
    #: The same rows: for each metric whose mean is weighted, the weights.
    weights: Mapping[str, Array] = field(default_factory=dict)
    #: The slices that are more than some of these rows: measured apart, or with seeds of their own.
    parts: Mapping[str, "Result"] = field(default_factory=dict)
    #: Each metric's direction, averaging and definition.
    definitions: Mapping[str, Metric] = field(default_factory=dict)
    #: For a mean over seeds, each metric's value in each run.
    seeds: Mapping[str, Sequence[float]] = field(default_factory=dict)
    #: `query_id`, `rank`, `item_id`, `score` and `grade` (NaN if unjudged) for the example queries.
    top: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: Their top chunks, if any: `query_id`, `rank`, `item_id`, `start`, `end`, `score`.
    chunks: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: For some measures, the mean at each cutoff.
    curves: Mapping[str, Mapping[int, float]] = field(default_factory=dict)
    #: For each metric that ties could move, its mean in the worst and in the best order of them.
    tie_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    #: Where the lists were cut, if the system gave only top lists.
    depth: int | None = None
    notices: tuple[str, ...] = ()
    #: Seconds, by stage.
    timings: Mapping[str, float] = field(default_factory=dict)
    #: Figures shown beside the metrics and never gated, such as an index's latency.
    measurements: Mapping[str, float] = field(default_factory=dict)
    provenance: Mapping[str, Any] = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)

    # Without this, Python would iterate by calling result[0].
    __iter__ = None

    def __getitem__(self, metric: str | Metric) -> float:
        return self.metrics[self.metric_name(metric)]

    def metric_name(self, metric: str | Metric) -> str:
        """The metric as this result spells it."""
        name = str(metric) if str(metric) in self.metrics else str(metric).strip().lower()
        if name not in self.metrics:
            raise KeyError(
                f"{metric} was not computed; this result has {', '.join(self.metrics)}. "
                f"Ask for it with evaluate(..., metrics=[{metric!r}])."
            )
        return name

    def metric(self, metric: str | Metric) -> Metric:
        """The metric as a value, with its direction, averaging and definition."""
        name = self.metric_name(metric)
        return self.definitions.get(name) or Metric.named(name)

    def __repr__(self) -> str:
        values = ", ".join(f"{self.label(name)} {self[name]:.4f}" for name in self.metrics)
        return f"<{self.system} on {self.task.name}: {values}>"

    @property
    def table(self) -> pd.DataFrame:
        """A row per metric: its `value`, and its 95% interval from `low` to `high`."""
        rows = [
            (value, *(self.interval(name) if known else (np.nan, np.nan)))
            for name, value in self.metrics.items()
            for known in [name in self.per_query and np.isfinite(value)]
        ]
        index = pd.Index(map(self.label, self.metrics), name="metric")
        return pd.DataFrame(rows, index, ["value", "low", "high"])

    def _repr_html_(self) -> str:
        from heldout.results.notebook import as_html

        return as_html(f"{self.system} on {self.task.name}", self.table, self.notices)

    def label(self, metric: str) -> str:
        """The metric's name for display. An uncut metric on cut lists shows their depth."""
        return metric if self.metric(metric).k or not self.depth else f"{metric} (top {self.depth})"

    def values(self, metric: str | Metric) -> Array:
        """What intervals and tests work on: a value per query, which average to the metric.

        A weighted mean is a ratio, so it gives the terms of its linear approximation.
        """
        name = self.metric_name(metric)
        if name not in self.per_query:
            raise InputError(
                f"{self.system} has one {name} for all of {self.task.name} and no per-query "
                "values, so it has no interval or test. Compare the numbers themselves."
            )
        values: Array = self.per_query[name].to_numpy(float)
        if (weights := self.weights.get(name)) is not None:
            mean = self.metric(name).mean(values, weights)
            values = mean + (values - mean) * weights / (weights.mean() or 1)
        if not np.isfinite(values).all():
            raise InputError(f"Some query's {name} of {self.system} is not a number.")
        return values

    def sample(self, metric: str | Metric) -> Sample:
        """The values, with what else intervals and tests must know of them."""
        name, values = self.metric_name(metric), self.values(metric)
        room = max(self.tie_ranges[name]) - self[name] if name in self.tie_ranges else 0
        smoothed = room * len(values) / (np.count_nonzero(values) or 1)
        return Sample(values, self.weights.get(name), self.metric(name).reach, float(smoothed))

    def interval(self, metric: str | Metric) -> Interval:
        """The metric's 95% bootstrap interval."""
        return mean_interval(self.metric(metric), [self.sample(metric)], group_codes(self.groups))

    def paired(self, other: "Result", metric: str | Metric) -> Paired:
        """This result against another of the same task, query by query."""
        samples = [self.sample(metric)], [other.sample(metric)]
        return Paired(self.metric(metric), *samples, group_codes(self.groups))

    def assert_beats(self, other: "Result", metric: str | Metric, *, alpha: float = 0.05) -> None:
        """Raise AssertionError unless a one-sided paired test finds this result better."""
        __tracebackhide__ = True
        if not 0 < alpha < 0.5:
            raise InputError(f"alpha is a chance between 0 and 0.5, such as 0.05, not {alpha}.")
        check_comparable([self, other])
        name, paired = self.metric_name(metric), self.paired(other, metric)
        if (p := paired.p_value()) <= alpha:
            return
        found = paired.beside(p, alpha)
        message = (
            f"{self.system} does not beat {other.system} on {self.task.name}: {name} is "
            f"{self[name]:.4f} against {other[name]:.4f}, a difference of {found}. "
            f"The one-sided p is {p:.3f}, above {alpha:g}."
        )
        if paired.gains.sum() > 0 and 0 < found.detectable < np.inf:
            needed = found.queries_needed(found.difference)
            message += f" A true gain of this size needs about {needed:,} queries to show."
        raise AssertionError(message)

    def write_run(self, path: PathLike, depth: int | None = None) -> None:
        """Export the ranking as a TREC run, which scores to the same numbers."""
        if self.origin.lists is None:
            raise InputError(f"This result of {self.system} has no ranking to export.")
        from heldout.runs.run import write_run

        write_run(self.origin.lists(depth), path, self.system)

    @property
    def slice_names(self) -> list[str]:
        """The slices that have queries."""
        filled = self.slices.columns[self.slices.to_numpy(bool).any(axis=0)]
        return list(dict.fromkeys([*filled, *self.parts]))

    def slice(self, name: str) -> "Result":
        """The result on one slice's queries, for the metrics that have per-query values."""
        return slicing.with_contents(self, name)

    def part(self, name: str) -> "Result":
        """A slice's numbers alone, without its lists and the other slices within it."""
        return slicing.numbers(self, name)


def check_comparable(results: Sequence[Result]) -> None:
    """Refuse results whose per-query values do not pair up."""
    for result in results:
        if not isinstance(result, Result):
            kind = type(result).__name__
            raise InputError(f"Expected a Result, as evaluate() returns, not a {kind}.")
        first = results[0]
        if result.task.fingerprint != first.task.fingerprint or not _same_queries(first, result):
            raise InputError(
                f"{first.system} and {result.system} ran on different tasks, so they cannot be "
                f"compared: {first.task.name} ({first.task.fingerprint}) and {result.task.name} "
                f"({result.task.fingerprint}). Evaluate both on one task."
            )
        for name in first.metrics.keys() & result.metrics.keys():
            ours, theirs = first.metric(name), result.metric(name)
            if (ours.k, ours.sign, ours.power) != (theirs.k, theirs.sign, theirs.power):
                raise InputError(
                    f"{first.system} and {result.system} have two different metrics under the "
                    f"name {name}. Give each its own."
                )


def _same_queries(first: Result, second: Result) -> bool:
    ours, theirs = first.per_query.index, second.per_query.index
    if not len(ours) or not len(theirs):
        return True
    # A loaded result has no ids, and its rows are in the order that they had.
    numbered = "i" in (ours.dtype.kind, theirs.dtype.kind)
    return len(ours) == len(theirs) if numbered else bool(ours.equals(theirs))
