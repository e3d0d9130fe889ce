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
from heldout.ranking.jobs import Job, Needs, Ranking
from heldout.ranking.sources import BlockSource, masked
from heldout.ranking.sparse_products import SparseItems
from heldout.ranking.sweep import Sweep
from heldout.ranking.twins import first_twins
from heldout.ranking.vectors import HEAD_BYTES, Route, by_rows, exact_scores, lengths_of, survey
from heldout.task import Corpus, Queries

_QUERIES_AT_ONCE = 1 << 14
_TILE_CELLS = 1 << 21
# A job's queries: many where most will stop early, and few where each has many pairs to count.
_TALL, _MEDIUM, _SHORT = 4096, 512, 128
_MANY_PAIRS = 8
# A top list does some work for each tile, so tiles are much wider than lists are long.
_CELLS_PER_PLACE = 20
# With fewer batches of queries than this, a large catalogue is shared out as well.
_ENOUGH_JOBS = 16
_ITEMS_PER_JOB = 1 << 18
_DEVICE_HEIGHT, _DEVICE_CELLS = 1 << 14, 1 << 28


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
        self._lengths, hints, self._signed = survey(items)
        self._refuse_infinite(self._lengths, corpus)
        self._twin = first_twins(items, hints)
        self._copies = np.flatnonzero(self._twin != np.arange(self.n_items))

    def prepare(self, queries: Queries) -> Array:
        batches = [x.toarray() if scipy.sparse.issparse(x) else x for x in self._batches(queries)]
        vectors = np.concatenate(batches, dtype=float_type(self._items, *batches))
        lengths = lengths_of(vectors)
        self._refuse_infinite(lengths, queries)
        self._refuse_overflow(float(lengths.max()) * float(self._lengths.max()), vectors)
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

    def plan(self, queries: Queries, prepared: Any, needs: Needs) -> tuple[int, int]:
        if queries.candidates is not None:
            return super().plan(queries, prepared, needs)
        device = device_for(len(queries) * self._items.size)
        self.threads, self._cells = not device, _TILE_CELLS
        stops = bool(needs.cutoff or not needs.pairs_per_query)
        # Sorted vectors also have tighter margins, but past the head each job must gather them.
        by_length = stops or self._items.nbytes < HEAD_BYTES
        self._route = Route(self._items, self._lengths, prepared.dtype, by_length, device)
        height = _TALL if stops else _SHORT if needs.pairs_per_query > _MANY_PAIRS else _MEDIUM
        if device:
            # Half of the device is for the items. Sorting a tile takes several times its size.
            self._cells = min(free_bytes(device) // (32 * prepared.itemsize), _DEVICE_CELLS)
            height = _DEVICE_HEIGHT
        height = max(min(height, self._cells // (_CELLS_PER_PLACE * needs.k + 1)), 1)
        if device:
            return height, self.n_items
        if self.n_items > _ITEMS_PER_JOB and len(queries) < _ENOUGH_JOBS * _MEDIUM:
            return min(height, _MEDIUM), _ITEMS_PER_JOB
        # Every core gets the same number of jobs.
        jobs = -(-len(queries) // (height * parallel.cores())) * parallel.cores()
        return max(-(-len(queries) // jobs), min(height, _SHORT)), self.n_items

    def place(self, job: Job, needs: Needs) -> Ranking:
        if job.queries.candidates is not None:
            return super().place(job, needs)
        twin = self._twin if len(self._copies) else None
        return Sweep(self._route, twin, self._signed, job, needs, self._cells).run()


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
