"""The tables of a scored run: its lists, what a user's metric is given, and its `Result`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.evaluation.measuring import EXAMPLE_DEPTH, example_queries
from heldout.evaluation.provenance import provenance
from heldout.helpers.arrays import Array
from heldout.metrics import Measured, Metric
from heldout.metrics.own import of_table
from heldout.results.building import build_result
from heldout.results.result import Origin, Result, TaskInfo
from heldout.runs.placing import top_entries
from heldout.runs.run import Run, read_run
from heldout.tables import Source
from heldout.tables.arrow import as_index, take
from heldout.tables.judgments import as_table
from heldout.task import Task
from heldout.task.fingerprint import digest, hash_texts, mix

if TYPE_CHECKING:
    from heldout.evaluation.scoring import Qrels


def result_of(qrels: "Qrels", system: str, **parts: Any) -> Result:
    content = int(mix(qrels.pairs.keys + mix((qrels.pairs.values + 0.0).view(np.uint64))).sum())
    # Query ids from a file may be those of users, so reports treat them as private.
    info = TaskInfo(qrels.name, digest([content, qrels.rules]), protocol=qrels.rules, personal=True)
    parts.setdefault("origin", Origin(metrics=qrels.metrics))
    return build_result(system, info, as_index(qrels.names, "query_id"), **parts)


def for_reports(qrels: "Qrels", run: Run, own: Array, source: Source) -> dict[str, Any]:
    """More fields of the result. `own` is the run's position of each query that counts."""
    examples = example_queries(hash_texts(as_index(qrels.names)))
    return {
        "top": _top(qrels, run, own, examples, EXAMPLE_DEPTH),
        "provenance": provenance(),
        "origin": Origin(lists=partial(_again, source, _checksum(run)), metrics=qrels.metrics),
    }


def own_metric(qrels: "Qrels", run: Run, own: Array, metric: Metric) -> Measured:
    top = _top(qrels, run, own, np.ones(len(own), bool), metric.k or 0)
    judged = as_table(qrels.pairs)
    task = Task(judged["item_id"].unique(), qrels.pairs.queries, judged)
    return of_table(metric, top, task, as_index(qrels.names))


def _top(qrels: "Qrels", run: Run, own: Array, chosen: Array, depth: int) -> pd.DataFrame:
    """The chosen queries' lists with their grades. Ties follow the same shuffle as a task's."""
    top = _lists(run, own[chosen & (own >= 0)], depth)
    top = top.iloc[np.lexsort((hash_texts(top["item_id"]), -top["score"]))]
    top = top.sort_values("query_id", kind="stable")
    top["rank"] = top.groupby("query_id").cumcount() + 1
    pairs = qrels.pairs.where(np.append(chosen, False)[qrels.query])
    ids = {"query_id": pairs.queries[pairs.query], "item_id": pairs.items.to_pandas()}
    judged = pd.DataFrame({**ids, "grade": pairs.values})
    return top[top["rank"] <= depth].merge(judged, "left", ["query_id", "item_id"])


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


def _again(source: Source, checksum: int, depth: int | None) -> pd.DataFrame:
    run = read_run(source, by_score=True)
    if _checksum(run) != checksum:
        raise InputError(f"{run.label} has changed since it was scored. Score it again.")
    return _lists(run, np.arange(len(run.names)), depth)
