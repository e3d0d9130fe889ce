"""Ranking with encoders that give more than one vector: weighted terms, or one for each token."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from heldout import parallel
from heldout.adapters.encoded import OnEncoder, filled
from heldout.adapters.encoding.encoder import Encoder
from heldout.adapters.encoding.function import EncodingFunction
from heldout.adapters.encoding.inputs import Modality, Role
from heldout.adapters.encoding.layouts import Layout, Ragged
from heldout.adapters.lexical import summed
from heldout.helpers.arrays import Array, spans
from heldout.ranking.blocks import Block, ListBlock, with_values
from heldout.ranking.engine import Sourced
from heldout.ranking.sources import BlockSource, masked
from heldout.task import Corpus, Queries

# An item's tokens against this many of the queries' stay in a core's cache.
_QUERY_TOKENS = 1 << 10
_ITEMS_PER_JOB = 256


@dataclass(eq=False, repr=False)
class _OnRagged(OnEncoder, Sourced):
    encoder: Encoder | EncodingFunction
    _layout: ClassVar[Layout]

    def __post_init__(self) -> None:
        self._start()

    def _items_of(self, corpus: Corpus) -> Ragged:
        self._start()
        self._used = [self._modality(corpus, "items")]
        items = self._encode(corpus, self._used[0], "document")
        self._encoded_items(items.lengths.mean() * items.rows[:1].nbytes)
        return items

    def _asked(self, queries: Queries) -> Ragged:
        self._check_model()
        return self._encode(queries, self._modality(queries, "queries"), "query")

    def _modality(self, rows: Corpus | Queries, plural_noun: str) -> Modality:
        if held := [each for each in self._columns if rows.has(each)]:
            return held[0]
        if isinstance(rows, Queries) and set(rows.table) & {"text", "image", "user"} == {"text"}:
            return "text"  # a batch of empty texts
        raise self._unreadable(rows, plural_noun)

    def _encode(self, rows: Corpus | Queries, modality: Modality, role: Role) -> Ragged:
        if modality == "text":
            self._remark(role, "had an empty text", rows.ids[~filled(rows, modality)])
        vectors: Ragged = self._vectors(rows.column(modality), modality, role, self._layout)
        return vectors


class Sparse(_OnRagged):
    """Scores by the dot product of sparse vectors, such as SPLADE's.

    Args:
        encoder: A `SentenceEncoder` of a sparse model, or a function from a list of texts to a
            sparse matrix or tensor.
    """

    _layout = "sparse"

    def fit(self, corpus: Corpus) -> None:
        self.source = _Terms(self._items_of(corpus), self._asked)


class MaxSim(_OnRagged):
    """ColBERT's score: the sum, over a query's vectors, of the best dot product with an item's.

    As `Rerank`'s second stage it scores only the candidates.

    Args:
        encoder: A `SentenceEncoder` of a multi-vector model, or a function from a list of texts
            to an array of tokens x dimensions for each.
    """

    _layout = "tokens"

    def fit(self, corpus: Corpus) -> None:
        self.source = _Tokens(self._items_of(corpus), self._asked)


class _Source(BlockSource):
    """Encodes all queries at once, which fills the model's batches and probes its cache once."""

    def __init__(self, items: Ragged, encode: Callable[[Queries], Ragged]) -> None:
        super().__init__(len(items))
        self._encode = encode
        self._index(items)

    def _index(self, items: Ragged) -> None:
        raise NotImplementedError

    def for_jobs(self) -> BlockSource:
        bare = copy.copy(self)
        del bare._encode
        return bare


class _Terms(_Source):
    threads = True

    def _index(self, items: Ragged) -> None:
        matrix = items.matrix()
        self._postings = matrix[:, : matrix.indices.max(initial=0) + 1].T.tocsr()

    def prepare(self, queries: Queries) -> Any:
        return self._encode(queries).matrix()[:, : self._postings.shape[0]]

    def scored(self, queries: Queries, prepared: Any) -> Block:
        return masked(Block(summed(prepared, self._postings)), queries)


class _Tokens(_Source):
    threads = False  # a batch is shared out by its items

    def _index(self, items: Ragged) -> None:
        # Equal inputs share their rows. Scored once, they tie whatever the rounding.
        _, firsts, self._codes = np.unique(items.starts, return_index=True, return_inverse=True)
        self._items = items[firsts]

    def prepare(self, queries: Queries) -> Array:
        asked = self._encode(queries)
        return np.fromiter(
            map(np.asarray(asked.rows).__getitem__, map(slice, asked.starts, asked.stops)), object
        )

    def scored(self, queries: Queries, prepared: Any) -> Block:
        if (candidates := queries.candidates) is not None:
            listed = np.split(self._codes[candidates.indices], candidates.indptr[1:-1])
            jobs = list(zip(prepared, listed, strict=True))
            scores = np.concatenate(list(parallel.run(_one_query, self._items, jobs, local=True)))
            return masked(ListBlock(with_values(candidates, scores)), queries)
        asked = Ragged.of(np.concatenate(prepared), list(map(len, prepared)))
        parts = [self._items[span] for span in spans(len(self._items), _ITEMS_PER_JOB)]
        scores = np.concatenate(list(parallel.run(_all_queries, asked, parts, local=True)))
        return masked(Block(np.ascontiguousarray(scores[self._codes].T)), queries)


def _all_queries(queries: Ragged, items: Ragged) -> Array:
    """Items x queries, with no padding on either side."""
    asked, rows = queries.packed(), np.asarray(items.rows)
    best = np.empty((len(items), len(asked)), np.float32)
    for span in spans(len(asked), _QUERY_TOKENS):
        tile = np.ascontiguousarray(asked[span].T)
        for item, (start, stop) in enumerate(zip(items.starts, items.stops, strict=True)):
            (rows[start:stop] @ tile).max(axis=0, out=best[item, span])
    return np.add.reduceat(best, queries.lengths.cumsum() - queries.lengths, axis=1)


def _one_query(items: Ragged, job: tuple[Array, Array]) -> Array:
    query, listed = job
    distinct, codes = np.unique(listed, return_inverse=True)
    scores = np.empty(len(distinct), np.float32)
    for span in spans(len(distinct), _ITEMS_PER_JOB):
        part = items[distinct[span]]
        firsts = part.lengths.cumsum() - part.lengths
        scores[span] = np.maximum.reduceat(query @ part.packed().T, firsts, axis=1).sum(axis=0)
    return np.asarray(scores[codes])
