"""A result against the baseline of an earlier version of its task, whose queries do not pair up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from heldout.metrics import Metric
from heldout.results.baselines import WHOLE, Baseline, Part, about
from heldout.results.checks import Check, by_seeds, fell
from heldout.results.result import Result
from heldout.results.seeds import runs_of
from heldout.results.stats.intervals import Interval, mean_interval
from heldout.results.stats.terms import Sample

# A metric with no interval, such as coverage, moves with the data too, by an unknown amount.
_UNTESTED_TOLERANCE = 0.1


def changes(result: Result, baseline: Baseline) -> list[str]:
    """What is known of how the task differs from the baseline's."""
    whole = baseline.parts[WHOLE]
    queries = whole.queries or len(next(iter(whole.values.values()), b"")) // 4 or None
    old = {"queries": queries, **baseline.about}
    new = {"queries": len(result.per_query), **about(result)}
    counts = {"queries": "queries", "items": "items", "rows": "training rows"}
    known = [key for key in counts if old.get(key) is not None and new[key] is not None]
    found = [f"{counts[k]} {old[k]:,} -> {new[k]:,}" for k in known if old[k] != new[k]]
    if isinstance(before := old.get("protocol"), dict):
        after = new["protocol"]
        moved = [key for key in before | after if before.get(key) != after.get(key)]
        found += [f"protocol {key} {before.get(key)!r} -> {after.get(key)!r}" for key in moved]
    same = [counts[key] for key in known if old[key] == new[key]]
    lines = [
        f"The task changed: {', '.join(found) or 'its content differs'}."
        + (f" It has as many {' and '.join(same)} as before." if same else ""),
        f"The task's fingerprint changed from {baseline.fingerprint} to {result.task.fingerprint}.",
    ]
    # A baseline of version 1 was made by a release whose protocols may have differed.
    upgrade = not baseline.about and result.task.details.get("upgrade")
    return [*lines, str(upgrade)] if upgrade else lines


def unpaired_checks(
    result: Result, baseline: Baseline, tolerance: float, parts: Sequence[str]
) -> list[Check]:
    """A fall is beyond noise if the new interval lies wholly on the worse side of the old one."""
    checks, runs = [], []
    for name in parts:
        new, old = result.part(name) if name else result, baseline.parts[name]
        for check in _checks(new, old, name, tolerance):
            checks.append(check)
            sides = (baseline.system, old.seeds), (result.system, new.seeds)
            runs.append([runs_of(system, own.get(check.metric.name)) for system, own in sides])
    return by_seeds(checks, runs, np.array([0 if c.real else np.nan for c in checks]))


def _checks(result: Result, part: Part, name: str, tolerance: float) -> Iterator[Check]:
    for metric in map(result.metric, (m for m in result.metrics if m in part.metrics)):
        before, after = part.metrics[metric.name], result[metric]
        check = Check(metric, name or None, before, after, fell(metric, before, after, tolerance))
        if metric.name in result.per_query:
            new = result.interval(metric)
            # Where the old interval is lost, it is taken to be as wide as the new one.
            kept = _interval(metric, part)
            old = kept or (new[0] - after + before, new[1] - after + before)
            apart = new[0] > old[1] if metric.lower_is_better else new[1] < old[0]
            check = replace(
                check, intervals=(kept, new) if kept else None, real=apart if check.fell else None
            )
            failed = check.fell and apart
        else:
            failed = fell(metric, before, after, max(tolerance, _UNTESTED_TOLERANCE))
        if failed:
            remark = "That is beyond noise." if check.real else "It has no interval to excuse that."
            check = replace(check, failed=True, remark=remark)
        yield check


def _interval(metric: Metric, part: Part) -> Interval | None:
    if metric.name in part.intervals:
        low, high = part.intervals[metric.name]
        return low, high
    if metric.name in part.values:  # a baseline of version 1
        return mean_interval(
            metric, [Sample(np.frombuffer(part.values[metric.name], "<f4").astype(float))]
        )
    return None
