"""What a report can still ask about single queries once their evaluation is over."""

import weakref

import numpy as np
import pandas as pd

from heldout.evaluation.measuring import EXAMPLE_DEPTH
from heldout.helpers.arrays import Array, ranges
from heldout.ranking import Ranker, rank
from heldout.ranking.jobs import Ranking
from heldout.ranking.top import NOTHING, Top, joined
from heldout.task import Judged, Queries, Task


class Evidence:
    """It keeps neither the task nor the ranker alive. Queries go by their position in the task.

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
        self._ranker, self._positions = weakref.ref(ranker), queries.positions
        self._judged, self._above, self._tied = judged, ranking.above, ranking.tied
        self._top = ranking.top.where(ranking.top.rank <= EXAMPLE_DEPTH)
        self._listed, self._depth, self.cutoff = listed, depth, cutoff and int(cutoff)
        #: Whether every query's list is kept, so that the ranker is not needed again.
        self.complete = bool(listed.all())

    def ranks(self, positions: Array) -> tuple[Array, Array]:
        """For each judgment of these queries, the first and last rank of its tie. 0 if unplaced."""
        pairs, _ = entries_of(self._judged.query, self._positions.searchsorted(positions))
        above, tied = self._above[pairs], self._tied[pairs]
        placed = self._placed(above, tied)
        return (above + 1) * placed, (above + tied) * placed

    def lists(self, task: Task, positions: Array) -> tuple[Top, Array]:
        """The top lists that were kept or can be had again without a fit, and their grades.

        A list's `query` is its place in `positions`.
        """
        rows = self._positions.searchsorted(positions)
        entries, places = entries_of(self._top.query, rows)
        kept = self._top.where(entries)._replace(query=places)
        again = self._ranked_again(task, rows, np.flatnonzero(~self._listed[rows]))
        top, (pairs, places) = joined([kept, again]), entries_of(self._judged.query, rows)
        judged = Judged(places, *(column[pairs] for column in self._judged[1:]))
        return top, _grades(task, top, judged)

    def unanswered(self) -> Array:
        """The positions of the queries that are known to have had no results."""
        answered = np.bincount(self._top.query, minlength=len(self._listed)) > 0
        return np.asarray(self._positions[self._listed & ~answered])

    def _ranked_again(self, task: Task, rows: Array, places: Array) -> Top:
        if not len(places) or (ranker := self._ranker()) is None:
            return NOTHING
        pairs, query = entries_of(self._judged.query, rows[places])
        queries, item = task.queries[self._positions[rows[places]]], self._judged.item[pairs]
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
        return top._replace(query=places[top.query])

    def _placed(self, above: Array, tied: Array) -> Array:
        return np.asarray((tied > 0) & (above < (self.cutoff or np.inf)))


def entries_of(owners: Array, wanted: Array) -> tuple[Array, Array]:
    """Where the sorted `owners` have each of `wanted` in turn, and its place among those."""
    wanted = wanted.astype(owners.dtype)
    return ranges(owners.searchsorted(wanted), owners.searchsorted(wanted, "right"))


def top_table(task: Task, ids: pd.Index, top: Top, judged: Judged) -> pd.DataFrame:
    """The lists by id, with their grades. `ids` are those of the queries that were ranked."""
    columns = {
        "query_id": ids[top.query],
        "rank": top.rank,
        "item_id": task.corpus.ids[top.item],
        "score": top.score.copy(),
        "grade": _grades(task, top, judged),
    }
    return pd.DataFrame(columns, copy=False)


def _grades(task: Task, top: Top, judged: Judged) -> Array:
    listed = (judged.item >= 0) & np.isin(judged.query, top.query, kind="table")
    query, item, grade = (column[listed] for column in judged[:3])
    keys = pd.Index(query.astype(np.int64) * len(task.corpus) + item)
    found = keys.get_indexer(top.query * len(task.corpus) + top.item)
    return np.asarray(np.append(grade, np.nan)[found])
