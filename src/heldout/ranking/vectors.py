"""Dense vectors: their lengths, and the one score of a pair.

A matrix product rounds one pair differently in different positions, batches and devices, which
would break true ties. So a pair's score is what `exact_scores` gives. Products only sift: wherever
one is within `rounding` of deciding a place, the exact score decides.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from heldout import parallel
from heldout.helpers.arrays import Array, spans
from heldout.ranking import device as devices
from heldout.ranking.checks import float_type
from heldout.ranking.twins import row_hashes

_NUMBERS_AT_ONCE = 1 << 20
_NUMBERS_IN_CACHE = 1 << 17
_HINT_DIMENSIONS = 16
#: The most that is spent on a handier copy of the vectors.
HEAD_BYTES = 1 << 26
# Sorting by length pays if the longest vector is this many times as long as the median.
_WORTH_SORTING = 1.25
_MUCH_LONGER = 64


class Survey(NamedTuple):
    """What one pass over some vectors tells."""

    #: Not finite for a vector that is not.
    lengths: Array
    #: Equal for equal vectors.
    hints: Array
    signed: bool
    whole: bool


def survey(vectors: Array) -> Survey:
    chunks = list(spans(len(vectors), _NUMBERS_AT_ONCE // vectors.shape[1]))
    threads = len(chunks) > 2
    found = parallel.run(_survey_chunk, vectors, chunks, threads=threads, local=True)
    lengths, hints, signed, whole = zip(*found, strict=True)
    return Survey(np.concatenate(lengths), np.concatenate(hints), any(signed), all(whole))


def _survey_chunk(vectors: Array, span: slice) -> Survey:
    chunk = vectors[span].astype(float_type(vectors), copy=False)
    hints = row_hashes(chunk[:, :_HINT_DIMENSIONS])
    return Survey(lengths_of(chunk), hints, bool(chunk.min() < 0), is_whole(chunk))


def is_whole(vectors: Array) -> bool:
    """Whether all are whole numbers, as counts and quantised vectors are."""
    return all(np.array_equal(some, np.rint(some)) for some in (vectors[:8], vectors))


def by_rows(vectors: Array) -> Array:
    """`np.ascontiguousarray`, in pieces that stay in cache."""
    if vectors.flags.c_contiguous:
        return vectors
    copy = np.empty(vectors.shape, vectors.dtype)
    for span in spans(len(copy), 256):
        copy[span] = vectors[span]
    return copy


def lengths_of(vectors: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        lengths: Array = np.sqrt(np.einsum("ij,ij->i", vectors, vectors), dtype=float)
        # Squares that are this small or large may have left the type's range.
        extreme = np.flatnonzero((lengths < 1e-15) | (lengths > 1e15))
        extreme = extreme[vectors[extreme].any(axis=1)]
        lengths[extreme] = np.hypot.reduce(vectors[extreme].astype(float), axis=1, initial=0)
    return lengths


def exact_scores(queries: Array, items: Array, rows: Array, columns: Array) -> Array:
    """The dot product of each pair, summed in float64 and rounded to the queries' type."""
    scores = np.empty(len(rows), queries.dtype)
    wide = queries.astype(float, order="C") if len(rows) > 4 * len(queries) else queries
    for span in spans(len(rows), _NUMBERS_IN_CACHE // queries.shape[1]):
        left, right = _picked(wide, rows[span]), _picked(items, columns[span])
        scores[span] = np.einsum("ij,ij->i", left, right)
    return scores


def _picked(vectors: Array, rows: Array) -> Array:
    # `take` is the faster, but it first copies an array that lies column by column.
    picked = vectors.take(rows, axis=0) if vectors.flags.c_contiguous else vectors[rows]
    return np.ascontiguousarray(picked, float)


def rounding(vectors: Array, scale: Array) -> Array:
    """The most by which a product can miss the exact score, if its terms' sizes sum to `scale`."""
    precision = np.finfo(vectors.dtype)
    unit = (float(precision.eps) + np.finfo(float).eps) / 2
    margins = (vectors.shape[1] + 8) * (unit * scale + precision.smallest_subnormal * (scale > 0))
    rounded: Array = margins.astype(vectors.dtype)
    return rounded


class Route:
    """The order in which item vectors are visited, and their way to where products are made."""

    def __init__(
        self,
        items: Array,
        facts: Survey,
        twin: Array | None,
        dtype: Any,
        by_length: bool,
        device: str | None,
    ) -> None:
        self.items, self.device, self._dtype = items, device, dtype
        #: Each item's first copy, if any item has one.
        self.twin = twin
        if twin is not None:
            self.copied = np.bincount(twin)[twin] > 1
        self.signed, self.whole, lengths = facts.signed, facts.whole, facts.lengths
        spread = _WORTH_SORTING if by_length else _MUCH_LONGER
        # Vectors that must stay on disk are read in the order in which they lie there.
        fits = items.nbytes < parallel.free_memory() / 2
        self._sorted = fits and lengths.max() > spread * np.median(lengths)
        #: The item at each place of the route, and each item's place.
        self.order = self.place = np.arange(len(items))
        if self._sorted:
            self.order, self.place = np.argsort(-lengths), self.place.copy()
            self.place[self.order] = np.arange(len(items))
        #: The greatest length from each place on.
        self.longest = np.maximum.accumulate(lengths[self.order[::-1]])[::-1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_head"}

    def much_shorter(self, place: int) -> int:
        """Where vectors get so short that this place's rounding would hide their differences."""
        short = self.longest[::-1].searchsorted(self.longest[place] / _MUCH_LONGER)
        return len(self.longest) - int(short)

    def vectors(self, places: slice) -> Any:
        head = self._head
        return head[places] if places.stop <= len(head) else self._fetched(places)

    @cached_property
    def _head(self) -> Any:
        """The route's start, which every query visits, kept ready: on a GPU, all that fits."""
        room = devices.free_bytes(self.device) // 2 if self.device else HEAD_BYTES
        return self._fetched(slice(room // (self.items.shape[1] * self._dtype.itemsize)))

    def _fetched(self, places: slice) -> Any:
        vectors = self.items[self.order[places] if self._sorted else places]
        return self.send(vectors.astype(self._dtype, copy=False))

    def send(self, array: Array) -> Any:
        return devices.send(array, self.device) if self.device else array
