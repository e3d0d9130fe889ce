"""Each stock ranker and feature on a tenth of a real input, and on all of it.

    python perf/features.py search               # one of shop, reviews, neural and search
    python perf/features.py search --only BM25   # the rows whose names hold this
    python perf/features.py search --only BM25 --profile

There is no peer. The table shows what grows faster than its input, and the profile where.
"""

import cProfile
import os
import pstats
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import SCRATCH, best_of, parts
from sklearn.feature_extraction.text import HashingVectorizer
from trained import amazon

from heldout import Metric, Task, compare, evaluate, load_results, qrels, report, top_results
from heldout import adapters as stock
from heldout.results.baselines import Baseline
from heldout.results.gate import Rules, against_baseline
from heldout.tuning import Tuned


def evaluations(task, *rankers, metrics=()):
    return {str(ranker): partial(evaluate, ranker, task, *metrics) for ranker in rankers}


def orders(every):
    rows = pd.read_csv(Path(os.environ["HELDOUT_DATA"], "online-retail", "retail.csv.gz"))
    rows = rows[(rows["CustomerID"] % every == 0) & (rows["Quantity"] > 0)]
    items = rows.drop_duplicates("StockCode").set_axis(rows["StockCode"].unique())
    items = items["Description"].str.split().rename("features").rename_axis("item_id")
    return rows.astype({"CustomerID": int}), items.reset_index()


def shop(every, folder):
    """Online Retail: 4,300 customers and 3,700 items."""
    rows, items = orders(every)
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
        **evaluations(task, *rankers),
        "a user's metric": partial(evaluate, recent, task, [hits]),
        "auc": partial(evaluate, recent, task, ["auc"]),
        "compare": lambda: repr(compare(results)),
        "gate": partial(against_baseline, results[4], stored, Rules(significant=True)),
        "report": partial(report, results, folder),
        "load_results": partial(load_results, folder),
    }


def reviews_task(every):
    """Amazon Video Games: 31,000 users and 24,000 items, with made-up features and prices."""
    rows = amazon("Video").query(f"user_id % {every} == 0")
    rows["timestamp"] = np.arange(len(rows))
    items = pd.DataFrame({"item_id": rows["item_id"].unique()})
    items["features"] = [[f"a{n % 20}", f"b{n % 301}"] for n in items["item_id"]]
    items["price"] = items["item_id"] % 97
    task = qrels.leave_one_out(qrels.read_log(rows, items))
    return task.replace(queries=task.queries.table.assign(budget=np.arange(len(task.queries)) % 97))


def reviews(every, _folder):
    task, popular, svd, knn = (
        reviews_task(every),
        stock.Popularity(),
        stock.PureSVD(),
        stock.ItemKNN(),
    )
    rankers = [stock.Random(), stock.Features(), popular, svd, knn]
    rankers += [stock.Fallback(each, popular) for each in (svd, knn)]
    rankers += [stock.Rules(each, "price <= budget") for each in (popular, svd)]
    return evaluations(task, *rankers, stock.RunFile(top_results(svd, task, 100)))


def neural(every, _folder):
    kinds = (stock.Autoencoder, stock.NextItem, stock.MultimodalTwoTower, stock.NeuralCF)
    task = qrels.leave_one_out(qrels.read_log(*orders(every)))
    return evaluations(task, *(kind(epochs=1) for kind in kinds))


def search(every, _folder):
    """SciFact's 5,183 titles as queries for its abstracts, or for their 46,000 sentences.

    The encoders hash words and are cached, so that the time is heldout's own.
    """
    papers = pd.read_json(Path(os.environ["HELDOUT_DATA"], "scifact", "corpus.jsonl"), lines=True)
    papers = papers[::every].set_index("_id")
    own = papers["text"].str.split(". ", regex=False).explode()
    answers = pd.DataFrame({"query_id": own.index, "item_id": range(len(own))})
    titles = papers["title"].to_dict()
    sentences = Task(dict(enumerate(own)), titles, answers.drop_duplicates("query_id"))
    spans = pd.DataFrame({"query_id": papers.index, "item_id": papers.index, "start": 0, "end": 80})
    abstracts = Task(papers["text"].to_dict(), titles, spans=spans)

    hashing = HashingVectorizer(n_features=1 << 15, alternate_sign=False, stop_words="english")
    table = np.random.default_rng(0).standard_normal((hashing.n_features, 384), "f4")
    cached = partial(stock.FunctionEncoder, version="1")

    def vectors(texts):
        return hashing.transform(texts) @ table

    def tokens(texts):
        return [table[row.indices, :128] for row in hashing.transform(texts)]

    bm25, dense = stock.BM25(), stock.Dense(cached(vectors), name="Dense")
    late = stock.MaxSim(cached(tokens), name="MaxSim")
    rankers = [bm25, dense, stock.Sparse(cached(hashing.transform), name="Sparse")]
    rankers += [stock.Quantized(dense, "int8"), stock.Quantized(dense, "binary")]
    rankers += [stock.Quantized(dense, "binary", rescore=40), stock.Rerank(bm25, late)]
    chunked = [stock.Chunked(each, size=400, overlap=100) for each in (bm25, dense)]
    return {
        **evaluations(sentences, *rankers),
        **evaluations(abstracts, *chunked, metrics=[["ndcg@10", "span_recall@5"]]),
        **evaluations(abstracts, stock.Chroma(dense)),
    }


def timings(build):
    only = sys.argv[sys.argv.index("--only") + 1] if "--only" in sys.argv else ""
    with tempfile.TemporaryDirectory() as folder:
        tenth, whole = (build(every, folder) for every in (10, 1))
        for name in (name for name in whole if only in name):
            small = best_of(tenth[name], 1)[0]
            if build is search:
                whole[name]()  # fills the embedding cache
            started = time.process_time()
            large = best_of(whole[name], 1, warm=False)[0]
            spent = time.process_time() - started
            yield f"| {name} | {small:.2f} s | {large:.2f} s | {spent:.2f} s |"
            if "--profile" in sys.argv:
                with cProfile.Profile(time.process_time) as profile:
                    whole[name]()
                pstats.Stats(profile).sort_stats("cumulative").print_stats(30)


def main():
    os.environ["HELDOUT_CACHE"] = str(SCRATCH / "features-cache")
    print("| Work | A tenth | All | Its CPU time |\n|---|---|---|---|")
    for row in parts(**{x.__name__: partial(timings, x) for x in (shop, reviews, neural, search)}):
        print(row, flush=True)


if __name__ == "__main__":
    main()
