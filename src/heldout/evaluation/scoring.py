"""`score`: a run and its judgments in, a `Result` out.

The figures need only NumPy and Arrow. pandas is imported for a `Result`, which holds tables.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow.compute as pc

import heldout.adapters
import heldout.qrels
from heldout.errors import InputError, plural
from heldout.evaluation import measuring
from heldout.helpers.arrays import Array
from heldout.metrics import DEFAULT_METRICS, Metric, Metrics, Needs, Positions, parse_metrics
from heldout.runs.placing import find, place
from heldout.runs.run import Run, file_stem, read_run
from heldout.tables import Source
from heldout.tables.arrow import as_arrow, as_numpy
from heldout.tables.judgments import judged_pairs

if TYPE_CHECKING:
    from heldout.results.result import Result
    from heldout.task import Task

_tables = partial(import_module, "heldout.evaluation.run_results")


class Scored(NamedTuple):
    """What `heldout score` prints of a run, and the way to its `Result`."""

    system: str
    metrics: Mapping[str, float]
    queries: int
    depth: int | None
    tie_ranges: Mapping[str, tuple[float, float]]
    notices: tuple[str, ...]
    result: Callable[[], "Result"]


def score(
    qrels: "Source | Task",
    run: Source,
    metrics: Metrics | None = None,
    *,
    convention: str = "heldout",
    min_grade: float | None = None,
    name: str | None = None,
) -> "Result":
    """Measure a run against judgments. Each is a file, a DataFrame or a dict.

    Args:
        qrels: The judgments. A `Task`, or its folder, also removes seen items and gives slices.
        metrics: By default ndcg@10, recall@10, recall@100 and mrr@10.
        convention: "trec_eval" breaks ties by descending id, and counts the queries with nothing
            relevant, as `trec_eval -c` does.
        min_grade: The lowest relevant grade. By default every positive grade is relevant.
        name: The system's name; by default the file's.
    """
    scored = scorer(qrels, metrics, convention, min_grade)(run, name or file_stem(run) or "run")
    return scored.result()


def scorer(
    qrels: "Source | Task",
    metrics: Metrics | None,
    convention: str,
    min_grade: float | None,
    *,
    full: bool = True,
) -> Callable[[Source, str], Scored]:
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
    if isinstance(qrels, str | os.PathLike) or not isinstance(qrels, heldout.Task):
        return partial(Qrels(qrels, wanted, convention, min_grade).score, full=full)
    if convention == "trec_eval":
        raise InputError(
            f"trec_eval knows only qrels, and the task {qrels} has rules of its own. For its "
            "numbers, give the task's qrels in place of the task (in a folder, qrels/test.tsv)."
        )
    return partial(_on_task, qrels.replace(min_grade=min_grade) if min_grade else qrels, wanted)


def _on_task(task: "Task", metrics: list[Metric], run: Source, name: str) -> Scored:
    result = heldout.evaluate(heldout.adapters.RunFile(run, name=name), task, metrics)
    shown = result.metrics, len(result.per_query), result.depth, result.tie_ranges, result.notices
    return Scored(result.system, *shown, lambda: result)


class Qrels:
    """Judgments, and the rules by which runs are held to them."""

    def __init__(
        self, qrels: Source, metrics: list[Metric], convention: str, min_grade: float | None
    ) -> None:
        for metric in metrics:
            if not metric.needs & (Needs.POSITIONS | Needs.TABLE):
                raise InputError(f"{metric} needs a task, with its catalogue, in place of qrels.")
        self.metrics, self.name = metrics, file_stem(qrels) or "qrels"
        self.rules = {"convention": convention, "min_grade": min_grade and float(min_grade)}
        self.pairs = pairs = judged_pairs(qrels)
        self._trec_eval = convention == "trec_eval"
        self._relevant = pairs.values > 0 if min_grade is None else pairs.values >= min_grade
        if not self._relevant.any() and not self._trec_eval:
            raise InputError(
                f"No query of {self.name} has a relevant item, so there is nothing to measure. "
                f"Its highest grade is {pairs.values.max():g}."
            )
        by_id = as_numpy(pc.sort_indices(pairs.names))
        #: The queries that count, in the order of their ids, as positions in `pairs.names`.
        self.counted = by_id[np.bincount(pairs.query, self._relevant | self._trec_eval)[by_id] > 0]
        self.names = pairs.names.take(as_arrow(self.counted))
        places = np.full(len(pairs.names), -1)
        places[self.counted] = np.arange(len(self.counted))
        #: Each pair's position among them, or -1.
        self.query = places[pairs.query]

    def score(self, source: Source, name: str, *, full: bool) -> Scored:
        started = perf_counter()
        run = read_run(source, by_score=self._trec_eval)
        read = perf_counter()
        theirs = run.check_shares_queries(self.pairs.names)
        own = theirs[self.counted]
        positions = self._positions(run, theirs)
        figures = measuring.figures_of(
            self.metrics,
            positions,
            lambda metric: _tables().own_metric(self, run, own, metric),
            depth=run.depth,
            notices=(*run.notices, *self._notices(run, positions, theirs)),
            with_curves=full,
        )
        extras = _tables().for_reports(self, run, own, source) if full else {}
        extras["timings"] = {"read": read - started, "rank": perf_counter() - read}
        means = {m.name: measuring.mean_of(m, given) for m, given in figures["measured"].items()}
        shown = means, len(own), run.depth, figures["tie_ranges"], figures["notices"]
        return Scored(name, *shown, lambda: _tables().result_of(self, name, **figures, **extras))

    def _positions(self, run: Run, theirs: Array) -> Positions:
        kept = self.query >= 0
        if not measuring.needs_of(self.metrics) & (Needs.POOL | Needs.LENGTHS):
            # Most of a deep pool is not relevant, and to the other metrics the same as unjudged.
            kept &= self.pairs.values > 0
        elif self._trec_eval:
            # To trec_eval a negative grade means "pooled, and not yet judged".
            kept &= self.pairs.values >= 0
        pairs = self.pairs.where(kept)
        entries = find(run, pairs, theirs)
        query, relevant, n_queries = self.query[kept], self._relevant[kept], len(self.counted)
        retrieved = np.append(run.lengths, 0)[theirs[self.counted]]
        # With no catalogue, a query's items are those that it retrieved or has judgments for.
        others = retrieved + np.bincount(query, (entries < 0) * 1.0 - relevant, n_queries)
        counts = place(run, entries, measuring.deepest_cutoff(self.metrics), by_id=self._trec_eval)
        return Positions(n_queries, query, pairs.values, relevant, *counts, retrieved, others)

    def _notices(self, run: Run, positions: Positions, theirs: Array) -> Iterator[str]:
        if idle := len(theirs) - len(self.counted):
            yield f"Left out {plural(idle, 'query')} with no relevant item."
        if unjudged := len(run.names) - int((theirs >= 0).sum()):
            yield f"Left out {plural(unjudged, 'query')} of the run with no judgments."
        if omitted := int(np.count_nonzero(positions.retrieved == 0)):
            yield f"Counted 0 for {plural(omitted, 'query')} with no results in the run."
        if not (positions.above.any() or positions.tied.any()):
            yield "The run has no relevant item at all. Check that its item ids match the qrels'."
