"""An MTEB task as `evaluate` takes it: a system in, a `Result` out."""

import os
import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from heldout.adapters.dense import Dense
from heldout.errors import InputError, require
from heldout.evaluation.provenance import origin
from heldout.metrics import DEFAULT_METRICS, Metric, Needs
from heldout.mteb import loading
from heldout.mteb.member import Member
from heldout.mteb.retrieval import our_name
from heldout.qrels import beir
from heldout.ranking import Ranker
from heldout.results.building import build_result
from heldout.results.result import Result, TaskInfo
from heldout.task import Task
from heldout.task.fingerprint import digest

_UNEVEN_SLICES = (
    "As in MTEB, each slice counts equally in the means. Tests and intervals weigh each query "
    "equally."
)


def mteb_task(
    task: Any,
    *,
    split: str | None = None,
    subsets: Sequence[str] | None = None,
    name: str | None = None,
) -> "MtebTask":
    """A task for `evaluate` that MTEB scores. Nothing is imported or loaded until then.

    Args:
        task: The name of an MTEB task, an MTEB task object, a `Task`, or a BEIR folder's path.
        split: One of the task's evaluation splits; by default all.
        subsets: Some of its subsets, which are mostly languages; by default all.
    """
    subsets = [subsets] if isinstance(subsets, str) else subsets
    if isinstance(task, str) and Path(task).name != task:
        task = Path(task)
    if isinstance(task, os.PathLike):
        label = f"local-{Path(task).resolve().name}"
    elif isinstance(task, Task):
        if split or subsets:
            raise InputError(f"{task} is one task, so has no split or subset to pick.")
        label = f"local-{task}"
    else:
        label = getattr(getattr(task, "metadata", None), "name", str(task))
    picked = [*(subsets or ()), *([split] if split else ())]
    return MtebTask(name or "-".join(["mteb", label, *picked]), task, split, subsets)


@dataclass(eq=False, repr=False)
class MtebTask:
    """Made by `mteb_task`. It loads its data once, for all the systems that it runs."""

    name: str
    _given: Any
    _split: str | None
    _subsets: Sequence[str] | None

    def __repr__(self) -> str:
        return self.name

    def run(self, system: Any, metrics: Sequence[str | Metric] | None) -> Result:
        """Metrics may have heldout's names or MTEB's. By default its main score comes first."""
        if own := [m for m in metrics or () if isinstance(m, Metric) and Needs.TABLE in m.needs]:
            raise InputError(f"MTEB does its own scoring, so cannot give {own[0]}. Use a Task.")
        ranker = system if isinstance(system, Ranker) else Dense(system)
        with _random_state_kept():
            source, members = self._loaded
            main = our_name(source.metadata.main_score)
            if metrics is None:
                metrics = [main, *(DEFAULT_METRICS if all(m.tasks for m in members) else ())]
            if not (names := list(dict.fromkeys(our_name(str(metric)) for metric in metrics))):
                raise InputError(f"Name at least one metric, such as {main}.")
            started = perf_counter()
            runs = [member.run(ranker, names) for member in members]
        means = pd.DataFrame([run.means for run in runs]).mean().to_dict()
        tables = {label: table for run in runs for label, table in run.per_query.items()}
        if source.is_aggregate and main in means:
            means[main] = float(source.combine_task_results([r.result for r in runs]).get_score())
        per_query, slices = self._joined(tables)
        notices = [notice for run in runs for notice in run.notices]
        if len(set(map(len, tables.values()))) > 1:
            notices.append(_UNEVEN_SLICES)
        measured = {Metric.named(name): per_query.get(name, means[name]) for name in means}
        return build_result(
            str(ranker),
            self._info(source, members),
            per_query.index,
            measured,
            means=means,
            slices=slices,
            groups=self._local.groups if self._local else None,
            origin=origin(ranker, self, list(measured)),
            depth=runs[0].depth,
            notices=tuple(dict.fromkeys(notices)),
            timings={"mteb": perf_counter() - started},
            measurements=pd.DataFrame([m for r in runs for m in r.measurements]).mean().to_dict(),
            provenance=runs[0].provenance,
        )

    @cached_property
    def _local(self) -> Task | None:
        if isinstance(self._given, os.PathLike):
            return beir(Path(self._given), self._split or "test")
        return self._given if isinstance(self._given, Task) else None

    @cached_property
    def _loaded(self) -> tuple[Any, list[Member]]:
        if self._local:
            source, tasks = loading.local_task(self._local), {("default", "test"): self._local}
            return source, [Member(source, tasks, self._local.fingerprint)]
        source = loading.selected(self._given, self._split, self._subsets)
        if not source.is_aggregate:
            return source, [Member.load(source)]
        members = (loading.selected(member, None, None) for member in source.tasks)
        return source, [Member.load(member, member.metadata.name) for member in members]

    def _joined(self, tables: dict[str, pd.DataFrame]) -> tuple[pd.DataFrame, dict[str, pd.Index]]:
        """All parts' per-query values in one table, and its slices."""
        if not tables:
            return pd.DataFrame(), {}
        parts = {label: t.add_prefix(f"{label}/", axis=0) for label, t in tables.items() if label}
        per_query = pd.concat((parts or tables).values()).rename_axis("query_id")
        slices = self._local.slices if self._local else {k: t.index for k, t in parts.items()}
        return per_query, slices

    def _info(self, source: Any, members: list[Member]) -> TaskInfo:
        corpora = [len(task.corpus) for member in members for task in member.tasks.values()]
        protocol = {"name": "mteb", "type": source.metadata.type}
        if not self._local:
            protocol |= {"splits": list(source.eval_splits), "subsets": list(source.hf_subsets)}
        return TaskInfo(
            name=self.name,
            fingerprint=digest(["mteb", *(member.fingerprint for member in members)]),
            n_items=corpora[0] if len(corpora) == 1 else None,
            protocol=protocol,
            details=self._local.details if self._local else _credit(source.metadata),
            personal=self._local is not None and self._local.queries.has("user"),
        )


def _credit(metadata: Any) -> dict[str, str]:
    source = f"MTEB's {metadata.name}" + (f", {metadata.reference}" if metadata.reference else "")
    return {"credit": source + (f". Licence: {metadata.license}." if metadata.license else ".")}


@contextmanager
def _random_state_kept() -> Iterator[None]:
    """MTEB reseeds the global generators, which the user's other tests may rely on."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        if "torch" not in sys.modules:
            # mteb seeds a loaded torch for each of its tasks, which slows its import fivefold.
            require("mteb", "mteb")
        with require("torch", "mteb").random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
