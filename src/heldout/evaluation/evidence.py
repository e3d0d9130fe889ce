"""What a report can still ask about single queries once their evaluation is over."""

import weakref

import numpy as np
import pandas as pd

from heldout.evaluation.measuring import EXAMPLE_DEPTH
from heldout.helpers.arrays import Array
from heldout.ranking import Ranker, rank
from heldout.ranking.jobs import Ranking
from heldout.ranking.top import NOTHING, Top, joined
from heldout.task import Judged, Queries, Task


class Evidence:
    """It keeps neither the task nor the ranker alive.

    Args:
        listed: A mask of the queries that `ranking` has lists for.
        cutoff: The last rank at which judged items were placed, if there is one.
    """

    def __init__(
        self,
        ranker: Ranker,
        queries: Queries,
        judged: Judged,
        ranking: Ranking,
        listed: Array,
        depth: int,
        cutoff: int | None,
    ) -> None:
        self._ranker, self._ids, self._judged = weakref.ref(ranker), queries.ids, judged
        self._above, self._tied = ranking.above, ranking.tied
        self._top = ranking.top.where(ranking.top.rank <= EXAMPLE_DEPTH)
        self._listed, self._depth, self.cutoff = listed, depth, cutoff
        #: Whether every query's list is kept, so that the ranker is not needed again.
        self.complete = bool(listed.all())

    def ranks(self, task: Task, ids: pd.Index) -> pd.DataFrame:
        """For the relevant items that were placed, the `first` and `last` rank of their tie."""
        query, item, _, relevant = self._judged
        placed = self._mask(ids)[query] & relevant & self._placed(self._above, self._tied)
        above = self._above[placed]
        names = {"query_id": self._ids[query[placed]], "item_id": task.corpus.ids[item[placed]]}
        return pd.DataFrame(names | {"first": above + 1, "last": above + self._tied[placed]})

    def lists(self, task: Task, ids: pd.Index) -> pd.DataFrame:
        """These queries' top lists, as far as they were kept or can be had again without a fit."""
        wanted = self._mask(ids)
        again = self._ranked_again(task, np.flatnonzero(wanted & ~self._listed))
        top = joined([self._top.where(wanted[self._top.query]), again])
        top = top.where(np.argsort(top.query, kind="stable"))
        return top_table(task, self._ids, top, self._judged)

    def unanswered(self) -> pd.Index:
        """The queries that are known to have had no results."""
        return self._ids[
            self._listed & (np.bincount(self._top.query, minlength=len(self._ids)) == 0)
        ]

    def _ranked_again(self, task: Task, rows: Array) -> Top:
        if not len(rows) or (ranker := self._ranker()) is None:
            return NOTHING
        pairs = np.flatnonzero(np.isin(self._judged.query, rows))
        query, item = rows.searchsorted(self._judged.query[pairs]), self._judged.item[pairs]
        queries = task.queries[task.queries.ids.get_indexer(self._ids[rows])]
        try:
            found = rank(
                ranker, task.corpus, queries, (query, item), k=EXAMPLE_DEPTH, depth=self._depth
            )
        except Exception:  # since its evaluation, it may have been closed or fitted to other data
            return NOTHING
        # A list that does not explain the query's score would mislead.
        then, now = (
            np.where(self._placed(above, tied), above, -1)
            for above, tied in ((self._above[pairs], self._tied[pairs]), found[:2])
        )
        top = found.top.where(~np.isin(found.top.query, query[then != now]))
        return top._replace(query=rows[top.query])

    def _placed(self, above: Array, tied: Array) -> Array:
        return np.asarray((tied > 0) & (above < (self.cutoff or np.inf)))

    def _mask(self, ids: pd.Index) -> Array:
        mask = np.zeros(len(self._ids), bool)
        mask[self._ids.get_indexer(ids)] = True
        return mask


def top_table(task: Task, ids: pd.Index, top: Top, judged: Judged) -> pd.DataFrame:
    """The lists by id, with their grades. `ids` are those of the queries that were ranked."""
    query, item, grade = (column[judged.item >= 0] for column in judged[:3])
    keys = pd.Index(query.astype(np.int64) * len(task.corpus) + item)
    found = keys.get_indexer(top.query * len(task.corpus) + top.item)
    return pd.DataFrame(
        {
            "query_id": ids[top.query],
            "rank": top.rank,
            "item_id": task.corpus.ids[top.item],
            "score": top.score,
            "grade": np.append(grade, np.nan)[found],
        }
    )
