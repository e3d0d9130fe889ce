"""The default metrics over the whole catalogue, beside one ranking pass of implicit."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from harness import Row, best_of, main, parts
from threadpoolctl import threadpool_limits
from trained import MODELS, embeddings, factors, task_on, with_implicit

from heldout import Corpus, Task, evaluate
from heldout.helpers.arrays import binary_matrix, spans
from heldout.metrics import DEFAULT_METRICS
from heldout.parallel import cores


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


def beside_implicit(work, task, users, items, metrics, target):
    from implicit.evaluation import ranking_metrics_at_k

    ranker = embeddings(task, users, items)
    seconds, result = best_of(lambda: evaluate(ranker, task, metrics), 5)
    peak = traced_peak(lambda: evaluate(ranker, task, metrics))
    train = task.queries.history
    test = binary_matrix(*task.judged[:2], train.shape)
    peer_seconds, theirs = with_implicit(
        users,
        items,
        lambda model: ranking_metrics_at_k(model, train, test, 100, False, num_threads=0),
    )
    # With one held-out item, implicit's precision is recall. It breaks ties, and heldout does not.
    low, high = result.tie_ranges.get("recall@100", [result["recall@100"]] * 2)
    assert low - 1e-4 < theirs["precision"] < high + 1e-4, (low, high, theirs)
    work = f"{work}, {len(users):,} x {len(items):,} x {users.shape[1]}"
    return Row(work, "implicit", peer_seconds, seconds, target, f"Allocates {peak / 1e6:.0f} MB.")


def trained(log, label):
    for model in MODELS:
        task, (users, items) = task_on(log), factors(log, model)
        row = beside_implicit(f"Default metrics, {model} on {label}", task, users, items, None, 15)
        yield row
        product_seconds, _ = best_of(partial(bare_product, users, items))
        yield Row(row.work, "the bare product", product_seconds, row.seconds, 2)


def uncut(n_users=33_000, n_items=31_000, dimensions=48, seen=50):
    """Random vectors, and held-out items that lean towards their users' vectors."""
    random = np.random.default_rng(0)
    items, users = (random.standard_normal((n, dimensions), np.float32) for n in (n_items, n_users))
    held = random.integers(n_items, size=n_users)
    users += np.float32(0.4) * items[held]
    user = np.repeat(np.arange(n_users), seen)
    item = (held[user] + random.integers(1, n_items, len(user))) % n_items
    corpus = Corpus(range(n_items), pd.DataFrame({"user_id": user, "item_id": item}))
    qrels = pd.DataFrame({"query_id": range(n_users), "item_id": held})
    task = Task(corpus, pd.DataFrame({"user": range(n_users)}), qrels)
    work = "The same and uncut `mrr`, random vectors"
    yield beside_implicit(work, task, users, items, [*DEFAULT_METRICS, "mrr"], 3)


def measure():
    yield from parts(
        games=partial(trained, "Video", "Amazon Video Games"),
        sports=partial(trained, "Sports_and_Outdoors", "Amazon Sports"),
        uncut=uncut,
    )


if __name__ == "__main__":
    main(measure)
