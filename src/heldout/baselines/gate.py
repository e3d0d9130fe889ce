"""The gate: does a result hold up against its baseline?"""

from dataclasses import dataclass, field

import numpy as np

from heldout.baselines.store import Baseline, rounded
from heldout.errors import InputError
from heldout.metrics import lower_is_better
from heldout.result import Result

_WORST_SHOWN = 5
# Differences below this are rounding, not wins or losses.
_NOISE = 1e-6


@dataclass(frozen=True)
class Verdict:
    #: "passed", "regressed", "missing" (no baseline), "changed" (the task did) or "updated".
    status: str
    #: The baseline's means, if they are comparable.
    baseline: dict[str, float] = field(default_factory=dict)
    #: Why it failed, fit to publish.
    reasons: list[str] = field(default_factory=list)
    #: The queries that lost most. Their ids may be users', so this is for the terminal only.
    worst: list[str] = field(default_factory=list)


def judge(result: Result, baseline: Baseline | None, tolerance: float) -> Verdict:
    """Fail if any metric is worse than its baseline by more than `tolerance`, relatively."""
    if not 0 <= tolerance < 1:
        raise InputError(f"The tolerance is a share from 0 to 1, such as 0.01, not {tolerance}.")
    if baseline is None:
        return Verdict("missing", reasons=["It has no baseline."])
    if baseline.fingerprint != result.task.fingerprint:
        reason = (
            f"The task's fingerprint changed from {baseline.fingerprint} to "
            f"{result.task.fingerprint}: its data or protocol is not the baseline's."
        )
        return Verdict("changed", reasons=[reason])
    reasons, worst = [], []
    for metric, value in result.metrics.items():
        before = baseline.metrics.get(metric)
        sign = -1 if lower_is_better(metric) else 1
        if before is None or sign * (before - rounded(value)) <= tolerance * abs(before) + 1e-12:
            continue
        change = f" ({(value - before) / abs(before):+.1%})" if before else ""
        reason = (
            f"{metric} {'fell' if sign > 0 else 'rose'} from {before:.4f} to {value:.4f}{change}"
        )
        if (old := baseline.per_query(metric)) is not None and metric in result.per_query:
            new = result.per_query[metric]
            gains = sign * (new.to_numpy() - old)
            won, lost = np.count_nonzero(gains > _NOISE), np.count_nonzero(gains < -_NOISE)
            reason += f": {won:,} queries won, {lost:,} lost"
            rows = np.argsort(gains, kind="stable")[: min(int(lost), _WORST_SHOWN)]
            losers = (f"{new.index[row]} ({old[row]:.3f} to {new.iloc[row]:.3f})" for row in rows)
            worst.append(f"Worst queries by {metric}: {', '.join(losers)}")
        reasons.append(reason + ".")
    if reasons:
        return Verdict("regressed", baseline.metrics, reasons, worst[:1])
    if absent := [metric for metric in result.metrics if metric not in baseline.metrics]:
        return Verdict(
            "missing", baseline.metrics, [f"It has no baseline for {', '.join(absent)}."]
        )
    return Verdict("passed", baseline.metrics)
