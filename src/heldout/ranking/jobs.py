"""What the engine asks of a source, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from heldout.helpers.arrays import Array
from heldout.ranking.blocks import Block
from heldout.ranking.top import NOTHING, Top, joined, merged, top_of
from heldout.task import Queries


class Ranking(NamedTuple):
    #: For each judged pair: the items scoring above it, and those scoring the same, itself
    #: included. Both are 0 for a pair that was not retrieved.
    above: Array
    tied: Array
    #: For each query, how many items were retrieved; zeros unless asked for.
    retrieved: Array
    top: Top


class Wanted(NamedTuple):
    """What is the same for every job of a run. `rank` describes the fields."""

    k: int
    priority: Array
    cutoff: int | None
    retrieved: bool
    #: The mean number of pairs for a query, and the share of queries that get a list.
    pairs_per_query: float
    lists_per_query: float

    def with_lists(self, k: int, priority: Array) -> "Wanted":
        """The same, with a top list for every query."""
        return self._replace(k=k, priority=priority, lists_per_query=1)


@dataclass
class Job:
    """Some queries against a span of the catalogue: the unit of work of a thread or a worker."""

    queries: Queries
    items: slice
    #: The (row, item) pairs whose places are wanted, sorted by row. None is excluded.
    rows: Array
    judged: Array
    #: The rows whose top lists are wanted.
    listed: Array
    prepared: Any = None

    def __getitem__(self, span: slice) -> "Job":
        """The job of a span of its queries."""
        ends = span.start, span.stop
        pairs, listed = (slice(*rows.searchsorted(ends)) for rows in (self.rows, self.listed))
        return Job(
            self.queries[span],
            self.items,
            self.rows[pairs] - span.start,
            self.judged[pairs],
            self.listed[listed] - span.start,
            cut(self.prepared, span),
        )

    def needing_scores(self, hopeful: Array) -> Array:
        """A mask of the queries that have a list, or one of the pairs in this mask."""
        wanted = np.zeros(len(self.queries), bool)
        wanted[self.listed] = wanted[self.rows[hopeful]] = True
        return wanted

    def only(self, wanted: Array) -> "Job":
        """The job of the queries in a mask."""
        renumbered, pairs = np.cumsum(wanted) - 1, wanted[self.rows]
        return Job(
            self.queries[wanted],
            self.items,
            renumbered[self.rows[pairs]],
            self.judged[pairs],
            renumbered[self.listed[wanted[self.listed]]],
            cut(self.prepared, wanted),
        )


def cut(prepared: Any, rows: slice | Array) -> Any:
    """Some queries' share of what a source prepared: nothing, their rows, or a list of those."""
    if isinstance(prepared, list):
        return [cut(part, rows) for part in prepared]
    return None if prepared is None else prepared[rows]


def place_in(block: Block, job: Job, needs: Wanted) -> Ranking:
    """Do the job on a masked block that has all of its scores."""
    counts = block.count(job.rows, block.scores_of(job.rows, job.judged), needs.cutoff)
    sizes = block.retrieved() if needs.retrieved else np.zeros(len(job.queries), np.int64)
    top = top_of(block, job.listed, needs.k, needs.priority) if len(job.listed) else NOTHING
    return Ranking(*counts, sizes, top)


def in_batches(job: Job, height: Callable[[], int], place: Callable[[Job], Ranking]) -> Ranking:
    """Do the job a few queries at a time. The height may grow on the way."""
    done, start, size = [], 0, len(job.queries)
    while start < size:
        stop = min(start + height(), size)
        done.append(place(job[start:stop] if stop - start < size else job))
        start = stop
    return stacked(done)


def place_some(
    job: Job, wanted: Array, place: Callable[[Job], Ranking], others: Ranking | None = None
) -> Ranking:
    """Do the job for the queries in a mask. The rest keep what `others` gives them, or nothing."""
    if wanted.all():
        return place(job)
    pairs = np.zeros(len(job.rows), np.int64)
    others = others or Ranking(pairs, pairs, np.zeros(len(wanted), np.int64), NOTHING)
    if not len(rows := np.flatnonzero(wanted)):
        return others
    above, tied, sizes = (counts.copy() for counts in others[:3])
    above[wanted[job.rows]], tied[wanted[job.rows]], sizes[rows], top = place(job.only(wanted))
    kept = others.top.where(~wanted[others.top.query])
    return Ranking(above, tied, sizes, merged([kept, top._replace(query=rows[top.query])]))


def stacked(parts: Sequence[Ranking]) -> Ranking:
    """The rankings of consecutive batches of queries as one."""
    above, tied, sizes, tops = zip(*parts, strict=True)
    starts = np.cumsum([0, *map(len, sizes)])
    moved = [top._replace(query=top.query + n) for top, n in zip(tops, starts, strict=False)]
    return Ranking(
        np.concatenate(above), np.concatenate(tied), np.concatenate(sizes), joined(moved)
    )
