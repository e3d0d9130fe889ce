"""Placing for a `TwoTower`: its vectors, checked, and their products."""

import copy
from functools import partial
from typing import Any

import numpy as np
import scipy

from heldout import parallel
from heldout.errors import RankerError
from heldout.helpers.arrays import Array, spans
from heldout.ranking.blocks import CELLS, Block, ListBlock, entries, with_values
from heldout.ranking.checks import float_type, name_of, numbers
from heldout.ranking.device import device_for, free_bytes
from heldout.ranking.interface import TwoTower
from heldout.ranking.jobs import Job, Ranking, Wanted
from heldout.ranking.sources import BlockSource, masked
from heldout.ranking.sparse_products import SparseItems
from heldout.ranking.sweep import Sweep, Tiling
from heldout.ranking.twins import first_twins
from heldout.ranking.vectors import HEAD_BYTES, Route, by_rows, exact_scores, lengths_of, survey
from heldout.task import Corpus, Queries

_QUERIES_AT_ONCE = 1 << 14
_TILING = Tiling(first=512, widest=8192, cells=1 << 21)
_DEVICE_TILING = Tiling(first=2048, widest=1 << 16, cells=1 << 28)
# Many queries to a job, since most may stop early.
_JOB_HEIGHT, _DEVICE_HEIGHT = 4096, 1 << 14
_LEAST_HEIGHT = 128
_MANY_PAIRS = 10
# The places in a job's top lists.
_LISTED_AT_ONCE = 1 << 17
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

    def prepare(self, queries: Queries) -> Array:
        batches = [x.toarray() if scipy.sparse.issparse(x) else x for x in self._batches(queries)]
        vectors = np.concatenate(batches, dtype=float_type(self._items, *batches))
        lengths = lengths_of(vectors)
        self._refuse_infinite(lengths, queries)
        self._refuse_overflow(float(lengths.max()) * float(self._survey.lengths.max()), vectors)
        return vectors

    def scored(self, queries: Queries, prepared: Any) -> Block:
        return masked(self._product(queries, prepared), queries)

    def _product(self, queries: Queries, vectors: Array) -> Block:
        if (candidates := queries.candidates) is not None:
            scores = exact_scores(vectors, self._items, *entries(candidates))
            return ListBlock(with_values(candidates, scores))
        scores = vectors @ self._items.astype(vectors.dtype, copy=False).T
        if len(self._copies) > self.n_items // 4:  # then gathering all beats scattering some
            return Block(scores.take(self._twin, axis=1, mode="clip"))
        scores[:, self._copies] = scores.take(self._twin[self._copies], axis=1)
        return Block(scores)

    def batch_size(self, queries: Queries) -> int:
        if queries.candidates is None:
            return super().batch_size(queries)
        return max(CELLS // (8 * int(np.diff(queries.candidates.indptr).max(initial=1))), 1)

    def plan(self, queries: Queries, prepared: Any, needs: Wanted) -> tuple[int, int]:
        if queries.candidates is not None:
            return super().plan(queries, prepared, needs)
        device = device_for(len(queries) * self._items.size)
        self.threads = not device
        stops = bool(needs.cutoff or not needs.pairs_per_query)
        # Sorted vectors also have tighter margins, but past the head each job must gather them.
        by_length = stops or self._items.nbytes < HEAD_BYTES
        twin = self._twin if len(self._copies) else None
        self._route = Route(self._items, self._survey, twin, prepared.dtype, by_length, device)
        first, widest, cells = _DEVICE_TILING if device else _TILING
        # Each tile has a cost for each pair and list, and a query with many pairs stops late.
        widest *= 4 if needs.pairs_per_query > _MANY_PAIRS and not device else 1
        first *= max(int(needs.pairs_per_query), needs.k // 100, 1) if stops else widest
        if device:
            # Half of the device is for the items. Sorting a tile takes several times its size.
            cells = min(free_bytes(device) // (32 * prepared.itemsize), cells)
        self._tiling = Tiling(first, widest, cells)
        if device:
            return min(_DEVICE_HEIGHT, 16 * _LISTED_AT_ONCE // (needs.k + 1) + 1), self.n_items
        height = min(_JOB_HEIGHT, _LISTED_AT_ONCE // (needs.k + 1) + 1)
        if self.n_items > _ITEMS_PER_JOB and len(queries) < _ENOUGH_QUERIES:
            return height, _ITEMS_PER_JOB
        # Every core gets the same number of jobs.
        jobs = -(-len(queries) // (height * parallel.cores())) * parallel.cores()
        return max(-(-len(queries) // jobs), min(height, _LEAST_HEIGHT)), self.n_items

    def place(self, job: Job, needs: Wanted) -> Ranking:
        if job.queries.candidates is not None:
            return super().place(job, needs)
        return Sweep(self._route, self._tiling, job, needs).run()


class _SparseProducts(_Products):
    def __init__(self, ranker: TwoTower, corpus: Corpus, items: Any) -> None:
        super().__init__(ranker, corpus, items)
        self._items = SparseItems(items)
        if not np.isfinite(self._items.largest):
            self._refuse_infinite(_sums(items), corpus)

    def prepare(self, queries: Queries) -> Any:
        batches = [scipy.sparse.csr_matrix(batch) for batch in self._batches(queries)]
        dtype = float_type(self._items, *batches)
        vectors = scipy.sparse.vstack(batches, "csr", dtype)
        self._refuse_infinite(sums := _sums(vectors), queries)
        self._refuse_overflow(float(sums.max()) * self._items.largest, vectors)
        return vectors

    def scored(self, queries: Queries, prepared: Any) -> Block:
        return masked(self._items.product(prepared), queries)


def _sums(vectors: Any) -> Array:
    return np.ravel(abs(vectors).sum(axis=1, dtype=float))


def _checked(
    ranker: TwoTower, method: str, value: Any, owners: Queries | Corpus, width: int | None
) -> Any:
    vectors = numbers(ranker, method, value, (len(owners), width), owners)
    if not vectors.shape[1]:
        raise RankerError(f"{ranker}.{method} must return vectors of one or more dimensions.")
    return vectors
