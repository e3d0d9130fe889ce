"""A span of the route, as some of a job's queries meet it."""

from typing import NamedTuple

import numpy as np

from heldout.helpers.arrays import Array


class Tiling(NamedTuple):
    """The first tile's width. Later ones grow, up to the widest."""

    first: int
    widest: int
    #: The most scores to hold at once.
    cells: int


class Tile(NamedTuple):
    """Its scores come in blocks, each a part of its rows."""

    span: slice
    items: Array
    #: For each of the job's rows: its row in the tile, the most that it can score from here on,
    #: and the most by which a product can miss.
    slots: Array
    reach: Array
    margins: Array
    #: The job's row and the route's place of each excluded cell.
    removed: tuple[Array, Array]


def slots_of(rows: Array, size: int) -> Array:
    """Each row's position among these."""
    slots = np.empty(size, int)
    slots[rows] = np.arange(len(rows))
    return slots


def share_of(part: slice, slots: Array) -> slice:
    """Which of these sorted slots are in the part."""
    return slice(*slots.searchsorted((part.start, part.stop)).tolist())


def inside(places: Array, span: slice) -> Array:
    return np.asarray((places >= span.start) & (places < span.stop))
