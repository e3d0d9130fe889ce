"""Results as plain values, for `results.json`. They hold no user ids."""

import json
from dataclasses import asdict
from typing import Any

from heldout.result import Result
from heldout.task import Task

VERSION = 1
Record = dict[str, Any]


def result_record(result: Result, task: Task | None = None) -> Record:
    record = {
        "system": result.system,
        "task": asdict(result.task) | {"n_queries": len(result.per_query)},
        "metrics": result.metrics,
        "labels": {metric: result.label(metric) for metric in result.metrics},
        "slices": {
            name: {"n_queries": int(mask.sum()), "metrics": result.slice(name).metrics}
            for name, mask in result.slices.items()
            if mask.any()
        },
        "curves": result.curves,
        "notices": result.notices,
        "timings": result.timings,
        "measurements": result.measurements,
        "provenance": result.provenance,
    }
    plain: Record = json.loads(json.dumps(record, default=str))
    return plain


def run_record(
    results: list[Record],
    gates: list[Record],
    *,
    skipped: dict[str, str],
    failed: list[str],
    complete: bool,
) -> Record:
    merged: dict[tuple[str, str], Record] = {}
    for result in results:
        first = merged.setdefault((result["task"]["name"], result["system"]), result)
        for key in ("metrics", "labels"):
            first[key] = first[key] | result[key]
    for message in gates:
        result = merged[message["task"], message["system"]]
        if not result.get("gate", {}).get("reasons"):
            result["gate"] = message["gate"]
    return {
        "format": "heldout-results",
        "version": VERSION,
        "complete": complete,
        "results": [merged[key] for key in sorted(merged)],
        "skipped": skipped,
        "failed": failed,
    }
