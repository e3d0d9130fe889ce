"""`evaluate`: fit, rank, measure."""

from collections.abc import Iterable, Sequence
from time import perf_counter
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from heldout.errors import InputError, RankerError
from heldout.evaluation.auditing import task_notices
from heldout.evaluation.exporting import Replay
from heldout.evaluation.measuring import (
    EXAMPLE_DEPTH,
    deepest_cutoff,
    depth_notices,
    example_queries,
    measure,
    slice_masks,
    tie_notices,
    tie_ranges,
)
from heldout.evaluation.provenance import provenance
from heldout.helpers.arrays import Array
from heldout.metrics import DEFAULT_METRICS, Metric, Positions, catalogue, parse_metrics
from heldout.ranking import Ranker, rank
from heldout.ranking.engine import DEFAULT_DEPTH
from heldout.ranking.top import Top
from heldout.results.result import Result, TaskInfo
from heldout.task import Queries, Task


@runtime_checkable
class SelfScoringTask(Protocol):
    """A task that brings its own scoring, as MTEB's tasks and rating prediction do."""

    name: str

    def run(self, system: Any, metrics: Sequence[str] | None) -> Result: ...


def evaluate(
    ranker: Any, task: Task | SelfScoringTask, metrics: str | Iterable[str] | None = None
) -> Result:
    """Fit the ranker on the task's corpus, rank for its queries, and measure.

    The default metrics are ndcg@10, recall@10, recall@100 and mrr@10.
    """
    names = None if metrics is None else [metrics] if isinstance(metrics, str) else list(metrics)
    if isinstance(task, SelfScoringTask):
        return task.run(ranker, names)
    if not isinstance(task, Task):
        raise InputError(
            f"evaluate(ranker, task) needs a Task, not {type(task).__name__}. "
            "Make one from a log with a split such as heldout.qrels.leave_one_out."
        )
    wanted = parse_metrics(DEFAULT_METRICS if names is None else names)
    _check_metrics(wanted, task)
    queries, pairs = _queries_that_count(task)
    query, item, grade, relevant = pairs

    started = perf_counter()
    _fit(ranker, task)
    fitted = perf_counter()
    if task.negatives and ranker.truncated:
        raise InputError(
            f"{ranker} returns a truncated list, so its place among sampled negatives is unknown. "
            f"Evaluate it on the full task, {task.full}."
        )
    depth = max(EXAMPLE_DEPTH, *(metric.k or DEFAULT_DEPTH for metric in wanted))
    list_depth = max(metric.k or 0 if metric.needs_lists else 0 for metric in wanted)
    examples = example_queries(queries.shuffle)
    expectation = task.negatives is not None and queries.candidates is None
    ranking = rank(
        ranker,
        task.corpus,
        queries,
        (query, item),
        k=0 if expectation else max(list_depth, EXAMPLE_DEPTH),
        listed=None if list_depth else examples,
        depth=depth,
        cutoff=None if expectation else deepest_cutoff(wanted),
        retrieved=any(metric.needs_retrieved for metric in wanted),
    )
    ranked = perf_counter()

    positions = Positions(len(queries), query, grade, relevant, *ranking[:3])
    cut = ranker.list_length(depth) if ranker.truncated else None
    accuracy = [metric for metric in wanted if metric.from_positions]
    others = len(task.corpus) - 1 - np.diff(queries.excluded.indptr)
    sampling = (others, task.negatives) if expectation and task.negatives else None
    values, curves = measure(accuracy, positions, depth=cut, sampling=sampling)
    ranges = {} if expectation else tie_ranges(accuracy, positions)
    everything = values | {
        str(metric): _beyond_accuracy(metric, task, positions, item, ranking.top)
        for metric in wanted
        if not metric.from_positions
    }
    means = {name: float(np.mean(everything[name])) for name in map(str, wanted)}
    columns = {name: everything[name] for name in means if np.ndim(everything[name])}
    per_query = pd.DataFrame(columns, index=queries.ids).sort_index()
    top = ranking.top.where(examples[ranking.top.query] & (ranking.top.rank <= EXAMPLE_DEPTH))
    example_lists = _top_table(task, queries, top, (query, item, grade))
    return Result(
        system=str(ranker),
        task=task_info(task),
        metrics=means,
        per_query=per_query,
        slices=slice_masks(task.slices, per_query.index),
        groups=None if task.groups is None else task.groups.reindex(per_query.index),
        top=example_lists,
        lists=Replay(ranker, task, wanted, cut, example_lists),
        curves=curves,
        tie_ranges=ranges,
        depth=cut,
        notices=(
            *task_notices(task),
            *ranker.notices(),
            *tie_notices(means, ranges),
            *depth_notices(wanted, cut, len(task.corpus)),
        ),
        timings={"fit": fitted - started, "rank": ranked - fitted},
        measurements=ranker.measurements(),
        provenance=provenance(ranker),
    )


def top_results(ranker: Ranker, task: Task, k: int) -> pd.DataFrame:
    """Fit the ranker and list every query's top `k`, judged or not.

    The columns are `query_id`, `rank`, `item_id`, `score` and `grade` (NaN if unjudged).
    """
    if k < 1:
        raise InputError(f"A top list needs a length of 1 or more, not {k}.")
    _fit(ranker, task)
    top = rank(ranker, task.corpus, task.queries, k=k).top
    return _top_table(task, task.queries, top, task.judged[:3])


def task_info(task: Task) -> TaskInfo:
    return TaskInfo(
        name=task.name,
        fingerprint=task.fingerprint,
        n_items=len(task.corpus),
        protocol=task.protocol,
        details=task.details,
        full=task.full.name if task.full else None,
        personal=task.queries.has("user"),
    )


def _fit(ranker: Any, task: Task) -> None:
    if not isinstance(ranker, Ranker):
        raise RankerError(
            f"{ranker!r} is not a ranker. Pass an instance of a TwoTower, Scorer, PairScorer or "
            "Searcher subclass; an encoder becomes one as Dense(encoder)."
        )
    ranker.fit(task.corpus)


def _check_metrics(metrics: list[Metric], task: Task) -> None:
    for metric in metrics:
        if metric.needs_ratings:
            raise InputError(
                f"{metric} needs a rating prediction task, and {task} is a ranking one."
            )
        unsampled = not metric.from_positions or metric.needs_retrieved or metric.measure == "bpref"
        if task.negatives and unsampled:
            raise InputError(f"{metric} has no meaning in the sampled protocol. Use {task.full}.")


def _queries_that_count(task: Task) -> tuple[Queries, tuple[Array, Array, Array, Array]]:
    """The queries with a relevant item, and their judgments, renumbered to match."""
    query, item, grade, relevant = task.judged
    counts = np.bincount(query[relevant], minlength=len(task.queries)) > 0
    if not counts.any():
        raise InputError(f"No query of {task} has a relevant item, so there is nothing to measure.")
    if counts.all():
        return task.queries, task.judged
    keep = counts[query]
    renumbered = (np.cumsum(counts) - 1)[query[keep]]
    return task.queries[counts], (renumbered, item[keep], grade[keep], relevant[keep])


def _beyond_accuracy(
    metric: Metric, task: Task, positions: Positions, item: Array, top: Top
) -> Any:
    if not metric.needs_lists:
        return catalogue.debiased_recall(metric, task.corpus, positions, item)
    top = top.where(top.rank <= (metric.k or 0))
    return catalogue.of_lists(metric, task.corpus, positions.n_queries, top.query, top.item)


def _top_table(task: Task, queries: Queries, top: Top, judged: tuple[Array, ...]) -> pd.DataFrame:
    query, item, grade = (column[judged[1] >= 0] for column in judged)
    keys = pd.Index(query.astype(np.int64) * len(task.corpus) + item)
    found = keys.get_indexer(top.query * len(task.corpus) + top.item)
    return pd.DataFrame(
        {
            "query_id": queries.ids[top.query],
            "rank": top.rank,
            "item_id": task.corpus.ids[top.item],
            "score": top.score,
            "grade": np.append(grade, np.nan)[found],
        }
    )
