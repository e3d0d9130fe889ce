"""Knowledge-based filtering: each query's requirements on the items' attributes."""

import copy
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy.sparse import csr_matrix

from heldout.adapters.composite import Composite, PartsSource, with_candidates
from heldout.errors import InputError, RankerError, plural
from heldout.helpers.arrays import Array, binary_matrix
from heldout.ranking import Ranker, Scorer, TwoTower
from heldout.ranking.blocks import Block
from heldout.ranking.engine import DEFAULT_DEPTH, Sourced, source_of
from heldout.ranking.sources import masked
from heldout.shipping import Tally
from heldout.tables.amounts import has_amounts
from heldout.task import Corpus, Queries

Rule = Callable[[Queries, Corpus], Any]

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_RULE = re.compile(rf"(.+?)\s*({'|'.join(_COMPARISONS)}|(?<=\s)(?:has|in|lacks)(?=\s))\s*(.+)")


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
        self._rules = [rule if callable(rule) else _Requirement(rule) for rule in rules]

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
        self._rules = [x.on(corpus) if isinstance(x, _Requirement) else x for x in rules._rules]
        # Other rankers spend a budget of results or of pairs, which should go to allowed items.
        self._scores_all = isinstance(ranker, Scorer | TwoTower) and not isinstance(
            ranker, Composite
        )

    @property
    def threads(self) -> bool:  # type: ignore[override]
        return self.parts[0].threads and all(isinstance(x, _Requirement) for x in self._rules)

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


class _Requirement:
    _items: pd.Series
    _known: Array
    _single: bool

    def __init__(self, text: str) -> None:
        if not (match := _RULE.fullmatch(str(text).strip())):
            raise InputError(
                f"Cannot read the rule {text!r}. Write an item column, one of "
                f"{' '.join(_COMPARISONS)} has in lacks, and a query column."
            )
        self.text = text
        self._attribute, self._test, self._wish = match.groups()

    def on(self, corpus: Corpus) -> "_Requirement":
        """The rule, ready for this corpus."""
        ready, column = copy.copy(self), corpus.column(self._attribute)
        ready._items, ready._known = _values(column), column.notna().to_numpy()
        ready._single = ready._items.index.is_unique  # which threads may not ask at once
        if self._test in _COMPARISONS:
            ready._known = np.isin(np.arange(len(corpus)), ready._items.index)
        return ready

    def __call__(self, queries: Queries, corpus: Corpus) -> Array:
        items, wishes = self._items, _values(queries.column(self._wish))
        met = np.ones((len(queries), len(corpus)), bool)
        if wishes.empty:
            return met
        if len(items) and _kind(items) != _kind(wishes):
            raise InputError(
                f"The rule {self.text!r} compares {_kind(items)} with {_kind(wishes)}. "
                "Give both columns one type."
            )
        if self._test[0] in "<>" and _kind(wishes) == "text" and has_amounts(wishes):
            raise InputError(
                f"The rule {self.text!r} would put numbers in alphabetical order, as its columns "
                "hold text. Give them numbers alone: one currency, and one decimal mark."
            )
        if self._test in _COMPARISONS:
            if not (self._single and wishes.index.is_unique):
                raise InputError(f"The rule {self.text!r} compares lists. Use has, in or lacks.")
            # Sorted codes compare as the values do, whatever their type.
            codes = pd.concat([items, wishes]).factorize(sort=True)[0]
            codes = codes.astype(np.int32)
            held = np.zeros(len(corpus), codes.dtype)
            held[items.index] = codes[: len(items)]
            met[wishes.index] = _COMPARISONS[self._test](held, codes[len(items) :, None])
        else:
            codes, labels = wishes.factorize()
            wanted = binary_matrix(wishes.index, codes, (len(queries), len(labels)))
            found = labels.get_indexer(items)
            held = binary_matrix(
                found[found >= 0], items.index[found >= 0], (len(labels), len(corpus))
            )
            shared = (wanted @ held).toarray()
            needed = np.diff(wanted.indptr)[:, None] if self._test == "has" else 1
            met = shared == 0 if self._test == "lacks" else shared >= needed
        met &= self._known
        met[~np.isin(np.arange(len(queries)), wishes.index)] = True
        return met


def _values(column: pd.Series) -> pd.Series:
    """Each value of each cell, indexed by the cell's position."""
    return column.reset_index(drop=True).astype(object).explode().dropna().infer_objects()


def _kind(values: pd.Series) -> str:
    kinds = dict.fromkeys("fiub", "numbers") | {"M": "times"}
    is_text = infer_dtype(values) == "string"
    return kinds.get(values.dtype.kind, "text" if is_text else "mixed values")
