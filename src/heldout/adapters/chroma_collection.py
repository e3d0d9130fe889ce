"""One ChromaDB collection, used within the hosted service's limits."""

import shutil
import tempfile
import uuid
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pandas as pd

from heldout import parallel
from heldout.errors import InputError, require
from heldout.helpers.arrays import Array, spans
from heldout.helpers.text import TEXT

#: The most records that Chroma Cloud writes, reads or returns in one call.
RECORDS_AT_ONCE = 300

Found = list[tuple[str, float]]


class Collection:
    """A collection, with a copy of its vectors for exact search."""

    def __init__(self, index: Any, ids: pd.Index, vectors: Array) -> None:
        self._index, self.ids, self.vectors = index, ids, vectors
        settings = index.configuration_json
        self.configuration = dict(settings.get("hnsw") or settings.get("spann") or {})
        self.space = self.configuration.get("space", "l2")
        self.lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        self._most_results = len(ids)

    @classmethod
    def create(
        cls, client: Any, ids: pd.Index, vectors: Array, settings: Any, cleanup: ExitStack
    ) -> "Collection":
        name = f"heldout-{uuid.uuid4().hex}"
        # A TwoTower scores by the inner product.
        settings = {"hnsw": {"space": "ip", **settings}}
        cleanup.callback(_delete, client, name)
        index = client.create_collection(name, configuration=settings, embedding_function=None)
        with parallel.progress("Indexing in Chroma", len(ids), "item") as bar:
            for span in spans(len(ids), min(RECORDS_AT_ONCE, client.get_max_batch_size())):
                index.add(list(ids[span]), vectors[span])
                bar.update(span.stop - span.start)
        return cls(index, ids, vectors)

    @classmethod
    def open(cls, client: Any, name: str) -> "Collection":
        index = client.get_collection(name, embedding_function=None)
        pages = [
            index.get(offset=span.start, limit=RECORDS_AT_ONCE, include=["embeddings"])
            for span in spans(index.count(), RECORDS_AT_ONCE)
        ]
        if not pages:
            raise InputError(f"The Chroma collection {name!r} is empty.")
        ids = pd.Index([item for page in pages for item in page["ids"]], dtype=TEXT)
        return cls(index, ids, np.concatenate([page["embeddings"] for page in pages], dtype="f4"))

    def nearest(self, vectors: Array, k: int) -> list[Found]:
        """Each vector's top `k`, or as many as the service will give."""
        k = min(k, self._most_results)
        try:
            return self._query(vectors, k)
        except Exception:
            if k <= RECORDS_AT_ONCE:
                raise
        # Only asking shows whether a server has that limit. Any other fault comes again.
        self._most_results = RECORDS_AT_ONCE
        return self._query(vectors, RECORDS_AT_ONCE)

    def nearest_among(self, vector: Array, k: int, rows: Array) -> Found:
        """The top `k` of the records at these rows."""
        pages = (list(self.ids[rows[span]]) for span in spans(len(rows), RECORDS_AT_ONCE))
        found = [
            hit for ids in pages for hit in self._query(vector[None], min(k, len(ids)), ids)[0]
        ]
        return sorted(found, key=lambda hit: -hit[1])[:k]

    def exact_scores(self, vector: Array) -> Array:
        """Scores in the order of the collection's own distance."""
        scores: Array = self.vectors @ vector
        if self.space == "cosine":
            scores /= np.maximum(self.lengths, np.finfo(np.float32).tiny)
        elif self.space == "l2":
            scores -= self.lengths**2 / 2
        return scores

    def _query(self, vectors: Array, k: int, ids: list[str] | None = None) -> list[Found]:
        found = self._index.query(vectors, n_results=k, ids=ids, include=["distances"])
        return [
            [(item, -distance) for item, distance in zip(*hits, strict=True)]
            for hits in zip(found["ids"], found["distances"], strict=True)
        ]


def connect(client: Any, cleanup: ExitStack) -> Any:
    """A chromadb client as it is, one for a server's address, or an embedded one for None."""
    chromadb = require("chromadb", "chroma")
    settings = chromadb.Settings(anonymized_telemetry=False)
    if client is None:
        # Not Chroma's in-memory client, which is one per process and may be the user's.
        folder = tempfile.mkdtemp(prefix="heldout-chroma-")
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        return cleanup.enter_context(chromadb.PersistentClient(folder, settings))
    if hasattr(client, "get_collection"):
        return client
    if urlsplit(str(client)).scheme not in ("http", "https"):
        raise InputError(
            "Chroma's client is an address such as 'http://localhost:8000', or a client such "
            "as chromadb.PersistentClient(folder)."
        )
    return cleanup.enter_context(chromadb.HttpClient(client, settings=settings))


def _delete(client: Any, name: str) -> None:
    # This may run as Python exits, when the server or the user's client is already gone.
    with suppress(Exception):
        client.delete_collection(name)
