"""Marked secrets, ids and texts are found only where docs/reports.md allows them."""

import base64
import bz2
import re
import zlib
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from projects import Project, clicks

from heldout import Scorer, evaluate, load_results, report
from heldout.cli import main
from heldout.qrels import read_log
from heldout.ratings import RatingTask
from heldout.results import baselines

SUITE = """
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import heldout
from heldout import Corpus, DataUnavailable, Scorer, Task
from heldout.adapters import BM25, Dense, Fuse, Popularity
from heldout.tuning import Tuned

KEY = os.environ["KEY"]
USERS = [f"USERID{n}" for n in range(30)]

@dataclass
class Login:
    pwd: str
    who: str
    retries: int = 1

class Service(Scorer):
    def __init__(self, key=None, depth=1, *rest, fallback=KEY, **options):
        pass

    def score(self, queries):
        sign = 1 if os.environ.get("BROKEN") else -1
        return np.tile(sign * np.arange(20.0), (len(queries), 1))

class Faulty(Service):
    def score(self, queries):
        return super().score(queries) * np.nan

class Crashing(Service):
    def score(self, queries):
        return {}[queries.users[0]]

class Telling(Service):
    def score(self, queries):
        raise ValueError(f"No vector for {queries.users[0]}.")

class Indexing(Service):
    def score(self, queries):
        return pd.Series([1], ["a"])[queries.users[0]]

@dataclass
class Fields(Service):
    key: str

def embed(texts, token_of_ours):
    return [[len(text), 1] for text in texts]

@pytest.fixture(scope="session")
def task():
    items = {f"i{n}": f"TEXT title {n}" for n in range(20)}
    rows = pd.DataFrame([(u, f"i{10 + (n + k) % 9}") for n, u in enumerate(USERS)
                         for k in range(3)], columns=["user_id", "item_id"])
    queries = pd.DataFrame({"user": USERS, "text": "TEXT query"}, USERS)
    qrels = {user: [f"i{n % 5}"] for n, user in enumerate(USERS)}
    return Task(Corpus(items, rows), queries, qrels, name="shop")

NESTED = {"jwt": KEY, KEY: 3, "more": [KEY, (KEY.encode(),)], "login": Login(KEY, KEY, 2)}
RANKERS = [
    Service(KEY),
    Service(accessToken=KEY, connection_string=f"pg://me:{KEY}@db", name="named"),
    Service(NESTED, 2, KEY, Path(KEY), Login(KEY, KEY), weights={USERS[0]: 0.5}),
    Fuse(Service(key=KEY), Popularity()),
    Dense(partial(embed, token_of_ours=KEY)),
    Tuned(Service, {"key": [KEY], "depth": [1, 2]}),
]

@pytest.mark.parametrize("ranker", RANKERS, ids=str)
def test_gated(evaluate, baseline, task, ranker):
    baseline.check(evaluate(ranker, task))

@pytest.mark.parametrize("ranker", [Faulty(KEY), Crashing(KEY), Telling(), Indexing()], ids=str)
def test_errors(evaluate, task, ranker):
    evaluate(ranker, task)

def test_called_directly(task):
    heldout.evaluate(Indexing(), task)

def test_a_dataclass(evaluate):
    raise RuntimeError([Fields(KEY)])

@pytest.mark.parametrize("ids", [USERS[:1] * 2, [USERS[0] + "x"]], ids=["twice", "foreign"])
def test_other_ids(evaluate, task, ids):
    vectors = pd.DataFrame(1.0, ids, [0]), pd.DataFrame(1.0, task.corpus.ids, [0])
    evaluate(heldout.adapters.Embeddings(*vectors), task)

def test_a_leaking_task(evaluate, task):
    task.replace(qrels={USERS[0]: ["i10"]})

@pytest.mark.parametrize("query", ["OWNWORDS of a query"])
def test_by_query(evaluate, query):
    raise RuntimeError(query)

def test_skipped(evaluate):
    pytest.skip("TEXT of a skip")

def test_without_the_fixtures(task):
    heldout.report([heldout.evaluate(ranker, task) for ranker in RANKERS], "notebook")
"""


def everything_in(*paths):
    """Names and contents, and whatever is packed in them."""
    files = [file for path in paths for file in (path.rglob("*") if path.is_dir() else [path])]
    assert files
    content = b""
    for file in (file for file in files if file.is_file()):
        own = bz2.decompress(file.read_bytes()) if file.suffix == ".bz2" else file.read_bytes()
        content += f"{file.parent.name}/{file.name}".encode() + own
        for packed in re.findall(rb"eA[A-Za-z0-9+/=]{10,}", own):
            with suppress(ValueError, zlib.error):
                content += zlib.decompress(base64.b64decode(packed))
    return content.decode(errors="replace")


def marks_in(text):
    return {mark for mark in ("SECRET", "USERID", "TEXT", "OWNWORDS") if mark in text}


def test_marks_reach_only_the_local_report(tmp_path, monkeypatch):
    project = Project.shop(tmp_path / "shop", SUITE)
    project.env["KEY"] = "SECRET-one"
    first = project.pytest("--heldout-update", "--junitxml=../junit.xml")
    assert "Wrote 6 baselines" in first.stdout, first.stdout
    project.env |= {"KEY": "SECRET-rotated", "BROKEN": "1"}
    second = project.pytest("--tb=long")
    assert set(project.statuses().values()) == {"regressed", "passed"}
    # pytest shows the test's own source, parameters and errors. The rest is heldout's to hide.
    logs = first.stdout + second.stdout + (tmp_path / "junit.xml").read_text()
    assert not re.search(r"SECRET|USERID\d", logs)

    monkeypatch.chdir(project.path)
    for out in ("summary.md", "scores.csv", "tables.tex"):
        assert main(["report", "--out", f"shared/{out}"]) == 0
    assert main(["report", "--without-examples", "--out", "shared/copy"]) == 0
    assert main(["publish", "--site", "shared/site"]) == 0
    assert main(["publish", "--site", "with-examples", "--with-examples"]) == 0
    for folder in ("reports", "notebook", "with-examples"):
        assert marks_in(everything_in(project.path / folder)) == {"TEXT"}
    for folder in ("shared", "benchmarks/baselines"):
        assert marks_in(everything_in(project.path / folder)) == set()
    untracked = project.git("status", "--porcelain", "--untracked-files=all")
    assert not re.search(r"\?\? (reports|notebook)/", untracked)

    shown = project.pytest("-o", "heldout_show_ids=true")
    assert re.search(r"Worst queries by \S+ USERID\d", shown.stdout)
    assert re.search(r"'USERID\d+' a NaN score", shown.stdout)


class Constant(Scorer):
    def fit(self, corpus):
        self.width = len(corpus)

    def score(self, queries):
        return np.ones((len(queries), self.width))


@pytest.mark.parametrize("users", [2, 150])
def test_no_rating_can_be_read_from_a_baseline_or_a_shared_copy(tmp_path, users):
    rows = clicks(users)
    rows["rating"] = np.random.default_rng(0).integers(1, 6, len(rows))
    rows.loc[rows.groupby("user_id").head(3).index, "rating"] = 1
    result = evaluate(Constant(), RatingTask(read_log(rows), k=3))
    baselines.write(tmp_path / "b.json", baselines.Baseline.of(result))
    assert len(bz2.decompress((tmp_path / "b.f32.bz2").read_bytes())) <= 8 * max(len(rows) // 30, 1)
    report(result, tmp_path / "local")
    main(["report", str(tmp_path / "local"), "--without-examples", "--out", str(tmp_path / "out")])
    [shared] = load_results(tmp_path / "out")
    assert pd.Series(shared.values("mae")).value_counts().min() >= min(30, len(rows))
    for metric in ("rmse", "mae"):
        assert shared.metric(metric).mean(shared.values(metric)) == pytest.approx(result[metric])
