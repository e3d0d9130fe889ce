"""Metrics at 10 and 100 for 40,000 users x 27,000 items x 64 dimensions, beside implicit."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from harness import Row, best_of, main
from threadpoolctl import threadpool_limits

from heldout import Corpus, Task, evaluate
from heldout.adapters import Embeddings
from heldout.helpers.arrays import binary_matrix, spans
from heldout.parallel import cores

METRICS = [f"{name}@{k}" for name in ("recall", "ndcg", "map") for k in (10, 100)]


def generated(n_users, n_items, dimensions=64, seen=100):
    """Vectors, and a task whose held-out items lean towards their users' vectors."""
    random = np.random.default_rng(0)
    items = random.standard_normal((n_items, dimensions), np.float32)
    held = random.integers(n_items, size=n_users)
    users = (
        random.standard_normal((n_users, dimensions), np.float32) + np.float32(0.4) * items[held]
    )
    user = np.repeat(np.arange(n_users), seen)
    item = (held[user] + random.integers(1, n_items, len(user))) % n_items
    corpus = Corpus(range(n_items), pd.DataFrame({"user_id": user, "item_id": item}))
    qrels = pd.DataFrame({"query_id": range(n_users), "item_id": held})
    return users, items, held, Task(corpus, pd.DataFrame({"user": range(n_users)}), qrels)


def bare_product(queries, items, height=256, width=1 << 12):
    """Every score and nothing else, in the fastest blocks that we found."""

    def multiply(rows):
        buffer = np.empty((rows.stop - rows.start) * width, np.float32)
        for columns in spans(len(items), width):
            shape = rows.stop - rows.start, columns.stop - columns.start
            out = buffer[: shape[0] * shape[1]].reshape(shape)
            np.matmul(queries[rows], items[columns].T, out=out)

    with threadpool_limits(1), ThreadPoolExecutor(cores()) as pool:
        list(pool.map(multiply, spans(len(queries), height)))


def traced_peak(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure():
    from implicit.cpu.als import AlternatingLeastSquares
    from implicit.evaluation import ranking_metrics_at_k

    users, items, held, task = generated(40_000, 27_000)
    ranker = Embeddings(pd.DataFrame(users), pd.DataFrame(items))
    seconds, result = best_of(lambda: evaluate(ranker, task, METRICS), 5)
    peak = traced_peak(lambda: evaluate(ranker, task, METRICS))

    train = task.corpus.matrix()
    test = binary_matrix(np.arange(len(held)), held, train.shape)

    def with_implicit(blas_threads, *cutoffs):
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(factors=64)
        model.user_factors, model.item_factors = users, items
        with threadpool_limits(blas_threads, "blas"):
            return {
                k: ranking_metrics_at_k(model, train, test, k, show_progress=False, num_threads=0)
                for k in cutoffs
            }

    # implicit gets its better BLAS setting. It ranks once for each cutoff.
    threads = min((1, cores()), key=lambda n: best_of(lambda: with_implicit(n, 10), 1, False)[0])
    peer_seconds, theirs = best_of(lambda: with_implicit(threads, 10, 100), 2, warm=False)
    for k, figures in theirs.items():
        for ours, name in (("recall", "precision"), ("ndcg", "ndcg"), ("map", "map")):
            assert abs(result[f"{ours}@{k}"] - figures[name]) < 1e-4, (ours, k)

    work = "Full-catalogue metrics at 10 and 100, 40,000 x 27,000 x 64"
    yield Row(work, "implicit", peer_seconds, seconds, 3, f"Allocates {peak / 1e6:.0f} MB.")
    product_seconds, _ = best_of(lambda: bare_product(users, items), 5)
    yield Row(work, "the bare product", product_seconds, seconds, 1 / 1.5)


if __name__ == "__main__":
    main(measure)
