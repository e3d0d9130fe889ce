"""Approximate search in a real ChromaDB, measured against exact search."""

import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import KW_ONLY, dataclass
from time import perf_counter
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pandas as pd

from heldout import parallel
from heldout.adapters.dense import Dense
from heldout.errors import InputError, RankerError, plural, require
from heldout.helpers.arrays import Array, spans
from heldout.ranking import Ranker, Searcher, TwoTower, Wrapper
from heldout.ranking.checks import numbers
from heldout.task import Corpus, Queries

#: This many queries are sent one at a time, timed, and checked against exact search.
_PROBES = 200
_OVERLAP_CUTOFFS = (10, 100)
_STEADY_OVERLAP = 0.99
_ROWS_AT_ONCE = 2048
# Scores this close, relative to the largest, are equal but for rounding.
_ROUNDING = 1e-6

Found = list[tuple[str, float]]


@dataclass(eq=False, repr=False)
class Chroma(Searcher):
    """Searches a ranker's vectors in ChromaDB, and reports latency and overlap with exact search.

    The items go into a new collection of its own, which is deleted afterwards.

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
        self._cleanup = ExitStack()
        weakref.finalize(self, self._cleanup.close)

    def close(self) -> None:
        """Delete the collection that `fit` made. A refit or Python's exit does this too."""
        self._cleanup.close()

    def fit(self, corpus: Corpus) -> None:
        self.close()
        self._ids = corpus.ids
        self._probed: set[str] = set()
        self._seconds: list[float] = []
        self._overlaps: dict[int, list[float]] = {cutoff: [] for cutoff in _OVERLAP_CUTOFFS}
        self._tower = self._fitted_tower(corpus)
        if self.collection is None:
            self._items = self._checked("item_vectors", corpus)
        with self._explained():
            client = self._connect()
            if self.collection is None:
                self._index = self._create(client)
            else:
                self._index = client.get_collection(self.collection, embedding_function=None)
                self._items = self._stored_vectors()
        settings = self._index.configuration_json
        self._configuration = dict(settings.get("hnsw") or settings.get("spann") or {})
        self._squares = np.einsum("ij,ij->i", self._items, self._items)

    def search(self, queries: Queries, k: int) -> list[Found]:
        vectors = self._checked("query_vectors", queries)
        answers: dict[int, Found] = {}
        for row, query in enumerate(queries.ids):
            if not vectors[row].any() and self._configuration.get("space") != "l2":
                # As for a user without history, all items tie. The index would reach only some.
                answers[row] = [(item, 0.0) for item in self._held]
            elif len(self._probed) < _PROBES and query not in self._probed:
                self._probed.add(query)
                answers[row] = self._probe(vectors[row], k)
        if rest := [row for row in range(len(queries)) if row not in answers]:
            answers.update(zip(rest, self._query(vectors[rest], k), strict=True))
        return [answers[row] for row in range(len(queries))]

    def measurements(self) -> dict[str, float]:
        figures = {f"overlap@{k}": float(np.mean(v)) for k, v in self._overlaps.items() if v}
        for percent in (50, 95) if self._seconds else ():
            figures[f"latency_p{percent}_ms"] = 1000 * float(np.percentile(self._seconds, percent))
        return figures

    def provenance(self) -> dict[str, Any]:
        return {**self._ranker.provenance(), "index": self._configuration}

    def notices(self) -> list[str]:
        notices = [*self._ranker.notices()]
        if absent := len(self._ids) - len(self._items):
            notices.append(f"The collection lacks {plural(absent, 'item')} of the corpus.")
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
        vectors = np.asarray(numbers(self._tower, method, given, (len(rows), None), rows.ids), "f4")
        if not (finite := np.isfinite(vectors).all(axis=1)).all():
            raise RankerError(
                f"{self._tower} has a NaN or infinite vector for {rows.ids[finite.argmin()]!r}."
            )
        return vectors

    def _connect(self) -> Any:
        chromadb = require("chromadb", "chroma")
        settings = chromadb.Settings(anonymized_telemetry=False)
        if self.client is None:
            # Not Chroma's in-memory client, which is one per process and may be the user's.
            folder = tempfile.mkdtemp(prefix="heldout-chroma-")
            self._cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            return self._cleanup.enter_context(chromadb.PersistentClient(folder, settings))
        if hasattr(self.client, "get_collection"):
            return self.client
        address = urlsplit(str(self.client))
        if address.scheme not in ("http", "https"):
            raise InputError(
                "Chroma's client is an address such as 'http://localhost:8000', or a client such "
                "as chromadb.PersistentClient(folder)."
            )
        return self._cleanup.enter_context(chromadb.HttpClient(self.client, settings=settings))

    def _create(self, client: Any) -> Any:
        name = f"heldout-{uuid.uuid4().hex}"
        # A TwoTower scores by the inner product.
        settings = {"hnsw": {"space": "ip", **self._settings}}
        index = client.create_collection(name, configuration=settings, embedding_function=None)
        self._cleanup.callback(_delete, client, name)
        with parallel.progress("Indexing in Chroma", len(self._ids), "item") as bar:
            for span in spans(len(self._ids), min(_ROWS_AT_ONCE, client.get_max_batch_size())):
                index.add(list(self._ids[span]), self._items[span])
                bar.update(span.stop - span.start)
        self._held = self._ids
        return index

    def _stored_vectors(self) -> Array:
        pages = [
            self._index.get(offset=span.start, limit=_ROWS_AT_ONCE, include=["embeddings"])
            for span in spans(self._index.count(), _ROWS_AT_ONCE)
        ]
        self._held = pd.Index([item for page in pages for item in page["ids"]], dtype="str")
        if not pages:
            raise InputError(f"The Chroma collection {self.collection!r} is empty.")
        if len(foreign := self._held.difference(self._ids)):
            raise InputError(
                f"The Chroma collection {self.collection!r} has {plural(len(foreign), 'id')} not "
                f"in the corpus, such as {foreign[0]!r}. The corpus has ids like {self._ids[0]!r}."
            )
        return np.concatenate([page["embeddings"] for page in pages], dtype=np.float32)

    def _query(self, vectors: Array, k: int) -> list[Found]:
        with self._explained():
            found = self._index.query(vectors, n_results=k, include=["distances"])
        return [
            [(item, -distance) for item, distance in zip(ids, distances, strict=True)]
            for ids, distances in zip(found["ids"], found["distances"], strict=True)
        ]

    def _probe(self, vector: Array, k: int) -> Found:
        if not self._seconds:
            self._query(vector[None], k)  # the first query loads the index
        started = perf_counter()
        [found] = self._query(vector[None], k)
        self._seconds.append(perf_counter() - started)
        exact = self._exact_scores(vector)
        returned = exact[self._held.get_indexer([item for item, _ in found])]
        for cutoff, overlaps in self._overlaps.items():
            if cutoff <= k or k >= len(exact):
                size = min(cutoff, len(exact))
                floor = np.partition(exact, -size)[-size] - _ROUNDING * np.abs(exact).max()
                overlaps.append(int(np.count_nonzero(returned[:size] >= floor)) / size)
        return found

    def _exact_scores(self, vector: Array) -> Array:
        scores: Array = self._items @ vector
        match self._configuration.get("space"):
            case "cosine":
                scores /= np.sqrt(np.maximum(self._squares, np.finfo(np.float32).tiny))
            case "l2":
                scores -= self._squares / 2
        return scores

    @contextmanager
    def _explained(self) -> Iterator[None]:
        faults = (require("chromadb.errors", "chroma").ChromaError, ValueError)
        try:
            yield
        except InputError:
            raise
        except (*faults, require("httpx", "chroma").HTTPError) as error:
            raise RankerError(f"{self} failed. Chroma says: {error}") from error


def _delete(client: Any, name: str) -> None:
    # This may run as Python exits, when the server or the user's client is already gone.
    with suppress(Exception):
        client.delete_collection(name)
