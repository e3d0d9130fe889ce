"""The one engine: a fitted ranker's scores in, places of judged items and top lists out."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from heldout import parallel
from heldout.errors import RankerError
from heldout.helpers.arrays import Array, contains, spans
from heldout.ranking.interface import PairScorer, Ranker, Scorer, Searcher, TwoTower, Wrapper
from heldout.ranking.products import ProductSource
from heldout.ranking.searching import SearchSource
from heldout.ranking.sources import BlockSource, Job, PairSource, ScorerSource
from heldout.ranking.top import NOTHING, Top, best, contenders, joined
from heldout.task import Corpus, Queries

#: How far down a `Searcher` is read when no cutoff says.
DEFAULT_DEPTH = 1000


class Ranking(NamedTuple):
    #: For each judged pair: the items scoring above it, and those scoring the same, itself
    #: included. Both are 0 for a pair that was not retrieved.
    above: Array
    tied: Array
    #: For each query, how many items were retrieved; zeros unless asked for.
    retrieved: Array
    top: Top


def rank(
    ranker: Ranker,
    corpus: Corpus,
    queries: Queries,
    pairs: tuple[Array, Array] = (NOTHING.query, NOTHING.item),
    *,
    k: int = 0,
    listed: Array | None = None,
    depth: int | None = None,
    cutoff: int | None = None,
    retrieved: bool = False,
) -> Ranking:
    """Rank the corpus for each query with a fitted ranker.

    Args:
        pairs: Query and item positions to place, sorted by query. An item of -1 is never retrieved.
        k: The length of the top lists. A fixed shuffle of the items orders their ties.
        listed: A mask of the queries that get a top list; by default all.
        depth: How many results a `Searcher` must give; by default `k`.
        cutoff: The deepest rank that matters. Pairs below it may be placed as not retrieved.
        retrieved: Whether to count each query's retrieved items.
    """
    source = _source(ranker, corpus, depth or k or DEFAULT_DEPTH)
    query, item = pairs
    reachable = np.flatnonzero(item >= 0)
    reachable = reachable[~contains(queries.excluded, query[reachable], item[reachable])]
    query, item = query[reachable], item[reachable]
    listed = np.full(len(queries), k > 0) if listed is None else listed & (k > 0)
    vectors = source.vectors(queries) if len(queries) else None

    height, width = source.job_shape(queries)
    places, jobs = [], []
    for rows in spans(len(queries), height):
        span = slice(*query.searchsorted([rows.start, rows.stop]))
        batch, wanted = queries[rows], np.flatnonzero(listed[rows])
        own_vectors = None if vectors is None else vectors[rows]
        for items in spans(len(corpus), width):
            places.append((rows, reachable[span]))
            jobs.append(
                Job(batch, items, query[span] - rows.start, item[span], wanted, own_vectors)
            )

    above, tied = np.zeros((2, len(pairs[0])), np.int64)
    sizes = np.zeros(len(queries), np.int64)
    tops = []
    work = _Work(source.for_jobs(), k, corpus.shuffle if k else NOTHING.item, cutoff, retrieved)
    # A search service does its own work, and gains nothing from a cluster of callers.
    outcomes = parallel.run(_run_job, work, jobs, threads=source.threads, local=ranker.truncated)
    with parallel.progress(f"Ranking with {ranker}", len(jobs), "batch") as bar:
        for outcome, (rows, placed) in zip(outcomes, places, strict=True):
            above[placed] += outcome.above
            tied[placed] += outcome.tied
            sizes[rows] += outcome.retrieved
            tops.append(outcome.top._replace(query=outcome.top.query + rows.start))
            bar.update()
    top = best(tops, k, work.priority) if width < len(corpus) else joined(tops)
    return Ranking(above, tied, sizes, top)


class ScoreReader:
    """Any fitted ranker's scores as arrays, for rankers that are made of rankers."""

    def __init__(self, ranker: Ranker, corpus: Corpus, depth: int = DEFAULT_DEPTH) -> None:
        self._source = _source(ranker, corpus, depth)

    def scores(self, queries: Queries) -> Array:
        """Queries x items, with -inf for what is excluded or not retrieved."""
        return self._source.masked_block(queries).dense()


def _source(ranker: Ranker, corpus: Corpus, depth: int) -> BlockSource:
    match ranker:
        case Wrapper():
            return _source(ranker.chosen, corpus, depth)
        case TwoTower():
            return ProductSource(ranker, corpus)
        case Scorer():
            return ScorerSource(ranker, corpus.ids)
        case PairScorer():
            return PairSource(ranker, len(corpus))
        case Searcher():
            return SearchSource(ranker, corpus.ids, depth)
    raise RankerError(f"{ranker!r} must subclass TwoTower, Scorer, PairScorer or Searcher.")


@dataclass
class _Work:
    source: BlockSource
    k: int
    priority: Array
    cutoff: int | None
    retrieved: bool


def _run_job(work: _Work, job: Job) -> Ranking:
    # A fresh view, so that the batch's matrices are freed with the job.
    job = replace(job, queries=job.queries[:])
    above, tied = np.zeros((2, len(job.rows)), np.int64)
    sizes = np.zeros(len(job.queries), np.int64)
    tops: list[Top] = []
    floors = np.full(len(job.queries), -np.inf)
    for rows, block, judged_scores in work.source.blocks(job):
        pairs = job.pairs_in(rows)
        counts = block.count(job.rows[pairs] - rows.start, judged_scores, work.cutoff)
        above[pairs] += counts[0]
        tied[pairs] += counts[1]
        if work.retrieved:
            sizes[rows] += block.retrieved()
        listed = job.listed[slice(*job.listed.searchsorted([rows.start, rows.stop]))]
        if len(listed):
            floor = floors[listed] if floors[listed].min() > -np.inf else None
            wanted = listed - rows.start
            shortlist = block.shortlist(wanted, work.k)
            found = contenders(shortlist, wanted, work.k, work.priority, floor)
            tops.append(found._replace(query=found.query + rows.start))
            if block.first_item + block.scores.shape[1] < job.items.stop:
                # More tiles follow. Each list's last score lets them skip nearly every cell.
                tops = [best(tops, work.k, work.priority)]
                last = tops[0].where(tops[0].rank == work.k)
                floors[last.query] = last.score
    return Ranking(above, tied, sizes, best(tops, work.k, work.priority))
