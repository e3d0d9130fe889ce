"""The gate's verdicts as records, with where each loss fell and the queries that lost most."""

from dataclasses import asdict, replace
from typing import Any, cast

import numpy as np

from heldout.helpers.arrays import Array
from heldout.reports.kinds import kinds_of
from heldout.reports.locating import locate
from heldout.reports.previews import Previewer, largest, merged_previews
from heldout.reports.records import both_evaluations
from heldout.reports.schema import GateRecord
from heldout.results.checks import Check
from heldout.results.gate import Verdict
from heldout.results.packing import plain
from heldout.results.pooling import pooled
from heldout.results.result import Result
from heldout.results.slicing import lists_of
from heldout.results.stored import store_result

_WORST_KEPT = 10


def gate_record(verdict: Verdict, result: Result, previewer: Previewer | None) -> GateRecord:
    """The previewer is the one that the result went through, if it has its task."""
    against, reference = verdict.against, verdict.reference
    checks = [
        vars(check)
        | {"against": against, "metric": check.metric.name, "where": None}
        | {"difference": check.difference and asdict(check.difference)}
        for check in verdict.checks
    ]
    means = {check.metric.name: check.before for check in verdict.checks if check.slice is None}
    record = GateRecord(
        status=verdict.status,
        against=against,
        # On a changed task the old means are no yardstick, and only the checks hold them.
        baseline=means if reference else {},
        reasons=verdict.reasons,
        checks=plain(checks),
        references={},
        preview=None,
    )
    if reference is None:
        return record
    task, worst = result.origin.task, list[int]()
    if any(check.fell for check in verdict.checks):
        kinds = kinds_of(task, result.per_query.index) if previewer else {}
        pair = pooled(result), pooled(reference)
        for check, stored in zip(verdict.checks, record["checks"], strict=True):
            if check.difference and check.metric.sign * check.difference.difference < 0:
                stored["where"], rows = _explained(check, *pair, kinds)
                worst += rows
    if not (moved := _moved(result, reference)).any():
        return record
    gated = list(dict.fromkeys(check.slice for check in verdict.checks if check.slice))
    # Only the queries whose values moved are shown with its lists.
    top, chunks = (lists_of(reference, own, moved) for own in (reference.top, reference.chunks))
    parts = {name: reference.parts[name] for name in gated if name in reference.parts}
    reference = replace(
        reference, top=top, chunks=chunks, slices=reference.slices[gated], parts=parts
    )
    record["references"] = {against: store_result(reference, intervals=False)}
    sides = {result.system: result} if worst else {}
    if reference.origin.evidence or len(top):
        sides[against] = reference
    if previewer and sides:
        record["preview"] = previewer.beside(task, sides, worst)
    return record


def _explained(
    check: Check, new: Result, old: Result, kinds: dict[str, Array]
) -> tuple[Any, list[int]]:
    """Where the check's loss fell, and the rows of the queries that lost most."""
    rows = np.arange(len(new.per_query))
    if check.slice:
        rows = rows[new.slices[check.slice].to_numpy()]
        new, old = new.slice(check.slice), old.part(check.slice)
    name = check.metric.name
    where = locate(new, old, name, {kind: mask[rows] for kind, mask in kinds.items()}, check.label)
    return where, rows[largest(-new.paired(old, name).gains, _WORST_KEPT)].tolist()


def _moved(result: Result, reference: Result) -> Array:
    """A mask of the queries whose values differ."""
    moved = np.zeros(len(reference.per_query), bool)
    for name in reference.per_query.columns.intersection(result.per_query.columns):
        ours, theirs = (each.per_query[name].to_numpy() for each in (result, reference))
        moved |= ~np.isclose(ours, theirs, atol=1e-7)
    return moved


def joined_gates(earlier: GateRecord | None, later: GateRecord) -> GateRecord:
    """One record for a result that was checked twice."""
    if earlier is None:
        return later
    first, second = (earlier, later) if earlier["reasons"] else (later, earlier)
    checks = {
        (c["against"], c["metric"], c["slice"]): c for c in second["checks"] + first["checks"]
    }
    references: dict[str, Any] = dict(second["references"])
    for against, reference in first["references"].items():
        known = references.get(against, reference)
        references[against] = both_evaluations(known, cast(Any, reference))
    alike = first["against"] == second["against"]
    previews = [gate["preview"] for gate in (second, first) if gate["preview"]]
    return GateRecord(
        status=first["status"],
        against=first["against"],
        baseline=(second["baseline"] if alike else {}) | first["baseline"],
        reasons=list(dict.fromkeys(earlier["reasons"] + later["reasons"])),
        checks=list(checks.values()),
        references=references,
        preview=merged_previews(previews) if previews else None,
    )
