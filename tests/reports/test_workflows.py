import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import pytest
import yaml
from made_up_results import result_of, run_of

WORKFLOW = files("heldout") / "starter" / "workflow.yml"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflows_pass_actionlint():
    own = Path(__file__).parents[2].glob(".github/workflows/*.yml")
    done = subprocess.run(["actionlint", WORKFLOW, *own], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_workflows_scripts_write_a_summary_and_keep_the_sites_history(tmp_path):
    jobs = yaml.safe_load(WORKFLOW.read_text())["jobs"].values()
    steps = [step.get("run", "") for job in jobs for step in job["steps"]]
    scripts = [script for script in steps if "heldout report" in script or "publish" in script]

    def shell(script, folder):
        settings = {"RUNNER_TEMP": f"{folder}-temp", "GITHUB_STEP_SUMMARY": f"{folder}.md"}
        settings["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        command = ["bash", "-e", "-c", script]
        return subprocess.check_output(command, cwd=folder, env=os.environ | settings, text=True)

    commit = "git -c user.name=t -c user.email=t@example.org commit --allow-empty -m start"
    shell(f"git init first; cd first; {commit}; git clone --bare . ../origin", tmp_path)
    for day in ("2000-01-01", "2000-01-02"):
        shell(f"git clone origin {day}; mkdir {day}/reports", tmp_path)
        run = run_of(replace(result_of("s", [0, 1]), provenance={"time": day}))
        (tmp_path / day / "reports/results.json").write_text(json.dumps(run))
        for script in scripts:
            shell(script, tmp_path / day)
        assert "| `s` | 0.5000" in (tmp_path / f"{day}.md").read_text("utf-8")
    published = shell("git ls-tree -r --name-only heldout-site", tmp_path / "origin").split()
    assert sum(name.endswith("index.html") for name in published) == 3
