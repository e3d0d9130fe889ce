"""A first look at the items that each query is likely to rank highest.

Most held-out items are far down their lists. A few hundred well-chosen items prove that, where the
longest vectors would take thousands. The choice affects only the time: a floor is always true.
"""

import numpy as np

from heldout import parallel
from heldout.helpers.arrays import Array, Sparse
from heldout.ranking.blocks import entries
from heldout.ranking.counting import groups_for
from heldout.ranking.vectors import Route, lengths_of, rounding

_TASTES = 32
_SAMPLE = 1024
_ROUNDS = 2
# Below these sizes, the look would cost more than a few percent of the whole product.
_LEAST_QUERIES = 1024
_LEAST_CATALOGUE = 24
_MUCH_LONGER = 4
_MOST_CONSIDERED = 1 << 17


class Screen:
    """Queries fall into a few tastes by their direction, and each taste has its favourite items."""

    def __init__(self, route: Route, queries: Array, depth: int, width: int) -> None:
        self._route, self._depth = route, depth
        items = route.vectors(slice(0, max(min(len(queries) // 3, _MOST_CONSIDERED), 4 * width)))
        with parallel.serial_blas(), np.errstate(over="ignore", invalid="ignore"):
            self._tastes = _centres(queries[:: -(-len(queries) // _SAMPLE)])
            favourites = np.argpartition(self._tastes @ items.T, -width)[:, -width:]
        self._favourites = items[favourites]
        #: By taste and place on the route, the favourite's column or -1. The last is for the rest.
        self._columns = np.full((len(favourites), len(items) + 1), -1, np.int32)
        np.put_along_axis(self._columns, favourites, np.arange(width), 1)

    def floors(self, vectors: Array, lengths: Array, excluded: Sparse) -> Array:
        """For each query, a score that `depth` of its items reach."""
        taste = _nearest(vectors, self._tastes)
        order = np.argsort(taste.astype(np.uint8), kind="stable")
        taste = taste[order]
        rows, items = entries(excluded[order])
        places = np.minimum(self._route.place[items], self._columns.shape[1] - 1)
        columns = self._columns.take(taste[rows] * self._columns.shape[1] + places)
        among = np.flatnonzero(columns >= 0)
        rows, columns = rows[among], columns[among]
        starts = taste.searchsorted(np.arange(len(self._tastes) + 1))
        cuts, floors = rows.searchsorted(starts), np.empty(len(order), vectors.dtype)
        for n, favourites in enumerate(self._favourites):
            members, cut = order[starts[n] : starts[n + 1]], slice(cuts[n], cuts[n + 1])
            scores = vectors.take(members, axis=0) @ favourites.T
            scores[rows[cut] - starts[n], columns[cut]] = -np.inf
            scores.partition(-self._depth)
            floors[members] = scores[:, -self._depth]
        return floors - rounding(vectors, lengths * self._route.longest[0])


def screen_for(route: Route, queries: Array, depth: int, excluded: int) -> Screen | None:
    """A screen, if it can pay. `excluded` is the usual number of a query's excluded items."""
    width = groups_for(depth) + excluded // 32 * 32
    far = _LEAST_CATALOGUE * width
    if route.device or len(queries) < _LEAST_QUERIES or len(route.order) <= far:
        return None
    # Vectors that are much longer than the rest are everyone's favourites, and come first anyway.
    steep = route.longest[width] > _MUCH_LONGER * route.longest[far]
    return None if steep else Screen(route, queries, depth, width)


def _centres(sample: Array) -> Array:
    """Spherical k-means."""
    units = _units(sample)
    centres = units[:: -(-len(units) // _TASTES)]
    for _ in range(_ROUNDS):
        members = _nearest(units, centres) == np.arange(len(centres))[:, None]
        centres = _units(members.astype(units.dtype) @ units)
    return centres


def _units(vectors: Array) -> Array:
    lengths = lengths_of(vectors)
    units: Array = vectors / np.where(lengths, lengths, 1)[:, None]
    return units.astype(vectors.dtype)


def _nearest(vectors: Array, centres: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        nearest: Array = (vectors @ centres.T).argmax(axis=1)
    return nearest
