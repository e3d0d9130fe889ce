"""Placing for a `TwoTower`: its vectors, checked, and their products."""

import copy
from functools import partial
from typing import Any

import numpy as np
import scipy

from heldout import parallel
from heldout.errors import RankerError
from heldout.helpers.arrays import Array, Sparse, spans
from heldout.ranking.blocks import CELLS, Block, ListBlock, entries, with_values
from heldout.ranking.checks import float_type, name_of, numbers
from heldout.ranking.device import device_for, free_bytes
from heldout.ranking.interface import TwoTower
from heldout.ranking.jobs import Job, Ranking, Wanted, place_some
from heldout.ranking.light_blocks import SharedBlock
from heldout.ranking.sources import BlockSource, masked
from heldout.ranking.sparse_products import SparseItems, SparseScreen
from heldout.ranking.sweep.screening import screen_for
from heldout.ranking.sweep.sweeping import Sweep
from heldout.ranking.sweep.tiles import Tiling
from heldout.ranking.twins import first_twins
from heldout.ranking.vectors import HEAD_BYTES, Route, by_rows, exact_scores, lengths_of, survey
from heldout.task import Corpus, Queries

_QUERIES_AT_ONCE = 1 << 14
_TILING = Tiling(first=512, widest=4096, cells=1 << 20)
_DEVICE_TILING = Tiling(first=2048, widest=1 << 16, cells=1 << 28)
# Many queries to a job, since most may stop early.
_JOB_HEIGHT, _DEVICE_HEIGHT = 1 << 14, 1 << 14
_LEAST_HEIGHT = 128
_FEW_PAIRS, _MANY_PAIRS = 4, 10
# Sparse queries are made dense up to this many dimensions. A history may have one for each item.
_MOST_SPREAD = 1024
# A job's pairs and the places in its top lists.
_KEPT_AT_ONCE = 1 << 17
# With fewer queries than this, a large catalogue is shared out as well.
_ENOUGH_QUERIES = 8192
_ITEMS_PER_JOB = 1 << 18


def product_source(ranker: TwoTower, corpus: Corpus) -> BlockSource:
    items = _checked(ranker, "item_vectors", ranker.item_vectors(corpus), corpus, None)
    kind = _SparseProducts if scipy.sparse.issparse(items) else _DenseProducts
    return kind(ranker, corpus, items)


class _Products(BlockSource):
    threads = True

    def __init__(self, ranker: TwoTower, corpus: Corpus, items: Any) -> None:
        super().__init__(len(corpus))
        self._ranker, self._dimensions = ranker, items.shape[1]

    def for_jobs(self) -> BlockSource:
        bare = copy.copy(self)
        del bare._ranker
        return bare

    def _batches(self, queries: Queries) -> list[Any]:
        check = partial(_checked, self._ranker, "query_vectors", width=self._dimensions)
        batches = (queries[span] for span in spans(len(queries), _QUERIES_AT_ONCE))
        return [check(self._ranker.query_vectors(batch), batch) for batch in batches]

    def _stacked(self, batches: list[Any], queries: Queries, items: Any, largest: float) -> Sparse:
        """The batches as one sparse matrix. No item's vector has a number over `largest`."""
        batches = [scipy.sparse.csr_matrix(batch) for batch in batches]
        vectors = scipy.sparse.vstack(batches, "csr", float_type(items, *batches))
        self._refuse_infinite(sums := _sums(vectors), queries)
        self._refuse_overflow(float(sums.max()) * largest, vectors)
        return vectors

    def _refuse_infinite(self, sizes: Array, owners: Queries | Corpus) -> None:
        if not (finite := np.isfinite(sizes)).all():
            raise RankerError(
                f"{self._ranker} has a NaN or infinite vector for "
                f"{name_of(owners, int(finite.argmin()))}."
            )

    def _refuse_overflow(self, greatest: float, vectors: Any) -> None:
        if greatest > float(np.finfo(vectors.dtype).max) / 2:
            raise RankerError(f"{self._ranker} has vectors so large that scores would overflow.")


class _DenseProducts(_Products):
    def __init__(self, ranker: TwoTower, corpus: Corpus, items: Array) -> None:
        super().__init__(ranker, corpus, items)
        # A table's vectors lie column by column, and are slow to pick from.
        self._items = items = by_rows(items) if items.nbytes < HEAD_BYTES else items
        self._survey = survey(items)
        self._refuse_infinite(self._survey.lengths, corpus)
        self._twin = first_twins(items, self._survey.hints)
        self._copies = np.flatnonzero(self._twin != np.arange(self.n_items))
        self._sparse_queries = False

    def prepare(self, queries: Queries) -> Any:
        batches, longest = self._batches(queries), float(self._survey.lengths.max())
        if self._dimensions > _MOST_SPREAD and scipy.sparse.issparse(batches[0]):
            vectors = self._stacked(batches, queries, self._items, longest)
            if not self._sparse_queries:
                self._by_dimension = by_rows(self._items.T).astype(vectors.dtype, copy=False)
                self._sparse_queries = True
            return vectors
        batches = [x.toarray() if scipy.sparse.issparse(x) else x for x in batches]
        vectors = np.concatenate(batches, dtype=float_type(self._items, *batches))
        lengths = lengths_of(vectors)
        self._refuse_infinite(lengths, queries)
        self._refuse_overflow(float(lengths.max()) * longest, vectors)
        return vectors

    def scored(self, queries: Queries, prepared: Any) -> Block:
        return masked(self._product(queries, prepared), queries)

    def _product(self, queries: Queries, vectors: Any) -> Block:
        if scipy.sparse.issparse(vectors):  # column by column, so each dimension is read once
            return Block(vectors.tocsc() @ self._by_dimension)
        if (candidates := queries.candidates) is not None:
            scores = exact_scores(vectors, self._items, *entries(candidates))
            return ListBlock(with_values(candidates, scores))
        if not vectors.any():
            return SharedBlock(np.zeros(self.n_items, vectors.dtype), len(vectors))
        scores = vectors @ self._items.astype(vectors.dtype, copy=False).T
        if len(self._copies) > self.n_items // 4:  # then gathering all beats scattering some
            return Block(scores.take(self._twin, axis=1, mode="clip"))
        scores[:, self._copies] = scores.take(self._twin[self._copies], axis=1)
        return Block(scores)

    def batch_size(self, queries: Queries) -> int:
        if queries.candidates is None or self._sparse_queries:
            return super().batch_size(queries)
        return max(CELLS // (8 * int(np.diff(queries.candidates.indptr).max(initial=1))), 1)

    def plan(self, queries: Queries, prepared: Any, needs: Wanted) -> tuple[int, int]:
        if queries.candidates is not None or self._sparse_queries:
            return super().plan(queries, prepared, needs)
        device = device_for(len(queries) * self._items.size)
        self.threads = not device
        stops = bool(needs.cutoff or not needs.pairs_per_query)
        # Sorted vectors also have tighter margins, but past the head each job must gather them.
        by_length = stops or self._items.nbytes < HEAD_BYTES
        twin = self._twin if len(self._copies) else None
        self._route = Route(self._items, self._survey, twin, prepared.dtype, by_length, device)
        depth, excluded = max(needs.cutoff or 1, needs.k), queries.excluded.nnz // len(queries)
        self._screen = screen_for(self._route, prepared, depth, excluded) if stops else None
        first, widest, cells = _DEVICE_TILING if device else _TILING
        # Each tile has a cost for each pair and list, and a query with many pairs stops late.
        widest *= 2 if needs.pairs_per_query > _MANY_PAIRS and not device else 1
        first *= max(int(needs.pairs_per_query), needs.k // 100, 1) if stops else widest
        if device:
            # Half of the device is for the items. Sorting a tile takes several times its size.
            cells = min(free_bytes(device) // (32 * prepared.itemsize), cells)
        self._tiling = Tiling(first, widest, cells)
        kept = 1 + needs.k * needs.lists_per_query + needs.pairs_per_query + excluded / 8
        if device:
            return min(_DEVICE_HEIGHT, int(16 * _KEPT_AT_ONCE / kept) + 1), self.n_items
        height = min(_JOB_HEIGHT, int(_KEPT_AT_ONCE / kept) + 1)
        if self.n_items > _ITEMS_PER_JOB and len(queries) < _ENOUGH_QUERIES:
            return height, _ITEMS_PER_JOB
        # Every core gets the same number of jobs.
        jobs = -(-len(queries) // (height * parallel.cores())) * parallel.cores()
        return max(-(-len(queries) // jobs), min(height, _LEAST_HEIGHT)), self.n_items

    def place(self, job: Job, needs: Wanted) -> Ranking:
        if job.queries.candidates is not None or self._sparse_queries:
            return super().place(job, needs)

        def sweep(some: Job) -> Ranking:
            return Sweep(self._route, self._tiling, some, needs).run(self._screen)

        blank = ~job.prepared.any(axis=1)  # as a new user's vector is
        found = place_some(job, ~blank, sweep)
        if job.items.start:  # the first span of a shared-out catalogue answers for all
            return found
        return place_some(job, blank, partial(self.place_batch, needs=needs), found)


class _SparseProducts(_Products):
    def __init__(self, ranker: TwoTower, corpus: Corpus, items: Any) -> None:
        super().__init__(ranker, corpus, items)
        self._items = SparseItems(items)
        if not np.isfinite(self._items.largest):
            self._refuse_infinite(_sums(items), corpus)
        self._screen = SparseScreen(items) if len(corpus) >= SparseScreen.LEAST_ITEMS else None

    def prepare(self, queries: Queries) -> Any:
        batches = self._batches(queries)
        return self._stacked(batches, queries, self._items, self._items.largest)

    def scored(self, queries: Queries, prepared: Any) -> Block:
        return masked(self._items.product(prepared), queries)

    def place(self, job: Job, needs: Wanted) -> Ranking:
        place = partial(super().place, needs=needs)
        # A query can be spared only if it needs no list, and no pair of its is near the top.
        spared = needs.lists_per_query < 0.5 and needs.pairs_per_query <= _FEW_PAIRS
        if not (self._screen and spared) or needs.retrieved or job.queries.candidates is not None:
            return place(job)
        wanted = np.zeros(len(job.queries), bool)
        wanted[job.listed] = True
        wanted[job.rows[self._screen.hopeful(self._items, job, needs.cutoff)]] = True
        return place_some(job, wanted, place)


def _sums(vectors: Any) -> Array:
    return np.ravel(abs(vectors).sum(axis=1, dtype=float))


def _checked(
    ranker: TwoTower, method: str, value: Any, owners: Queries | Corpus, width: int | None
) -> Any:
    vectors = numbers(ranker, method, value, (len(owners), width), owners)
    if not vectors.shape[1]:
        raise RankerError(f"{ranker}.{method} must return vectors of one or more dimensions.")
    return vectors
