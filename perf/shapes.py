"""Each stage on awkward shapes of input, at one size and at ten times that size."""

import numpy as np
import pandas as pd
from harness import best_of
from scipy.sparse import random as sparse_random

from heldout import Corpus, PairScorer, Scorer, Searcher, Task, evaluate
from heldout.adapters import Embeddings, Popularity, Random

ITEMS = 20_000


def task_with(n_users, relevant=1, seen=50, n_items=ITEMS):
    random = np.random.default_rng(0)
    start = random.integers(n_items, size=(n_users, 1))
    items = (start + random.permutation(n_items)[: relevant + seen]) % n_items
    users = np.broadcast_to(np.arange(n_users)[:, None], items.shape)
    rows = {"user_id": users[:, relevant:].ravel(), "item_id": items[:, relevant:].ravel()}
    qrels = {"query_id": users[:, :relevant].ravel(), "item_id": items[:, :relevant].ravel()}
    corpus = Corpus(range(n_items), pd.DataFrame(rows))
    return Task(corpus, pd.DataFrame({"user": range(n_users)}), pd.DataFrame(qrels))


def vectors(n_users, n_items=ITEMS, distinct=None):
    random = np.random.default_rng(0)
    items = random.standard_normal((distinct or n_items, 64), np.float32)
    users = random.standard_normal((n_users, 64), np.float32)
    return Embeddings(pd.DataFrame(users), pd.DataFrame(np.resize(items, (n_items, 64))))


class Neighbours(Scorer):
    def __init__(self):
        self.similar = sparse_random(ITEMS, ITEMS, 5e-4, "csr", rng=np.random.default_rng(0))

    def score(self, queries):
        return queries.history @ self.similar


class Pairs(PairScorer):
    def score_pairs(self, queries, rows, items):
        return items * 0.5


class Lists(Searcher):
    def fit(self, corpus):
        self.ids = list(corpus.ids)

    def search(self, queries, k):
        return [self.ids[:k]] * len(queries)


def evaluation(ranker, task, metrics=None):
    return lambda: evaluate(ranker, task, metrics)


def fingerprinting(task):
    return lambda: task.replace().fingerprint


def drawing(task):
    return lambda: task.sampled(100, seed=0)


STAGES = {
    "one relevant item": lambda n: evaluation(vectors(n), task_with(n)),
    "5 relevant items": lambda n: evaluation(vectors(n), task_with(n, 5)),
    "100 relevant items": lambda n: evaluation(vectors(n), task_with(n, 100)),
    "1,000 seen items": lambda n: evaluation(vectors(n), task_with(n, seen=1000)),
    "20 distinct vectors": lambda n: evaluation(vectors(n, distinct=20), task_with(n, 5)),
    "more items": lambda n: evaluation(vectors(1000, 20 * n), task_with(1000, n_items=20 * n)),
    "top lists for all": lambda n: evaluation(vectors(n), task_with(n), "coverage@10"),
    "sampled, exact": lambda n: evaluation(vectors(n), task_with(n).sampled(100)),
    "sampled, seeded": lambda n: evaluation(vectors(n), task_with(n).sampled(100, seed=0)),
    "drawing negatives": lambda n: drawing(task_with(n)),
    "Popularity": lambda n: evaluation(Popularity(), task_with(n)),
    "Random": lambda n: evaluation(Random(), task_with(n)),
    "a sparse scorer": lambda n: evaluation(Neighbours(), task_with(n)),
    "a pair scorer": lambda n: evaluation(Pairs(), task_with(n // 10)),
    "a searcher": lambda n: evaluation(Lists(), task_with(n)),
    "fingerprinting": lambda n: fingerprinting(task_with(n, seen=500)),
}

if __name__ == "__main__":
    print(f"{'':22}{'2,000 users':>12}{'20,000':>9}{'growth':>9}")
    for name, prepare in STAGES.items():
        small, large = (best_of(prepare(n), 2, warm=False)[0] for n in (2_000, 20_000))
        print(f"{name:22}{small:11.3f}s{large:8.3f}s{large / small:8.1f}x", flush=True)
