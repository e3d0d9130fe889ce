import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest
import yaml
from projects import Project, clicks

WORKFLOW = files("heldout") / "starter" / "workflow.yml"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflows_pass_actionlint():
    own = Path(__file__).parents[2].glob(".github/workflows/*.yml")
    done = subprocess.run(["actionlint", WORKFLOW, *own], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_workflow_gates_pushes_and_pull_requests_and_keeps_the_sites_history(tmp_path):
    jobs = yaml.safe_load(WORKFLOW.read_text())["jobs"].values()
    steps = [step.get("run", "") for job in jobs for step in job["steps"]]
    gate, summary, publish = (script for script in steps if script and "pip " not in script)
    author = Project.shop(tmp_path / "author")
    author.git("clone", "-q", "--bare", ".", "../origin")

    def job(name, branch, **event):
        """A runner: a whole clone, and the data from elsewhere."""
        author.git("push", "-q", "../origin", branch)
        author.git("clone", "-q", f"--branch={branch}", "../origin", f"../{name}")
        runner = Project(tmp_path / name)
        runner.write("data/log.csv", clicks(seed=len(name)).to_csv(index=False))
        page = tmp_path / f"{name}.md"
        event |= {"RUNNER_TEMP": str(tmp_path / f"{name}-temp"), "GITHUB_STEP_SUMMARY": str(page)}
        gated = runner.shell(gate, **event)
        for script in [summary] if event["GITHUB_BASE_REF"] else [summary, publish]:
            assert (done := runner.shell(script, **event)).returncode == 0, done.stdout
        return gated.returncode, runner.statuses()["Model"], page.read_text("utf-8")

    assert job("first", "main", GITHUB_BASE_REF="")[:2] == (0, "passed")
    author.git("switch", "-qc", "idea")
    author.break_model()
    author.commit()
    author.commit()
    *verdict, page = job("pull-request", "idea", GITHUB_BASE_REF="main")
    assert (verdict, "ndcg@10 fell" in page) == ([1, "regressed"], True)
    author.git("switch", "-q", "main")
    author.git("merge", "-q", "--no-ff", "-m", "Merge", "idea")
    assert job("merged", "main", GITHUB_BASE_REF="")[:2] == (1, "regressed")
    published = author.git("-C", "../origin", "ls-tree", "-r", "--name-only", "heldout-site")
    assert sum(name.endswith("index.html") for name in published.split()) == 3
