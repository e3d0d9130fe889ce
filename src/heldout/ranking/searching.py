"""Blocks from a `Searcher`'s top lists."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from heldout.helpers.arrays import Array, contains, row_numbers
from heldout.ranking.blocks import CELLS, Block, ListBlock
from heldout.ranking.hits import HitReader
from heldout.ranking.interface import Searcher
from heldout.ranking.jobs import Wanted
from heldout.ranking.reach import Reach
from heldout.ranking.sources import BlockSource
from heldout.task import Queries

# Discarding more results than this for one query is worth a notice.
_WASTEFUL = 1000


class SearchSource(BlockSource):
    """Keeps each query's best `depth` allowed items, and the whole tie group at that depth."""

    def __init__(self, ranker: Searcher, ids: pd.Index, depth: int) -> None:
        super().__init__(len(ids))
        self.ranker = ranker
        self.threads = ranker.thread_safe
        self._hits = HitReader(ranker, ids)
        self._depth = min(depth, len(ids))
        self._reach = vars(ranker)["_reach"] = Reach(self._depth)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"{self.ranker} is a Searcher, which measures its own calls")

    def batch_size(self, queries: Queries) -> int:
        return min(max(CELLS // (8 * self._depth), 1), 128)

    def block_height(self, queries: Queries) -> int:
        return self.batch_size(queries) * self.ranker._batches_at_once

    def plan(self, queries: Queries, prepared: Any, needs: Wanted) -> tuple[int, int]:
        return self.block_height(queries), self.n_items

    def block(self, queries: Queries) -> Block:
        items: list[Array] = [np.empty(0)] * len(queries)
        scores = items.copy()
        excluded, candidates = queries.excluded, queries.candidates
        barred = np.diff(excluded.indptr)
        enough = self.n_items - barred
        if candidates is not None:
            enough = np.asarray((candidates > excluded).sum(axis=1)).ravel()
        # One more than is needed shows whether a tie group runs on past the depth. The room for
        # excluded items is a query's own, and rounded so that queries can share a call.
        room = np.minimum(4 ** np.ceil(np.log2(barred.clip(1)) / 2) * (barred > 0), self._depth)
        wanted = np.minimum(self._depth + 1 + room.astype(int), self.n_items)
        while len(pending := np.flatnonzero(wanted)):
            k = int(wanted[pending].min())
            pending = np.flatnonzero(wanted == k)
            indptr, found, values = self._hits.search(queries[pending], k)
            rows = pending[row_numbers(indptr)]
            allowed = (values > -np.inf) & ~contains(excluded, rows, found)
            if candidates is not None:
                allowed &= contains(candidates, rows, found)
            asked = zip(pending, queries.ids[pending], indptr[:-1], indptr[1:], strict=True)
            for row, query, start, stop in asked:
                length, kept = int(stop - start), start + np.flatnonzero(allowed[start:stop])
                if candidates is not None and length - len(kept) > _WASTEFUL:
                    self._reach.unfiltered.add(length)
                floor = values[kept[self._depth - 1]] if len(kept) >= self._depth else -np.inf
                kept = kept[values[kept] >= floor]
                items[row], scores[row] = found[kept], values[kept]
                more_exist = k <= length < self.n_items and values[stop - 1] > -np.inf
                again = more_exist and len(kept) < enough[row] and values[stop - 1] >= floor
                wanted[row] = min(4 * max(k, length), self.n_items) if again else 0
                too_soon = length < k and len(kept) < min(self._depth, enough[row])
                self._reach.ends[query] = (length, len(kept)) if too_soon else None
                if length <= k:
                    self._reach.lengths.add(length)
        indptr = np.cumsum([0, *map(len, items)])
        lists = (np.concatenate(scores), np.concatenate(items), indptr)
        return ListBlock(scipy.sparse.csr_matrix(lists, shape=(len(queries), self.n_items)))
