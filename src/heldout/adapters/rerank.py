"""Two-stage ranking: a cheap ranker picks the candidates, and a costly one orders them."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from heldout.adapters.composite import Composite, with_candidates
from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array, binary_matrix
from heldout.ranking import Ranker, ScoreReader
from heldout.ranking.engine import DEFAULT_DEPTH
from heldout.shipping import Tally
from heldout.task import Corpus, Queries


@dataclass(eq=False, repr=False)
class Rerank(Composite):
    """The first ranker's top `depth` in the second's order, then the rest in the first's order.

    A tie group that runs past the depth stays whole and is not reranked, so the second ranker
    never sees more than `depth` items. Those that it does not retrieve follow those that it does.
    """

    first: Ranker
    second: Ranker
    depth: int = 100

    def __post_init__(self) -> None:
        self._check_parts()
        if not isinstance(self.depth, int | np.integer) or self.depth < 1:
            raise InputError(f"Rerank needs a depth of 1 or more, not {self.depth!r}.")

    @property
    def parts(self) -> dict[str, Ranker]:
        return {"first": self.first, "second": self.second}

    def fit(self, corpus: Corpus) -> None:
        self.first.fit(corpus)
        self.second.fit(corpus)
        self._first = ScoreReader(self.first, corpus, max(self.depth, DEFAULT_DEPTH))
        self._second = ScoreReader(self.second, corpus, self.depth)
        self._held_back = Tally()

    def score(self, queries: Queries) -> Array:
        scores = self._first.scores(queries)
        head = self._head(scores, queries)
        if not head.nnz:
            return scores
        second = self._second.scores(with_candidates(queries, head))
        scores = scores.astype(float)
        for row, new, start, stop in zip(
            scores, second, head.indptr, head.indptr[1:], strict=False
        ):
            items = head.indices[start:stop]
            items = items[new[items] > -np.inf]
            _lift(row, items, new[items])
        return scores

    def notices(self) -> list[str]:
        if not self._held_back:
            return super().notices()
        held_back = (
            f"For {plural(len(self._held_back), 'query')}, a tie in {self.first} runs past depth "
            f"{self.depth}, so only the items above that tie were reranked."
        )
        return [*super().notices(), held_back]

    @property
    def truncated(self) -> bool:
        return self.first.truncated

    def list_length(self, asked: int) -> int:
        return self.first.list_length(max(self.depth, DEFAULT_DEPTH))

    def _head(self, scores: Array, queries: Queries) -> csr_matrix:
        """The items that are within the depth in every order of the ties."""
        beyond = np.full(len(scores), -np.inf, scores.dtype)
        if self.depth < scores.shape[1]:
            beyond = np.partition(scores, -self.depth - 1, axis=1)[:, -self.depth - 1]
        rows, items = np.divmod(np.flatnonzero(scores > beyond[:, None]), scores.shape[1])
        short = np.bincount(rows, minlength=len(scores)) < self.depth
        self._held_back.update(queries.ids[short & (beyond > -np.inf)])
        return binary_matrix(rows, items, (len(scores), scores.shape[1]))


def _lift(row: Array, items: Array, new: Array) -> None:
    """Put the items above all others of the row, in the order and with the ties of `new`."""
    row[items] = -np.inf
    base = row.max()
    base = base if np.isfinite(base) else 0.0
    # The step grows with the base, since adding 1 to a huge score would change nothing.
    row[items] = base + max(abs(base), 1) * (1 + np.unique(new, return_inverse=True)[1])
