"""From positions to the numbers in a result."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array
from heldout.metrics import Metric, Positions
from heldout.metrics.sampled import expected_when_sampled
from heldout.task.ids import positions_in

EXAMPLE_DEPTH = 10
_EXAMPLE_QUERIES = 300
_CURVE_MEASURES = ("recall", "ndcg", "hit", "mrr", "precision", "map")
_CURVE_CUTOFFS = (1, 2, 3, 5, 10, 20, 50, 100)


def deepest_cutoff(metrics: Sequence[Metric]) -> int | None:
    """The last rank that these metrics or their curves look at; None if one looks at all."""
    cutoffs = [metric.k for metric in metrics if metric.k]
    return max([*cutoffs, _CURVE_CUTOFFS[-1]]) if len(cutoffs) == len(metrics) else None


def measure(
    metrics: Sequence[Metric],
    positions: Positions,
    *,
    depth: int | None = None,
    sampling: tuple[Array, int] | None = None,
) -> tuple[dict[str, Array], dict[str, dict[int, float]]]:
    """Each metric's per-query values, and the mean of its measure at a range of cutoffs.

    `depth` is where the lists were cut. `sampling` gives the exact sampled protocol each query's
    number of other items, and the number of negatives to draw from them.
    """
    measures = dict.fromkeys(m.measure for m in metrics if m.measure in _CURVE_MEASURES)
    points = [Metric(name, k) for name in measures for k in _CURVE_CUTOFFS if k <= (depth or k)]
    wanted = list(dict.fromkeys([*metrics, *points]))
    if sampling:
        computed = expected_when_sampled(wanted, positions, *sampling)
    else:
        top = positions.within(max((metric.k or 0 for metric in wanted), default=0))
        computed = [metric(top if metric.k else positions) for metric in wanted]
    values = dict(zip(wanted, computed, strict=True))
    curves = {
        name: {p.k or 0: float(values[p].mean()) for p in points if p.measure == name}
        for name in measures
    }
    return {str(metric): values[metric] for metric in metrics}, curves


def tie_ranges(metrics: Sequence[Metric], positions: Positions) -> dict[str, tuple[float, float]]:
    """For each metric that ties could move, its mean in the worst and in the best order of them."""
    if cutoff := deepest_cutoff(metrics):
        positions = positions.within(cutoff)
    if not np.any(positions.tied > 1):
        return {}
    worst, best = positions.untied(best=False), positions.untied(best=True)
    ranges = {
        str(metric): (float(metric(worst).mean()), float(metric(best).mean()))
        for metric in metrics
        if metric.measure != "judged"
    }
    return {name: (low, high) for name, (low, high) in ranges.items() if high - low > 1e-12}


def tie_notices(means: dict[str, float], ranges: dict[str, tuple[float, float]]) -> list[str]:
    """A notice if the order of ties could move a score by more than 1%."""
    wide = [
        f"{name} from {low:.4f} to {high:.4f}"
        for name, (low, high) in ranges.items()
        if high - low > 0.01 * means[name]
    ]
    lead = "Tied scores count at their expected value. Breaking the ties could move "
    return [lead + ", ".join(wide) + "."] if wide else []


def depth_notices(metrics: Sequence[Metric], depth: int | None, n_items: int | None) -> list[str]:
    """A notice if some metrics would look below where the lists were cut."""
    if not depth or depth >= (n_items or np.inf):
        return []
    short = ", ".join(str(metric) for metric in metrics if depth < (metric.k or np.inf))
    return [f"{short} saw only the top {depth:,} of each query's results."] if short else []


def example_queries(shuffle: Array) -> Array:
    """A mask of the queries whose top lists are kept: the same ones for every system."""
    examples = np.zeros(len(shuffle), bool)
    examples[np.argsort(shuffle)[:_EXAMPLE_QUERIES]] = True
    return examples


def slice_masks(slices: Mapping[str, pd.Index], queries: pd.Index) -> pd.DataFrame:
    """`Result.slices`: for each slice's ids, which of these queries are among them."""
    masks = {name: positions_in(ids, queries) >= 0 for name, ids in slices.items()}
    return pd.DataFrame(masks, queries)
