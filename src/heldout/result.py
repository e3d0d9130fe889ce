"""The outcome of one system on one task."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from heldout.errors import InputError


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

    def __getitem__(self, metric: str) -> float:
        name = metric if metric in self.metrics else metric.strip().lower()
        if name not in self.metrics:
            raise KeyError(
                f"{metric} was not computed; this result has {', '.join(self.metrics)}. "
                f"Ask for it with evaluate(..., metrics=[{metric!r}])."
            )
        return self.metrics[name]

    def __repr__(self) -> str:
        values = ", ".join(f"{self.label(name)} {self[name]:.4f}" for name in self.metrics)
        return f"<{self.system} on {self.task.name}: {values}>"

    def label(self, metric: str) -> str:
        """The metric's name for display. An uncut metric on cut lists shows their depth."""
        return metric if "@" in metric or not self.depth else f"{metric} (top {self.depth})"

    def slice(self, name: str) -> "Result":
        """The result on one slice's queries, for the metrics that have per-query values."""
        if name not in self.slices:
            known = ", ".join(self.slices.columns) or "none"
            raise InputError(f"{self.task.name} has no slice {name!r}. Its slices: {known}.")
        keep = self.slices[name].to_numpy()
        if not keep.any():
            raise InputError(f"The slice {name!r} of {self.task.name} has no queries.")
        per_query = self.per_query[keep]
        return replace(
            self,
            task=replace(
                self.task,
                name=f"{self.task.name} [{name}]",
                fingerprint=f"{self.task.fingerprint}:{name}",
                full=self.task.full and f"{self.task.full} [{name}]",
            ),
            metrics={metric: float(values.mean()) for metric, values in per_query.items()},
            per_query=per_query,
            slices=self.slices[keep],
            groups=None if self.groups is None else self.groups[keep],
            top=self.top[self.top["query_id"].isin(per_query.index)] if len(self.top) else self.top,
            curves={},
            tie_ranges={},
        )
