"""The one engine: a fitted ranker's scores in, places of judged items and top lists out."""

from dataclasses import replace

import numpy as np

from heldout import parallel
from heldout.errors import RankerError
from heldout.helpers.arrays import Array, contains, spans
from heldout.ranking.interface import PairScorer, Ranker, Scorer, Searcher, TwoTower, Wrapper
from heldout.ranking.jobs import Job, Ranking, Wanted, stacked
from heldout.ranking.products import product_source
from heldout.ranking.scorers import ScorerSource
from heldout.ranking.searching import SearchSource
from heldout.ranking.sources import BlockSource, PairSource
from heldout.ranking.top import NOTHING, best
from heldout.task import Corpus, Queries

#: How far down a `Searcher` is read when no cutoff says.
DEFAULT_DEPTH = 1000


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
    source = source_of(ranker, corpus, depth or k or DEFAULT_DEPTH)
    query, item = pairs
    above, tied = np.zeros((2, len(query)), np.int64)
    if not len(queries):
        return Ranking(above, tied, NOTHING.query, NOTHING)
    reachable = np.flatnonzero(item >= 0)
    reachable = reachable[~contains(queries.excluded, query[reachable], item[reachable])]
    listed = np.flatnonzero(np.full(len(queries), k > 0) & (True if listed is None else listed))
    prepared = source.prepare(queries)
    whole = Job(queries, slice(len(corpus)), query[reachable], item[reachable], listed, prepared)
    priority = corpus.shuffle if k else NOTHING.item
    shares = len(reachable) / len(queries), len(listed) / len(queries)
    needs = Wanted(min(k, len(corpus)), priority, cutoff, retrieved, *shares)

    height, width = source.plan(queries, prepared, needs)
    batches, shards = spans(len(queries), height), list(spans(len(corpus), width))
    jobs = [replace(whole[rows], items=items) for rows in batches for items in shards]
    work = source.for_jobs(), needs
    # A search service does its own work, and gains nothing from a cluster of callers.
    outcomes = parallel.run(_run_job, work, jobs, threads=source.threads, local=ranker.truncated)
    done = []
    with parallel.progress(f"Ranking with {ranker}", len(jobs), "batch") as bar:
        for outcome in outcomes:
            done.append(outcome)
            bar.update()
    found = stacked([_added(done[span], needs) for span in spans(len(done), len(shards))])
    above[reachable], tied[reachable] = found.above, found.tied
    top = found.top._replace(score=found.top.score.astype(float))
    return Ranking(above, tied, found.retrieved, top)


class ScoreReader:
    """Any fitted ranker's scores as arrays, for rankers that are made of rankers."""

    def __init__(self, ranker: Ranker, corpus: Corpus, depth: int = DEFAULT_DEPTH) -> None:
        self._source = source_of(ranker, corpus, depth)

    def scores(self, queries: Queries) -> Array:
        """Queries x items, with -inf for what is excluded or not retrieved."""
        return self._source.scored(queries, self._source.prepare(queries)).dense()


class Sourced(Scorer):
    """A ranker that builds its own source in `fit`, to place without scoring everything."""

    source: BlockSource

    def score(self, queries: Queries) -> Array:
        return self._scores(queries)

    def _scores(self, queries: Queries) -> Array:
        return self.source.scored(queries, self.source.prepare(queries)).dense()


def source_of(ranker: Ranker, corpus: Corpus, depth: int = DEFAULT_DEPTH) -> BlockSource:
    match ranker:
        case Wrapper():
            return source_of(ranker.chosen, corpus, depth)
        case Sourced() if type(ranker).score is Sourced.score:
            return ranker.source
        case TwoTower():
            return product_source(ranker, corpus)
        case Scorer():
            return ScorerSource(ranker, corpus.ids)
        case PairScorer():
            return PairSource(ranker, len(corpus))
        case Searcher():
            return SearchSource(ranker, corpus.ids, depth)
    raise RankerError(f"{ranker!r} must subclass TwoTower, Scorer, PairScorer or Searcher.")


def _run_job(work: tuple[BlockSource, Wanted], job: Job) -> Ranking:
    source, needs = work
    # A fresh view, so that the batch's matrices are freed with the job.
    return source.place(replace(job, queries=job.queries[:]), needs)


def _added(shards: list[Ranking], needs: Wanted) -> Ranking:
    """One batch's rankings of several spans of the catalogue as one."""
    if len(shards) == 1:
        return shards[0]
    *counts, tops = zip(*shards, strict=True)
    above, tied, sizes = (np.sum(count, axis=0) for count in counts)
    return Ranking(above, tied, sizes, best(tops, needs.k, needs.priority))
