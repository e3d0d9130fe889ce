"""The verdict on a whole run, in plain sentences."""

from collections import Counter
from dataclasses import dataclass

from heldout.errors import plural
from heldout.reports.falls import falls_of
from heldout.reports.schema import ResultRecord, RunRecord

#: How each status of the gate reads.
STATUS_LABELS = {
    "passed": "passed",
    "regressed": "regressed",
    "missing": "no baseline",
    "changed": "task changed",
    "damaged": "unreadable baseline",
    "updated": "updated",
    "new": "new since the ref",
    "broken": "broken at the ref",
    "shared": "same file at the ref",
}


@dataclass(frozen=True)
class Overview:
    #: "good", "bad" or "neutral".
    tone: str
    headline: str
    #: How many results passed, regressed and so on, and how many tests failed or were skipped.
    counts: dict[str, int]
    #: Why this is not one whole run, if it is not.
    caveats: list[str]
    #: The results that failed their gate or whose fall was accepted, the gravest first.
    attention: list[ResultRecord]
    #: Tests with their reasons.
    failed: dict[str, str]
    skipped: dict[str, str]


def status_label(result: ResultRecord) -> str:
    return STATUS_LABELS[result["gate"]["status"]] if result["gate"] else ""


def overview_of(run: RunRecord) -> Overview:
    results = run["results"]
    failed, skipped = (
        {test: told["reason"] for test, told in run["tests"].items() if told["outcome"] == outcome}
        for outcome in ("failed", "skipped")
    )
    statuses = Counter(status_label(result) or "not gated" for result in results)
    counts = {"passed": 0, "regressed": 0} | dict(statuses) | {"skipped": len(skipped)}
    if failed:
        counts["failed"] = len(failed)
    failed_gates = [result for result in results if result["gate"] and result["gate"]["reasons"]]
    problems = []
    if regressed := counts["regressed"]:
        problems.append(f"{plural(regressed, 'result')} regressed.")
    if unchecked := len(failed_gates) - regressed:
        problems.append(f"{plural(unchecked, 'result')} could not be checked.")
    if failed:
        problems.append(f"{plural(len(failed), 'test')} failed.")
    new = counts.get(STATUS_LABELS["new"], 0)
    unheld = f"The ref has nothing to hold {plural(new, 'result')} to."
    if problems:
        tone, headline = "bad", " ".join(problems)
    elif not run["complete"]:
        tone, headline = "neutral", "The run was cut short."
    elif updated := counts.get("updated"):
        tone, headline = "neutral", f"Accepted {plural(updated, 'result')} as the baseline."
    elif passed := counts["passed"]:
        tone, headline = "good", f"No regressions in {plural(passed, 'gated result')}."
        headline += f" {unheld}" * bool(new)
    elif new:
        tone, headline = "neutral", unheld
    elif skipped and not results:
        tone, headline = "neutral", "Every benchmark was skipped."
    else:
        tone, headline = "neutral", f"Measured {plural(len(results), 'result')}, with no gate."
    fallen = sorted(filter(falls_of, results), key=lambda result: falls_of(result)[0].gravity)
    attention = [*fallen, *(result for result in failed_gates if not falls_of(result))]
    return Overview(tone, headline, counts, _caveats(run), attention, failed, skipped)


def _caveats(run: RunRecord) -> list[str]:
    caveats = []
    if not run["complete"]:
        caveats.append("pytest stopped early, so some benchmarks did not run.")
    if run["selection"]:
        caveats.append(f"This is part of the suite: the tests chosen by {run['selection']}.")
    caveats += run["absences"]
    if len(commits := {result["commit"] or "none" for result in run["results"]}) > 1:
        caveats.append(f"The results come from several commits: {', '.join(sorted(commits))}.")
    return caveats
