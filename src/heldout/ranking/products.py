"""Blocks from a `TwoTower`: matrix products, tiled over queries and items."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy

from heldout import parallel
from heldout.errors import RankerError
from heldout.helpers.arrays import Array, row_numbers, spans
from heldout.ranking.blocks import CELLS, Block, ListBlock, entries, with_values
from heldout.ranking.checks import float_type, numbers
from heldout.ranking.device import DeviceBlock, device_for, product_on
from heldout.ranking.interface import TwoTower
from heldout.ranking.sources import BlockSource, Job, Scored
from heldout.ranking.twins import first_twins, row_hashes
from heldout.task import Corpus, Queries

_QUERIES_AT_ONCE = 1 << 14
_NUMBERS_AT_ONCE = 1 << 20
# A catalogue wider than this is cut into tiles.
_WIDEST_BLOCK = 1 << 15
_TILE_HEIGHT = 512
_TILE_WIDTH = 4096
_ITEMS_PER_JOB = 1 << 18
# A GPU wants tiles that are this many times as high, and as wide.
_DEVICE_SCALE = 4
_HINT_DIMENSIONS = 16


class ProductSource(BlockSource):
    threads = True

    def __init__(self, ranker: TwoTower, corpus: Corpus) -> None:
        super().__init__(len(corpus))
        self._ranker = ranker
        self._items = self._checked("item_vectors", ranker.item_vectors(corpus), corpus.ids, None)
        self._largest, hints = self._survey(self._items, "item", corpus.ids)
        self._twin = first_twins(self._items, hints)
        self._copies = np.flatnonzero(self._twin != np.arange(self.n_items))
        self._device: str | None = None

    def for_jobs(self) -> BlockSource:
        bare = copy.copy(self)
        del bare._ranker
        return bare

    def vectors(self, queries: Queries) -> Array:
        width = self._items.shape[1]
        batches = (queries[span] for span in spans(len(queries), _QUERIES_AT_ONCE))
        vectors = np.concatenate(
            [
                self._checked("query_vectors", self._ranker.query_vectors(batch), batch.ids, width)
                for batch in batches
            ]
        )
        vectors = vectors.astype(float_type(vectors, self._items), copy=False)
        largest, _ = self._survey(vectors, "query", queries.ids)
        if largest * self._largest * width > float(np.finfo(vectors.dtype).max):
            raise RankerError(f"{self._ranker} has vectors so large that scores would overflow.")
        return vectors

    def block(self, queries: Queries) -> Block:
        return self._whole(self.vectors(queries), None)

    def job_shape(self, queries: Queries) -> tuple[int, int]:
        if queries.candidates is not None:
            longest = int(np.diff(queries.candidates.indptr).max(initial=1))
            return max(CELLS // (8 * longest), 1), self.n_items
        self._device = device_for(len(queries) * self._items.size)
        if self._device:
            self.threads = False
            return _TILE_HEIGHT * _DEVICE_SCALE, _ITEMS_PER_JOB
        if self.n_items > _WIDEST_BLOCK:
            return _TILE_HEIGHT, _ITEMS_PER_JOB
        # Several blocks per job share a buffer, but every core should get a few jobs.
        blocks = len(queries) // (self._height * 4 * parallel.cores())
        return self._height * min(max(blocks, 1), 12), self.n_items

    def blocks(self, job: Job) -> Iterator[Scored]:
        assert job.vectors is not None
        if job.queries.candidates is not None:
            made = self._candidate_blocks(job, job.vectors)
        elif self._device or self.n_items > _WIDEST_BLOCK:
            made = self._tiles(job, job.vectors)
        else:
            made = self._whole_rows(job, job.vectors)
        for rows, block, anchored in made:
            block.remove(*entries(job.queries.excluded, rows))
            if anchored is None:
                pairs = job.pairs_in(rows)
                anchored = block.scores_of(job.rows[pairs] - rows.start, job.judged[pairs])
            yield rows, block, anchored

    @property
    def _height(self) -> int:
        return min(CELLS // self.n_items, 2048)

    def _product(self, vectors: Array, items: slice | Array, buffer: Array | None) -> Any:
        right = self._items[items].astype(vectors.dtype, copy=False)
        if self._device:
            return product_on(self._device, vectors, right)
        shape = (len(vectors), len(right))
        out = None if buffer is None else buffer[: shape[0] * shape[1]].reshape(shape)
        return np.matmul(vectors, right.T, out=out)

    def _whole(self, vectors: Array, buffer: Array | None) -> Block:
        scores = self._product(vectors, slice(None), buffer)
        if len(self._copies) > self.n_items // 4:  # then gathering all beats scattering some
            return Block(scores.take(self._twin, axis=1, mode="clip"))
        if len(self._copies):
            scores[:, self._copies] = scores.take(self._twin[self._copies], axis=1)
        return Block(scores)

    def _whole_rows(self, job: Job, vectors: Array) -> Iterator[tuple[slice, Block, Array | None]]:
        buffer = np.empty(min(self._height, len(vectors)) * self.n_items, vectors.dtype)
        for rows in spans(len(vectors), self._height):
            yield rows, self._whole(vectors[rows], buffer), None

    def _tiles(self, job: Job, vectors: Array) -> Iterator[tuple[slice, Block, Array | None]]:
        # Every tile needs the judged items' scores, so those come first, from a product of their
        # own. They then overwrite the tiles' values for those items and their twins.
        anchors, anchor_of_pair = np.unique(self._twin[job.judged], return_inverse=True)
        anchored = self._product(vectors, anchors, None)
        kind = DeviceBlock if self._device else Block
        judged_scores = kind(anchored).scores_of(job.rows, anchor_of_pair)
        anchor_of_item = pd.Index(anchors).get_indexer(self._twin[job.items])
        width = _TILE_WIDTH * (_DEVICE_SCALE if self._device else 1)
        buffer = None if self._device else np.empty(len(vectors) * width, vectors.dtype)
        for span in spans(len(anchor_of_item), width):
            items = slice(job.items.start + span.start, job.items.start + span.stop)
            scores = self._product(vectors, items, buffer)
            columns = np.flatnonzero(anchor_of_item[span] >= 0)
            scores[:, columns] = anchored[:, anchor_of_item[span][columns]]
            yield slice(0, len(vectors)), kind(scores, items.start), judged_scores

    def _candidate_blocks(
        self, job: Job, vectors: Array
    ) -> Iterator[tuple[slice, Block, Array | None]]:
        candidates: Any = job.queries.candidates
        rows, scores = row_numbers(candidates.indptr), np.empty(candidates.nnz, vectors.dtype)
        for span in spans(len(rows), _NUMBERS_AT_ONCE // (16 * vectors.shape[1])):
            items = self._items[candidates.indices[span]].astype(vectors.dtype, copy=False)
            scores[span] = np.einsum("ij,ij->i", vectors[rows[span]], items)
        yield slice(0, len(vectors)), ListBlock(with_values(candidates, scores)), None

    def _checked(self, method: str, value: Any, ids: pd.Index, width: int | None) -> Array:
        vectors: Array = numbers(self._ranker, method, value, (len(ids), width), ids)
        if scipy.sparse.issparse(vectors) or not vectors.shape[1]:
            raise RankerError(
                f"{self._ranker}.{method} must return dense vectors of one or more dimensions. "
                "For sparse ones, write a Scorer."
            )
        return vectors

    def _survey(self, vectors: Array, kind: str, ids: pd.Index) -> tuple[float, Array]:
        """The largest magnitude and a hint of each row's identity, in one pass over the vectors."""
        chunks = list(spans(len(vectors), _NUMBERS_AT_ONCE // vectors.shape[1]))
        surveys = parallel.run(_survey_chunk, vectors, chunks, local=True)
        largest, hints = zip(*surveys, strict=True)
        for span, magnitude in zip(chunks, largest, strict=True):
            if not np.isfinite(magnitude):
                row = span.start + np.isfinite(vectors[span]).all(axis=1).argmin()
                raise RankerError(
                    f"{self._ranker} has a NaN or infinite vector for {kind} {ids[row]!r}."
                )
        return max(largest), np.concatenate(hints)


def _survey_chunk(vectors: Array, span: slice) -> tuple[float, Array]:
    chunk = vectors[span].astype(float_type(vectors), copy=False)
    return float(np.maximum(chunk.max(), -chunk.min())), row_hashes(chunk[:, :_HINT_DIMENSIONS])
