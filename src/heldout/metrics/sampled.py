"""The sampled protocol, computed exactly from full-catalogue positions."""

from collections.abc import Sequence

import numpy as np

from heldout.helpers.arrays import Array, spans
from heldout.metrics.metric import Metric
from heldout.metrics.positions import Positions

_CELLS = 1 << 17


def expected_when_sampled(
    metrics: Sequence[Metric], positions: Positions, others: Array, negatives: int
) -> list[Array]:
    """Each metric's per-query expectation, with each query's one relevant item among negatives.

    `others` gives each query's number of items that a negative is drawn from, without replacement.
    """
    found = positions.found
    negatives = min(negatives, int(others.max(initial=0)))
    # With one relevant item, a metric depends only on how many drawn items are above it.
    outcomes = np.arange(min(max(metric.k or negatives + 1 for metric in metrics), negatives + 1))
    ones = np.ones(len(outcomes), int)
    at_each_rank = Positions(len(outcomes), outcomes, ones * 1.0, ones > 0, outcomes, ones)
    worth = np.stack([metric(at_each_rank) for metric in metrics], axis=1)
    values = np.zeros((positions.n_queries, len(metrics)))
    for span in spans(len(found.query), _CELLS // (negatives + 2)):
        query, above, tied = found.query[span], found.above[span], found.tied[span]
        pool = others[query]
        drawn = np.minimum(pool, negatives)
        chances = _hypergeometric(pool, above, drawn, negatives)
        if (ties := tied > 1).any():
            tie = pool[ties], above[ties], tied[ties], drawn[ties]
            chances[ties] = _over_tie_group(*tie, negatives)
        values[query] = chances[:, : len(outcomes)] @ worth
    return list(values.T)


def _over_tie_group(pool: Array, above: Array, tied: Array, drawn: Array, most: int) -> Array:
    """The mean of `_hypergeometric` over each number of better items that the tie allows.

    Summed over 0 to x - 1 better items, the chance of drawing j of them is proportional to the
    chance of drawing more than j of x items, with one more item in the pool and in the draw.
    """

    def more_than(better: Array) -> Array:
        chances = _hypergeometric(pool + 1, better, drawn + 1, most + 1)
        return np.cumsum(chances[:, :0:-1], axis=1)[:, ::-1]

    chances: Array = np.maximum(more_than(above + tied) - more_than(above), 0)
    chances /= chances.sum(axis=1, keepdims=True)
    return chances


def _hypergeometric(pool: Array, better: Array, drawn: Array, most: int) -> Array:
    """Rows of the chances that 0 to `most` of `drawn` items from `pool` are among `better`."""
    j = np.arange(most + 1)
    rest = drawn[:, None] - j
    worse = np.take_along_axis(_log_choose(pool - better, most), np.maximum(rest, 0), axis=1)
    logs = np.where(rest < 0, -np.inf, _log_choose(better, most) + worse)
    chances: Array = np.exp(logs - logs.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    return chances


def _log_choose(n: Array, most: int) -> Array:
    """log C(n, j) for j from 0 to `most`. Running sums keep the digits that gammaln would lose."""
    j = np.arange(most)
    logs = np.zeros((len(n), most + 1))
    with np.errstate(divide="ignore"):
        np.cumsum(np.log(np.maximum(n[:, None] - j, 0) / (j + 1)), axis=1, out=logs[:, 1:])
    return logs
