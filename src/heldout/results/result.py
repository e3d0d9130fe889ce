"""The outcome of one system on one task."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.helpers.files import PathLike
from heldout.results.stats.intervals import Interval, mean_interval
from heldout.results.stats.paired import Paired
from heldout.results.stats.terms import group_codes, power, summary
from heldout.task.ids import locate

_SEED_ARGUMENT = re.compile(r"\b(seed|random_state)=\d+(, )?")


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
    #: `query_id`, `rank`, `item_id`, `score` and `grade` (NaN if unjudged) for the example queries.
    top: pd.DataFrame = field(default_factory=pd.DataFrame)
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
    #: Gives the system's lists again, to a depth or, for None, as deep as these metrics need.
    lists: Callable[[int | None], pd.DataFrame] | None = None

    # Without this, Python would iterate by calling result[0].
    __iter__ = None

    def __getitem__(self, metric: str) -> float:
        return self.metrics[self.metric_name(metric)]

    def metric_name(self, metric: str) -> str:
        """The metric as this result spells it."""
        name = metric if metric in self.metrics else metric.strip().lower()
        if name not in self.metrics:
            raise KeyError(
                f"{metric} was not computed; this result has {', '.join(self.metrics)}. "
                f"Ask for it with evaluate(..., metrics=[{metric!r}])."
            )
        return name

    def __repr__(self) -> str:
        values = ", ".join(f"{self.label(name)} {self[name]:.4f}" for name in self.metrics)
        return f"<{self.system} on {self.task.name}: {values}>"

    def label(self, metric: str) -> str:
        """The metric's name for display. An uncut metric on cut lists shows their depth."""
        return metric if "@" in metric or not self.depth else f"{metric} (top {self.depth})"

    def values(self, metric: str) -> Array:
        """The metric's per-query values, in the order of the sorted query ids."""
        name = self.metric_name(metric)
        if name not in self.per_query:
            raise InputError(
                f"{self.system} has one {name} for all of {self.task.name} and no per-query "
                "values, so it has no interval or test. Compare the numbers themselves."
            )
        values = np.asarray(self.per_query[name], float)
        if not np.isfinite(values).all():
            raise InputError(f"Some query's {name} of {self.system} is not a number.")
        return values

    def interval(self, metric: str) -> Interval:
        """The metric's 95% bootstrap interval."""
        name = self.metric_name(metric)
        return mean_interval(name, self.values(name), group_codes(self.groups))

    def assert_beats(self, other: "Result", metric: str, *, alpha: float = 0.05) -> None:
        """Raise AssertionError unless a one-sided paired test finds this result better."""
        __tracebackhide__ = True
        if not 0 < alpha < 0.5:
            raise InputError(f"alpha is a chance between 0 and 0.5, such as 0.05, not {alpha}.")
        check_comparable([self, other])
        name = self.metric_name(metric)
        paired = Paired(name, self.values(name), other.values(name), group_codes(self.groups))
        if (p := paired.p_value()) <= alpha:
            return
        found = paired.difference()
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
        if self.lists is None:
            raise InputError(f"This result of {self.system} has no ranking to export.")
        from heldout.runs.run import write_run

        write_run(self.lists(depth), path, self.system)

    def slice(self, name: str) -> "Result":
        """The result on one slice's queries, for the metrics that have per-query values."""
        if name not in self.slices:
            known = ", ".join(self.slices.columns) or "none"
            raise InputError(f"{self.task.name} has no slice {name!r}. Its slices: {known}.")
        keep = self.slices[name].to_numpy()
        if not keep.any():
            raise InputError(f"The slice {name!r} of {self.task.name} has no queries.")
        per_query, top = self.per_query[keep], self.top
        if len(top):
            top = top[locate(per_query.index, top["query_id"].astype("category")) >= 0]
        return replace(
            self,
            task=replace(
                self.task,
                name=f"{self.task.name} [{name}]",
                fingerprint=f"{self.task.fingerprint}:{name}",
                full=self.task.full and f"{self.task.full} [{name}]",
            ),
            metrics={metric: summary(metric, per_query[metric]) for metric in per_query},
            per_query=per_query,
            slices=self.slices[keep],
            groups=None if self.groups is None else self.groups[keep],
            top=top,
            curves={},
            tie_ranges={},
        )


def check_comparable(results: Sequence[Result]) -> None:
    """Refuse results whose per-query values do not pair up."""
    for result in results:
        if not isinstance(result, Result):
            raise InputError(f"Expected a Result, as evaluate() returns, not {result!r}.")
        first = results[0]
        same_queries = result.per_query.index.equals(first.per_query.index)
        paired = len(result.per_query) and len(first.per_query)
        if result.task.fingerprint != first.task.fingerprint or (paired and not same_queries):
            raise InputError(
                f"{first.system} and {result.system} ran on different tasks, so they cannot be "
                f"compared: {first.task.name} ({first.task.fingerprint}) and {result.task.name} "
                f"({result.task.fingerprint}). Evaluate both on one task."
            )


def mean_of_seeds(results: Sequence[Result]) -> Result:
    """One result for several runs of a stochastic system: each query's mean over the runs."""
    if not results:
        raise InputError("Give at least one result.")
    check_comparable(results)
    first = results[0]
    if len(results) == 1:
        return first
    names = {
        _SEED_ARGUMENT.sub("", run.system).replace(", )", ")").replace("()", "") for run in results
    }
    if len(names) > 1 or any(run.metrics.keys() != first.metrics.keys() for run in results):
        raise InputError(
            "The runs of one system must have the same metrics, and names that differ only in "
            f"seed= or random_state=. These are {', '.join(run.system for run in results)}."
        )

    def mean(metric: str, values: list[Any]) -> Any:
        return np.mean(np.power(values, power(metric)), axis=0) ** (1 / power(metric))

    lead = next(iter(first.metrics))
    spread = [run[lead] for run in results]
    columns = {name: mean(name, [run.values(name) for run in results]) for name in first.per_query}
    return Result(
        system=f"{names.pop()}, mean of {len(results)} seeds",
        task=first.task,
        metrics={name: float(mean(name, [run[name] for run in results])) for name in first.metrics},
        per_query=pd.DataFrame(columns, first.per_query.index),
        slices=first.slices,
        groups=first.groups,
        depth=first.depth,
        notices=(f"Over the seeds, {lead} ran from {min(spread):.4f} to {max(spread):.4f}.",),
        provenance={key: fact for key, fact in first.provenance.items() if key != "parameters"}
        | {"parameters": {"runs": ", ".join(run.system for run in results)}},
    )
