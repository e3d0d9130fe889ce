"""A rule that is written as text, such as "price <= budget"."""

import copy
import operator
import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from heldout.errors import InputError
from heldout.helpers.arrays import Array, binary_matrix
from heldout.tables.amounts import has_amounts
from heldout.task import Corpus, Queries

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_RULE = re.compile(rf"(.+?)\s*({'|'.join(_COMPARISONS)}|(?<=\s)(?:has|in|lacks)(?=\s))\s*(.+)")
# Unlike 2024-01-31, such a date does not sort as text does.
_DAY = r"\s*\d\d?[./-]\w+[./-]\d\d"


class Requirement:
    _items: pd.Series
    _known: Array
    _single: bool
    _type: Any

    def __init__(self, text: str) -> None:
        if not (match := _RULE.fullmatch(str(text).strip())):
            raise InputError(
                f"Cannot read the rule {text!r}. Write an item column, one of "
                f"{' '.join(_COMPARISONS)} has in lacks, and a query column."
            )
        self.text = text
        self._attribute, self._test, self._wish = match.groups()

    def on(self, corpus: Corpus) -> "Requirement":
        """The rule, ready for this corpus."""
        ready, column = copy.copy(self), corpus.column(self._attribute)
        ready._items, ready._known = _values(column), column.notna().to_numpy()
        ready._type = column.dtype
        ready._single = ready._items.index.is_unique  # which threads may not ask at once
        if self._test in _COMPARISONS:
            ready._known = np.isin(np.arange(len(corpus)), ready._items.index)
        return ready

    def __call__(self, queries: Queries, corpus: Corpus) -> Array:
        column = queries.column(self._wish)
        met = np.ones((len(queries), len(corpus)), bool)
        if (wishes := _values(column)).empty:
            return met
        items, wishes = self._comparable(self._items, wishes, (self._type, column.dtype))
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

    def _comparable(self, items: pd.Series, wishes: pd.Series, types: Any) -> list[pd.Series]:
        """Both sides, as values that compare in the way that the columns' `types` mean."""
        sides, kind, in_order = [items, wishes], _kind(wishes), self._test[0] in "<>"
        if len(items) and _kind(items) != kind:
            raise InputError(
                f"The rule {self.text!r} compares {_kind(items)} with {kind}. "
                "Give both columns one type."
            )
        if in_order and (scales := [x.categories for x in types if getattr(x, "ordered", False)]):
            sides = [pd.Series(scales[0].get_indexer(side), side.index) for side in sides]
            if any((side < 0).any() for side in sides):
                raise InputError(f"The rule {self.text!r} has a value outside its categories.")
        elif kind == "numbers" and any(re.match("float(32|\\[)", str(x), re.I) for x in types):
            sides = [side.astype(np.float32) for side in sides]  # or 19.99 would not be 19.99
        elif in_order and kind == "text" and (has_amounts(wishes) or wishes.str.match(_DAY).any()):
            raise InputError(
                f"The rule {self.text!r} would put numbers in alphabetical order, as its columns "
                "hold text. Give them dates, or numbers alone: one currency, and one decimal mark."
            )
        return sides


def _values(column: pd.Series) -> pd.Series:
    """Each value of each cell, indexed by the cell's position."""
    return column.reset_index(drop=True).astype(object).explode().dropna().infer_objects()


def _kind(values: pd.Series) -> str:
    kinds = dict.fromkeys("fiub", "numbers") | {"M": "times"}
    is_text = infer_dtype(values) == "string"
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        return "times with a zone"
    return kinds.get(values.dtype.kind, "text" if is_text else "mixed values")
