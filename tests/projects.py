"""A user's project in a real git repository, for whole runs of pytest in processes of their own."""

import json
import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import numpy as np
import pandas as pd

MODEL = """
from heldout import Scorer

class Model(Scorer):
    def __init__(self, sign={sign}):
        self.sign = sign

    def fit(self, corpus):
        seen = corpus.matrix()
        self.together = (seen.T @ seen).toarray()

    def score(self, queries):
        return self.sign * (queries.history @ self.together)
"""
BENCHMARK = """
from pathlib import Path

import pytest
from shop.model import Model

from heldout import Metric
from heldout.adapters import EASE, Popularity
from heldout.qrels import leave_one_out, read_log, temporal

LOG = Path(__file__).resolve().parent.parent / "data" / "log.csv"

@pytest.fixture(scope="session")
def task():
    return leave_one_out(read_log(LOG))

def test_model(evaluate, baseline, task):
    baseline.check(evaluate(Model(), task))
"""


def clicks(users=150, seed=0):
    """Each user keeps to one of six tastes."""
    random = np.random.default_rng(seed)
    rows = [
        (f"secret-{user}", f"i{user % 6 * 10 + item}", 1_700_000_000 + random.integers(10**7))
        for user in range(users)
        for item in random.choice(10, 6, replace=False)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


class Project:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        inherited = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "GIT_"))}
        self.env |= {"PYTHONPATH": os.pathsep.join([str(path / "src"), *inherited])}
        self.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "heldout.plugin"}
        self.env |= {"PYTHONDONTWRITEBYTECODE": "1", "COLUMNS": "200"}
        self.env |= {f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")}
        self.env |= {f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")}

    @classmethod
    def shop(cls, path, benchmark=BENCHMARK):
        project = cls(path)
        project.git("init", "-q", "-b", "main")
        project.write(".gitignore", "data/\n.pytest_cache/\n")
        project.write("src/shop/__init__.py", "")
        project.write("src/shop/model.py", MODEL.format(sign=1))
        project.write("benchmarks/test_shop.py", benchmark)
        project.write("pytest.ini", "[pytest]\n")
        project.write("data/log.csv", clicks().to_csv(index=False))
        project.commit()
        return project

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(dedent(text))

    def edit(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def break_model(self):
        self.write("src/shop/model.py", MODEL.format(sign=-1))

    def git(self, *arguments):
        done = self.run("git", *arguments)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "-qm", "Change", "--allow-empty")

    def run(self, *command, **options):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, **{"cwd": self.path, "env": self.env} | output | options)

    def pytest(self, *options):
        return self.run(sys.executable, "-P", "-m", "pytest", "benchmarks/", "-q", *options)

    def shell(self, script, **settings):
        path = os.pathsep.join([str(Path(sys.executable).parent), self.env["PATH"]])
        return self.run(
            "bash", "-eo", "pipefail", "-c", script, env=self.env | {"PATH": path} | settings
        )

    def results(self):
        return json.loads((self.path / "reports" / "results.json").read_text())

    def statuses(self):
        return {r["system"]: r["gate"]["status"] for r in self.results()["results"] if r["gate"]}

    def state(self):
        """All that a run must leave as it was."""
        skipped = {"reports", ".pytest_cache"}
        files = (p for p in self.path.rglob("*") if p.is_file() and not skipped & set(p.parts))
        return {path: path.read_bytes() for path in files}
