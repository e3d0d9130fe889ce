"""The site's runs: their commits, their order, and what fell at each."""

import json

import pytest
from made_up_results import result_of, run_of
from projects import Project
from regressions import gated_run, verdict_of

from heldout.cli import main
from heldout.evaluation import provenance
from heldout.reports.history import steps_of
from heldout.reports.site import publish
from heldout.reports.summary import read_summary


def steps(site):
    return steps_of(
        {path.parent.name: read_summary(path) for path in site.glob("runs/*/summary.json")}
    )


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Three commits made in the same second."""
    project = Project(tmp_path)
    project.env["GIT_COMMITTER_DATE"] = "2020-01-01T00:00:00Z"
    project.git("init", "-q")
    for number in range(3):
        project.write("model.py", str(number))
        project.commit()
    monkeypatch.chdir(tmp_path)
    project.commits = project.git("log", "--reverse", "--format=%H").split()
    return project


def stamped(time):
    """A run in which every test failed, with the commit that is checked out."""
    provenance._commit.cache_clear()
    return run_of(tests={"test": {"outcome": "failed", "reason": "Oh."}}) | {"time": time}


def test_runs_go_by_commit_whenever_they_ran_and_wherever_they_are_published(repository, tmp_path):
    for day, number in enumerate([1, 2, 0], 1):
        repository.git("checkout", "-q", repository.commits[number])
        repository.write(f"run-{day}/results.json", json.dumps(stamped(f"2030-01-0{day}")))
    repository.write("model.py", "changed")
    repository.write("run-4/results.json", json.dumps(stamped("2030-01-04")))
    for day in (1, 2, 3, 4, 1):
        provenance._commit.cache_clear()
        assert main(["publish", f"run-{day}"]) == 0
    first, second, third = (commit[:7] for commit in repository.commits)
    labels = [run.label for step in steps(tmp_path / "site") for run in step]
    assert labels == [first, f"{first}+", second, third]
    assert (tmp_path / "site/index.html").read_text().count("uncommitted changes</span>") == 1


def test_the_releases_runs_are_put_in_order_by_the_repository(repository, tmp_path):
    for day, number in enumerate([2, 0], 1):
        summary = {
            "format": "heldout-summary",
            "version": 1,
            "time": f"2030-01-0{day}",
            "partial": False,
        }
        summary |= {"commit": repository.commits[number][:12], "tone": "good", "headline": "Fine."}
        summary["tasks"] = {
            "task": {"fingerprint": "f", "systems": {"a": {"rmse": 1 + number / 4}}}
        }
        repository.write(f"site/runs/{day}/summary.json", json.dumps(summary))
    [older], [newer] = steps(tmp_path / "site")
    assert (older.folder, older.falls) == ("2", [])
    assert [(fall["label"], fall["change"]) for fall in newer.falls] == [("rmse", "+50.0%")]


def test_each_fall_is_named_also_when_its_commit_brings_the_worse_baseline(tmp_path):
    good, poor, bad = (result_of("a", [value] * 30) for value in (0.8, 0.4, 0.1))
    history = [
        verdict_of(good, good),
        verdict_of(poor, good),
        verdict_of(poor, poor),
        verdict_of(poor, poor),
        verdict_of(bad, poor, accept=True),
        verdict_of(bad, bad),
    ]
    for day, verdict in enumerate(history, 1):
        publish(gated_run(verdict) | {"time": f"2030-01-0{day}", "commit": f"no-{day}"}, tmp_path)
    told = [[(f["change"], f["finding"]) for f in run.falls] for [run] in steps(tmp_path)]
    real, accepted = [("-50.0%", "real fall")], [("-50.0%", "accepted")]
    assert told == [[], real, accepted, [], [("-75.0%", "real fall, accepted")], []]
