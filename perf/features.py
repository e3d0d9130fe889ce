"""Each stock ranker and feature on a tenth of a real shop's customers, and on all of them.

There is no peer. The table shows what grows faster than its input, and `--profile NAME` where.
"""

import cProfile
import os
import pstats
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from harness import best_of

from heldout import Metric, compare, evaluate, load_results, qrels, report
from heldout import adapters as stock
from heldout.results.baselines import Baseline
from heldout.results.gate import Rules, against_baseline
from heldout.tuning import Tuned


def orders(every):
    rows = pd.read_csv(Path(os.environ["HELDOUT_DATA"], "online-retail", "retail.csv.gz"))
    rows = rows[(rows["CustomerID"] % every == 0) & (rows["Quantity"] > 0)]
    items = rows.drop_duplicates("StockCode").set_axis(rows["StockCode"].unique())
    items = items["Description"].str.split().rename("features").rename_axis("item_id")
    return rows.astype({"CustomerID": int}), items.reset_index()


def works(rows, items, folder):
    log = qrels.read_log(rows, items)
    task, weeks = qrels.temporal(log, repeats=True), qrels.rolling(log, repeats=True)
    recent, again = stock.Popularity(days=14), stock.BuyAgain()
    rankers = [stock.Random(), stock.Features(), recent, again, stock.Fallback(again, recent)]
    rankers += [stock.EASE(), stock.ItemKNN(), stock.PureSVD(), stock.ALS(), stock.BPR()]
    rankers += [stock.Fuse(again, recent), stock.Rerank(recent, again)]
    rankers += [Tuned(stock.Popularity, {"days": [7, 28]})]
    hits = Metric("hits@10", lambda top, task: top.groupby("query_id")["grade"].sum())
    results = [evaluate(ranker, week) for ranker in rankers[2:5] for week in weeks]
    stored = Baseline.of(results[0])
    return {
        "read_log": partial(qrels.read_log, rows, items),
        **{
            s.__name__: partial(s, log)
            for s in (qrels.temporal, qrels.rolling, qrels.leave_one_out)
        },
        "next_item": partial(qrels.next_item, log, session="InvoiceNo", same_time="keep"),
        "next_basket": partial(qrels.next_basket, log, basket="InvoiceNo"),
        "sequences": lambda: task.replace().queries.sequences(50),
        **{str(ranker): partial(evaluate, ranker, task) for ranker in rankers},
        "a user's metric": partial(evaluate, recent, task, [hits]),
        "auc": partial(evaluate, recent, task, ["auc"]),
        "compare": lambda: repr(compare(results)),
        "gate": partial(against_baseline, results[4], stored, Rules(significant=True)),
        "report": partial(report, results, folder),
        "load_results": partial(load_results, folder),
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        whole = works(*orders(1), folder)
        if "--profile" in sys.argv:
            with cProfile.Profile() as profile:
                whole[sys.argv[-1]]()
            pstats.Stats(profile).sort_stats("cumulative").print_stats(30)
            return
        print("| Work | A tenth | All |\n|---|---|---|")
        for name, work in works(*orders(10), folder).items():
            small, large = (
                best_of(each, 1, warm=n == 0)[0] for n, each in enumerate((work, whole[name]))
            )
            print(f"| {name} | {small:.2f} s | {large:.2f} s |", flush=True)


if __name__ == "__main__":
    main()
