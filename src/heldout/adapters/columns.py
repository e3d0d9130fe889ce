"""Rankers that can score any few items, and so spare most queries the whole catalogue."""

import math
from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np

from heldout.helpers.arrays import Array
from heldout.ranking import Ranking
from heldout.ranking.blocks import Block, entries
from heldout.ranking.engine import Sourced
from heldout.ranking.jobs import Job, Wanted, place_some
from heldout.ranking.sources import BlockSource
from heldout.task import Corpus, Queries

_BATCHES_AS_ONE = 4


class ByColumns(Sourced):
    """A pair must get the very same score, whichever other queries and items are scored."""

    thread_safe = True

    def fit(self, corpus: Corpus) -> None:
        self.source = _Sampling(self, len(corpus))

    @abstractmethod
    def _columns(self, queries: Queries, items: Array | slice) -> Array:
        """A new array of queries x these items."""

    def _scores(self, queries: Queries) -> Array:
        return self._columns(queries, slice(None))


class _Sampling(BlockSource):
    """A judged item that falls past the cutoff in a sample of the items does so among all."""

    threads = True

    def __init__(self, ranker: ByColumns, n_items: int) -> None:
        super().__init__(n_items)
        self._ranker = ranker

    def block(self, queries: Queries) -> Block:
        return Block(self._ranker._scores(queries))

    def plan(self, queries: Queries, prepared: Any, needs: Wanted) -> tuple[int, int]:
        return self.batch_size(queries) * _BATCHES_AS_ONE, self.n_items

    def place(self, job: Job, needs: Wanted) -> Ranking:
        wanted = np.ones(len(job.queries), bool)
        if needs.cutoff and not needs.retrieved and job.queries.candidates is None:
            # This size of sample makes it cost as much as the queries that it leaves open.
            items = np.union1d(np.arange(math.isqrt(needs.cutoff * self.n_items)), job.judged)
            if len(items) < self.n_items // 4:
                block = Block(self._ranker._columns(job.queries, items))
                block.remove(*entries(job.queries.excluded[:, items]))
                own = block.scores_of(job.rows, items.searchsorted(job.judged))
                above, _ = block.count(job.rows, own, needs.cutoff)
                wanted = job.needing_scores(above < needs.cutoff)
        return place_some(job, wanted, partial(super().place, needs=needs))
