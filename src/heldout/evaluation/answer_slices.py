"""Slices of the answers: each query is measured again, on its answers in the slice alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from heldout.evaluation.measuring import measure
from heldout.helpers.arrays import Array
from heldout.metrics import Measured, Metric, Needs, Ranked
from heldout.task.ids import locate


def measure_slices(
    ranked: Ranked, metrics: Sequence[Metric], beyond: Callable[[Ranked, Metric], Measured]
) -> dict[str, dict[Metric, Measured]]:
    """For each such slice, the metrics that have per-query values."""
    accuracy = [metric for metric in metrics if Needs.POSITIONS in metric.needs]
    others = [metric for metric in metrics if metric not in accuracy]
    # A stock metric of the lists does not look at the answers, so once is enough.
    of_lists: dict[Metric, Measured] = {}
    slices = {}
    for name, part in _narrowed(ranked, any(Needs.TABLE in metric.needs for metric in others)):
        values = measure(accuracy, part.positions) | of_lists
        values |= {metric: beyond(part, metric) for metric in others if metric not in values}
        of_lists = {m: values[m] for m in others if Needs.LISTS | Needs.TASK in m.needs}
        slices[name] = {m: values[m] for m in metrics if not isinstance(values[m], float)}
    return slices


def _narrowed(ranked: Ranked, with_task: bool) -> Iterator[tuple[str, Ranked]]:
    """For each such slice, the same ranking with the other answers as ordinary, unjudged items."""
    task, positions = ranked.task, ranked.positions
    table = task.answer_slices
    if table is None or table.empty:
        return
    width = len(task.corpus) + 1
    query, item = (
        locate(ranked.queries.ids, table["query_id"]),
        locate(task.corpus.ids, table["item_id"]),
    )
    listed = query.astype(np.int64) * width + item + 1
    order = listed.argsort()
    keys = positions.query.astype(np.int64) * width + ranked.item + 1
    row: Array = order[listed[order].searchsorted(keys).clip(max=len(order) - 1)]
    for name in table.columns.intersection(list(task.slices)):
        keep = ~positions.relevant | (table[name].to_numpy(bool)[row] & (listed[row] == keys))
        pairs = ("query", "grade", "relevant", "above", "tied")
        kept = replace(positions, **{field: getattr(positions, field)[keep] for field in pairs})
        if positions.others is not None:
            others = positions.others + positions.total(positions.query, ~keep).astype(int)
            kept = replace(kept, others=others)
        part = replace(ranked, positions=kept, item=ranked.item[keep])
        if with_task:  # a user's metric may read the judgments from the task
            known = kept.query[part.item >= 0], part.item[part.item >= 0]
            qrels = {"query_id": ranked.queries.ids[known[0]], "item_id": task.corpus.ids[known[1]]}
            graded = pd.DataFrame(qrels).assign(grade=kept.grade[part.item >= 0])
            part = replace(part, task=task.replace(qrels=graded))
        yield name, part
