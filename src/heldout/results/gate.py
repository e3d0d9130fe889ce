"""The gate: does a result hold up against its baseline, or against another result?"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from heldout.errors import InputError
from heldout.results.baselines import WHOLE, Baseline
from heldout.results.changes import changes, unpaired_checks
from heldout.results.checks import Check, paired_checks
from heldout.results.pooling import pooled
from heldout.results.result import Result, check_comparable
from heldout.results.slicing import members

Status = Literal[
    "passed",
    "regressed",
    "missing",  # there is no baseline for the system, or for one of its metrics
    "changed",  # the task is not the baseline's
    "damaged",  # the baseline cannot be read
    "updated",
    "new",  # the git ref has no such test or result
    "broken",  # the test gives no result at the git ref
    "shared",  # the git ref may have loaded the same trained model
]
BASELINE = "the baseline"


@dataclass(frozen=True)
class Rules:
    """A metric may be worse by `tolerance`, relatively, on the task and on each of `slices`.

    With `significant`, so may any metric whose fall a one-sided paired test does not confirm.
    """

    tolerance: float = 0.01
    slices: Sequence[str] = ()
    significant: bool = False

    def check(self, result: Result) -> None:
        """Refuse what cannot be gated."""
        if not 0 <= self.tolerance < 1:
            raise InputError(
                f"The tolerance is a share from 0 to 1, such as 0.01, not {self.tolerance}."
            )
        for metric, value in result.metrics.items():
            if not np.isfinite(value):
                raise InputError(
                    f"{result.system} has a {metric} of {value}, which cannot be gated."
                )
        for name in self.slices:
            result.part(name)


@dataclass(frozen=True)
class Verdict:
    status: Status
    #: What the result was held to, in words, and as a result on the same task if there is one.
    against: str = BASELINE
    reference: Result | None = None
    checks: Sequence[Check] = ()
    #: Why it failed, fit to publish. Empty if it did not.
    reasons: list[str] = field(default_factory=list)


def against_result(result: Result, reference: Result, rules: Rules, against: str) -> Verdict:
    """Hold a result to another of the same task. It must have passed `rules.check`."""
    check_comparable([result, reference])
    for name in rules.slices:
        ours, theirs = members(result, name), members(reference, name)
        if ours is None or theirs is None or not np.array_equal(ours, theirs):
            reason = f"The slice {name!r} does not have the queries that it had in {against}."
            return Verdict("changed", against, reference, reasons=[reason])
    checks = paired_checks(result, reference, rules.tolerance, rules.slices, rules.significant)
    # The falls that are beyond noise come first, since they say most.
    if failed := sorted((c for c in checks if c.failed), key=lambda check: check.real is not True):
        return Verdict("regressed", against, reference, checks, list(map(str, failed)))
    if absent := ", ".join(name for name in result.metrics if name not in reference.metrics):
        lacks = "It has no baseline for" if against == BASELINE else f"{against} has no"
        return Verdict("missing", against, reference, checks, [f"{lacks} {absent}."])
    return Verdict("passed", against, reference, checks)


def against_baseline(result: Result, baseline: Baseline | None, rules: Rules) -> Verdict:
    """Hold a result to its committed baseline or, if the task has changed, say how both differ."""
    if baseline is None:
        return Verdict("missing", reasons=["It has no baseline."])
    if baseline.fingerprint != result.task.fingerprint:
        verdict = Verdict("changed", reasons=changes(result, baseline))
    else:
        # Both sides are pooled alike, whichever version stored the baseline.
        pair = pooled(result), pooled(baseline.as_result(result, rules.slices))
        verdict = against_result(*pair, rules, BASELINE)
    if verdict.status != "changed":
        return verdict
    slices = [name for name in rules.slices if name in baseline.parts]
    checks = unpaired_checks(result, baseline, rules.tolerance, [WHOLE, *slices])
    return Verdict("changed", checks=checks, reasons=[*verdict.reasons, *map(str, checks)])
