"""A plain-text leaderboard for each task."""

from itertools import groupby

from heldout.metrics import lower_is_better
from heldout.reports.records import Record


def leaderboards(run: Record) -> list[str]:
    lines = []
    for task, group in groupby(run["results"], key=lambda result: result["task"]["name"]):
        results = list(group)
        metrics = list(dict.fromkeys(name for result in results for name in result["metrics"]))
        sign = 1 if lower_is_better(metrics[0]) else -1
        results.sort(key=lambda result: sign * result["metrics"].get(metrics[0], 0))
        rows = [["system", *metrics, "gate"]] + [
            [
                result["system"],
                *(f"{result['metrics'][m]:.4f}" if m in result["metrics"] else "" for m in metrics),
                result.get("gate", {}).get("status", ""),
            ]
            for result in results
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += [task, *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), ""]
    return lines + [f"Skipped {test}: {reason}" for test, reason in run["skipped"].items()]
