"""`score`: a run and its judgments in, a `Result` out."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

import heldout.adapters
import heldout.qrels
from heldout.errors import InputError, plural
from heldout.evaluation import measuring
from heldout.evaluation.provenance import provenance
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT
from heldout.metrics import (
    DEFAULT_METRICS,
    Measured,
    Metric,
    Metrics,
    Needs,
    Positions,
    parse_metrics,
)
from heldout.metrics.own import of_table
from heldout.results.building import build_result
from heldout.results.result import Origin, Result, TaskInfo
from heldout.runs.placing import find, place, top_entries
from heldout.runs.run import Run, file_stem, read_run
from heldout.tables import Source, read_qrels
from heldout.tables.keys import pair_keys, take
from heldout.task import Task
from heldout.task.fingerprint import digest, hash_texts, mix


def score(
    qrels: Source | Task,
    run: Source,
    metrics: Metrics | None = None,
    *,
    convention: str = "heldout",
    min_grade: float | None = None,
    name: str | None = None,
) -> Result:
    """Measure a run against judgments. Each is a file, a DataFrame or a dict.

    Args:
        qrels: The judgments. A `Task`, or its folder, also removes seen items and gives slices.
        metrics: By default ndcg@10, recall@10, recall@100 and mrr@10.
        convention: "trec_eval" breaks ties by descending id, and counts the queries with nothing
            relevant, as `trec_eval -c` does.
        min_grade: The lowest relevant grade. By default every positive grade is relevant.
        name: The system's name; by default the file's.
    """
    return scorer(qrels, metrics, convention, min_grade)(run, name or file_stem(run) or "run")


def scorer(
    qrels: Source | Task,
    metrics: Metrics | None,
    convention: str,
    min_grade: float | None,
    *,
    full: bool = True,
) -> Callable[[Source, str], Result]:
    """Read the judgments once, and give a function of a run and its system's name.

    `full` adds what only reports show: curves, examples and provenance.
    """
    wanted = parse_metrics(DEFAULT_METRICS if metrics is None else metrics)
    if convention not in ("heldout", "trec_eval"):
        raise InputError(f"Unknown convention {convention!r}. Use heldout or trec_eval.")
    if min_grade is not None and not min_grade > 0:
        raise InputError(f"The lowest relevant grade must be above 0, not {min_grade}.")
    if isinstance(qrels, str | os.PathLike) and Path(qrels, "task.json").is_file():
        qrels = heldout.qrels.load_task(qrels)
    if not isinstance(qrels, Task):
        return partial(_Judgments(qrels, wanted, convention, min_grade).score, full=full)
    if convention == "trec_eval":
        raise InputError(
            f"trec_eval knows only qrels, and the task {qrels} has rules of its own. For its "
            "numbers, give the task's qrels in place of the task (in a folder, qrels/test.tsv)."
        )
    task = qrels if min_grade is None else qrels.replace(min_grade=min_grade)
    return lambda run, name: heldout.evaluate(
        heldout.adapters.RunFile(run, name=name), task, wanted
    )


class _Judgments:
    def __init__(
        self, qrels: Source, metrics: list[Metric], convention: str, min_grade: float | None
    ) -> None:
        for metric in metrics:
            if not metric.needs & (Needs.POSITIONS | Needs.TABLE):
                raise InputError(f"{metric} needs a task, with its catalogue, in place of qrels.")
        self.metrics = metrics
        self._trec_eval = convention == "trec_eval"
        self._pairs = read_qrels(qrels)
        self._keys = pair_keys(self._pairs)
        self._grade = self._pairs["grade"].to_numpy()
        self._relevant = self._grade > 0 if min_grade is None else self._grade >= min_grade
        name = file_stem(qrels) or "qrels"
        if not self._relevant.any() and not self._trec_eval:
            raise InputError(
                f"No query of {name} has a relevant item, so there is nothing to measure. "
                f"Its highest grade is {self._grade.max():g}."
            )
        ids = self._pairs["query_id"].array
        self._judged_queries = ids.categories
        counted = np.bincount(ids.codes, self._relevant | self._trec_eval) > 0
        self.queries = ids.categories[counted].sort_values().rename("query_id")
        self._query = self.queries.get_indexer(ids.categories)[ids.codes]
        rules = {"convention": convention, "min_grade": min_grade and float(min_grade)}
        content = int(mix(self._keys + mix((self._grade + 0.0).view(np.uint64))).sum())
        # Query ids from a file may be those of users, so reports treat them as private.
        self._info = TaskInfo(name, digest([content, rules]), protocol=rules, personal=True)

    def score(self, source: Source, name: str, *, full: bool) -> Result:
        started = perf_counter()
        run = read_run(source, by_score=self._trec_eval)
        read = perf_counter()
        run.check_shares_queries(self._judged_queries)
        own = run.queries.get_indexer(self.queries)
        positions = self._positions(run, own)
        examples = measuring.example_queries(hash_texts(self.queries)) if full else None
        lists = partial(_lists_again, source, _checksum(run)) if full else None

        def own_metric(metric: Metric) -> Measured:
            top = self._top(run, own, np.ones(len(own), bool), metric.k or 0)
            task = Task(self._pairs["item_id"].unique(), self._judged_queries, self._pairs)
            return of_table(metric, top, task, self.queries)

        figures = measuring.figures_of(
            self.metrics,
            positions,
            own_metric,
            depth=run.depth,
            notices=(*run.notices, *self._notices(run, positions, own)),
            with_curves=full,
        )
        return build_result(
            name,
            self._info,
            self.queries,
            **figures,
            top=pd.DataFrame() if examples is None else self._top(run, own, examples),
            timings={"read": read - started, "rank": perf_counter() - read},
            provenance=provenance() if full else {},
            origin=Origin(lists=lists, metrics=self.metrics),
        )

    def _positions(self, run: Run, own: Array) -> Positions:
        kept = self._query >= 0
        if not measuring.needs_of(self.metrics) & (Needs.POOL | Needs.LENGTHS):
            # Most of a deep pool is not relevant, and to the other metrics the same as unjudged.
            kept &= self._grade > 0
        elif self._trec_eval:
            # To trec_eval a negative grade means "pooled, and not yet judged".
            kept &= self._grade >= 0
        pairs = self._pairs[kept]
        entries = find(run, pairs, self._keys[kept])
        cutoff = measuring.deepest_cutoff(self.metrics)
        query, relevant = self._query[kept], self._relevant[kept]
        retrieved = np.append(run.lengths, 0)[own]
        # With no catalogue, a query's items are those that it retrieved or has judgments for.
        missed = np.bincount(query, (entries < 0) * 1.0 - relevant, len(self.queries))
        counts = place(run, entries, cutoff, by_id=self._trec_eval)
        return Positions(
            len(self.queries),
            query,
            self._grade[kept],
            relevant,
            *counts,
            retrieved,
            retrieved + missed,
        )

    def _top(
        self, run: Run, own: Array, chosen: Array, depth: int = measuring.EXAMPLE_DEPTH
    ) -> pd.DataFrame:
        """The chosen queries' lists with their grades. Ties follow the same shuffle as a task's."""
        top = _lists(run, own[chosen & (own >= 0)], depth)
        top = top.iloc[np.lexsort((hash_texts(top["item_id"]), -top["score"]))]
        top = top.sort_values("query_id", kind="stable")
        top["rank"] = top.groupby("query_id").cumcount() + 1
        judged = self._pairs[np.append(chosen, False)[self._query]].astype({"query_id": TEXT})
        return top[top["rank"] <= depth].merge(judged, "left", ["query_id", "item_id"])

    def _notices(self, run: Run, positions: Positions, own: Array) -> Iterator[str]:
        idle = len(self._judged_queries) - len(self.queries)
        unjudged = int((self._judged_queries.get_indexer(run.queries) < 0).sum())
        omitted = int((np.append(run.lengths, 0)[own] == 0).sum())
        if idle:
            yield f"Left out {plural(idle, 'query')} with no relevant item."
        if unjudged:
            yield f"Left out {plural(unjudged, 'query')} of the run with no judgments."
        if omitted:
            yield f"Counted 0 for {plural(omitted, 'query')} with no results in the run."
        if not (positions.above.any() or positions.tied.any()):
            yield "The run has no relevant item at all. Check that its item ids match the qrels'."


def _lists(run: Run, queries: Array, depth: int | None) -> pd.DataFrame:
    rows, ranks = top_entries(run, queries, depth)
    order = np.argsort(rows)
    items = take(run.items, rows[order]).take(np.argsort(order)).to_pandas()
    ids = run.queries[run.query[rows]]
    return pd.DataFrame(
        {"query_id": ids, "rank": ranks, "item_id": items, "score": run.scores[rows]}
    )


def _checksum(run: Run) -> int:
    return int(np.dot(run.keys, run.scores.view(np.uint64)) ^ run.keys.sum())


def _lists_again(source: Source, checksum: int, depth: int | None) -> pd.DataFrame:
    run = read_run(source, by_score=True)
    if _checksum(run) != checksum:
        raise InputError(f"{run.label} has changed since it was scored. Score it again.")
    return _lists(run, np.arange(len(run.queries)), depth)
