"""The gate on a real shop's log as it grows, and the commands that the manual gives for it."""

import re
from pathlib import Path

import pandas as pd
import pytest
from projects import Project, clicks

SHOP = """
from pathlib import Path

from shop.model import Model

from heldout.qrels import read_log, temporal

def test_model(evaluate, baseline):
    log = read_log(Path(__file__).parent.parent / "data" / "log.csv")
    baseline.check(evaluate(Model(), temporal(log, repeats=True)))
"""


@pytest.fixture(scope="module")
def orders(data_folder):
    rows = pd.read_csv(data_folder("online-retail") / "retail.csv.gz", dtype=str)
    rows = rows[rows["CustomerID"].notna() & (rows["Quantity"].astype(int) > 0)]
    names = {"CustomerID": "user_id", "StockCode": "item_id", "InvoiceDate": "timestamp"}
    return rows[list(names)].rename(columns=names)


@pytest.mark.parametrize(
    ("first", "days"), [("2011-02-01", 2), pytest.param("2011-10-03", 14, marks=pytest.mark.full)]
)
def test_a_log_that_grows_each_day(tmp_path, orders, first, days):
    project = Project.shop(tmp_path / "shop", SHOP)
    first, *later = pd.date_range(first, periods=days + 1).strftime("%Y-%m-%d 23:59")
    project.write("data/log.csv", orders[orders["timestamp"] <= first].to_csv(index=False))
    assert project.pytest("--heldout-update").returncode == 0
    for day in later:
        project.commit()
        project.write("data/log.csv", orders[orders["timestamp"] <= day].to_csv(index=False))
        run = project.pytest("--heldout-against=main")
        assert project.statuses() == {"Model": "passed"}, run.stdout
        if day == later[days // 2]:
            project.break_model()
            project.pytest("--heldout-against=main")
            assert project.statuses() == {"Model": "regressed"}
            refused = project.pytest("--heldout-update")
            assert (refused.returncode, project.git("diff", "--", "benchmarks")) == (1, "")
            assert re.search(r"training rows [\d,]+ -> [\d,]+", refused.stdout)
            assert re.search(
                r"ndcg@10 fell from \S+ \(95% interval .* beyond noise", refused.stdout
            )
            project.git("restore", "src")
        run = project.pytest("--heldout-update")
        assert project.statuses() == {"Model": "updated"}, run.stdout


def test_the_manuals_commands(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "gates.md").read_text()
    against, committed, changed, accepted = re.findall(r"```sh\n(.*?)```", page, re.S)
    production = re.search(r"```python\n(def test_candidate.*?)```", page, re.S)[1]
    project = Project.shop(tmp_path / "shop")
    for script in (against, committed):
        assert (run := project.shell(script)).returncode == 0, run.stdout

    project.write("data/log.csv", clicks(160).to_csv(index=False))
    project.break_model()
    refused = project.shell(changed)
    assert (refused.returncode, "queries 150 -> 160" in refused.stdout) == (1, True)
    assert "--heldout-update --heldout-accept-falls" in refused.stdout
    assert project.shell(accepted).returncode == 0
    [check, *_] = project.results()["results"][0]["gate"]["checks"]
    assert (project.statuses(), check["real"]) == ({"Model": "updated"}, True)

    project.edit("benchmarks/test_shop.py", "def test_model", production + "def unused")
    before = project.state()
    run = project.pytest()
    assert project.statuses() == {"candidate": "regressed"}
    assert "against production" in run.stdout
    assert project.state() == before
