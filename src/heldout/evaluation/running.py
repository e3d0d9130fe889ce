"""`evaluate`: fit, rank, measure."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from heldout.errors import InputError, RankerError
from heldout.evaluation import measuring
from heldout.evaluation.answer_slices import measure_slices
from heldout.evaluation.auditing import task_notices
from heldout.evaluation.chunks import example_chunks, watch_chunks
from heldout.evaluation.evidence import Evidence, top_table
from heldout.evaluation.exporting import Replay
from heldout.evaluation.measuring import EXAMPLE_DEPTH
from heldout.evaluation.outside import check_trained_until, outside_notices
from heldout.evaluation.provenance import origin, provenance
from heldout.helpers.arrays import Array, contains
from heldout.metrics import (
    DEFAULT_METRICS,
    Measured,
    Metric,
    Metrics,
    Needs,
    Positions,
    Ranked,
    clicks,
    listed,
    parse_metrics,
)
from heldout.metrics.own import of_table
from heldout.ranking import Ranker, rank
from heldout.ranking.engine import DEFAULT_DEPTH
from heldout.ranking.lifetime import evaluation_scope
from heldout.results.building import build_result
from heldout.results.result import Result, TaskInfo
from heldout.task import Judged, Queries, Task


@runtime_checkable
class SelfScoringTask(Protocol):
    """A task that brings its own scoring, as MTEB's tasks and rating prediction do."""

    name: str

    def run(self, system: Any, metrics: Sequence[str | Metric] | None) -> Result: ...


@evaluation_scope()
def evaluate(ranker: Any, task: Task | SelfScoringTask, metrics: Metrics | None = None) -> Result:
    """Fit the ranker on the task's corpus, rank for its queries, and measure.

    Metrics are names, or your own `Metric`s. The defaults are ndcg@10, recall@10, recall@100 and
    mrr@10.
    """
    if isinstance(task, SelfScoringTask):
        return task.run(ranker, None if metrics is None else listed(metrics))
    if not isinstance(task, Task):
        raise InputError(
            f"evaluate(ranker, task) needs a Task, not {type(task).__name__}. "
            "Make one from a log with a split such as heldout.qrels.leave_one_out."
        )
    usual = DEFAULT_METRICS if task.showings is None else clicks.CLICK_METRICS
    wanted = parse_metrics(usual if metrics is None else metrics)
    _check_metrics(wanted, task)
    queries, judged = _queries_that_count(task)

    started = perf_counter()
    _fit(ranker, task)
    fitted = perf_counter()
    if task.negatives and ranker.truncated:
        raise InputError(
            f"{ranker} returns a truncated list, so its place among sampled negatives is unknown. "
            f"Evaluate it on the full task, {task.full}."
        )
    depth = max(EXAMPLE_DEPTH, *(metric.k or DEFAULT_DEPTH for metric in wanted))
    list_depth, lengths = measuring.list_depth(wanted), Needs.LENGTHS in measuring.needs_of(wanted)
    examples = measuring.example_queries(queries.shuffle, len(task.corpus))
    # A search service gives every query's list in any case.
    with_lists = examples | bool(list_depth or ranker.truncated)
    sampling = None
    if task.negatives and queries.candidates is None:
        sampling = len(task.corpus) - 1 - np.diff(queries.excluded.indptr), task.negatives
    cutoff = None if sampling else measuring.deepest_cutoff(wanted)
    kept_chunks = watch_chunks(ranker, task, queries, wanted)
    ranking = rank(
        ranker,
        task.corpus,
        queries,
        (judged.query, judged.item),
        k=max(list_depth, EXAMPLE_DEPTH),
        listed=with_lists,
        depth=depth,
        cutoff=cutoff,
        retrieved=lengths,
    )
    timings = {"fit": fitted - started, "rank": perf_counter() - fitted}

    positions = Positions(len(queries), judged.query, judged.grade, judged.relevant, *ranking[:3])
    if lengths:
        positions = replace(positions, others=_others(task, queries, judged))
    ranked = Ranked(ranker, task, queries, positions, judged.item, ranking.top, kept_chunks())

    figures, warnings = ({}, []) if task.showings is None else clicks.support(ranked)
    wanted = wanted if task.showings is None else clicks.with_reach(wanted, ranked)
    cut = ranker.list_length(depth) if ranker.truncated else None
    top = ranking.top.where(examples[ranking.top.query] & (ranking.top.rank <= EXAMPLE_DEPTH))
    example_lists = top_table(task, queries.ids, top, judged)
    replay = Replay(ranker, task, wanted, cut, example_lists)
    placed_to = min(filter(None, (cutoff, cut)), default=None)
    evidence = Evidence(ranker, queries, judged, ranking, with_lists, depth, placed_to)
    measured = measuring.figures_of(
        wanted,
        positions,
        partial(_beyond_positions, ranked),
        depth=cut,
        n_items=len(task.corpus),
        sampling=sampling,
        notices=(*task_notices(task), *outside_notices(ranker, task), *warnings, *ranker.notices()),
    )
    return build_result(
        str(ranker),
        task_info(task),
        queries.ids,
        **measured,
        slices=task.slices,
        own_values=measure_slices(ranked, wanted, _beyond_positions),
        groups=task.groups,
        top=example_lists,
        chunks=example_chunks(ranked.chunks, task, queries, examples),
        timings=timings,
        measurements=ranker.measurements() | figures,
        provenance=provenance(ranker),
        origin=replace(origin(ranker, task, wanted, replay), evidence=evidence),
    )


@evaluation_scope()
def top_results(ranker: Ranker, task: Task, k: int) -> pd.DataFrame:
    """Fit the ranker and list every query's top `k`, judged or not.

    The columns are `query_id`, `rank`, `item_id`, `score` and `grade` (NaN if unjudged).
    """
    if k < 1:
        raise InputError(f"A top list needs a length of 1 or more, not {k}.")
    _fit(ranker, task)
    top = rank(ranker, task.corpus, task.queries, k=k).top
    return top_table(task, task.queries.ids, top, task.judged)


def task_info(task: Task) -> TaskInfo:
    return TaskInfo(
        name=task.name,
        fingerprint=task.fingerprint,
        n_items=len(task.corpus),
        protocol=task.protocol,
        details=task.details,
        full=task.full.name if task.full else None,
        personal=task.queries.has("user"),
        n_rows=int(task.corpus.counts().sum()) or None,
    )


def _fit(ranker: Any, task: Task) -> None:
    if not isinstance(ranker, Ranker):
        raise RankerError(
            f"{type(ranker).__name__} is not a ranker. Pass an instance of a TwoTower, Scorer, "
            "PairScorer or Searcher subclass; an encoder becomes one as Dense(encoder)."
        )
    check_trained_until(ranker, task)
    with task.own_ids():
        ranker.fit(task.corpus)
    check_trained_until(ranker, task)  # it may have learnt the date from a file, or built a part


def _beyond_positions(ranked: Ranked, metric: Metric) -> Measured:
    if Needs.TABLE not in metric.needs:
        return metric(ranked)  # type: ignore[no-any-return]
    task, queries, placed = ranked.task, ranked.queries, ranked.positions
    judged = Judged(placed.query, ranked.item, placed.grade, placed.relevant)
    table = top_table(task, queries.ids, ranked.lists(metric.k or 0), judged)
    with task.own_ids():
        return of_table(metric, table, task, queries.ids)


def _check_metrics(metrics: list[Metric], task: Task) -> None:
    for metric in metrics:
        if Needs.RATINGS in metric.needs:
            raise InputError(
                f"{metric} needs a rating prediction task, and {task} is a ranking one."
            )
        if Needs.CHUNKS in metric.needs and task.spans is None:
            raise InputError(f"{metric} needs the answers' passages: Task(..., spans=table).")
        if Needs.SHOWINGS in metric.needs and task.showings is None:
            raise InputError(f"{metric} needs impressions with propensities, and {task} has none.")
        if task.showings is not None and Needs.POSITIONS in metric.needs:
            raise InputError(
                f"Each query of {task} is one showing, so use ctr_ips or ctr_snips. For {metric} "
                "by request, read the impressions with columns={'propensity': None}."
            )
        if task.negatives and metric.needs != Needs.POSITIONS:
            raise InputError(f"{metric} has no meaning in the sampled protocol. Use {task.full}.")


def _queries_that_count(task: Task) -> tuple[Queries, Judged]:
    """The queries with a relevant item, and their judgments, renumbered to match."""
    if task.showings is not None:  # a showing counts, clicked or not
        return task.queries, task.judged
    query, item, grade, relevant = task.judged
    counts = np.bincount(query[relevant], minlength=len(task.queries)) > 0
    if not counts.any():
        raise InputError(f"No query of {task} has a relevant item, so there is nothing to measure.")
    if counts.all():
        return task.queries, task.judged
    keep = counts[query]
    renumbered = (np.cumsum(counts) - 1)[query[keep]]
    return task.queries[counts], Judged(renumbered, item[keep], grade[keep], relevant[keep])


def _others(task: Task, queries: Queries, judged: Judged) -> Array:
    """For each query, how many of the items that it may rank are not relevant."""
    query, item = (column[judged.relevant & (judged.item >= 0)] for column in judged[:2])
    excluded, candidates = queries.excluded, queries.candidates
    ranked = ~contains(excluded, query, item)
    if candidates is None:
        allowed = len(task.corpus) - np.diff(excluded.indptr)
    else:
        allowed = np.diff((candidates > excluded).tocsr().indptr)
        ranked &= contains(candidates, query, item)
    return np.asarray(allowed - np.bincount(query[ranked], minlength=len(queries)))
