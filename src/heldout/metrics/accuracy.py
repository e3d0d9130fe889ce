"""Per-query accuracy, as the exact expected value over all orders of tied items.

An item with `above` items over it, in a tie group of `tied`, has each of the ranks `above + 1` to
`above + tied` with equal chance. Every function takes positions and a cutoff.
"""

from collections.abc import Callable

import numpy as np

from heldout.helpers.arrays import Array
from heldout.metrics.positions import Found, Positions

Cutoff = int | None
_CELLS = 1 << 20


def recall(positions: Positions, k: Cutoff) -> Array:
    return ratio(_hits(positions, k), positions.n_relevant)


def precision(positions: Positions, k: Cutoff) -> Array:
    return ratio(_hits(positions, k), _retrieved(positions) if k is None else k)


def r_precision(positions: Positions, k: Cutoff) -> Array:
    cutoffs = positions.n_relevant.astype(int)[positions.found.query]
    return ratio(_hits(positions, cutoffs), positions.n_relevant)


def judged(positions: Positions, k: Cutoff) -> Array:
    shown = _retrieved(positions) if k is None else np.minimum(_retrieved(positions), k)
    return ratio(positions.total(positions.query, chance_within(positions, k)), shown)


def ndcg(positions: Positions, k: Cutoff) -> Array:
    return _normalized_dcg(positions, k, lambda grade: grade)


def ndcg_exponential(positions: Positions, k: Cutoff) -> Array:
    return _normalized_dcg(positions, k, lambda grade: np.exp2(grade) - 1)


def hit(positions: Positions, k: Cutoff) -> Array:
    return _at_first_relevant(positions, k, np.ones_like)


def reciprocal_rank(positions: Positions, k: Cutoff) -> Array:
    return _at_first_relevant(positions, k, np.reciprocal)


def average_precision(positions: Positions, k: Cutoff) -> Array:
    found = positions.found
    # At place j of its group, an item has (j - 1) * share of its relevant peers above it.
    share = ratio(found.relevant_tied - 1, found.tied - 1)
    slots = _slots(found, k)
    harmonic = _sum_over_ranks(found.above, slots, np.reciprocal)
    summed = (found.relevant_above + 1 - share * (found.above + 1)) * harmonic + share * slots
    return ratio(positions.total(found.query, summed / found.tied), positions.n_relevant)


def bpref(positions: Positions, k: Cutoff) -> Array:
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
    out = np.zeros(len(numerator))
    return np.divide(numerator, denominator, out=out, where=np.not_equal(denominator, 0))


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


def _normalized_dcg(positions: Positions, k: Cutoff, gain: Callable[[Array], Array]) -> Array:
    def dcg(ranking: Positions) -> Array:
        discounts = _sum_over_ranks(ranking.above, _slots(ranking, k), lambda r: 1 / np.log2(r + 1))
        gains = gain(np.maximum(ranking.grade, 0))
        return ranking.total(ranking.query, gains * ratio(discounts, ranking.tied))

    return ratio(dcg(positions), dcg(positions.ideal))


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
