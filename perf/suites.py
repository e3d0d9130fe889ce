"""Reports, gates and comparisons through pytest, Python and the command line, at two sizes.

The input is a tenth of a real shop's customers, and then all of them: rolling weeks, a slice for
each country, and rankers so cheap that the time is heldout's own. There is no peer.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from harness import best_of, run_process

from heldout import compare, evaluate, load_results, report
from heldout.adapters import Random
from heldout.results.baselines import Baseline
from heldout.results.gate import Rules, against_baseline, against_result
from heldout.results.seeds import mean_of_seeds

SUITE = """
import pandas as pd
import pytest
from heldout.adapters import BuyAgain, Fallback, Popularity, Random
from heldout.qrels import read_log, rolling

RANKERS = [Popularity(), Popularity(days=14), BuyAgain(), Fallback(BuyAgain(), Popularity(days=14))]

def make_weeks(rows):
    weeks = rolling(read_log(rows, name="shop"), "7D", 4, repeats=True)
    country = rows.groupby(rows["CustomerID"].astype(str))["Country"].first()
    slices = [week.queries.ids.groupby(country[week.queries.ids]) for week in weeks]
    return [week.replace(slices=week.slices | own) for week, own in zip(weeks, slices)]

@pytest.fixture(scope="module")
def weeks():
    return make_weeks(pd.read_parquet("orders.parquet"))

@pytest.mark.parametrize("ranker", RANKERS, ids=str)
def test_baselines(evaluate, baseline, weeks, ranker):
    for week in weeks:
        baseline.check(evaluate(ranker, week), slices=["repeat", "United Kingdom"])

def test_seeds(evaluate, baseline, weeks):
    baseline.check([evaluate(Random(seed), weeks[-1]) for seed in range(3)])

def test_against(evaluate, baseline, weeks):
    for week in weeks:
        old, new = (evaluate(Popularity(days=days), week) for days in (180, 7))
        baseline.check(new, against=old, significant=True)
"""


def orders(every):
    rows = pd.read_csv(Path(os.environ["HELDOUT_DATA"], "online-retail", "retail.csv.gz"))
    return rows[(rows["CustomerID"] % every == 0) & (rows["Quantity"] > 0)].astype(
        {"CustomerID": int}
    )


def process(folder, *words):
    command = [sys.executable, "-m", *words]
    return run_process(command, cwd=folder, stderr=subprocess.DEVNULL)[0]


def timings(rows, folder):
    """Pairs of a work and its seconds."""
    rows.to_parquet(folder / "orders.parquet")
    (folder / "test_shop.py").write_text(SUITE)
    for words in ("pytest --heldout-update", "pytest", "heldout report", "heldout publish"):
        yield f"`{words}`", process(folder, *words.split())
    yield "`heldout report --format csv`", process(folder, "heldout", "report", "--format", "csv")

    exec(SUITE, suite := {})
    weeks = suite["make_weeks"](rows)
    seconds, results = best_of(
        lambda: [evaluate(ranker, week) for week in weeks for ranker in suite["RANKERS"]], 1, False
    )
    yield f"{len(results)} evaluations", seconds
    yield "of which fitting and ranking", sum(sum(r.timings.values()) for r in results)
    old, new, rules = results[-1], results[-3], Rules(slices=["repeat"], significant=True)
    seeds = [evaluate(Random(seed), weeks[-1]) for seed in range(5)]
    works = {
        "`report` of them": partial(report, results, folder / "out"),
        "`load_results`": partial(load_results, folder / "out"),
        "`compare`": lambda: repr(compare(results)),
        "A baseline, made and checked": lambda: against_baseline(new, Baseline.of(old), rules),
        "A check against a result": partial(against_result, new, old, rules, old.system),
        "A mean of 5 seeds": partial(mean_of_seeds, seeds),
    }
    for name, work in works.items():
        yield name, best_of(work, 1, warm=False)[0]


def main():
    # Other plugins would add their own start-up.
    os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="-p heldout")
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, name) for name in ("tenth", "all", "starter")]
        for folder in folders:
            folder.mkdir()
        print("| Work | A tenth | All |\n|---|---|---|")
        both = zip(timings(orders(10), folders[0]), timings(orders(1), folders[1]), strict=True)
        for (name, small), (_, large) in both:
            print(f"| {name} | {small:.2f} s | {large:.2f} s |", flush=True)
        process(folders[2], "heldout", "init")
        print(f"\nThe starter's suite: {process(folders[2], 'pytest', 'benchmarks'):.2f} s")


if __name__ == "__main__":
    main()
