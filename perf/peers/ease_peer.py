"""`python ease_peer.py PEER FOLDER`: time a peer's EASE, from a table to each user's top 100."""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

L2, K = 500, 100


def rectools(rows, users):
    from rectools.dataset import Dataset
    from rectools.models import EASEModel

    data = Dataset.construct(rows.assign(weight=1.0, datetime=pd.Timestamp(0)))
    model = EASEModel(regularization=L2).fit(data)
    # RecTools scores with the transpose of the paper's weights, which ranks differently.
    model.weight = np.ascontiguousarray(model.weight.T)
    found = model.recommend(users, data, K, filter_viewed=True)
    lists = found.groupby("user_id")["item_id"].agg(list)
    return [lists[user] for user in users]


def cornac(rows, users):
    from cornac.data import Dataset
    from cornac.models import EASE

    data = Dataset.from_uir(list(rows.assign(rating=1.0).itertuples(index=False, name=None)))
    model = EASE(lamb=L2, posB=False, verbose=False).fit(data)
    ids, lists = np.array(data.item_ids), []
    for user in map(data.uid_map.get, users):
        # Its own `recommend` filters in Python, which is slower than this.
        scores = model.score(user).ravel()
        scores[data.csr_matrix[user].indices] = -np.inf
        top = np.argpartition(-scores, K)[:K]
        lists.append(ids[top[np.argsort(-scores[top])]])
    return lists


def lenskit(rows, users):
    from lenskit import batch, topn_pipeline
    from lenskit.data import from_interactions_df
    from lenskit.knn.ease import EASEScorer

    pipeline = topn_pipeline(EASEScorer(regularization=L2))
    pipeline.train(from_interactions_df(rows))
    found = batch.recommend(pipeline, list(users), K, n_jobs=1)
    return [found.lookup(user).ids() for user in users]


if __name__ == "__main__":
    peer, folder = globals()[sys.argv[1]], Path(sys.argv[2])
    given = np.load(folder / "input.npz")
    rows = pd.DataFrame(given["rows"], columns=["user_id", "item_id"])
    few = np.arange(300)
    peer(pd.DataFrame({"user_id": few // 3, "item_id": few}), few[:5])
    started = time.perf_counter()
    lists = peer(rows, given["users"])
    np.savez(folder / "output.npz", seconds=time.perf_counter() - started, lists=np.array(lists))
