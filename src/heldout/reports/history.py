"""A site's runs in the order of their commits, and what fell at each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from heldout.evaluation.provenance import DIRTY, lineage
from heldout.reports.falls import change_text, label_of, link
from heldout.reports.summary import Fall, Summary, TaskSummary

#: A figure that no gate spoke of counts as fallen when it is worse by this share.
_NOTABLE = 0.01


@dataclass
class PublishedRun:
    folder: str
    summary: Summary
    falls: list[Fall] = field(default_factory=list)

    @property
    def dirty(self) -> bool:
        return (self.summary["commit"] or "").endswith(DIRTY)

    @property
    def commit(self) -> str:
        return (self.summary["commit"] or "").removesuffix(DIRTY)[:7]

    @property
    def label(self) -> str:
        return self.commit + "+" * self.dirty or self.summary["time"][:10]


def steps_of(summaries: dict[str, Summary]) -> list[list[PublishedRun]]:
    """The runs, oldest commit first. Those of one commit on the same data make one step."""
    known = {s["commit"]: s["lineage"] for s in summaries.values() if s["commit"] and s["lineage"]}

    def place(run: PublishedRun) -> tuple[str, int, bool, str]:
        commit, time = run.summary["commit"], run.summary["time"]
        made, depth = (commit and (known.get(commit) or lineage(commit, Path.cwd()))) or (time, 0)
        return made, depth, run.dirty, time

    steps: list[list[PublishedRun]] = []
    for run in sorted((PublishedRun(*entry) for entry in sorted(summaries.items())), key=place):
        if steps and all(_same_state(run, other) for other in steps[-1]):
            steps[-1].append(run)
        else:
            steps.append([run])
    last: dict[tuple[str, str], PublishedRun] = {}
    for step in steps:
        for run in step:
            run.falls = [*run.summary["falls"], *_silent_falls(run, last)]
        for run in (run for run in step if not run.dirty):
            last |= {
                (t, s): run for t, task in run.summary["tasks"].items() for s in task["systems"]
            }
    return steps


def _same_state(run: PublishedRun, other: PublishedRun) -> bool:
    ours, theirs = run.summary["tasks"], other.summary["tasks"]
    same_data = all(ours[t]["fingerprint"] == theirs[t]["fingerprint"] for t in ours if t in theirs)
    same_code = run.commit and not run.dirty and run.summary["commit"] == other.summary["commit"]
    return bool(same_code and same_data)


def _silent_falls(run: PublishedRun, last: dict[tuple[str, str], PublishedRun]) -> Iterator[Fall]:
    """A commit that brings its own worse baseline passes, so only a look back shows it."""
    told = {(fall["task"], fall["system"]) for fall in run.summary["falls"]}
    for name, task in run.summary["tasks"].items():
        for system in task["systems"]:
            earlier = last.get((name, system))
            if (name, system) in told or not earlier:
                continue
            if worst := _worst(earlier.summary["tasks"][name], task, system):
                label, before, after = worst
                metric, part = task["slices"].get(label, (label, None))
                yield Fall(
                    task=name,
                    system=system,
                    label=label_of(metric, part),
                    change=change_text(before, after),
                    means=(before, after),
                    against=earlier.label,
                    tone="warn",
                    finding="accepted"
                    if label in task["baselines"].get(system, {})
                    else "untested",
                    link=link(task=name, system=system, metric=metric, slice=part),
                )


def _worst(old: TaskSummary, new: TaskSummary, system: str) -> tuple[str, float, float] | None:
    """The largest fall of the system's baseline or, if it has none, of its result."""
    if old["fingerprint"] != new["fingerprint"]:
        return None
    now, then = new["systems"][system], old["systems"][system]
    if system in new["baselines"]:
        now, then = new["baselines"][system], then | old["baselines"].get(system, {})
    losses = {
        label: (-1 if label in new["lower"] else 1) * (then[label] - value) / abs(then[label])
        for label, value in now.items()
        if then.get(label)
    }
    label = max(losses, key=losses.__getitem__, default=None)
    return (label, then[label], now[label]) if label and losses[label] > _NOTABLE else None
