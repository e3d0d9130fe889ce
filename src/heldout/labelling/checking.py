"""Whether a set of labels can carry a comparison of systems."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import scipy

from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT
from heldout.labelling.placing import named
from heldout.labelling.pooling import unjudged
from heldout.metrics import Metric, Needs, Positions
from heldout.qrels.labels.judgments import Judgments
from heldout.qrels.labels.merging import PAIR, is_model
from heldout.ranking import Ranker, rank
from heldout.ranking.lifetime import evaluation_scope
from heldout.task import Task

MERGED = "merged"
#: A system is treated unfairly if this much more of its top k is unjudged than of another's.
_UNFAIR_GAP = 0.1
_MOST_UNJUDGED = 0.2
_ROUNDING = 1e-9
_LEVEL = 0.05


@dataclass(frozen=True)
class LabelCheck:
    metric: str
    #: By system: judged@k, as `evaluate` gives it.
    judged: pd.Series
    #: Systems x label sets: the metric under the merged labels, then under each annotator's alone.
    scores: pd.DataFrame
    #: The systems that have clearly fewer of their results judged than another.
    unfair: list[str]
    #: `(annotator, a, b)` where the merged labels put `a` above `b` and that annotator's do not.
    #: It is among the warnings only if that is a person, and the swap is more than chance.
    reversals: list[tuple[str, str, str]]
    warnings: list[str]

    @property
    def ok(self) -> bool:
        return not self.warnings

    def __str__(self) -> str:
        table = pd.concat([self.judged, self.scores], axis=1)
        verdict = (
            ["The results that the systems return are judged to a similar depth."]
            if self.ok
            else self.warnings
        )
        if len(self.scores.columns) < 3:
            verdict = [*verdict, "There is one set of labels, so the order is not cross-checked."]
        elif not self.reversals:
            verdict = [*verdict, "The order of the systems holds under each annotator alone."]
        elif self.ok:
            swapped = dict.fromkeys(f"{a} and {b}" for _, a, b in self.reversals)
            verdict.append(
                f"Swapped by chance or by a model alone, so no fault: {'; '.join(swapped)}."
            )
        title = f"{self.metric} under the merged labels and under each set alone"
        return "\n".join([title, table.to_string(float_format="%.3f", na_rep="none"), *verdict])


@evaluation_scope()
def check_labels(
    systems: Sequence[Ranker], task: Task, judgments: Judgments, metric: str = "ndcg@10"
) -> LabelCheck:
    """Score each system under the task's merged labels and under each annotator's own.

    An annotator's score uses the queries for which they found a relevant item.
    """
    measure = Metric.parse(metric)
    coverage = Metric.parse(f"judged@{measure.k or 10}")
    if measure.needs & (Needs.TASK | Needs.TABLE | Needs.RATINGS):
        raise InputError(f"The check needs a metric of grades, such as ndcg@10, not {measure}.")
    query, item, merged, _ = task.judged
    labels = {MERGED: merged, **_own_grades(task, judgments)}
    people = [who for who in labels if who != MERGED and not is_model(who)]
    scores, judged, lacking, with_own = {}, {}, {}, {}
    for name, system in named(systems).items():
        places = unjudged(system, task, coverage.k or 0, task.qrels)
        ranking = rank(system, task.corpus, task.queries, (query, item), retrieved=True)
        views = {who: _positions(task, grade, *ranking[:3]) for who, grade in labels.items()}
        judged[name] = _mean(coverage, views[MERGED])
        lacking[name] = _shares(places, task, coverage, ranking.retrieved)[np.unique(query)].mean()
        scores[name] = {who: _mean(measure, positions) for who, positions in views.items()}
        # For a test, the pairs that a person was not asked about keep their merged grade.
        for who in (MERGED, *people):
            grade = np.where(np.isnan(labels[who]), merged, labels[who])
            with_own[name, who] = measure(_positions(task, grade, *ranking[:3]))[np.unique(query)]
    table = pd.DataFrame(scores).T.sort_values(MERGED, ascending=False, kind="stable")
    shares = pd.Series(judged, name=str(coverage))[table.index]
    least = min(lacking.values())
    unfair = [name for name in table.index if lacking[name] > least + _UNFAIR_GAP + _ROUNDING]
    reversals = [
        (who, a, b)
        for who, column in table.items()
        for a, b in combinations(table.index, 2)
        if table.at[a, MERGED] > table.at[b, MERGED] + _ROUNDING
        and column[a] <= column[b] + _ROUNDING
    ]
    warnings = [
        f"The pool is unfair to {name}: {lacking[name]:.0%} of its results are unjudged, against "
        f"{least:.0%} of another's, and count as not relevant. Pool and label again."
        for name in unfair
    ]
    if least > _MOST_UNJUDGED + _ROUNDING:
        warnings.append(
            f"Over {_MOST_UNJUDGED:.0%} of every system's results are unjudged. Pool again."
        )
    level = _LEVEL / max(len(people) * len(table) * (len(table) - 1) / 2, 1)
    warnings += [
        f"{a} is ahead of {b} on the merged labels, but not on those of {who} alone "
        f"({plural(int(np.isfinite(labels[who]).sum()), 'pair')}). Settle the disagreements "
        "that `heldout agree` lists."
        for who, a, b in reversals
        if who in people
        and _really_swapped(level, *(with_own[a, x] - with_own[b, x] for x in (MERGED, who)))
    ]
    return LabelCheck(str(measure), shares, table, unfair, reversals, warnings)


def _shares(places: pd.DataFrame, task: Task, judged: Metric, retrieved: Array) -> Array:
    """For each query, the share of its top results that these pairs are. An empty list has none."""
    query, (above, tied) = (
        task.queries.ids.get_indexer(places["query_id"]),
        places[["above", "tied"]].to_numpy(int).T,
    )
    grade = np.zeros(len(query))
    return np.asarray(
        judged(Positions(len(task.queries), query, grade, grade > 0, above, tied, retrieved))
    )


def _really_swapped(level: float, lead: Array, own_lead: Array) -> bool:
    """Whether the systems differ under one set of labels, and its choice moves their difference."""

    def beyond_chance(values: Array) -> bool:
        n = len(values)
        margin = scipy.special.stdtrit(n - 1, 1 - level / 2) * values.std() / np.sqrt(max(n - 1, 1))
        return bool(abs(values.mean()) > margin + _ROUNDING)

    differ = beyond_chance(lead) or beyond_chance(own_lead)
    return bool(own_lead.mean() <= _ROUNDING) and differ and beyond_chance(lead - own_lead)


def _own_grades(task: Task, judgments: Judgments) -> dict[str, Array]:
    """By pseudonym, a grade or NaN for each entry of `task.judged`."""
    order = np.argsort(task.queries.ids.get_indexer(task.qrels["query_id"]), kind="stable")
    pairs = pd.MultiIndex.from_frame(task.qrels[PAIR].astype(TEXT).iloc[order])
    grades = judgments.graded().pivot(index=PAIR, columns="annotator", values="grade")
    grades = grades.reindex(pairs)
    return {shown: grades[name].to_numpy() for name, shown in judgments.pseudonyms.items()}


def _positions(task: Task, grade: Array, above: Array, tied: Array, retrieved: Array) -> Positions:
    kept = np.isfinite(grade)
    query, grade = task.judged.query[kept], grade[kept]
    relevant = grade > 0 if task.min_grade is None else grade >= task.min_grade
    return Positions(len(task.queries), query, grade, relevant, above[kept], tied[kept], retrieved)


def _mean(metric: Metric, positions: Positions) -> float:
    counts = positions.n_relevant > 0
    return float(metric(positions)[counts].mean()) if counts.any() else np.nan
