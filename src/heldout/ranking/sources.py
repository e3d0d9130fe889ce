"""Each way into the interface, turned into blocks of scores."""

from functools import partial
from typing import Any

import numpy as np

from heldout import parallel
from heldout.helpers.arrays import Array, row_numbers, spans
from heldout.ranking.blocks import CELLS, Block, ListBlock, entries, with_values
from heldout.ranking.checks import numbers, refuse_nan
from heldout.ranking.interface import PairScorer
from heldout.ranking.jobs import Job, Ranking, Wanted, in_batches, place_in
from heldout.task import Queries

_PAIRS_AT_ONCE = 1 << 18
_JOBS_PER_CORE = 8
_TALLEST_JOB = 4096


class BlockSource:
    """Makes blocks from a fitted ranker, and places in them. Write `block`, or else `scored`."""

    #: Whether jobs may run on several threads at once.
    threads: bool

    def __init__(self, n_items: int) -> None:
        self.n_items = n_items

    def block(self, queries: Queries) -> Block:
        """The scores of one batch against the whole catalogue, or its candidates."""
        raise NotImplementedError

    def prepare(self, queries: Queries) -> Any:
        """What must be computed for all queries, in the caller's thread, before any is scored."""
        return None

    def scored(self, queries: Queries, prepared: Any) -> Block:
        """The scores of one batch, with only its candidates and without its excluded items."""
        # The ranker gets its own copy of the batch, so that nothing it does can alter the masks.
        return masked(self.block(queries[:]), queries)

    def batch_size(self, queries: Queries) -> int:
        """How many queries to score at once, if their scores are to be spread out."""
        return min(max(CELLS // self.n_items, 4), 1024)

    def block_height(self, queries: Queries) -> int:
        """The same, if their block is used as it is. It grows once blocks have proved light."""
        return self.batch_size(queries)

    def plan(self, queries: Queries, prepared: Any, needs: Wanted) -> tuple[int, int]:
        """Get ready to `place`, and say how many queries and items a job should cover."""
        height = min(len(queries) // (_JOBS_PER_CORE * parallel.cores()), _TALLEST_JOB)
        size = self.batch_size(queries)
        return max(height // size, 1) * size, self.n_items

    def for_jobs(self) -> "BlockSource":
        """What `place` needs, without what only this process needs."""
        return self

    def place(self, job: Job, needs: Wanted) -> Ranking:
        height = partial(self.block_height, job.queries)
        return in_batches(job, height, partial(self.place_batch, needs=needs))

    def place_batch(self, job: Job, needs: Wanted) -> Ranking:
        return place_in(self.scored(job.queries, job.prepared), job, needs)


def masked(block: Block, queries: Queries) -> Block:
    """The block with only the queries' candidates, and without their excluded items."""
    if (candidates := queries.candidates) is not None and not block.holds_just(candidates):
        block = ListBlock(with_values(candidates, block.scores_of(*entries(candidates))))
    block.remove(*entries(queries.excluded))
    return block


class PairSource(BlockSource):
    def __init__(self, ranker: PairScorer, n_items: int) -> None:
        super().__init__(n_items)
        self.ranker = ranker
        self.threads = ranker.thread_safe

    def batch_size(self, queries: Queries) -> int:
        candidates = queries.candidates
        width = self.n_items if candidates is None else np.diff(candidates.indptr).max(initial=1)
        return min(max(_PAIRS_AT_ONCE // int(width), 1), 1024)

    def block(self, queries: Queries) -> Block:
        if (candidates := queries.candidates) is not None:
            scores = self._score(queries, row_numbers(candidates.indptr), candidates.indices)
            return ListBlock(with_values(candidates, scores))
        wanted = np.ones((len(queries), self.n_items), bool)
        wanted[queries.excluded.nonzero()] = False
        dense = np.full(wanted.shape, -np.inf)
        dense[wanted] = self._score(queries, *np.divmod(np.flatnonzero(wanted), self.n_items))
        return Block(dense)

    def _score(self, queries: Queries, rows: Array, items: Array) -> Array:
        scores = np.empty(len(rows))
        for span in spans(len(rows), _PAIRS_AT_ONCE):
            given = self.ranker.score_pairs(queries, rows[span].copy(), items[span].copy())
            shape = (span.stop - span.start,)
            scores[span] = numbers(self.ranker, "score_pairs", given, shape, queries)
        refuse_nan(self.ranker, scores, queries, rows.searchsorted(np.arange(len(queries))))
        return scores
