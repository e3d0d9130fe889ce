"""Calling a `Searcher`, and reading what it returns."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import RankerError
from heldout.helpers.arrays import Array, places_in_row, row_numbers
from heldout.helpers.text import TEXT
from heldout.ranking.checks import refuse_nan
from heldout.ranking.interface import Searcher
from heldout.task import Queries


class HitReader:
    def __init__(self, ranker: Searcher, ids: pd.Index) -> None:
        self.ranker, self._ids = ranker, ids
        self._distances = ranker.lower_is_better

    def search(self, queries: Queries, k: int) -> tuple[Array, Array, Array]:
        """The checked answers as CSR parts, with each list's scores descending."""
        answers = self._answers(queries, k)
        if self._distances is None:
            self._learn_direction(queries, answers)
        lists = [self._parse(hits, query) for hits, query in zip(answers, queries.ids, strict=True)]
        indptr = np.cumsum([0, *(len(ids) for ids, _ in lists)])
        rows = row_numbers(indptr)
        ids = np.fromiter(chain.from_iterable(ids for ids, _ in lists), object, indptr[-1])
        codes, distinct = pd.factorize(ids, use_na_sentinel=False)
        names = pd.Index(distinct, dtype=object).astype(TEXT)
        if ((places := self._ids.get_indexer(names)) < 0).any():  # A service may decompose ids.
            places = np.where(places < 0, self._ids.get_indexer(names.str.normalize("NFC")), places)
        items = places[codes]
        repeated = pd.Index(rows * len(self._ids) + items).duplicated()
        for wrong, fault in ((items < 0, ", an unknown id,"), (repeated, " twice")):
            if wrong.any():
                item, query = ids[wrong.argmax()], queries.ids[rows[wrong.argmax()]]
                raise RankerError(f"{self.ranker} returned {item!r}{fault} for query {query!r}.")
        scores = -places_in_row(indptr).astype(float)
        for (_, given), start in zip(lists, indptr, strict=False):
            if given is not None:
                scores[start : start + len(given)] = given
        refuse_nan(self.ranker, scores, queries, indptr)
        return indptr, items, scores

    def _answers(self, queries: Queries, k: int) -> list[Any]:
        answers = self.ranker.search(queries, k)
        if isinstance(answers, Mapping):
            by_id = {str(query): hits for query, hits in answers.items()}
            if by_id and by_id.keys().isdisjoint(queries.ids):
                raise RankerError(
                    f"{self.ranker} answered queries like {next(iter(by_id))!r}, "
                    f"but was asked about {queries.ids[0]!r}."
                )
            return [by_id.get(query, ()) for query in queries.ids]
        lists = [] if answers is None else list(answers)
        if len(lists) != len(queries):
            raise RankerError(
                f"{self.ranker}.search returned the wrong shape: {len(lists)} lists for the "
                f"{len(queries)} queries starting at {queries.ids[0]!r}."
            )
        return lists

    def _learn_direction(self, queries: Queries, answers: list[Any]) -> None:
        """A dict's order need mean nothing. Asked for fewer results, a searcher keeps its best."""
        dicts = {
            row: self._split(hits.items(), queries.ids[row])[1]
            for row, hits in enumerate(answers)
            if isinstance(hits, Mapping) and hits
        }
        varied = [row for row, given in dicts.items() if any(_moves(given))]
        if not varied:
            return
        row = max(varied, key=lambda row: len(set(dicts[row])))
        values = dicts[row]
        [fewer] = self._answers(queries[row : row + 1], len(values) // 2)
        if isinstance(fewer, Mapping) and 0 < len(fewer) < len(values):
            kept = self._split(fewer.items(), queries.ids[row])[1]
            self._distances = bool(kept.mean() < values.mean())
        elif any(_moves(given)[1] for given in dicts.values()):
            self._distances = False
        else:
            raise RankerError(
                f"{self.ranker} returned a dict of rising values for query {queries.ids[row]!r}: "
                "distances with the best first, or scores with the best last. Set "
                "`lower_is_better` on its class to True or False."
            )

    def _parse(self, hits: Any, query: str) -> tuple[Any, Array | None]:
        if isinstance(hits, str | set | frozenset | pd.Series | pd.DataFrame):
            raise self._unreadable(query, f"a {type(hits).__name__} is no list of ids in order")
        if isinstance(hits, Mapping):
            if not hits:
                return (), None
            ids, scores = self._split(hits.items(), query)
            scores = -scores if self._distances else scores
            order = np.argsort(-scores, kind="stable")
            return [ids[place] for place in order], scores[order]
        try:
            hits = hits.tolist() if isinstance(hits, np.ndarray) else list(hits)
        except TypeError as error:
            raise self._unreadable(query, error) from error
        if not hits or not isinstance(hits[0], tuple | list):
            return hits, None
        ids, scores = self._split(hits, query)
        rising, falling = _moves(scores)
        # The order is the ranking, so rising scores are distances.
        declared = self.ranker.lower_is_better
        distances = rising if declared is None else declared
        if falling if distances else rising:
            raise RankerError(f"{self.ranker} returned query {query!r}'s results out of order.")
        return ids, -scores if distances else scores

    def _split(self, pairs: Any, query: str) -> tuple[Any, Array]:
        try:
            ids, given = zip(*pairs, strict=True)
            return ids, np.array(given, float)
        except (TypeError, ValueError) as error:
            raise self._unreadable(query, error) from error

    def _unreadable(self, query: str, why: object) -> RankerError:
        return RankerError(
            f"{self.ranker}.search must give a list of ids or of (id, score) pairs for each "
            f"query, and did not for query {query!r}: {why}."
        )


def _moves(values: Array) -> tuple[bool, bool]:
    """Whether the values ever rise, and whether they ever fall."""
    return bool((values[1:] > values[:-1]).any()), bool((values[1:] < values[:-1]).any())
