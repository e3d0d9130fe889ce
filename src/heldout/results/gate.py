"""The gate: does a result hold up against its baseline?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.metrics import lower_is_better
from heldout.results.baselines import Baseline, rounded
from heldout.results.result import Result
from heldout.results.stats.paired import Paired
from heldout.results.stats.randomization import holm
from heldout.results.stats.terms import group_codes

_WORST_SHOWN = 5
_ALPHA = 0.05


@dataclass(frozen=True)
class Verdict:
    #: "passed", "regressed", "missing" (no baseline), "changed" (the task did), "damaged" (the
    #: baseline is) or "updated".
    status: str
    #: The baseline's means, if they are comparable.
    baseline: dict[str, float] = field(default_factory=dict)
    #: Why it failed, fit to publish.
    reasons: list[str] = field(default_factory=list)
    #: The queries that lost most. Their ids may be users', so this is for the terminal only.
    worst: list[str] = field(default_factory=list)


def judge(
    result: Result,
    baseline: Baseline | None,
    tolerance: float = 0.01,
    *,
    slices: Sequence[str] = (),
    significant: bool = False,
) -> Verdict:
    """Fail if any metric is worse than its baseline by more than `tolerance`, relatively.

    The same goes within each of `slices`. With `significant`, a one-sided paired test must agree.
    """
    if not 0 <= tolerance < 1:
        raise InputError(f"The tolerance is a share from 0 to 1, such as 0.01, not {tolerance}.")
    for metric, value in result.metrics.items():
        if not np.isfinite(value):
            raise InputError(f"{result.system} has a {metric} of {value}, which cannot be gated.")
    parts = {None: result} | {name: result.slice(name) for name in slices}
    if baseline is None:
        return Verdict("missing", reasons=["It has no baseline."])
    if baseline.fingerprint != result.task.fingerprint:
        reason = (
            f"The task's fingerprint changed from {baseline.fingerprint} to "
            f"{result.task.fingerprint}: its data or protocol is not the baseline's."
        )
        return Verdict("changed", reasons=[reason])
    current = Baseline.of(result).slices if slices else {}
    for name in slices:
        if (
            name not in baseline.slices
            or baseline.slices[name]["members"] != current[name]["members"]
        ):
            reason = f"The slice {name!r} does not have the queries that it had in the baseline."
            return Verdict("changed", baseline.metrics, [reason])

    checks = list(_checks(result, parts, baseline))
    falls = [check for check in checks if check.fell(tolerance)]
    if falls and significant:
        adjusted = holm(np.array([check.p_value() for check in checks]))
        falls = [c for c, p in zip(checks, adjusted, strict=True) if c in falls and p <= _ALPHA]
    if falls:
        worst = [line for fall in falls for line in fall.worst()][:1]
        return Verdict("regressed", baseline.metrics, [fall.reason() for fall in falls], worst)
    if absent := ", ".join(check.label for check in checks if check.before is None):
        return Verdict("missing", baseline.metrics, [f"It has no baseline for {absent}."])
    return Verdict("passed", baseline.metrics)


@dataclass(frozen=True, eq=False)
class _Check:
    """One metric, on the whole task or on a slice, with the baseline's mean and values."""

    label: str
    metric: str
    result: Result
    before: float | None
    old: Array | None

    def fell(self, tolerance: float) -> bool:
        if self.before is None:
            return False
        fall = self.before - rounded(self.result[self.metric])
        allowed = tolerance * abs(self.before) + 1e-12
        return (-fall if lower_is_better(self.metric) else fall) > allowed

    def paired(self) -> Paired | None:
        if self.old is None or self.metric not in self.result.per_query:
            return None
        groups = group_codes(self.result.groups)
        return Paired(self.metric, self.result.values(self.metric), self.old, groups)

    def p_value(self) -> float:
        """For "it got worse". A fall that cannot be tested is not excused."""
        paired = self.paired()
        return 1 - paired.p_value() if paired else 0.0

    def reason(self) -> str:
        before, value = self.before or 0.0, self.result[self.metric]
        change = f" ({(value - before) / abs(before):+.1%})" if before else ""
        verb = "rose" if lower_is_better(self.metric) else "fell"
        reason = f"{self.label} {verb} from {before:.4f} to {value:.4f}{change}"
        if paired := self.paired():
            return f"{reason}, a change of {paired.difference()}."
        lost = self.metric in self.result.per_query
        return reason + (". The baseline's per-query file is missing or damaged." if lost else ".")

    def worst(self) -> Iterator[str]:
        if self.old is not None and (paired := self.paired()):
            new, gains = self.result.per_query[self.metric], paired.gains
            rows = [
                row for row in np.argsort(gains, kind="stable")[:_WORST_SHOWN] if gains[row] < 0
            ]
            moves = [f"{new.index[n]} ({self.old[n]:.3f} to {new.iloc[n]:.3f})" for n in rows]
            if moves:
                yield f"Worst queries by {self.label}: {', '.join(moves)}"


def _checks(
    result: Result, parts: dict[str | None, Result], baseline: Baseline
) -> Iterator[_Check]:
    for name, part in parts.items():
        means = baseline.metrics if name is None else baseline.slices[name]["metrics"]
        for metric in part.metrics:
            old = baseline.per_query(metric)
            if old is not None and len(old) != len(result.per_query):
                old = None
            if old is not None and name is not None:
                old = old[result.slices[name].to_numpy()]
            label = metric if name is None else f"{metric} on the slice {name!r}"
            yield _Check(label, metric, part, means.get(metric), old)
