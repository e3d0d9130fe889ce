"""Hybrid ranking: one order from several rankers' orders or scores."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from heldout.adapters.composite import Composite
from heldout.adapters.fusing import RankFusion, ScoreFusion
from heldout.errors import InputError
from heldout.ranking import Ranker
from heldout.ranking.engine import DEFAULT_DEPTH, Sourced, source_of
from heldout.task import Corpus


class Fuse(Composite, Sourced):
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
        sources = [source_of(part, corpus) for part in self.parts.values()]
        weights = self.weights[self.weights > 0] / self.weights.max()
        if self.method == "rrf":
            self.source = RankFusion(sources, weights, self.k, corpus.shuffle)
        else:
            self.source = ScoreFusion(sources, weights, str(self))

    @property
    def truncated(self) -> bool:
        return any(part.truncated for part in self.parts.values())

    def list_length(self, asked: int) -> int:
        cut = (part for part in self.parts.values() if part.truncated)
        return min((part.list_length(DEFAULT_DEPTH) for part in cut), default=asked)
