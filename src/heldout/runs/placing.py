"""Where each judged item stands in a run."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from heldout.helpers.arrays import Array, places_in_row, row_numbers
from heldout.ranking.counting import count
from heldout.runs.run import Run
from heldout.tables.arrow import as_arrow, as_numpy, rows_in, take
from heldout.tables.keys import Pairs, among
from heldout.tables.table import in_threads

_CELLS = 1 << 17


def find(run: Run, pairs: Pairs, theirs: Array) -> Array:
    """The run's entry for each pair, or -1. `theirs` is the run's position of each query."""
    entries = np.full(len(pairs.keys), -1)
    rows = among(run.keys, pairs.keys)
    left = np.arange(len(entries))
    while len(rows) and len(left):
        # Pairs that share a key take turns, so that a collision costs time and nothing else.
        pair = rows_in(as_arrow(pairs.keys[left]), as_arrow(run.keys[rows]))
        rows, pair = rows[pair >= 0], left[pair[pair >= 0]]
        same = as_numpy(pc.equal(take(run.items, rows), pairs.items.take(as_arrow(pair))))
        same = same & (run.query[rows] == theirs[pairs.query[pair]])
        entries[pair[same]] = rows[same]
        rows, left = rows[~same], left[np.bincount(pair, minlength=len(entries))[left] == 0]
    return entries


def place(run: Run, entries: Array, cutoff: int | None, *, by_id: bool) -> tuple[Array, Array]:
    """For each entry, how many of its query's items are above it, and tie with it (itself too).

    Both are 0 for an entry of -1. `by_id` breaks ties by descending id. Below the cutoff the
    counts need not be exact.
    """
    above, tied = np.zeros((2, len(entries)), np.int64)
    found = np.flatnonzero(entries >= 0)
    # In order of list length, so that lists in one block need little padding.
    query = run.query[entries[found]]
    order = np.argsort(run.lengths[query] * len(run.names) + query, kind="stable")
    found, query = found[order], query[order]
    bounds = np.append(np.flatnonzero(np.diff(query, prepend=-1)), len(query))
    queries = query[bounds[:-1]]
    items = run.items.combine_chunks() if by_id and len(found) else None

    def work(span: slice) -> None:
        pairs = found[bounds[span.start] : bounds[span.stop]]
        rows = row_numbers(bounds[span.start : span.stop + 1])
        cells, scores = _block(run, queries[span])
        counts = count(scores, rows, run.scores[entries[pairs]], cutoff)
        above[pairs], tied[pairs] = counts
        unsettled = (counts[1] > 1) & (counts[0] < (cutoff or np.inf))
        if items is not None and unsettled.any():
            pairs, rows = pairs[unsettled], rows[unsettled]
            above[pairs] += _greater_ids(items, cells, scores, rows, entries[pairs], run.scores)

    list(in_threads(work, list(_spans(run.lengths[queries]))))
    return above, np.minimum(tied, 1) if by_id else tied


def top_entries(run: Run, queries: Array, depth: int | None) -> tuple[Array, Array]:
    """These queries' entries down to the depth and the end of its tie group, and their ranks."""
    queries = queries[run.lengths[queries] > 0]
    queries = queries[np.argsort(run.lengths[queries], kind="stable")]
    entries, lengths = [np.empty(0, int)], [np.zeros(1, int)]
    for span in _spans(run.lengths[queries]):
        cells, scores = _block(run, queries[span])
        order = np.argsort(-scores, axis=1, kind="stable")
        cells, scores = (np.take_along_axis(x, order, 1) for x in (cells, scores))
        last = min(depth or scores.shape[1], scores.shape[1]) - 1
        kept = (scores >= scores[:, last, None]) & (scores > -np.inf)
        entries.append(cells[kept])
        lengths.append(kept.sum(axis=1))
    return np.concatenate(entries), places_in_row(np.cumsum(np.concatenate(lengths))) + 1


def _spans(lengths: Array) -> Iterator[slice]:
    """Cut lists of ascending lengths into blocks of a size that suits the cache."""
    start = 0
    while start < len(lengths):
        reach = lengths[start : start + max(_CELLS // lengths[start], 1)]
        size = max(int(np.count_nonzero(reach * np.arange(1, len(reach) + 1) <= _CELLS)), 1)
        yield slice(start, start + size)
        start += size


def _block(run: Run, queries: Array) -> tuple[Array, Array]:
    """A row for each query: its entries, and their scores, padded with -inf."""
    starts, lengths = run.lists[0][queries], run.lengths[queries]
    columns = np.arange(lengths.max())
    cells = run.rows(starts[:, None] + columns)
    scores = run.scores.take(cells, mode="clip")
    if lengths.min() < len(columns):
        scores[columns >= lengths[:, None]] = -np.inf
    return cells, scores


def _greater_ids(
    items: pa.Array, cells: Array, scores: Array, rows: Array, entries: Array, all_scores: Array
) -> Array:
    """For each entry, in its row of the block, how many items tie with it and have a greater id."""
    levels, level = np.unique(all_scores[entries], return_inverse=True)
    nearest = levels.searchsorted(scores).clip(max=len(levels) - 1)
    groups = np.arange(len(scores))[:, None] * len(levels) + nearest
    own = rows * len(levels) + level
    members = (levels[nearest] == scores) & np.isin(groups, own)
    cells, groups = cells[members], groups[members]
    table = pa.table({"group": as_arrow(groups), "id": items.take(as_arrow(cells))})
    order = as_numpy(pc.sort_indices(table, [("group", "ascending"), ("id", "descending")]))
    places = rows_in(as_arrow(cells[order]), as_arrow(entries.astype(cells.dtype)))
    return np.asarray(places - groups[order].searchsorted(own))
