"""Knowledge-based filtering: each query's requirements on the items' attributes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from heldout.adapters.composite import Composite, PartsSource, with_candidates
from heldout.adapters.requirements import Requirement
from heldout.errors import InputError, RankerError, plural
from heldout.ranking import Ranker, Scorer, TwoTower
from heldout.ranking.blocks import Block
from heldout.ranking.engine import DEFAULT_DEPTH, Sourced, source_of
from heldout.ranking.sources import masked
from heldout.shipping import Tally
from heldout.task import Corpus, Queries

Rule = Callable[[Queries, Corpus], Any]


class Rules(Composite, Sourced):
    """The ranker's order, over only the items that meet every rule.

    A rule names an item column, a test and a query column, as in `"price <= budget"`. The tests are
    the six comparisons and, for cells that may hold lists, `has` (all of the query's values), `in`
    (any of them) and `lacks` (none). A query without a value requires nothing, and an item without
    one fails. A rule may also be a function `(queries, corpus)` giving queries x items booleans.
    """

    public_arguments = ("rules",)

    def __init__(self, ranker: Ranker, *rules: str | Rule) -> None:
        self.ranker = ranker
        self._check_parts()
        if not rules:
            raise InputError("Rules needs a rule, as in Rules(ranker, 'price <= budget').")
        self._rules = [rule if callable(rule) else Requirement(rule) for rule in rules]

    @property
    def parts(self) -> dict[str, Ranker]:
        return {"ranker": self.ranker}

    def fit(self, corpus: Corpus) -> None:
        self.ranker.fit(corpus)
        self._unmet = Tally()
        self.source = _Filter(self, corpus)

    def notices(self) -> list[str]:
        unmet = f"No item met the rules for {plural(len(self._unmet), 'query')}."
        return super().notices() + ([unmet] if self._unmet else [])

    @property
    def truncated(self) -> bool:
        return self.ranker.truncated

    def list_length(self, asked: int) -> int:
        return self.ranker.list_length(DEFAULT_DEPTH)


class _Filter(PartsSource):
    def __init__(self, rules: Rules, corpus: Corpus) -> None:
        super().__init__(source_of(ranker := rules.ranker, corpus))
        self._name, self._corpus, self._unmet = str(rules), corpus, rules._unmet
        self._rules = [x.on(corpus) if isinstance(x, Requirement) else x for x in rules._rules]
        # Other rankers spend a budget of results or of pairs, which should go to allowed items.
        self._scores_all = isinstance(ranker, Scorer | TwoTower) and not isinstance(
            ranker, Composite
        )

    @property
    def threads(self) -> bool:  # type: ignore[override]
        return self.parts[0].threads and all(isinstance(x, Requirement) for x in self._rules)

    def scored(self, queries: Queries, prepared: Any) -> Block:
        allowed = np.ones((len(queries), self.n_items), bool)
        for rule in self._rules:
            met = np.asarray(rule(queries[:], self._corpus))
            if met.dtype != bool or met.shape not in (allowed.shape, allowed.shape[1:]):
                raise RankerError(
                    f"A rule of {self._name} gave {met.dtype} values of shape {met.shape}. It must "
                    f"give booleans of shape {allowed.shape}, or one for each item."
                )
            allowed &= met
        if queries.candidates is not None:
            allowed &= queries.candidates.toarray() > 0
        self._unmet.update(queries.ids[~allowed.any(axis=1)])
        if not self._scores_all:
            only = with_candidates(queries, csr_matrix(allowed, dtype=np.float32))
            return masked(self.parts[0].scored(only, prepared[0]), queries)
        scores = self.parts[0].scored(queries, prepared[0]).dense()
        # A ceiling of inf or -inf is several times as fast as a choice for each cell.
        ceilings = np.subtract(allowed, 0.5, dtype=scores.dtype)
        ceilings *= np.inf
        return masked(Block(np.minimum(scores, ceilings, out=scores)), queries)
