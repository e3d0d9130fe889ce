"""One loaded MTEB task, and one system's run on it through `mteb.evaluate`."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from heldout.adapters.dense import Dense
from heldout.errors import InputError, RankerError, require
from heldout.evaluation.auditing import task_notices
from heldout.evaluation.provenance import provenance
from heldout.mteb import loading, retrieval
from heldout.mteb.content import content_hash
from heldout.mteb.models import EncoderModel, Part, SearchModel
from heldout.ranking import Ranker
from heldout.task import Task
from heldout.task.fingerprint import digest


@dataclass
class MemberScores:
    #: MTEB's own result.
    result: Any
    means: pd.Series
    notices: list[str]
    provenance: dict[str, Any]
    #: By a label that names the subset and split, and is empty if there is only one.
    per_query: dict[str, pd.DataFrame] = field(default_factory=dict)
    measurements: list[dict[str, float]] = field(default_factory=list)
    depth: int | None = None


@dataclass
class Member:
    """Most of MTEB's tasks are one member. An aggregate, such as CQADupstack, has several."""

    source: Any
    #: Empty unless it is a retrieval task.
    tasks: Mapping[Part, Task]
    fingerprint: str
    #: What sets its slices apart from those of the other members.
    label: str = ""

    @classmethod
    def load(cls, source: Any, label: str = "") -> "Member":
        loading.load(source)
        if not retrieval.is_retrieval(source):
            picked = [sorted(source.hf_subsets), sorted(source.eval_splits), source.seed]
            return cls(source, {}, digest([picked, content_hash(source.dataset)]), label)
        tasks = retrieval.as_tasks(source)
        contents = sorted(task.fingerprint for task in tasks.values())
        return cls(source, tasks, digest([contents, source.skip_first_result]), label)

    def run(self, ranker: Ranker, metrics: Sequence[str]) -> MemberScores:
        return self._search(ranker, metrics) if self.tasks else self._encode(ranker, metrics)

    def _search(self, ranker: Ranker, metrics: Sequence[str]) -> MemberScores:
        source, model = copy.copy(self.source), SearchModel(ranker, self.tasks, self.source)
        tables = retrieval.record_per_query(source, metrics)
        result = _evaluate(model, source)
        per_query, notices = {}, []
        for part, task in self.tasks.items():
            label = self._label_of(part)
            per_query[label] = tables[part]
            found = (*task_notices(task), *model.notices[part])
            notices += [f"{label}: {notice}" if label else notice for notice in found]
        means, facts = _means(result, tables, metrics), provenance(ranker)
        return MemberScores(
            result, means, notices, facts, per_query, model.measurements, model.depth
        )

    def _encode(self, ranker: Ranker, metrics: Sequence[str]) -> MemberScores:
        if not isinstance(ranker, Dense):
            raise InputError(
                f"MTEB's {self.source.metadata.type} tasks need an encoder or Dense(encoder). "
                f"{ranker} can run only retrieval and reranking tasks."
            )
        model = EncoderModel(ranker, self.source)
        result = _evaluate(model, self.source)
        encoder: Any = model.encoder
        return MemberScores(
            result, _means(result, {}, metrics), model.notices(), provenance(encoder)
        )

    def _label_of(self, part: Part) -> str:
        differing = (part[n] for n in (0, 1) if len({other[n] for other in self.tasks}) > 1)
        return "/".join(filter(None, [self.label, *differing]))


def _evaluate(model: Any, task: Any) -> Any:
    # MTEB's cache of results would return old scores for a changed model.
    options = {"cache": None, "co2_tracker": False, "show_progress_bar": False}
    return require("mteb", "mteb").evaluate(model, task, **options).task_results[0]


def _means(result: Any, tables: Mapping[Part, pd.DataFrame], metrics: Sequence[str]) -> pd.Series:
    """Each metric's mean over the subsets and splits, which is how MTEB sums up a task."""
    rows = []
    for split, subsets in result.scores.items():
        for scores in subsets:
            numbers = {k: v for k, v in scores.items() if isinstance(v, int | float | np.number)}
            known = {retrieval.our_name(name): float(value) for name, value in numbers.items()}
            # The same figures, before MTEB rounds them to five places.
            known.update(tables.get((scores["hf_subset"], split), pd.DataFrame()).mean())
            for name in metrics:
                if name not in known:
                    usual = ", ".join(other for other in known if not other.startswith("nauc"))
                    raise InputError(f"This MTEB task has no metric {name!r}. It has: {usual}.")
                if np.isnan(known[name]):
                    raise RankerError(f"MTEB's {name} is not a number. Are all vectors the same?")
            rows.append({name: known[name] for name in metrics})
    return pd.DataFrame(rows).mean()
