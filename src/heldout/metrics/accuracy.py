"""Per-query accuracy, as the exact expected value over all orders of tied items.

An item with `above` items over it, in a tie group of `tied`, has each of the ranks `above + 1` to
`above + tied` with equal chance. Every function takes positions and a cutoff.
"""

from collections.abc import Callable

import numpy as np

from heldout.helpers.arrays import Array
from heldout.metrics.metric import Needs, Weighted, stock
from heldout.metrics.positions import Found, Positions

Cutoff = int | None
_CELLS = 1 << 20


@stock(curve=True)
def recall(positions: Positions, k: Cutoff) -> Array:
    """The share of the query's relevant items that are in the top k."""
    return ratio(_hits(positions, k), positions.n_relevant)


@stock(curve=True, uncut_needs=Needs.LENGTHS)
def precision(positions: Positions, k: Cutoff) -> Array:
    """The relevant items in the top k, divided by k (without k, by the list's length)."""
    return ratio(_hits(positions, k), _retrieved(positions) if k is None else k)


@stock(takes_cutoff=False)
def rprec(positions: Positions, k: None) -> Array:
    """The precision at rank R, where R is the query's number of relevant items."""
    cutoffs = positions.n_relevant.astype(int)[positions.found.query]
    return ratio(_hits(positions, cutoffs), positions.n_relevant)


@stock(Needs.POSITIONS | Needs.LENGTHS | Needs.POOL)
def judged(positions: Positions, k: Cutoff) -> Array:
    """The share of the top k that has any judgment, relevant or not."""
    shown = _retrieved(positions) if k is None else np.minimum(_retrieved(positions), k)
    return ratio(positions.total(positions.query, chance_within(positions, k)), shown)


@stock()
def dcg(positions: Positions, k: Cutoff) -> Array:
    """The sum of the top k's grades, each divided by log2(rank + 1): NDCG's numerator."""
    return _dcg(positions, k, lambda grade: grade)


@stock(curve=True)
def ndcg(positions: Positions, k: Cutoff) -> Array:
    """The top k's grades, each divided by log2(rank + 1), relative to the best possible ranking
    of all the query's judgments."""
    return ratio(dcg(positions, k), dcg(positions.ideal, k))


@stock()
def ndcg_exp(positions: Positions, k: Cutoff) -> Array:
    """NDCG with a gain of 2^grade - 1 in place of the grade."""
    own, ideal = (_dcg(p, k, lambda g: np.exp2(g) - 1) for p in (positions, positions.ideal))
    return ratio(own, ideal)


@stock(curve=True)
def hit(positions: Positions, k: Cutoff) -> Array:
    """1 if any relevant item is in the top k. Image-text papers call this R@k."""
    return _at_first_relevant(positions, k, np.ones_like)


@stock(curve=True)
def mrr(positions: Positions, k: Cutoff) -> Array:
    """1 / the rank of the first relevant item; 0 if none is in the top k."""
    return _at_first_relevant(positions, k, np.reciprocal)


@stock(Needs.POSITIONS | Needs.LENGTHS, takes_cutoff=False)
def auc(positions: Positions, k: None) -> Weighted:
    """The chance that a relevant item outranks another of the query's items, with ties as a half.
    Its mean over the queries that have both kinds is what papers call GAUC."""
    found, others = positions.found, positions.others
    assert others is not None
    ahead = found.above - found.relevant_above + (found.tied - found.relevant_tied) / 2
    hits = positions.total(found.query, np.ones(len(found.query)))
    # All that was not retrieved ties for the last place.
    last = (others + _retrieved(positions) - hits) / 2
    lost = positions.total(found.query, ahead) + (positions.n_relevant - hits) * last
    pairs = positions.n_relevant * others
    return Weighted(np.where(pairs > 0, 1 - ratio(lost, pairs), 0.5), (pairs > 0) * 1.0)


@stock(name="map", curve=True)
def average_precision(positions: Positions, k: Cutoff) -> Array:
    """The precision at each relevant item in the top k, summed and divided by the number of all
    the query's relevant items."""
    found = positions.found
    # At place j of its group, an item has (j - 1) * share of its relevant peers above it.
    share = ratio(found.relevant_tied - 1, found.tied - 1)
    slots = _slots(found, k)
    harmonic = _sum_over_ranks(found.above, slots, np.reciprocal)
    summed = (found.relevant_above + 1 - share * (found.above + 1)) * harmonic + share * slots
    return ratio(positions.total(found.query, summed / found.tied), positions.n_relevant)


@stock(Needs.POSITIONS | Needs.POOL, takes_cutoff=False)
def bpref(positions: Positions, k: None) -> Array:
    """How seldom judged non-relevant items outrank relevant ones. Unjudged items are ignored."""
    found = positions.found
    relevant = positions.n_relevant[found.query]
    irrelevant = positions.total(positions.query, positions.irrelevant)[found.query]
    # The tied non-relevant items above it number 0 to irrelevant_tied, with equal chance.
    outcomes = found.irrelevant_tied + 1
    uncapped = np.clip(relevant - found.irrelevant_above, 0, outcomes)
    summed = uncapped * (found.irrelevant_above + (uncapped - 1) / 2)
    summed += (outcomes - uncapped) * relevant
    penalty = ratio(summed / outcomes, np.minimum(relevant, irrelevant))
    return ratio(positions.total(found.query, 1 - penalty), positions.n_relevant)


def chance_within(places: Positions | Found, k: Cutoff | Array) -> Array:
    """For each item, the chance that it is in the top `k`."""
    return ratio(_slots(places, k), places.tied)


def ratio(numerator: Array, denominator: Array | int) -> Array:
    """The quotient, or 0 where the denominator is 0."""
    return np.asarray(numerator / np.where(np.equal(denominator, 0), np.inf, denominator))


def _slots(places: Positions | Found, k: Cutoff | Array) -> Array:
    """How many of each item's possible ranks are within the cutoff."""
    return places.tied if k is None else np.clip(k - places.above, 0, places.tied)


def _hits(positions: Positions, k: Cutoff | Array) -> Array:
    return positions.total(positions.found.query, chance_within(positions.found, k))


def _retrieved(positions: Positions) -> Array:
    assert positions.retrieved is not None
    return positions.retrieved


def _sum_over_ranks(above: Array, slots: Array, worth: Callable[[Array], Array]) -> Array:
    """The sum of `worth(rank)` over the ranks `above + 1` to `above + slots`."""
    sums = np.zeros(len(above))
    single, several = np.flatnonzero(slots == 1), np.flatnonzero(slots > 1)
    sums[single] = worth(above[single] + 1.0)
    first, last = above[several], above[several] + slots[several]
    running = np.concatenate([[0], np.cumsum(worth(np.arange(1.0, last.max(initial=0) + 1)))])
    sums[several] = running[last] - running[first]
    return sums


def _dcg(ranking: Positions, k: Cutoff, gain: Callable[[Array], Array]) -> Array:
    discounts = _sum_over_ranks(ranking.above, _slots(ranking, k), lambda r: 1 / np.log2(r + 1))
    gains = gain(np.maximum(ranking.grade, 0))
    return ranking.total(ranking.query, gains * ratio(discounts, ranking.tied))


def _at_first_relevant(positions: Positions, k: Cutoff, worth: Callable[[Array], Array]) -> Array:
    """The expected `worth` of the best relevant item's rank, which is 0 past the cutoff."""
    found = positions.found
    first = Found(*(column[np.diff(found.query, prepend=-1) > 0] for column in found))
    slots = np.minimum(_slots(first, k), first.tied - first.relevant_tied + 1)
    values = _sum_over_ranks(first.above, slots, worth) / first.tied
    shared = np.flatnonzero((first.relevant_tied > 1) & (slots > 0))
    shared = shared[np.argsort(-slots[shared])]
    while len(shared):
        longest = int(slots[shared[0]])
        batch, shared = np.split(shared, [max(_CELLS // longest, 1)])
        passed = np.arange(longest, dtype=float)
        # The chance that the next place is relevant, given that none of those passed was.
        left = np.maximum(first.tied[batch, None] - passed, 1)
        hazard = np.minimum(first.relevant_tied[batch, None] / left, 1)
        chances = hazard * (passed < slots[batch, None])
        chances[:, 1:] *= np.cumprod(1 - hazard[:, :-1], axis=1)
        values[batch] = (chances * worth(first.above[batch, None] + passed + 1)).sum(axis=1)
    return positions.total(first.query, values)
