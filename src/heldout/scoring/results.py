"""`score`: a run and its judgments in, a `Result` out."""

from collections.abc import Iterable, Iterator
from functools import partial
from time import perf_counter

import numpy as np
import pandas as pd

from heldout.arrays import Array
from heldout.errors import InputError, plural
from heldout.evaluation import measuring
from heldout.evaluation.provenance import provenance
from heldout.evaluation.running import task_info
from heldout.metrics import DEFAULT_METRICS, Metric, Positions, parse_metrics
from heldout.result import Result, TaskInfo
from heldout.scoring.placing import find, place, refuse_other_accents, top_entries
from heldout.tables import Source, read_qrels
from heldout.tables.keys import pair_keys, take
from heldout.tables.runs import Run, file_stem, read_run
from heldout.task import Task
from heldout.task.fingerprint import digest, hash_texts, mix

CONVENTIONS = ("heldout", "trec_eval")


def score(
    qrels: Source | Task,
    run: Source,
    metrics: str | Iterable[str] | None = None,
    *,
    convention: str = "heldout",
    min_grade: float | None = None,
    name: str | None = None,
) -> Result:
    """Measure a run against judgments. Each is a file, a DataFrame or a dict.

    Args:
        qrels: The judgments, or a `Task` that holds them.
        metrics: By default ndcg@10, recall@10, recall@100 and mrr@10.
        convention: "trec_eval" breaks ties by descending id, and counts the queries with nothing
            relevant, as `trec_eval -c` does.
        min_grade: The lowest relevant grade. By default every positive grade is relevant.
        name: The system's name; by default the file's.
    """
    judgments = Judgments(qrels, metrics, convention=convention, min_grade=min_grade)
    return judgments.score(run, name)


class Judgments:
    """Qrels and the rules of scoring, read once for any number of runs."""

    def __init__(
        self,
        qrels: Source | Task,
        metrics: str | Iterable[str] | None = None,
        *,
        convention: str = "heldout",
        min_grade: float | None = None,
    ) -> None:
        self.metrics = parse_metrics(DEFAULT_METRICS if metrics is None else metrics)
        _check_rules(self.metrics, convention, min_grade)
        self._trec_eval = convention == "trec_eval"
        self._task = qrels if isinstance(qrels, Task) else None
        if self._task:
            _check_task(self._task)
            min_grade = min_grade or self._task.min_grade
        self._pairs = read_qrels(qrels.qrels if isinstance(qrels, Task) else qrels)
        self._keys = pair_keys(self._pairs)
        self._grade = self._pairs["grade"].to_numpy()
        self._relevant = self._grade > 0 if min_grade is None else self._grade >= min_grade
        name = qrels.name if isinstance(qrels, Task) else file_stem(qrels) or "qrels"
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
        self._info = self._describe(name, convention, min_grade)

    def score(self, source: Source, name: str | None = None, *, full: bool = True) -> Result:
        """The run's result. `full` adds what only reports show: curves, examples and provenance."""
        started = perf_counter()
        run = read_run(source)
        read = perf_counter()
        run.check_shares_queries(self._judged_queries)
        own = run.queries.get_indexer(self.queries)
        positions = self._positions(run, own)
        if full:
            values, curves = measuring.measure(self.metrics, positions, depth=run.depth)
        else:
            values, curves = {str(metric): metric(positions) for metric in self.metrics}, {}
        means = {metric: float(column.mean()) for metric, column in values.items()}
        ranges = measuring.tie_ranges(self.metrics, positions)
        return Result(
            system=name or file_stem(source) or "run",
            task=self._info,
            metrics=means,
            per_query=pd.DataFrame(values, self.queries),
            **measuring.slices_and_groups(self._task, self.queries) if self._task else {},
            top=self._examples(run, own) if full else pd.DataFrame(),
            curves=curves,
            tie_ranges=ranges,
            depth=run.depth,
            lists=partial(_lists_again, source),
            notices=(
                *run.notices,
                *self._notices(run, positions, own),
                *measuring.tie_notices(means, ranges),
                *measuring.depth_notices(self.metrics, run.depth, self._info.n_items),
            ),
            timings={"read": read - started, "rank": perf_counter() - read},
            provenance=provenance() if full else {},
        )

    def _positions(self, run: Run, own: Array) -> Positions:
        kept = self._query >= 0
        if not any(metric.measure in ("bpref", "judged") for metric in self.metrics):
            # Most of a deep pool is not relevant, and to the other metrics the same as unjudged.
            kept &= self._grade > 0
        elif self._trec_eval:
            # To trec_eval a negative grade means "pooled, and not yet judged".
            kept &= self._grade >= 0
        pairs = self._pairs[kept]
        entries = find(run, pairs, self._keys[kept])
        refuse_other_accents(run, pairs[entries < 0])
        cutoff = measuring.deepest_cutoff(self.metrics)
        return Positions(
            len(self.queries),
            self._query[kept],
            self._grade[kept],
            self._relevant[kept],
            *place(run, entries, cutoff, by_id=self._trec_eval),
            retrieved=np.append(run.lengths, 0)[own],
        )

    def _examples(self, run: Run, own: Array) -> pd.DataFrame:
        chosen = measuring.example_queries(hash_texts(self.queries)) & (own >= 0)
        top = _lists(run, own[chosen], measuring.EXAMPLE_DEPTH)
        top = top[top["rank"] <= measuring.EXAMPLE_DEPTH]
        judged = self._pairs[np.append(chosen, False)[self._query]].astype({"query_id": "str"})
        return top.merge(judged, "left", ["query_id", "item_id"])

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

    def _describe(self, name: str, convention: str, min_grade: float | None) -> TaskInfo:
        rules = {"convention": convention, "min_grade": min_grade and float(min_grade)}
        if self._task and not self._trec_eval and min_grade == self._task.min_grade:
            return task_info(self._task)
        content = int(mix(self._keys + mix((self._grade + 0.0).view(np.uint64))).sum())
        # Query ids from a file may be those of users, so reports treat them as private.
        return TaskInfo(name, digest([content, rules]), protocol=rules, personal=True)


def _check_rules(metrics: list[Metric], convention: str, min_grade: float | None) -> None:
    if convention not in CONVENTIONS:
        raise InputError(f"Unknown convention {convention!r}. Use {' or '.join(CONVENTIONS)}.")
    if min_grade is not None and not min_grade > 0:
        raise InputError(f"The lowest relevant grade must be above 0, not {min_grade}.")
    for metric in metrics:
        if not metric.from_positions:
            raise InputError(
                f"{metric} needs more than a run and qrels. Use evaluate(RunFile(run), task)."
            )


def _check_task(task: Task) -> None:
    if task.negatives:
        raise InputError(f"A run cannot be scored on the sampled {task}. Use {task.full}.")


def _lists(run: Run, queries: Array, depth: int | None) -> pd.DataFrame:
    rows, ranks = top_entries(run, queries, depth)
    order = np.argsort(rows)
    items = take(run.items, rows[order]).take(np.argsort(order)).to_pandas()
    ids = run.queries[run.query[rows]]
    return pd.DataFrame(
        {"query_id": ids, "rank": ranks, "item_id": items, "score": run.scores[rows]}
    )


def _lists_again(source: Source, depth: int | None) -> pd.DataFrame:
    run = read_run(source)
    return _lists(run, np.arange(len(run.queries)), depth)
