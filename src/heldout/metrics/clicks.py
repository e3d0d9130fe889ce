"""A new policy's click rate, estimated from showings that another policy chose by chance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from heldout.helpers.arrays import Array
from heldout.metrics.metric import Metric, Needs, Weighted, stock
from heldout.metrics.ranked import Ranked

CLICK_METRICS = ("ctr_ips", "ctr_snips")
#: Below this, a few rows decide the estimate.
_FEW_ROWS = 100


@stock(Needs.TASK | Needs.SHOWINGS, takes_cutoff=False)
def ctr_ips(ranked: Ranked, k: None) -> Array:
    """The mean of weight x click, where a row's weight is the chance that the ranker puts its item
    at its position, over the propensity with which it was logged."""
    terms: Array = weights(ranked) * ranked.positions.grade
    return terms


@stock(Needs.TASK | Needs.SHOWINGS, takes_cutoff=False)
def ctr_snips(ranked: Ranked, k: None) -> Weighted:
    """The sum of weight x click over the sum of the weights: steadier than ctr_ips, with a slight
    bias."""
    return Weighted(ranked.positions.grade, weights(ranked))


def weights(ranked: Ranked) -> Array:
    """Each query has one judged pair, its showing, which takes any rank of its tie group alike."""
    assert ranked.task.showings is not None
    position, propensity = ranked.task.showings[["position", "propensity"]].to_numpy(float).T
    above, tied = ranked.positions.above, ranked.positions.tied
    reaches = (above < position) & (position <= above + tied)
    chances: Array = reaches / np.maximum(tied, 1) / propensity
    return chances


def with_reach(metrics: Sequence[Metric], ranked: Ranked) -> list[Metric]:
    """The few clicks that were seen may all have small weights, so intervals allow for another."""
    found = weights(ranked)
    typical = float(found @ found / found.sum()) if found.any() else len(found)
    return [replace(m, reach=typical) if Needs.SHOWINGS in m.needs else m for m in metrics]


def support(ranked: Ranked) -> tuple[dict[str, float], list[str]]:
    """How much of the log an estimate rests on, as figures and as warnings."""
    found = weights(ranked)
    size = float(found.sum() ** 2 / (found @ found)) if found.any() else 0.0
    notices = []
    if size < max(_FEW_ROWS, len(found) / 100):
        notices.append(
            f"The effective sample size is only {size:,.1f} of {len(found):,} rows, so these click "
            "rates are unreliable: the log rarely shows what this ranker would. Log more, or with "
            "more randomness."
        )
    elif abs(found.mean() - 1) > max(0.2, 4 * found.std() / np.sqrt(len(found))):
        notices.append(
            f"The mean weight is {found.mean():.2f}, where 1 is expected, so ctr_ips is off by as "
            "much. The ranker picks items that the logging policy could not, or the propensities "
            "are wrong."
        )
    return {"effective sample size": size}, notices
