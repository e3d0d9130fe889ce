"""Ranking documents by their chunks."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from heldout.adapters.composite import Composite
from heldout.adapters.splitting import offsets, windows
from heldout.errors import InputError, RankerError, plural
from heldout.helpers.arrays import Array, Sparse, binary_matrix, spans
from heldout.ranking import Ranker, ScoreReader
from heldout.ranking.blocks import CELLS
from heldout.ranking.engine import DEFAULT_DEPTH
from heldout.ranking.top import Top, joined
from heldout.shipping import Tally
from heldout.task import Corpus, Queries
from heldout.task.content import SETTLED


@dataclass(eq=False, repr=False)
class Chunked(Composite):
    """Cuts each document into chunks for any ranker. A document scores as its best chunk.

    Args:
        size, overlap: A chunk's length, and how much of it the next one repeats, in characters.
        split: In their place, a function from a text to `(start, end)` pairs or to strings, or a
            splitter with `split_text`, as LangChain's are.
    """

    ranker: Ranker
    size: int | None = None
    overlap: int = 0
    _: KW_ONLY
    split: Callable[[str], Iterable[Any]] | Any = None

    def __post_init__(self) -> None:
        self._check_parts()
        self._split = getattr(self.split, "split_text", self.split)
        if self.split is None:
            whole = all(isinstance(n, int | np.integer) for n in (self.size, self.overlap))
            if not (whole and self.size and 0 <= self.overlap < self.size):
                raise InputError(
                    "Chunked needs a size in characters and a smaller overlap, or a split "
                    f"function. It got size={self.size!r}, overlap={self.overlap!r}."
                )
            self._split = partial(windows, size=self.size, overlap=self.overlap)
        elif self.size is not None or self.overlap or not callable(self._split):
            raise InputError(
                "Chunked's split is a function of a text, in place of size and overlap."
            )

    def _call(self, *, exact: bool) -> str:
        # LangChain's splitters hide their sizes, so all of one class would share a name.
        splitter, call = getattr(self._split, "__self__", None), super()._call(exact=exact)
        sizes = {key: getattr(splitter, f"_chunk_{key}", None) for key in ("size", "overlap")}
        shown = (f", {key}={n}" for key, n in sizes.items() if isinstance(n, int))
        return f"{call.removesuffix(')')}{''.join(shown)})"

    @property
    def parts(self) -> dict[str, Ranker]:
        return {"chunks": self.ranker}

    def fit(self, corpus: Corpus) -> None:
        texts = corpus.texts
        cuts = list(map(self._cut, corpus.ids, texts))
        counts = np.array(list(map(len, cuts)))
        if not counts.any():
            raise RankerError(f"{self} needs items with text, and no item gave a chunk.")
        items = np.repeat(np.arange(len(corpus)), counts)
        start, end = np.array([span for cut in cuts for span in cut]).T
        #: Each chunk's `item` (a position), `start` and `end`.
        self.chunks = pd.DataFrame({"item": items, "start": start, "end": end})
        self._members = binary_matrix(items, np.arange(len(items)), (len(corpus), len(items)))
        self._corpus = _of_chunks(corpus, texts, self.chunks)
        self.ranker.fit(self._corpus)
        self.keep(0)

    def keep(self, k: int) -> None:
        """From now on, remember each query's top `k` chunks, and the rest of the last one's tie."""
        self._k, self._kept, self._reached = k, Tally(), Tally()
        self._depth = max(k, DEFAULT_DEPTH)
        self._reader = ScoreReader(self.ranker, self._corpus, self._depth)

    def kept(self, queries: Queries) -> Top:
        """Those lists, whose items are rows of `chunks`."""
        lists = {query: (np.frombuffer(at, int), np.frombuffer(s)) for query, at, s in self._kept}
        found = enumerate(lists[query] for query in queries.ids)
        top = joined([Top(np.full(len(at), row), at, scores) for row, (at, scores) in found])
        return top.where(np.lexsort((self._corpus.shuffle[top.item], -top.score, top.query)))

    def score(self, queries: Queries) -> Array:
        firsts, filled = self._members.indptr[:-1], np.diff(self._members.indptr) > 0
        best = np.full((len(queries), len(filled)), -np.inf)
        for rows in spans(len(queries), max(4 * CELLS // len(self.chunks), 8)):
            batch = queries[rows]
            asked = Queries(batch.table, partial(self._spread, batch), all_ids=batch.all_ids)
            scores = self._reader.scores(asked)
            best[rows, filled] = np.maximum.reduceat(scores, firsts[filled], axis=1)
            if self.truncated:
                sizes = ((each > -np.inf).sum(axis=1).tolist() for each in (scores, best[rows]))
                self._reached.update(zip(*sizes, strict=True))
            if k := min(self._k, scores.shape[1]):
                for query, row in zip(batch.ids, scores, strict=True):
                    at = np.flatnonzero((row >= np.partition(row, -k)[-k]) & (row > -np.inf))
                    self._kept.add((query, at.tobytes(), row[at].astype(float).tobytes()))
        return best

    def notices(self) -> list[str]:
        notices = [f"Counting chunks as items: {notice}" for notice in self.ranker.notices()]
        if bare := int(np.count_nonzero(np.diff(self._members.indptr) == 0)):
            notices.append(f"No chunk, so never retrieved: {plural(bare, 'document')}.")
        return notices

    def measurements(self) -> dict[str, float]:
        return {"chunks": len(self.chunks), **super().measurements()}

    @property
    def truncated(self) -> bool:
        return self.ranker.truncated

    def list_length(self, asked: int) -> int:
        """The fewest documents that a full list of chunks reached, unless that was all of them."""
        full, documents = self.ranker.list_length(self._depth), self.chunks["item"].nunique()
        return min([asked, *(n for size, n in self._reached if size >= full and n < documents)])

    def _cut(self, item: str, text: str) -> list[tuple[int, int]]:
        pieces = self._split(text) if text else ()
        try:
            return offsets(text, pieces)
        except (TypeError, ValueError) as error:
            raise RankerError(
                f"{self} needs (start, end) pairs or strings, and could not split the item "
                f"{item!r}: {error}."
            ) from error

    def _spread(self, queries: Queries, name: str) -> Sparse | None:
        """One of the queries' matrices, with each document's chunks in its place."""
        if name == "timeline":
            raise InputError(f"{self} has no sequences: a document's chunks come at one time.")
        matrix = getattr(queries, name)
        return None if matrix is None else (matrix @ self._members).sorted_indices()


def _of_chunks(corpus: Corpus, texts: list[str], chunks: pd.DataFrame) -> Corpus:
    """A chunk has its document's columns and training rows, and an id such as `manual#0-800`."""
    documents, places = corpus.ids[chunks["item"]], chunks.to_numpy().tolist()
    ids = [f"{id}#{start}-{end}" for id, (_, start, end) in zip(documents, places, strict=True)]
    table = corpus.items.drop(columns="text").iloc[chunks["item"]]
    table = table.assign(text=[texts[item][start:end] for item, start, end in places], item_id=ids)
    rows = corpus.interactions.astype({"item_id": str}).set_index("item_id")
    rows = rows.join(table["item_id"], how="inner").reset_index(drop=True)
    table = table.reset_index(drop=True)
    table.attrs = SETTLED  # or each chunk would get its document's title
    return Corpus(table, rows, corpus.min_rating)
