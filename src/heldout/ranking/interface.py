"""One ranking interface, with four ways in.

A ranker works with positions: item `j` is `corpus.ids[j]` and query `i` is `queries.ids[i]`.
Batching, seen items, ties and validation are heldout's job.
"""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from heldout.helpers.arrays import Array
from heldout.helpers.naming import Named
from heldout.ranking.reach import Reach
from heldout.task import Corpus, Queries

Hits = Iterable[str] | Iterable[tuple[str, float]] | Mapping[str, float]


@dataclass(eq=False, repr=False)
class Ranker(Named):
    """The common base. Subclass `TwoTower`, `Scorer`, `PairScorer` or `Searcher`.

    Keep the constructor cheap, since pytest runs it while collecting, and do the work in `fit`.
    """

    name: str | None = field(default=None, kw_only=True)

    #: Set this if several threads may score at once. Otherwise only the calling thread does.
    thread_safe: ClassVar[bool] = False
    #: False for a baseline that is not expected to find `check_ranker`'s planted answer.
    uses_queries: ClassVar[bool] = True
    #: For a model that was trained elsewhere: the moment before which all its rows lie. Set it as
    #: an attribute or as a keyword, which every ranker takes.
    trained_until: ClassVar[Any] = None
    common_arguments = ("name", "trained_until")

    def fit(self, corpus: Corpus) -> None:
        """Learn from the items and training rows, forgetting any earlier corpus."""

    def provenance(self) -> dict[str, Any]:
        """JSON-like facts to record after a run: a model's revision, prompts, tuned values."""
        return {}

    def notices(self) -> list[str]:
        """What a reader of this run's result should know."""
        return []

    def measurements(self) -> dict[str, float]:
        """Figures of this run to show beside the metrics, such as latency. They are not gated."""
        return {}

    @property
    def truncated(self) -> bool:
        """Whether it ranks only a top list, leaving the other items' places unknown."""
        return False

    def list_length(self, asked: int) -> int:
        """The depth of a truncated ranker's lists, when `asked` results are wanted."""
        return asked


class TwoTower(Ranker):
    """Scores by the dot product of a query vector and an item vector."""

    @abstractmethod
    def query_vectors(self, queries: Queries) -> Any:
        """Queries x dimensions, dense or sparse."""

    @abstractmethod
    def item_vectors(self, corpus: Corpus) -> Any:
        """Items x dimensions: dense, memory-mapped or sparse. Called once per `fit`.

        With sparse vectors, an item whose score is 0 is not retrieved.
        """


class Scorer(Ranker):
    """Scores the whole catalogue for a batch of queries."""

    @abstractmethod
    def score(self, queries: Queries) -> Any:
        """Queries x items, dense or sparse, higher first.

        `-inf`, or absence from a sparse matrix, means "not retrieved".
        """


class PairScorer(Ranker):
    """Scores (query, item) pairs one by one."""

    @abstractmethod
    def score_pairs(self, queries: Queries, rows: Array, items: Array) -> Array:
        """A score for each pair `n`: the query at `rows[n]` and the item at `items[n]`."""


class Searcher(Ranker):
    """Returns a top list, as a vector database or a search service does."""

    #: True if it returns distances. By default heldout finds out from the results.
    lower_is_better: ClassVar[bool | None] = None
    # The engine gives each run a new one.
    _reach = Reach()
    _batches_at_once = 1

    @abstractmethod
    def search(self, queries: Queries, k: int) -> Iterable[Hits] | Mapping[str, Hits]:
        """For each query, in order or by query id, up to `k` results, best first.

        Results are item ids or `(id, score)` pairs, in which equal scores tie, or `{id: score}`.
        Applying `queries.candidates` and `queries.excluded` is optional, and saves asking again.
        """

    def notices(self) -> list[str]:
        return self._reach.notices()

    @property
    def truncated(self) -> bool:
        return True

    def list_length(self, asked: int) -> int:
        return min(asked, self._reach.cap or asked)


class Wrapper(Ranker):
    """A ranker that hands its work to another, which it picks or builds in `fit`."""

    #: The fitted ranker that does the scoring.
    chosen: Ranker

    def provenance(self) -> dict[str, Any]:
        return self.chosen.provenance()

    def notices(self) -> list[str]:
        return self.chosen.notices()

    def measurements(self) -> dict[str, float]:
        return self.chosen.measurements()

    @property
    def truncated(self) -> bool:
        return self.chosen.truncated

    def list_length(self, asked: int) -> int:
        return self.chosen.list_length(asked)
