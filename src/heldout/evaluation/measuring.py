"""From positions to the numbers in a result."""

from collections.abc import Callable, Sequence
from typing import TypedDict

import numpy as np

from heldout.helpers.arrays import Array
from heldout.metrics import Measured, Metric, Needs, Positions, Weighted
from heldout.metrics.sampled import expected_when_sampled

EXAMPLE_DEPTH = 10
# Up to this many queries and scores, lists for all cost under a tenth of a second.
_ALL_QUERIES, _ALL_SCORES = 5000, 20_000_000
_SAMPLED_EXAMPLES = 300
_CURVE_CUTOFFS = (1, 2, 3, 5, 10, 20, 50, 100)

#: For the exact sampled protocol: each query's number of other items, and how many are drawn.
Sampling = tuple[Array, int]


class Figures(TypedDict):
    """What `build_result` is given about a ranking."""

    measured: dict[Metric, Measured]
    curves: dict[str, dict[int, float]]
    tie_ranges: dict[str, tuple[float, float]]
    depth: int | None
    notices: tuple[str, ...]


def needs_of(metrics: Sequence[Metric]) -> Needs:
    return Needs(int(np.bitwise_or.reduce([metric.needs.value for metric in metrics])))


def list_depth(metrics: Sequence[Metric]) -> int:
    """How much of every query's list these metrics look at."""
    return max(metric.k or 0 if Needs.LISTS in metric.needs else 0 for metric in metrics)


def deepest_cutoff(metrics: Sequence[Metric]) -> int | None:
    """The last rank that these metrics or their curves look at; None if one looks at all."""
    cutoffs = [metric.k for metric in metrics if metric.k]
    return max([*cutoffs, _CURVE_CUTOFFS[-1]]) if len(cutoffs) == len(metrics) else None


def figures_of(
    metrics: Sequence[Metric],
    positions: Positions,
    beyond_positions: Callable[[Metric], Measured],
    *,
    depth: int | None,
    n_items: int | None = None,
    notices: Sequence[str],
    sampling: Sampling | None = None,
    with_curves: bool = True,
) -> Figures:
    """Measure a ranker's or a run's positions. `depth` is where its lists were cut."""
    accuracy = [metric for metric in metrics if Needs.POSITIONS in metric.needs]
    curved = {m.measure: m for m in accuracy if m.curve and with_curves}
    points = [m.at(k) for m in curved.values() for k in _CURVE_CUTOFFS if k <= (depth or k)]
    values = measure([*accuracy, *points], positions, sampling)
    measured = {m: values[m] if m in values else beyond_positions(m) for m in metrics}
    ranges = {} if sampling else _tie_ranges({m: values[m] for m in accuracy}, positions)
    return Figures(
        measured=measured,
        curves={
            name: {p.k or 0: mean_of(p, values[p]) for p in points if p.measure == name}
            for name in curved
        },
        tie_ranges={metric.name: ends for metric, ends in ranges.items()},
        depth=depth,
        notices=(
            *notices,
            *_tie_notices(measured, ranges),
            *depth_notices(metrics, depth, n_items),
        ),
    )


def mean_of(metric: Metric, measured: Measured) -> float:
    return metric.mean(*measured) if isinstance(measured, Weighted) else metric.mean(measured)


def measure(
    metrics: Sequence[Metric], positions: Positions, sampling: Sampling | None = None
) -> dict[Metric, Measured]:
    """The per-query values of metrics that need only positions."""
    wanted = list(dict.fromkeys(metrics))
    if sampling:
        return dict(zip(wanted, expected_when_sampled(wanted, positions, *sampling), strict=True))
    top = positions.within(max((metric.k or 0 for metric in wanted), default=0))
    return {metric: metric(top if metric.k else positions) for metric in wanted}


def _tie_ranges(
    measured: dict[Metric, Measured], positions: Positions
) -> dict[Metric, tuple[float, float]]:
    """For each metric that ties could move, its mean in the worst and in the best order of them."""
    # The orders favour relevant items, which says nothing of the share that is judged.
    metrics = [metric for metric in measured if Needs.LENGTHS | Needs.POOL not in metric.needs]
    if metrics and (cutoff := deepest_cutoff(metrics)):
        positions = positions.within(cutoff)
    if not (has_ties := positions.total(positions.query, positions.tied > 1) > 0).any():
        return {}
    tying = positions.only(has_ties[positions.query])
    worst, best = (measure(metrics, tying.untied(best=end)) for end in (False, True))

    def mean(metric: Metric, untied: Measured) -> float:
        merged = np.where(has_ties, untied, measured[metric])
        return mean_of(metric, Weighted(*merged) if isinstance(untied, Weighted) else merged)

    ranges = {
        metric: (mean(metric, worst[metric]), mean(metric, best[metric])) for metric in metrics
    }
    return {metric: (low, high) for metric, (low, high) in ranges.items() if high - low > 1e-12}


def _tie_notices(
    measured: dict[Metric, Measured], ranges: dict[Metric, tuple[float, float]]
) -> list[str]:
    """A notice if the order of ties could move a score by more than 1%."""
    wide = [
        f"{metric} from {low:.4f} to {high:.4f}"
        for metric, (low, high) in ranges.items()
        if high - low > 0.01 * mean_of(metric, measured[metric])
    ]
    lead = "Tied scores count at their expected value. Breaking the ties could move "
    return [lead + ", ".join(wide) + "."] if wide else []


def depth_notices(metrics: Sequence[Metric], depth: int | None, n_items: int | None) -> list[str]:
    """A notice if some metrics would look below where the lists were cut."""
    if not depth or depth >= (n_items or np.inf):
        return []
    short = ", ".join(str(metric) for metric in metrics if depth < (metric.k or np.inf))
    return [f"{short} saw only the top {depth:,} of each query's results."] if short else []


def example_queries(shuffle: Array, n_items: int = 10_000) -> Array:
    """A mask of the queries whose top lists are kept: the same ones for every system."""
    examples = np.full(len(shuffle), len(shuffle) <= min(_ALL_QUERIES, _ALL_SCORES / n_items))
    examples[np.argsort(shuffle)[:_SAMPLED_EXAMPLES]] = True
    return examples
