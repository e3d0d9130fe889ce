"""The manual's examples run as they are written, on small files with the names that they use."""

import ast
import re
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from projects import Project, clicks

from heldout.adapters import EASE, Popularity
from heldout.errors import MissingExtra
from heldout.qrels import read_log, temporal

ROOT = Path(__file__).parents[2]
# How many of each page's examples run, from the top. The rest need a model or a download.
RUN = {
    "adapters": 3,
    "api": 1,
    "chunking": 1,
    "files": 2,
    "impressions": 1,
    "logs": 3,
    "metrics": 1,
    "pairs": 1,
    "recommenders": 2,
    "reports": 1,
    "scale": 1,
    "statistics": 2,
}


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)


@pytest.fixture
def given(tmp_path, monkeypatch):
    """The files and the variables that the pages take for granted."""
    monkeypatch.chdir(tmp_path)
    rows = clicks()
    items = pd.DataFrame({"item_id": rows["item_id"].unique(), "title": "A thing"})
    tables = {
        "clicks.csv": rows,
        "last_month.csv": rows,
        "ratings.csv": rows.assign(rating=5),
        "events.csv": rows.assign(event_type="purchase"),
        "orders.csv": rows.assign(order_id=rows.index),
        "shown.csv": items[["item_id"]].assign(request_id=items.index // 4, click=items.index % 2),
        "products.csv": items,
    }
    for name, table in tables.items():
        table.to_csv(name, index=False)
    task = temporal(read_log(rows))
    for name in ("qrels.txt", "bm25.trec", "dense.trec.gz"):
        columns = {"item_id": task.qrels["item_id"], "grade": 1}
        if name != "qrels.txt":
            columns |= {"score": 0.5, "tag": "run"}
        table = pd.DataFrame({"query_id": task.qrels["query_id"], "round": 0, **columns})
        table.to_csv(name, sep=" ", header=False, index=False)
    items.rename(columns={"item_id": "_id"}).to_json("corpus.jsonl", orient="records", lines=True)
    Path("topics.txt").write_text("".join(f"{query}\tthing\n" for query in task.queries.ids))
    shutil.copytree(ROOT / "src" / "heldout" / "task", "src")
    random, systems = np.random.default_rng(0), [Popularity(), EASE()]
    return {
        "task": task,
        "tasks": [task],
        "prices": dict.fromkeys(task.corpus.ids, 2.0),
        "ranker": EASE(),
        "rankers": systems,
        "systems": systems,
        "user_vectors": pd.DataFrame(random.random((len(task.queries), 4)), task.queries.ids),
        "item_vectors": pd.DataFrame(random.random((len(task.corpus), 4)), task.corpus.ids),
    }


@pytest.mark.parametrize("name", RUN)
def test_a_pages_examples_run(given, name):
    found = examples(ROOT / "docs" / f"{name}.md")
    assert len(found) >= RUN[name]
    for example in found[: RUN[name]]:
        exec(example, given)


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/*.md")), ids=lambda page: page.name)
def test_every_example_parses_and_imports_names_that_exist(page):
    for node in (node for example in examples(page) for node in ast.parse(example).body):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("heldout"):
            with suppress(MissingExtra):  # The lowest environment has no torch.
                exec(ast.unparse(node), {})


def test_the_readmes_example_passes(tmp_path):
    project = Project(tmp_path)
    project.write("benchmarks/test_clicks.py", examples(ROOT / "README.md")[0])
    project.write("clicks.csv", clicks().to_csv(index=False))
    assert project.pytest().returncode == 0
    assert project.statuses() == {"CoViews": "passed"}
