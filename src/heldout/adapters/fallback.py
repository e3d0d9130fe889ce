"""Filling the gaps in one ranker's lists from another's."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from heldout.adapters.composite import Composite, PartsSource, raised
from heldout.adapters.embeddings import Embeddings
from heldout.errors import plural
from heldout.helpers.arrays import Array
from heldout.ranking import Ranker, Ranking, TwoTower
from heldout.ranking.blocks import Block, ListBlock
from heldout.ranking.engine import DEFAULT_DEPTH, Sourced, source_of
from heldout.ranking.jobs import Job, Wanted, place_some
from heldout.ranking.light_blocks import Layers
from heldout.ranking.sources import BlockSource, masked
from heldout.shipping import Tally
from heldout.task import Corpus, Queries


@dataclass(eq=False, repr=False)
class Fallback(Composite, Sourced):
    """The first ranker's list, and after it the second's order of the items that it leaves out.

    The second takes over a query for which the first has no vector, or scores all items alike, as
    a collaborative model does for a new user.
    """

    first: Ranker
    second: Ranker

    def __post_init__(self) -> None:
        self._check_parts()

    @property
    def parts(self) -> dict[str, Ranker]:
        return {"first": self.first, "second": self.second}

    def fit(self, corpus: Corpus) -> None:
        for part in self.parts.values():
            part.fit(corpus)
        self._taken_over = Tally()
        self.source = _Filling(self, corpus)

    def notices(self) -> list[str]:
        notice = f"{self.second} alone served {plural(len(self._taken_over), 'query')}."
        return [*super().notices(), *([notice] if self._taken_over else [])]

    @property
    def truncated(self) -> bool:
        return self.second.truncated

    def list_length(self, asked: int) -> int:
        return self.second.list_length(min(asked, DEFAULT_DEPTH))


class _OrZeros(TwoTower):
    """Embeddings in which a query without a vector scores all items alike."""

    def __init__(self, known: Embeddings) -> None:
        self._known = known

    def __str__(self) -> str:
        return str(self._known)

    def item_vectors(self, corpus: Corpus) -> Array:
        return self._known.item_vectors(corpus)

    def query_vectors(self, queries: Queries) -> Array:
        covered = self._known.covers(queries)
        found = self._known.query_vectors(queries[covered])
        vectors = np.zeros((len(queries), found.shape[1]), found.dtype)
        vectors[covered] = found
        return vectors


class _Filling(PartsSource):
    """The second part is asked only about the queries that need it, as it may know no others."""

    def __init__(self, ranker: Fallback, corpus: Corpus) -> None:
        first = _OrZeros(ranker.first) if isinstance(ranker.first, Embeddings) else ranker.first
        super().__init__(source_of(first, corpus), source_of(ranker.second, corpus))
        self._taken_over, self._priority = ranker._taken_over, corpus.shuffle
        self._second_is_safe = ranker.second.thread_safe
        self._tries_first = isinstance(first, TwoTower)

    @property
    def threads(self) -> bool:  # type: ignore[override]
        return self.parts[0].threads and self._second_is_safe

    def prepare(self, queries: Queries) -> list[Any]:
        return [self.parts[0].prepare(queries)]

    def for_jobs(self) -> BlockSource:
        bare = copy.copy(self)
        bare.parts = self.parts[0].for_jobs(), self.parts[1]
        return bare

    def scored(self, queries: Queries, prepared: Any) -> Block:
        first, everyone = self.parts[0].scored(queries, prepared[0]), np.arange(len(queries))
        sizes = first.retrieved()
        whole = sizes == self._rankable(queries)
        flat = whole & (first.count(everyone, first.highest(), None)[1] == sizes)
        self._taken_over.update(queries.ids[flat | (sizes == 0)])
        if not (lacking := flat | ~whole).any():
            return first
        second, asked, among = self.parts[1], queries[lacking], np.cumsum(lacking) - 1
        rest, extent = _bounded(second.scored(asked, second.prepare(asked)))
        partly = np.flatnonzero(~whole)
        at, items, scores = first.contenders(partly, self.n_items, self._priority)
        rows = among[partly[at]]
        cells = raised(rows, scores, extent), (rows, items)
        rest.remove(rows, items)
        leading = ListBlock(csr_matrix(cells, (len(asked), self.n_items)))
        own, filled = np.where(lacking, -1, everyone), np.where(lacking, among, -1)
        layers = Layers(self.n_items, (first, own), (leading, filled), (rest, filled))
        return layers if queries.candidates is None else masked(layers, queries)

    def block_height(self, queries: Queries) -> int:
        return min(part.block_height(queries) for part in self.parts)

    def plan(self, queries: Queries, prepared: Any, needs: Wanted) -> tuple[int, int]:
        # A dense product is cheap to ask twice, and mostly leaves no gap.
        self._tries_first &= isinstance(prepared[0], np.ndarray)
        if not self._tries_first:
            return super().plan(queries, prepared, needs)
        return self.parts[0].plan(queries, prepared[0], self._of_first(needs))[0], self.n_items

    def place(self, job: Job, needs: Wanted) -> Ranking:
        fill = partial(super().place, needs=needs)
        if not self._tries_first:
            return fill(job)
        everyone = replace(job, listed=np.arange(len(job.queries)), prepared=job.prepared[0])
        above, tied, sizes, top = self.parts[0].place(everyone, self._of_first(needs))
        ranks = top.rank
        seconds = np.flatnonzero(ranks == 2)
        varied = np.isin(everyone.listed, top.query[seconds[np.diff(top.score)[seconds - 1] < 0]])
        unsure = ~varied | (sizes < self._rankable(job.queries))
        top = top.where(np.isin(everyone.listed, job.listed)[top.query] & (ranks <= needs.k))
        return place_some(job, unsure, fill, Ranking(above, tied, sizes * needs.retrieved, top))

    def _of_first(self, needs: Wanted) -> Wanted:
        return needs.with_lists(max(needs.k, 2), self._priority)._replace(retrieved=True)

    def _rankable(self, queries: Queries) -> Array:
        if queries.candidates is None:
            return np.asarray(self.n_items - np.diff(queries.excluded.indptr))
        return np.asarray(np.diff((queries.candidates > queries.excluded).indptr))


def _bounded(block: Block) -> tuple[Block, Array]:
    """The block and its extent, with room left above it: an infinite score becomes finite."""
    if not (infinite := np.isinf(extent := block.extent())).any():
        return block, extent
    scores = block.dense()
    extent[infinite] = 2 * Block(np.where(scores < np.inf, scores, 0)).extent()[infinite]
    return Block(np.minimum(scores, extent[:, None])), extent
