"""One metric of a result against a reference, on the whole task or on a slice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from heldout.helpers.arrays import Array
from heldout.metrics import Metric
from heldout.results.baselines import rounded
from heldout.results.result import Result
from heldout.results.seeds import runs_of
from heldout.results.stats.intervals import Interval
from heldout.results.stats.paired import Difference, Paired
from heldout.results.stats.randomization import holm
from heldout.results.stats.spread import Runs, fall_chance
from heldout.results.stats.terms import Sample, group_codes, is_share

ALPHA = 0.05
# The test over seeds leaves a part of the false alarms to the rule for collapses.
_SEEDS_ALPHA, _COLLAPSE_ALPHA = 0.04, 0.005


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

    def noting(self, remark: str) -> "Check":
        return replace(self, remark=f"{self.remark} {remark}".strip())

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
    checks, sides, runs = [], [], []
    for name in (None, *slices):
        new, old = (each if name is None else each.part(name) for each in (result, reference))
        for metric in map(new.metric, (m for m in new.metrics if m in old.metrics)):
            before, after = old[metric], new[metric]
            checks.append(
                Check(metric, name, before, after, fell(metric, before, after, tolerance))
            )
            sides.append((new, old))
            runs.append([runs_of(r.system, r.seeds.get(metric.name)) for r in (old, new)])
    tests = [
        new.paired(old, c.metric) if all(c.metric.name in r.per_query for r in (new, old)) else None
        for c, (new, old) in zip(checks, sides, strict=True)
    ]
    p_values = np.array([test.p_value(worse=True) if test else np.nan for test in tests])
    for n, (test, (new, old)) in enumerate(zip(tests, sides, strict=True)):
        check = checks[n]
        if test:
            check = replace(check, difference=test.beside(p_values[n], ALPHA))
        elif check.metric.name in new.per_query:
            check = check.noting("The baseline's per-query file is missing or damaged.")
        if check.fell and test:
            collapse = _at_worst(check.metric, new, old) if significant else None
            check = _by_queries(check, p_values, n, collapse)
        # A fall that cannot be tested is not excused.
        checks[n] = replace(check, failed=check.fell and not (significant and check.real is False))
    return by_seeds(checks, runs, holm(p_values))


def by_seeds(checks: Sequence[Check], runs: Sequence[Sequence[Runs]], p: Array) -> list[Check]:
    """Excuse the falls that the spread between seeds explains.

    `runs` has each check's runs before and after, and `p` its corrected p-value over the queries.
    """
    falls = [check.metric.sign * (check.before - check.after) for check in checks]
    chances = holm(
        np.array([fall_chance(fall, *own) for fall, own in zip(falls, runs, strict=True)])
    )
    judged = list(checks)
    for n, (check, (before, after)) in enumerate(zip(checks, runs, strict=True)):
        if not check.failed or np.isnan(chances[n]):
            continue
        if _collapsed(check, before.spread or 0, p[n]):
            judged[n] = replace(check, real=True).noting("That is too large to put down to seeds.")
            continue
        real = bool(chances[n] <= _SEEDS_ALPHA)
        spread = max(before.spread or 0, after.spread or 0)
        judged[n] = replace(check, real=real, failed=real, remark=check.remark * real).noting(
            f"That is {'beyond' if real else 'within'} the spread between seeds, whose standard "
            f"deviation is {spread:.2g}."
        )
    return judged


def _collapsed(check: Check, spread: float, p: float) -> bool:
    """Few runs bound their spread poorly, and a run that breaks would widen it for the rest."""
    size, fall = abs(check.before), check.metric.sign * (check.before - check.after)
    wiped_out = check.after == 0 and size > 1.5 * spread
    least = size / 2 if np.isnan(p) else np.clip(4 * spread, size / 4, size / 2)
    return bool(wiped_out or (fall > least and not p > _COLLAPSE_ALPHA))


def _by_queries(check: Check, p_values: Array, n: int, collapse: Paired | None) -> Check:
    """What the paired tests say of the nth check's fall. `collapse` is the worst it could be."""
    if holm(p_values)[n] <= ALPHA:
        return replace(check, real=True)
    tests = int(np.count_nonzero(~np.isnan(p_values)))
    correction = f"the correction for {tests} metrics and slices"
    if collapse:
        at_worst = p_values.copy()
        at_worst[n] = collapse.p_value(worse=True)
        if holm(at_worst)[n] > ALPHA:
            after = f" after {correction}" * bool(at_worst[n] <= ALPHA)
            return check.noting(
                "Too few independent queries had anything to lose: the test could not have "
                f"confirmed any fall{after}, so it does not excuse this one."
            )
    alone = bool(p_values[n] <= ALPHA)
    return replace(check, real=False).noting(f"Only {correction} leaves it unconfirmed." * alone)


def _at_worst(metric: Metric, new: Result, old: Result) -> Paired:
    """The test of a result that is as bad as can be on every query."""
    before, after = old.sample(metric), new.sample(metric)
    values = np.concatenate([before.values, after.values])
    # Weighted values may pass the metric's bounds, so the bounds are read from the plain ones.
    plain = [Sample(result.per_query[metric.name].to_numpy()) for result in (old, new)]
    if is_share(metric, plain):
        worst = float(metric.lower_is_better)
    elif metric.sign > 0 and min(sample.values.min() for sample in plain) >= 0:
        worst = 0.0
    else:
        worst = -2 * metric.sign * np.abs(values).max()
    lost = after._replace(values=np.full(len(after.values), worst))
    return Paired(metric, [lost], [before], group_codes(new.groups))
