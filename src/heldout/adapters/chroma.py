"""Approximate search in a real ChromaDB, measured against exact search."""

import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import KW_ONLY, dataclass
from time import perf_counter
from typing import Any

import numpy as np

from heldout.adapters.chroma_collection import Collection, Found, connect
from heldout.adapters.dense import Dense
from heldout.errors import InputError, RankerError, plural, require
from heldout.helpers.arrays import Array
from heldout.ranking import Ranker, Searcher, TwoTower, Wrapper
from heldout.ranking.checks import numbers
from heldout.ranking.lifetime import after_evaluation
from heldout.task import Corpus, Queries

#: This many queries are sent one at a time, timed, and checked against exact search.
_PROBES = 200
_OVERLAP_CUTOFFS = (10, 100)
_STEADY_OVERLAP = 0.99
# Scores this close, relative to the largest, are equal but for rounding.
_ROUNDING = 1e-6
# The same model gives at least this cosine, and lengths within this ratio, on the same item.
_SAME_VECTOR = 0.9
_COMPARED = 1000


@dataclass(eq=False, repr=False)
class Chroma(Searcher):
    """Searches a ranker's vectors in ChromaDB, and reports latency and overlap with exact search.

    The items go into a new collection of its own, which is deleted when the evaluation ends.

    Args:
        vectors: A `TwoTower` ranker, or an encoder.
        client: A server's address, or any chromadb client. By default Chroma runs embedded.
        collection: Search this existing collection, which holds the task's items under their ids.
            It is only read.
        ef_search, ef_construction, max_neighbors: The new index's settings; by default Chroma's.
    """

    vectors: Any
    _: KW_ONLY
    client: Any = None
    collection: str | None = None
    ef_search: int | None = None
    ef_construction: int | None = None
    max_neighbors: int | None = None
    public_arguments = ("collection",)

    def __post_init__(self) -> None:
        names = ("ef_search", "ef_construction", "max_neighbors")
        self._settings = {n: getattr(self, n) for n in names if getattr(self, n) is not None}
        for setting, value in self._settings.items():
            if self.collection is not None:
                raise InputError(f"Chroma never changes an existing collection: drop {setting}.")
            if not isinstance(value, int) or value < 2:
                raise InputError(f"Chroma's {setting} must be 2 or more, not {value!r}.")
        if self.collection is not None and self.client is None:
            raise InputError("Chroma needs a client= in which to find that collection.")
        self._ranker = self.vectors if isinstance(self.vectors, Ranker) else Dense(self.vectors)
        if self.collection is not None and isinstance(self._ranker, Dense):
            # The collection's own space says whether lengths count.
            self._ranker = self._ranker.unscaled()
        self._cleanup = ExitStack()
        weakref.finalize(self, self._cleanup.close)

    def close(self) -> None:
        """Delete the collection that `fit` made. The end of an evaluation does this too."""
        self._cleanup.close()

    def fit(self, corpus: Corpus) -> None:
        self.close()
        after_evaluation(self.close)
        self._probed: set[str] = set()
        self._seconds: list[float] = []
        self._overlaps: dict[int, list[float]] = {cutoff: [] for cutoff in _OVERLAP_CUTOFFS}
        self._tower = self._fitted_tower(corpus)
        vectors = self._checked("item_vectors", corpus)
        with self._explained():
            client = connect(self.client, self._cleanup)
            self._index = (
                Collection.create(client, corpus.ids, vectors, self._settings, self._cleanup)
                if self.collection is None
                else Collection.open(client, self.collection)
            )
        self._rows = self._index.ids.get_indexer(corpus.ids)
        self._remarks = [] if self.collection is None else self._compare(corpus, vectors)

    def search(self, queries: Queries, k: int) -> list[Found]:
        vectors, candidates = self._checked("query_vectors", queries), queries.candidates
        answers: dict[int, Found] = {}
        with self._explained():
            for row, query in enumerate(queries.ids):
                among = None if candidates is None else self._rows[candidates[row].indices]
                among = None if among is None else among[among >= 0]
                if not vectors[row].any() and self._index.space != "l2":
                    # As for a user without history, all items tie. The index would reach only some.
                    tied = self._index.ids if among is None else self._index.ids[among]
                    answers[row] = [(item, 0.0) for item in tied]
                elif len(self._probed) < _PROBES and query not in self._probed:
                    self._probed.add(query)
                    answers[row] = self._probe(vectors[row], k, among)
                elif among is not None:
                    answers[row] = self._one(vectors[row], k, among)
            if rest := [row for row in range(len(queries)) if row not in answers]:
                answers.update(zip(rest, self._index.nearest(vectors[rest], k), strict=True))
        return [answers[row] for row in range(len(queries))]

    def measurements(self) -> dict[str, float]:
        figures = {f"overlap@{k}": float(np.mean(v)) for k, v in self._overlaps.items() if v}
        for percent in (50, 95) if self._seconds else ():
            figures[f"latency_p{percent}_ms"] = 1000 * float(np.percentile(self._seconds, percent))
        return figures

    def provenance(self) -> dict[str, Any]:
        return {**self._ranker.provenance(), "index": self._index.configuration}

    def notices(self) -> list[str]:
        notices = [*self._ranker.notices(), *super().notices(), *self._remarks]
        if self.collection is None and self.measurements().get("overlap@10", 1) < _STEADY_OVERLAP:
            notices.append("Chroma's index differs from one build to the next, so figures vary.")
        return notices

    def _fitted_tower(self, corpus: Corpus) -> TwoTower:
        ranker = self._ranker
        ranker.fit(corpus)
        while isinstance(ranker, Wrapper):
            ranker = ranker.chosen
        if not isinstance(ranker, TwoTower):
            raise InputError(f"Chroma needs a TwoTower or an encoder: {ranker} has no vectors.")
        return ranker

    def _checked(self, method: str, rows: Corpus | Queries) -> Array:
        given = getattr(self._tower, method)(rows)
        vectors = np.asarray(numbers(self._tower, method, given, (len(rows), None), rows), "f4")
        if not (finite := np.isfinite(vectors).all(axis=1)).all():
            raise RankerError(
                f"{self._tower} has a NaN or infinite vector for {rows.ids[finite.argmin()]!r}."
            )
        return vectors

    def _compare(self, corpus: Corpus, own: Array) -> list[str]:
        """Check the user's collection against the corpus and the model, as the overlap cannot."""
        index, held = self._index, np.flatnonzero(self._rows >= 0)
        named = f"The Chroma collection {self.collection!r}"
        if len(foreign := index.ids.difference(corpus.ids)):
            raise InputError(
                f"{named} has {plural(len(foreign), 'id')} not in the corpus, such as "
                f"{foreign[0]!r}. The corpus has ids like {corpus.ids[0]!r}."
            )
        if own.shape[1] != (width := index.vectors.shape[1]):
            raise InputError(f"{named} has {width} dimensions, and {self._tower} {own.shape[1]}.")
        remarks = []
        if absent := len(corpus) - len(held):
            remarks.append(f"The collection lacks {plural(absent, 'item')} of the corpus.")
        held = held[:: 1 + len(held) // _COMPARED]
        lengths, stored = np.linalg.norm(own[held], axis=1), index.lengths[self._rows[held]]
        # Among stored vectors of one length, a query's length cannot change the order.
        scaled = not _SAME_VECTOR * stored.mean() <= lengths.mean() <= stored.mean() / _SAME_VECTOR
        if index.space == "l2" and scaled and np.ptp(stored) > 1e-3 * stored.max():
            raise InputError(
                f"{named} measures L2 distance between vectors of mean length {stored.mean():.3g}, "
                f"but those of {self._tower} have {lengths.mean():.3g}. Give it the model that "
                "filled the collection, normalised only if the stored vectors are."
            )
        products = np.einsum("ij,ij->i", own[held], index.vectors[self._rows[held]])
        if unlike := np.count_nonzero(products < _SAME_VECTOR * lengths * stored):
            remarks.append(
                f"Of {plural(len(held), 'stored vector')} compared, {unlike:,} differ from this "
                "model's vector for the item. The collection may hold another model, or older text."
            )
        return remarks

    def _one(self, vector: Array, k: int, among: Array | None) -> Found:
        if among is None:
            return self._index.nearest(vector[None], k)[0]
        return self._index.nearest_among(vector, k, among)

    def _probe(self, vector: Array, k: int, among: Array | None) -> Found:
        if not self._seconds:
            self._one(vector, k, among)  # the first query loads the index
        started = perf_counter()
        found = self._one(vector, k, among)
        self._seconds.append(perf_counter() - started)
        exact = self._index.exact_scores(vector)
        returned = exact[self._index.ids.get_indexer([item for item, _ in found])]
        exact = exact if among is None else exact[among]
        for cutoff, overlaps in self._overlaps.items():
            if 0 < (size := min(cutoff, len(exact))) <= k:
                floor = np.partition(exact, -size)[-size] - _ROUNDING * np.abs(exact).max()
                overlaps.append(int(np.count_nonzero(returned[:size] >= floor)) / size)
        return found

    @contextmanager
    def _explained(self) -> Iterator[None]:
        faults = (require("chromadb.errors", "chroma").ChromaError, ValueError)
        try:
            yield
        except InputError:
            raise
        except (*faults, require("httpx", "chroma").HTTPError) as error:
            raise RankerError(f"{self} failed. Chroma says: {error}") from error
