"""What an encoder gives for an input: one vector, weighted terms, or a vector for each token."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import scipy

from heldout.errors import RankerError
from heldout.helpers.arrays import Array
from heldout.ranking.tensors import to_host

#: "unit" is one vector scaled to length 1, and "raw" one as the model gives it.
Layout = Literal["unit", "raw", "sparse", "tokens"]
RAGGED = ("sparse", "tokens")
_MOST_TERMS = 1 << 24  # what a float32 counts exactly


@dataclass(frozen=True)
class Ragged:
    """Input `n` owns `rows[starts[n]:stops[n]]`: its tokens' vectors, or its (term, weight)s."""

    rows: Array
    starts: Array
    stops: Array

    @classmethod
    def of(cls, rows: Array, lengths: Sequence[int] | Array) -> "Ragged":
        stops = np.cumsum(lengths)
        return cls(rows, stops - lengths, stops)

    @classmethod
    def joined(cls, parts: Iterable["Ragged"]) -> "Ragged":
        rows, lengths = zip(*((part.packed(), part.lengths) for part in parts), strict=True)
        return cls.of(np.concatenate(rows), np.concatenate(lengths))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, inputs: Any) -> "Ragged":
        return Ragged(self.rows, self.starts[inputs], self.stops[inputs])

    @property
    def lengths(self) -> Array:
        return np.subtract(self.stops, self.starts)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.rows.shape[1]

    def packed(self) -> Array:
        """The inputs' rows, one input after the other."""
        if len(self) and (self.starts[1:] == self.stops[:-1]).all():
            return np.asarray(self.rows[self.starts[0] : self.stops[-1]])
        lengths = self.lengths
        shifts = np.repeat(self.stops - lengths.cumsum(), lengths)
        return np.asarray(np.take(self.rows, shifts + np.arange(len(shifts)), axis=0))

    def matrix(self, terms: int = _MOST_TERMS) -> Any:
        """Weighted terms as a sparse matrix."""
        pairs, starts = self.packed(), np.append(0, self.lengths.cumsum())
        parts = (pairs[:, 1].copy(), pairs[:, 0].astype(np.int32), starts)
        return scipy.sparse.csr_matrix(parts, (len(self), terms))


def checked(encoder: object, given: Any, count: int, layout: Layout) -> Any:
    """What a model returned for `count` inputs, as a float32 array or a `Ragged`."""
    try:
        vectors = given if isinstance(given, Ragged) else _READERS.get(layout, _dense)(given)
    except (TypeError, ValueError) as error:
        raise RankerError(f"{encoder} did not return rows of numbers: {error}") from error
    if len(shape := vectors.shape) != 2 or shape[0] != count or not shape[1]:
        capped = len(shape) == 2 and shape[0] < count
        raise RankerError(
            f"{encoder} returned the shape {shape} for a list of {count}; the shape must be "
            f"({count}, {'tokens, ' * (layout == 'tokens')}dimensions)."
            + " If a service caps its requests, lower FunctionEncoder's batch_size." * capped
            + " For a vector per token, use MaxSim." * (len(shape) == 3)
        )
    return vectors


def joined(encoder: object, parts: Sequence[Any]) -> Any:
    if len(widths := {part.shape[1] for part in parts}) > 1:
        raise RankerError(f"{encoder} gave vectors of the lengths {sorted(widths)}.")
    return Ragged.joined(parts) if isinstance(parts[0], Ragged) else np.concatenate(parts)


def first_not_finite(vectors: Any) -> int | None:
    ragged = isinstance(vectors, Ragged)
    finite = np.isfinite(vectors.packed() if ragged else vectors).all(axis=1)
    if finite.all():
        return None
    row = finite.argmin()
    return int(vectors.lengths.cumsum().searchsorted(row, "right") if ragged else row)


def distance(first: Any, second: Any, layout: Layout) -> float:
    """Between two outputs for one input, as a share of the larger one's length."""
    norm: Any = np.linalg.norm
    if layout == "sparse":
        first, second, norm = first.matrix(), second.matrix(), scipy.sparse.linalg.norm
    elif layout == "tokens":
        first, second = first.packed(), second.packed()
    if first.shape != second.shape:
        return np.inf
    return float(norm(first - second) / (max(norm(first), norm(second)) or 1))


def unit_length(vectors: Array) -> Array:
    """Each row scaled to length 1, in float32. Zero rows stay zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=float))[:, None]
    unit: Array = (vectors / np.where(lengths, lengths, 1)).astype(np.float32)
    return unit


def _dense(given: Any) -> Array:
    given = to_host(given)
    return np.asarray(given.toarray() if hasattr(given, "toarray") else given, np.float32)


def _sparse(given: Any) -> Ragged:
    given = to_host(given)
    matrix = scipy.sparse.csr_matrix(given if scipy.sparse.issparse(given) else _dense(given))
    if matrix.shape[1] > _MOST_TERMS:
        raise ValueError(f"a sparse vector may have {_MOST_TERMS:,} dimensions at most")
    pairs = np.column_stack([matrix.indices, matrix.data]).astype(np.float32)
    return Ragged.of(pairs, np.diff(matrix.indptr))


def _tokens(given: Any) -> Ragged:
    each = list(map(_dense, given))
    if any(tokens.ndim != 2 for tokens in each):
        raise ValueError("each input needs an array of tokens x dimensions")
    each = [tokens if len(tokens) else np.zeros((1, tokens.shape[1]), "f4") for tokens in each]
    return Ragged.of(np.concatenate(each), list(map(len, each)))


_READERS: dict[str, Any] = {"sparse": _sparse, "tokens": _tokens}
