"""A list of items for each of some queries, stored by column: top lists, chunks and ranks."""

from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array, places_in_row
from heldout.results.packing import pack, unpack


class Lists(TypedDict):
    """Entries in order of their query, and then of their place in its list."""

    #: The ids of the items, each once.
    items: list[str]
    #: As packed int32: each entry's query, by its row, and its place in `items`. An empty list has
    #: one entry, whose place is -1.
    rows: str
    places: str
    #: As packed float64, each further column, such as the grades. NaN is a gap.
    numbers: list[str]


def pack_lists(rows: Array, items: Any, *numbers: Array, known: Any = ()) -> Lists:
    """Those of the `known` rows that have no entry get an empty list."""
    empty = np.setdiff1d(known, rows).astype(int)
    rows = np.append(rows, empty)
    order = rows.argsort(kind="stable")
    places, ids = pd.factorize(np.append(np.asarray(items, object), [None] * len(empty))[order])
    return Lists(
        items=ids.tolist(),
        rows=pack(rows[order], "<i4"),
        places=pack(places, "<i4"),
        numbers=[pack(np.append(own, [np.nan] * len(empty))[order], "<f8") for own in numbers],
    )


def unpack_lists(lists: Lists) -> list[Array]:
    """The columns as `pack_lists` takes them. The item of an empty list is None."""
    items = np.array([*lists["items"], None], object)[unpack(lists["places"], "<i4")]
    return [unpack(lists["rows"], "<i4"), items, *(unpack(n, "<f8") for n in lists["numbers"])]


def joined_lists(parts: Sequence[Lists]) -> Lists:
    """Of two lists for one query, the later stays."""
    if len(parts) == 1:
        return parts[0]
    kept, later = [], np.zeros(0, int)
    for columns in map(unpack_lists, reversed(parts)):
        new = ~np.isin(columns[0], later)
        kept.append([column[new] for column in columns])
        later = np.union1d(later, columns[0])
    return pack_lists(*map(np.concatenate, zip(*kept, strict=True)))


def places_in_list(rows: Array) -> Array:
    """0, 1, 2, ... restarting at each of the sorted rows."""
    return places_in_row(np.append(0, np.bincount(rows).cumsum()))


class ListsByRow:
    """Stored lists, to look up one query at a time. Of two for one query, the later counts."""

    def __init__(self, parts: Sequence[Lists]) -> None:
        self._spans: dict[int, tuple[list[Array], int, int]] = {}
        for rows, *columns in map(unpack_lists, parts):
            found = (own.tolist() for own in np.unique(rows, return_index=True, return_counts=True))
            self._spans |= {row: (columns, at, at + n) for row, at, n in zip(*found, strict=True)}

    def __iter__(self) -> Iterator[int]:
        return iter(self._spans)

    def get(self, row: int) -> Any:
        """The query's items, and then each column of numbers. None if it has no list."""
        if row not in self._spans:
            return None
        columns, start, end = self._spans[row]
        end = start if columns[0][start] is None else end
        return [column[start:end].tolist() for column in columns]
