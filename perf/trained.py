"""Tasks from logs, and factors trained on them once and kept."""

from functools import cache

import numpy as np
import pandas as pd
from harness import SCRATCH, Skipped, best_of
from threadpoolctl import threadpool_limits

from heldout import Corpus, Task
from heldout.adapters import ALS, BPR, Embeddings
from heldout.parallel import cores

#: implicit's BPR adds a column for the items' biases, so both have 64 dimensions.
MODELS = {"ALS": lambda: ALS(64), "BPR": lambda: BPR(63)}
REPOSITORIES = {"Video": "kang205/SASRec", "Sports_and_Outdoors": "RUCAIBox/CIKM2020-S3Rec"}


def amazon(name):
    """Amazon reviews (McAuley et al.). A line is a user and one or more items, oldest first."""
    path = SCRATCH / "logs" / f"{name}.txt"
    if not path.exists():
        raise Skipped(f"Copy data/{name}.txt from github.com/{REPOSITORIES[name]} to {path}.")
    lines = (map(int, line.split()) for line in path.read_text().splitlines())
    rows = [(user, item) for user, *items in lines for item in items]
    return pd.DataFrame(rows, columns=["user_id", "item_id"])


def generated(n_users=50_000, n_items=20_000, n_rows=1_200_000, tastes=40):
    """A log with heavy users, popular items, and a taste that decides half of a user's rows."""
    random = np.random.default_rng(0)
    activity = random.lognormal(0, 0.8, n_users)
    user = random.choice(n_users, 2 * n_rows, p=activity / activity.sum())
    popularity = 1 / (np.arange(n_items) + 10) ** 0.9
    item = random.choice(n_items, len(user), p=popularity / popularity.sum())
    item = np.where(random.random(len(user)) < 0.5, item - item % tastes + user % tastes, item)
    rows = pd.DataFrame({"user_id": user, "item_id": random.permutation(n_items)[item]})
    return rows.drop_duplicates()[:n_rows]


@cache
def task_on(log):
    """Each user's last item is held out, if they have another."""
    rows = (generated() if log == "generated" else amazon(log)).drop_duplicates()
    held = ~rows["user_id"].duplicated(keep="last") & rows["user_id"].duplicated()
    qrels = rows[held].rename(columns={"user_id": "query_id"})
    users = pd.DataFrame({"user": qrels["query_id"].to_numpy()}, qrels["query_id"].to_numpy())
    return Task(Corpus(np.unique(rows["item_id"]), rows[~held]), users, qrels)


def factors(log, model):
    """The queries' vectors and the items', in the task's order."""
    path = SCRATCH / f"factors-{log}-{model}.npz"
    if not path.exists():
        task, ranker = task_on(log), MODELS[model]()
        ranker.fit(task.corpus)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, ranker.query_vectors(task.queries), ranker.item_vectors(task.corpus))
    with np.load(path) as stored:
        return tuple(stored.values())


def embeddings(task, users, items):
    return Embeddings(pd.DataFrame(users, task.queries.ids), pd.DataFrame(items, task.corpus.ids))


def with_implicit(users, items, work):
    """The seconds and result of `work(model)`, with implicit's better BLAS setting."""
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(factors=users.shape[1])
    model.user_factors, model.item_factors = users, items
    model.recommend(np.arange(100), None, filter_already_liked_items=False)  # to warm it
    runs = []
    for threads in {1, cores()}:
        with threadpool_limits(threads, "blas"):
            runs.append(best_of(lambda: work(model), 1, warm=False))
    return min(runs, key=lambda run: run[0])
