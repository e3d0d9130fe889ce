"""Array types, and the few array idioms that several modules need."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

Array = NDArray[Any]
# A CSR matrix. SciPy loads scipy.sparse on first use, which `heldout score` never waits for.
if TYPE_CHECKING:
    Sparse: TypeAlias = scipy.sparse.csr_matrix
else:
    Sparse = Any


def spans(total: int, size: int) -> Iterator[slice]:
    """Cut `range(total)` into consecutive slices of at most `size`."""
    size = max(size, 1)
    return (slice(start, min(start + size, total)) for start in range(0, total, size))


def binary_matrix(rows: Array, columns: Array, shape: tuple[int, int]) -> Sparse:
    """A float32 CSR matrix with sorted indices and a 1 at each (row, column), repeats merged."""
    matrix = scipy.sparse.csr_matrix((np.ones(len(rows), bool), (rows, columns)), shape=shape)
    matrix.data = np.ones(matrix.nnz, np.float32)
    return matrix


def row_numbers(indptr: Array) -> Array:
    """The row of each entry of a CSR matrix, given its (possibly sliced) `indptr`."""
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))


def places_in_row(indptr: Array) -> Array:
    """0, 1, 2, ... restarting at each row of a CSR matrix."""
    places: Array = np.arange(indptr[0], indptr[-1]) - np.repeat(indptr[:-1], np.diff(indptr))
    return places


def ranges(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Every position from each start up to its stop, and the number of its range."""
    indptr = np.append(0, np.cumsum(stops - starts))
    numbers = row_numbers(indptr)
    return starts[numbers] + places_in_row(indptr), numbers


def lexsorted(*keys: Array) -> Array:
    """`np.lexsort` of integer keys, the last one first, at a third of its cost.

    It sorts numbers that hold a part of a key and a position, which is far quicker than argsort.
    """
    places = np.arange(len(keys[0]), dtype=np.uint64)
    order, bits = None, len(places).bit_length()
    for key in keys if len(places) else ():
        key = key.astype(np.uint64) - key.min(keepdims=True).astype(np.uint64)
        for shift in range(0, int(key.max()).bit_length(), 64 - bits):
            packed = (key if order is None else key[order]) >> np.uint64(shift)
            packed <<= np.uint64(bits)
            packed |= places
            packed.sort()
            packed &= np.uint64((1 << bits) - 1)
            order = packed.view(np.int64) if order is None else order[packed.view(np.int64)]
    return places.view(np.int64) if order is None else order


def contains(matrix: Sparse, rows: Array, columns: Array) -> Array:
    """Whether a binary matrix has each (row, column)."""
    if not len(rows) or not matrix.nnz:
        return np.zeros(len(rows), bool)
    found: Array = np.asarray(matrix[rows, columns]).ravel() != 0
    return found


def unit_rows(matrix: Sparse) -> Sparse:
    """Each row scaled to length 1, in float64. Empty rows stay empty."""
    unit = scipy.sparse.csr_matrix(matrix, dtype=float, copy=True)
    unit.eliminate_zeros()
    rows = row_numbers(unit.indptr)
    unit.data /= np.sqrt(np.bincount(rows, unit.data**2))[rows]
    return unit


def mix(values: Array) -> Array:
    """Scramble uint64 values (the SplitMix64 finalizer)."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: Array = values ^ (values >> np.uint64(31))
    return mixed
