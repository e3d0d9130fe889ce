"""Placing for a `TwoTower`: its vectors, checked, and their products."""

import copy
from functools import partial
from typing import Any

import numpy as np
import scipy

from heldout.errors import RankerError
from heldout.helpers.arrays import Array, Sparse, spans
from heldout.ranking.blocks import CELLS, Block, ListBlock, entries, with_values
from heldout.ranking.checks import float_type, name_of, numbers
from heldout.ranking.interface import TwoTower
from heldout.ranking.jobs import Job, Ranking, Wanted, in_batches, place_some
from heldout.ranking.light_blocks import SharedBlock, shared_height
from heldout.ranking.sources import BlockSource, masked
from heldout.ranking.sparse_products import SparseItems, SparseScreen
from heldout.ranking.sweep.planning import Plan
from heldout.ranking.twins import first_twins
from heldout.ranking.vectors import HEAD_BYTES, by_rows, exact_scores, lengths_of, survey
from heldout.task import Corpus, Queries

_QUERIES_AT_ONCE = 1 << 14
_FEW_PAIRS = 4
# Sparse queries are made dense up to this many dimensions. A history may have one for each item.
_MOST_SPREAD = 1024


def product_source(ranker: TwoTower, corpus: Corpus) -> BlockSource:
    before = corpus.reads
    items = _checked(ranker, "item_vectors", ranker.item_vectors(corpus), corpus, None)
    vars(ranker)["_read_the_corpus"] = corpus.reads > before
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
        twin, excluded = self._twin if len(self._copies) else None, queries.excluded.nnz
        self._plan = Plan(
            self._items, self._survey, twin, prepared, excluded // len(queries), needs
        )
        self.threads = not self._plan.device
        return self._plan.shape

    def place(self, job: Job, needs: Wanted) -> Ranking:
        if job.queries.candidates is not None or self._sparse_queries:
            return super().place(job, needs)

        def place_alike(some: Job) -> Ranking:
            height = partial(shared_height, some.queries)
            return in_batches(some, height, partial(self.place_batch, needs=needs))

        blank = ~job.prepared.any(axis=1)  # as a new user's vector is
        found = place_some(job, ~blank, partial(self._plan.place, needs=needs))
        # The first span of a shared-out catalogue answers for all of them.
        return found if job.items.start else place_some(job, blank, place_alike, found)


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
        hopeful = self._screen.hopeful(self._items, job, needs.cutoff)
        return place_some(job, job.needing_scores(hopeful), place)


def _sums(vectors: Any) -> Array:
    return np.ravel(abs(vectors).sum(axis=1, dtype=float))


def _checked(
    ranker: TwoTower, method: str, value: Any, owners: Queries | Corpus, width: int | None
) -> Any:
    vectors = numbers(ranker, method, value, (len(owners), width), owners)
    if not vectors.shape[1]:
        raise RankerError(f"{ranker}.{method} must return vectors of one or more dimensions.")
    return vectors
