"""Blocks from a `Searcher`'s top lists."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import scipy

from heldout.errors import RankerError
from heldout.helpers.arrays import Array, contains, places_in_row, row_numbers
from heldout.ranking.blocks import CELLS, Block, ListBlock
from heldout.ranking.checks import refuse_nan
from heldout.ranking.interface import Searcher
from heldout.ranking.sources import BlockSource
from heldout.task import Queries


class SearchSource(BlockSource):
    """Keeps each query's best `depth` allowed items, and the whole tie group at that depth."""

    def __init__(self, ranker: Searcher, ids: pd.Index, depth: int) -> None:
        super().__init__(len(ids))
        self.ranker = ranker
        self.threads = ranker.thread_safe
        self._ids = ids
        self._depth = min(depth, len(ids))

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"{self.ranker} is a Searcher, which measures its own calls")

    def batch_size(self, queries: Queries) -> int:
        return min(max(CELLS // (8 * self._depth), 1), 128)

    def block(self, queries: Queries) -> Block:
        items: list[Array] = [np.empty(0)] * len(queries)
        scores = items.copy()
        excluded, candidates = queries.excluded, queries.candidates
        enough = np.full(len(queries), self.n_items)
        if candidates is not None:
            enough = np.diff(candidates.indptr)
        pending = np.arange(len(queries))
        # One more than is needed shows whether a tie group runs on past the depth.
        k = self._depth + int(np.diff(excluded.indptr).max()) + 1
        while len(pending):
            k = min(k, self.n_items)
            indptr, found, values = self._search(queries[pending], k)
            rows = pending[row_numbers(indptr)]
            allowed = (values > -np.inf) & ~contains(excluded, rows, found)
            if candidates is not None:
                allowed &= contains(candidates, rows, found)
            unfinished = []
            for row, start, stop in zip(pending, indptr[:-1], indptr[1:], strict=True):
                kept = start + np.flatnonzero(allowed[start:stop])
                floor = values[kept[self._depth - 1]] if len(kept) >= self._depth else -np.inf
                kept = kept[values[kept] >= floor]
                items[row], scores[row] = found[kept], values[kept]
                more_exist = k <= stop - start < self.n_items and values[stop - 1] > -np.inf
                if more_exist and len(kept) < enough[row] and values[stop - 1] >= floor:
                    unfinished.append(row)
            pending, k = np.array(unfinished, int), k * 4
        indptr = np.cumsum([0, *map(len, items)])
        lists = (np.concatenate(scores), np.concatenate(items), indptr)
        return ListBlock(scipy.sparse.csr_matrix(lists, shape=(len(queries), self.n_items)))

    def _search(self, queries: Queries, k: int) -> tuple[Array, Array, Array]:
        """The checked answers as CSR parts, with each list's scores descending."""
        answers = self._one_per_query(self.ranker.search(queries, k), queries)
        lists = [self._parse(hits, query) for hits, query in zip(answers, queries.ids, strict=True)]
        indptr = np.cumsum([0, *(len(ids) for ids, _ in lists)])
        rows = row_numbers(indptr)
        ids = np.fromiter(chain.from_iterable(ids for ids, _ in lists), object, indptr[-1])
        codes, distinct = pd.factorize(ids, use_na_sentinel=False)
        items = self._ids.get_indexer(pd.Index(distinct, dtype=object).astype("str"))[codes]
        repeated = pd.Index(rows * self.n_items + items).duplicated()
        for wrong, fault in ((items < 0, ", an unknown id,"), (repeated, " twice")):
            if wrong.any():
                item, query = ids[wrong.argmax()], queries.ids[rows[wrong.argmax()]]
                raise RankerError(f"{self.ranker} returned {item!r}{fault} for query {query!r}.")
        scores = -places_in_row(indptr).astype(float)
        for (_, given), start in zip(lists, indptr, strict=False):
            if given is not None:
                scores[start : start + len(given)] = given
        refuse_nan(self.ranker, scores, queries.ids, indptr)
        return indptr, items, scores

    def _one_per_query(self, answers: Any, queries: Queries) -> list[Any]:
        if isinstance(answers, Mapping):
            by_id = {str(query): hits for query, hits in answers.items()}
            if by_id and by_id.keys().isdisjoint(queries.ids):
                raise RankerError(
                    f"{self.ranker} answered queries like {next(iter(by_id))!r}, "
                    f"but was asked about {queries.ids[0]!r}."
                )
            return [by_id.get(query, ()) for query in queries.ids]
        answers = [] if answers is None else list(answers)
        if len(answers) != len(queries):
            raise RankerError(
                f"{self.ranker}.search returned the wrong shape: {len(answers)} lists for the "
                f"{len(queries)} queries starting at {queries.ids[0]!r}."
            )
        return list(answers)

    def _parse(self, hits: Any, query: str) -> tuple[Any, Array | None]:
        try:
            if isinstance(hits, str):
                raise TypeError("one id in place of a list")
            if isinstance(hits, set | frozenset | pd.Series | pd.DataFrame):
                raise TypeError(f"a {type(hits).__name__} does not say what its order or ids are")
            if isinstance(hits, Mapping):
                hits = sorted(hits.items(), key=lambda hit: -float(hit[1]))
            hits = hits.tolist() if isinstance(hits, np.ndarray) else list(hits)
            if not hits or not isinstance(hits[0], tuple | list):
                return hits, None
            ids, given = zip(*hits, strict=True)
            scores = np.array(given, float)
        except (TypeError, ValueError) as error:
            raise RankerError(
                f"{self.ranker}.search must give a list of ids or of (id, score) pairs for each "
                f"query, and did not for query {query!r}: {error}."
            ) from error
        rising, falling = (scores[1:] > scores[:-1]).any(), (scores[1:] < scores[:-1]).any()
        if rising and falling:
            raise RankerError(f"{self.ranker} returned query {query!r}'s results out of order.")
        # The order is the ranking, so rising scores are distances.
        return ids, -scores if rising else scores
