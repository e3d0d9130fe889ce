"""Users' training rows in time order, cut into windows."""

import numpy as np

from heldout.helpers.arrays import Array, Sparse, places_in_row, row_numbers


class Histories:
    """All users' rows, end to end. A window is a row of (start, length) into them."""

    def __init__(self, timelines: Sparse) -> None:
        self._bounds = timelines.indptr.astype(np.int64)
        self.users = row_numbers(self._bounds)
        self.items = np.abs(timelines.data).astype(np.int64) - 1
        self.liked = (timelines.data > 0).astype(np.int64)

    def windows(self, size: int, random: np.random.Generator) -> Array:
        """Cover every row that has a successor once, with cuts in new places at each call."""
        steps = np.diff(self._bounds) - 1
        shift = np.where(steps > size, random.integers(size, size=len(steps)), 0)
        indptr = np.append(0, np.cumsum(-(-(steps + shift) // size)))
        user = row_numbers(indptr)
        cuts = places_in_row(indptr) * size - shift[user]
        starts, stops = np.maximum(cuts, 0), np.minimum(cuts + size, steps[user])
        return np.column_stack([self._bounds[user] + starts, stops - starts])

    def latest(self, size: int) -> Array:
        """Each user's last window, which is empty for a user without rows."""
        lengths = np.minimum(np.diff(self._bounds), size)
        return np.column_stack([np.where(lengths > 0, self._bounds[1:] - lengths, 0), lengths])


def padded(windows: Array) -> tuple[Array, Array]:
    """Windows x places: each place's row, and whether it is real or pads the window's end."""
    places = np.arange(windows[:, 1].max(initial=1))
    real = places < windows[:, 1:]
    return windows[:, :1] + places * real, real
