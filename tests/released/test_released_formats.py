"""What users stored with a release opens whole. `version-1/` has a sample of each format."""

import json
import shutil
from pathlib import Path

import pytest
from projects import Project

from heldout import compare, load_results, report
from heldout.cli import main
from heldout.results.baselines import Baseline


@pytest.fixture
def stored(tmp_path):
    return Project(shutil.copytree(Path(__file__).parent / "version-1", tmp_path / "suite"))


def baseline_bytes(project):
    files = (project.path / "benchmarks/baselines").glob("*/*")
    return b"".join(path.name.encode() + path.read_bytes() for path in files)


def test_tasks_judgments_and_baselines_pass_and_an_update_takes_the_key_out(stored):
    run = stored.pytest("-o", "heldout_tolerance=0")
    assert "No regressions in 4 gated results" in run.stdout
    assert not stored.results()["absences"]
    gates = [result["gate"] for result in stored.results()["results"]]
    paired = [
        c["difference"] for gate in gates for c in gate["checks"] if "gini" not in c["metric"]
    ]
    assert all(difference["wins"] == difference["losses"] == 0 for difference in paired)
    assert "old-key" not in run.stdout + json.dumps(stored.results())

    stored.edit("benchmarks/stored_suite.py", "old-key", "new-key")
    assert "No regressions in 4 gated results" in stored.pytest().stdout
    assert b"old-key" in baseline_bytes(stored)
    assert stored.pytest("--heldout-update").returncode == 0
    assert b"-key" not in baseline_bytes(stored)
    assert "No regressions in 4 gated results" in stored.pytest().stdout


def test_results_load_with_every_figure(stored):
    records = json.loads((stored.path / "last-run/results.json").read_text())["results"]
    results = load_results(stored.path / "last-run")
    for record, result in zip(records, results, strict=True):
        assert (result.system, result.metrics) == (record["system"], record["metrics"])
        assert result.per_query.shape == (record["n_queries"], len(record["values"]))
        for name, scores in record["slices"].items():
            assert result.slice(name).metrics == scores["metrics"]
        listed = result.top.groupby("query_id")["item_id"] if record["top"] else ()
        assert {str(row): list(items) for row, items in listed} == {
            row: [item for item, _ in entries] for row, entries in record["top"].items()
        }
        assert Baseline.of(result).parts.keys() == {"", *record["slices"]}
    on_shop = [result for result in results if "leave-one-out" in result.task.name]
    assert on_shop[0].metric("gini@5").lower_is_better
    assert len(compare(on_shop, "ndcg@10").best) == 2
    assert "Popularity" in report(results, stored.path / "again").read_text("utf-8")


def test_results_make_a_page_and_the_site_keeps_its_run(stored, monkeypatch):
    monkeypatch.chdir(stored.path)
    [old] = (path.name for path in Path("site/runs").iterdir())
    assert main(["report", "last-run"]) == 0
    assert "No regressions" in Path("last-run/index.html").read_text("utf-8")
    stored.pytest()
    assert main(["publish", "reports"]) == 0
    assert len(list(Path("site/runs").iterdir())) == 2
    assert old in Path("site/index.html").read_text("utf-8")
