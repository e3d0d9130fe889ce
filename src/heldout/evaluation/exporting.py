"""Ranking again for an export, since a result keeps only a few example lists."""

import weakref
from collections.abc import Sequence

import numpy as np
import pandas as pd

from heldout.errors import InputError, RankerError
from heldout.metrics import Metric
from heldout.parallel import ensure_memory
from heldout.ranking import Ranker, rank
from heldout.ranking.lifetime import evaluation_scope
from heldout.ranking.top import Top, joined
from heldout.task import Corpus, Queries, Task

_BYTES_PER_LINE = 120


class Replay:
    """Gives the lists behind a result.

    A kept result must not keep a large fitted model alive, so a ranker that is gone by the time
    of the export is built again from its constructor's arguments.
    """

    def __init__(
        self,
        ranker: Ranker,
        task: Task,
        metrics: Sequence[Metric],
        cut: int | None,
        examples: pd.DataFrame,
    ) -> None:
        self._ranker = weakref.ref(ranker)
        self._class, self._arguments = type(ranker), ranker._arguments
        self._task, self._examples = task, examples
        whole = cut or len(task.corpus)
        self._depth = max(metric.k or whole for metric in metrics)

    @evaluation_scope()
    def __call__(self, depth: int | None = None) -> pd.DataFrame:
        """Every query's list, down to the depth and on to the end of the tie group there."""
        task = self._task
        if task.negatives and task.queries.candidates is None:
            raise InputError(
                f"{task} is an expectation over all draws, which no run can hold. "
                f"Export the result on {task.full}, or on a sample with a seed."
            )
        if depth is not None and depth < 1:
            raise InputError(f"A run needs a depth of 1 or more, not {depth}.")
        args, kwargs = self._arguments
        ranker = self._ranker()
        ranker = self._class(*args, **kwargs) if ranker is None else ranker
        ranker.fit(task.corpus)
        depth = min(depth or self._depth, len(task.corpus))
        top = with_whole_ties(ranker, task.corpus, task.queries, depth)
        lists = pd.DataFrame(
            {
                "query_id": pd.Categorical.from_codes(top.query, task.queries.ids),
                "rank": top.rank,
                "item_id": task.corpus.ids[top.item],
                "score": top.score,
            }
        )
        self._check_same(ranker, lists, depth)
        return lists

    def _check_same(self, ranker: Ranker, lists: pd.DataFrame, depth: int) -> None:
        examples = self._examples[self._examples["rank"] <= depth]
        again = lists[lists["query_id"].isin(examples["query_id"].unique())]
        both = examples.merge(again, "left", ["query_id", "item_id"])
        rounding = 1e-5 * examples["score"].abs().replace(np.inf, 0).max()
        if not np.allclose(both["score_x"], both["score_y"], 0, np.nan_to_num(rounding)):
            raise RankerError(
                f"{ranker} ranks differently now than when it was evaluated, so its run would not "
                "match the result. Give it a seed, and leave it unchanged until the export."
            )


def with_whole_ties(ranker: Ranker, corpus: Corpus, queries: Queries, depth: int) -> Top:
    """Each query's list, down to the depth and on to the end of the tie group there."""
    parts = []
    pending = np.arange(len(queries))
    k = depth + 1
    while len(pending):
        needed = len(pending) * min(k, len(corpus)) * _BYTES_PER_LINE
        ensure_memory(needed, f"The run of {ranker}", "Pass a smaller depth.")
        top = rank(ranker, corpus, queries[pending], k=k, depth=depth).top
        ranks = top.rank
        floors = np.full(len(pending), -np.inf)
        floors[top.query[ranks == depth]] = top.score[ranks == depth]
        within = top.score >= floors[top.query]
        unfinished = np.zeros(len(pending), bool)
        unfinished[top.query[within & (ranks == k)]] = True
        done = top.where(within & ~unfinished[top.query])
        parts.append(done._replace(query=pending[done.query]))
        pending, k = pending[unfinished], 4 * k
    top = joined(parts)
    return top.where(np.argsort(top.query, kind="stable"))
