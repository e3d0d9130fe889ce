"""One metric of a result against a reference, on the whole task or on a slice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from heldout.metrics import Metric
from heldout.results.baselines import rounded
from heldout.results.result import Result
from heldout.results.stats.intervals import Interval
from heldout.results.stats.paired import Difference
from heldout.results.stats.randomization import holm

ALPHA = 0.05


@dataclass(frozen=True)
class Check:
    metric: Metric
    slice: str | None
    before: float
    after: float
    #: Whether it is worse by more than the tolerance.
    fell: bool
    #: For a fall, whether it is beyond noise. None if that cannot be tested.
    real: bool | None = None
    #: Whether it fails the gate.
    failed: bool = False
    #: On one task, the paired difference. On a changed task, each value's own interval.
    difference: Difference | None = None
    intervals: tuple[Interval, Interval] | None = None
    #: What else a reader must know, as a sentence.
    remark: str = ""

    @property
    def label(self) -> str:
        return f"{self.metric}" + (f" on the slice {self.slice!r}" if self.slice else "")

    def __str__(self) -> str:
        before, after = f"{self.before:.4f}", f"{self.after:.4f}"
        if self.intervals:
            before += " (95% interval {:.4f} to {:.4f})".format(*self.intervals[0])
            after += " ({:.4f} to {:.4f})".format(*self.intervals[1])
        verb = ("went", "rose", "fell")[int(np.sign(rounded(self.after) - rounded(self.before)))]
        text = f"{self.label} {verb} from {before} to {after}"
        if self.before:
            share = f"{(self.after - self.before) / abs(self.before):+.1%}"
            text += f", {share}" if self.intervals else f" ({share})"
        text += f", a change of {self.difference}." if self.difference else "."
        return f"{text} {self.remark}".strip()


def fell(metric: Metric, before: float, after: float, tolerance: float) -> bool:
    return metric.sign * (rounded(before) - rounded(after)) > tolerance * abs(before) + 1e-12


def paired_checks(
    result: Result, reference: Result, tolerance: float, slices: Sequence[str], significant: bool
) -> list[Check]:
    """A check for each metric that both have, on the task and on each slice."""
    checks, p_values = [], []
    for name in (None, *slices):
        new, old = (each if name is None else each.slice(name) for each in (result, reference))
        for metric in map(new.metric, (m for m in new.metrics if m in old.metrics)):
            before, after = old[metric], new[metric]
            check = Check(metric, name, before, after, fell(metric, before, after, tolerance))
            p = np.nan
            if metric.name in new.per_query and metric.name in old.per_query:
                paired = new.paired(old, metric)
                check, p = replace(check, difference=paired.difference()), 1 - paired.p_value()
            elif metric.name in new.per_query:
                check = replace(
                    check, remark="The baseline's per-query file is missing or damaged."
                )
            checks.append(check)
            p_values.append(p)
    tested = ~np.isnan(p_values)
    confirmed = np.zeros(len(checks), bool)
    confirmed[tested] = holm(np.array(p_values)[tested]) <= ALPHA
    for n, check in enumerate(checks):
        if check.fell:
            real = bool(confirmed[n]) if tested[n] else None
            # A fall that cannot be tested is not excused.
            checks[n] = replace(check, real=real, failed=not (significant and real is False))
    return checks
