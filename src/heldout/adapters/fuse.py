"""Hybrid ranking: one order from several rankers' orders or scores."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from heldout.adapters.composite import Composite
from heldout.errors import InputError, RankerError
from heldout.helpers.arrays import Array
from heldout.ranking import Ranker, ScoreReader
from heldout.ranking.engine import DEFAULT_DEPTH
from heldout.task import Corpus, Queries

# Sums of the same shares in another order differ in their last bits, and must still tie.
_DECIMALS = 13


class Fuse(Composite):
    """The weighted sum of each ranker's share for an item, which is 0 if it did not retrieve it.

    Args:
        method: With "rrf" (reciprocal-rank fusion) the share is `1 / (k + rank)`, averaged over
            tied items. With "weighted" it is the score, scaled to run from 0 to 1 for each query.
        weights: One for each ranker; equal by default.
    """

    public_arguments = ("method",)

    def __init__(
        self,
        *rankers: Ranker,
        method: Literal["rrf", "weighted"] = "rrf",
        weights: Sequence[float] | None = None,
        k: float = 60,
    ) -> None:
        self.rankers, self.method, self.k = rankers, method, k
        self.weights = np.ones(len(rankers)) if weights is None else np.array(weights, float)
        if self.weights.shape != (len(rankers),):
            raise InputError(f"Fuse needs one weight for each of its {len(rankers)} rankers.")
        self._check_parts()
        if len(rankers) < 2:
            raise InputError("Fuse needs two or more rankers.")
        if method not in ("rrf", "weighted"):
            raise InputError(f"Fuse's method is 'rrf' or 'weighted', not {method!r}.")
        if not (self.weights.min() >= 0 and 0 < self.weights.max() < np.inf):
            raise InputError(f"Fuse's weights must be 0 or more, and not all 0: got {weights}.")
        if not 0 <= k < np.inf:
            raise InputError(f"Fuse's k must be 0 or more, not {k}.")

    @property
    def parts(self) -> dict[str, Ranker]:
        return {f"part {n + 1}": self.rankers[n] for n in np.flatnonzero(self.weights)}

    def fit(self, corpus: Corpus) -> None:
        for part in self.parts.values():
            part.fit(corpus)
        self._readers = [ScoreReader(part, corpus) for part in self.parts.values()]
        self._reciprocals = 1 / (self.k + np.arange(1.0, len(corpus) + 1))

    def score(self, queries: Queries) -> Array:
        total = np.zeros((len(queries), len(self._reciprocals)))
        retrieved = np.zeros(total.shape, bool)
        weights = self.weights[self.weights > 0] / self.weights.max()
        share = self._reciprocal_ranks if self.method == "rrf" else self._scaled
        for reader, weight in zip(self._readers, weights, strict=True):
            scores = reader.scores(queries)
            found = scores > -np.inf
            retrieved |= found
            for row, given, mask in zip(total, scores, found, strict=True):
                if len(items := np.flatnonzero(mask)):
                    row[items] += weight * share(given[items])
        return np.where(retrieved, total.round(_DECIMALS), -np.inf)

    @property
    def truncated(self) -> bool:
        return any(part.truncated for part in self.parts.values())

    def list_length(self, asked: int) -> int:
        cut = (part for part in self.parts.values() if part.truncated)
        return min((part.list_length(DEFAULT_DEPTH) for part in cut), default=asked)

    def _reciprocal_ranks(self, scores: Array) -> Array:
        order = np.argsort(-scores)
        ordered = scores[order]
        starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
        sizes = np.diff(starts, append=len(scores))
        means = np.add.reduceat(self._reciprocals[: len(scores)], starts) / sizes
        shares = np.empty(len(scores))
        shares[order] = np.repeat(means, sizes)
        return shares

    def _scaled(self, scores: Array) -> Array:
        low, high = float(scores.min()), float(scores.max())
        if high == np.inf:
            raise RankerError(f"{self} cannot scale an infinite score. Use method='rrf'.")
        return (scores.astype(float) - low) / (high - low) if high > low else np.ones(len(scores))
