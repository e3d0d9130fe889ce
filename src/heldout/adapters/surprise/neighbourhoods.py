"""The weighted averages of Surprise's k-NN algorithms.

In Surprise's terms, x is what has neighbours (users, if user-based) and y is the other kind. The
estimate for (x, y) averages the ratings of y by the k neighbours most similar to x.
"""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from heldout import parallel
from heldout.helpers.arrays import Array, row_numbers, spans

# Small enough to stay in a core's cache.
_CELLS = 1 << 17


def rating_lists(lists: Mapping[int, list[tuple[int, float]]]) -> csr_matrix:
    """A trainset's `ur` or `ir` as a matrix that keeps each list's order and repeats."""
    rows = [lists[row] for row in range(len(lists))]
    pairs = np.fromiter(chain.from_iterable(chain.from_iterable(rows)), float)
    indptr = np.cumsum([0, *map(len, rows)])
    return csr_matrix((pairs[1::2].copy(), pairs[::2].astype(np.int64), indptr))


class Neighbourhoods:
    def __init__(self, model: Any) -> None:
        self._similarity, self._k, self._least = model.sim, model.k, max(model.min_k, 1)
        lists = rating_lists(model.yr)
        self._starts, self._lengths = lists.indptr, np.diff(lists.indptr)
        self._raters, self._residuals = lists.indices.astype(np.intp), lists.data
        self._scales = model.sigmas[self._raters] if hasattr(model, "sigmas") else None
        if hasattr(model, "means"):
            self._residuals -= model.means[self._raters]
        elif hasattr(model, "bx"):
            y = row_numbers(lists.indptr)
            self._residuals -= model.trainset.global_mean + model.bx[self._raters] + model.by[y]
        # Surprise prefers the more similar neighbour, then the earlier in y's list. Both fit in
        # one integer, which sorts many times faster than a stable sort of floats.
        self._bits = int(self._lengths.max()).bit_length()
        size = len(model.sim)
        self._order = np.empty((size, size), np.int32 if size << self._bits < 2**31 else np.int64)
        strips = list(spans(size, 4 * _CELLS // size))
        places = parallel.run(_places, model.sim, strips, local=True)
        for strip, found in zip(strips, places, strict=True):
            self._order[strip] = found << self._bits

    def averages(self, x: Array, y: Array) -> tuple[Array, Array]:
        """For x by y, the average residual (0 without enough neighbours), and where it is set."""
        averages, enough = np.empty((len(x), len(y))), np.empty((len(x), len(y)), bool)
        groups = list(self._groups(y))
        for rows in spans(len(x), 8 * _CELLS // len(self._order)):
            order, similarity = self._order[x[rows]], np.fmax(self._similarity[x[rows]], 0)
            for columns, entries in groups:
                for part in spans(len(columns), _CELLS // (len(order) * entries.shape[1])):
                    cells = rows, columns[part]
                    averages[cells], enough[cells] = self._average(order, similarity, entries[part])
        return averages, enough

    def _groups(self, y: Array) -> Iterator[tuple[Array, Array]]:
        """The places in `y` whose lists have one length, and those lists' entries."""
        lengths = self._lengths[y]
        by_length = np.argsort(lengths, kind="stable")
        for columns in np.split(by_length, np.flatnonzero(np.diff(lengths[by_length])) + 1):
            yield columns, self._starts[y[columns], None] + np.arange(lengths[columns[0]])

    def _average(self, order: Array, similarity: Array, entries: Array) -> tuple[Array, Array]:
        length = entries.shape[1]
        keys = order.take(self._raters[entries], axis=1)
        keys |= np.arange(length, dtype=keys.dtype)
        if length > 4 * self._k:
            keys.partition(self._k, axis=2)
            keys = keys[..., : self._k]
        keys.sort(axis=2)
        # With neighbours on the first axis, NumPy adds them one by one, as Surprise does.
        nearest = np.ascontiguousarray(np.moveaxis(keys[..., : self._k], 2, 0), np.intp)
        nearest &= (1 << self._bits) - 1
        nearest += entries[:, 0]
        cells = self._raters.take(nearest)
        cells += np.arange(0, similarity.size, similarity.shape[1])[:, None]
        weights = similarity.take(cells)
        terms = self._residuals.take(nearest)
        terms *= weights
        if self._scales is not None:
            terms /= self._scales.take(nearest)
        enough = weights[self._least - 1 : self._least].any(axis=0)
        averages = np.zeros(enough.shape)
        np.divide(terms.sum(axis=0), weights.sum(axis=0), out=averages, where=enough)
        return averages, enough


def _places(similarity: Array, rows: slice) -> Array:
    """For each cell, the number of distinct higher similarities in its row."""
    values = -np.fmax(similarity[rows], 0)
    order = values.argsort(axis=1)
    ascending = np.take_along_axis(values, order, axis=1)
    places = np.zeros(values.shape, np.int64)
    steps = np.cumsum(ascending[:, 1:] != ascending[:, :-1], axis=1)
    np.put_along_axis(places, order[:, 1:], steps, axis=1)
    return places
