"""EASE, fitted and evaluated, beside RecTools, Cornac and LensKit.

Each peer runs once, in an environment of its own, and is not charged for computing metrics. Name
some workloads or peers to run only those: `python perf/ease.py generated rectools`.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, best_of, main, named, peer_python

from heldout import Corpus, Task, evaluate, top_results
from heldout.adapters import EASE
from heldout.qrels import leave_one_out, movielens

PEERS = {"rectools": "0.19.0", "cornac": "3.0.1", "lenskit": "2025.8.1"}


def small():
    return leave_one_out(movielens("latest-small"), min_rating=4, min_liked=6)


def generated(n_users=6040, n_items=3706):
    """MovieLens 1M's shape: a million rows, with heavy users, popular items and tastes."""
    random = np.random.default_rng(0)
    lengths = (20 + random.lognormal(4.35, 1.15, n_users)).clip(0, 2300).astype(int)
    lengths = (lengths * 1.006e6 / lengths.sum()).astype(int)
    tastes = random.normal(0, 0.6, (n_users, 8)) @ random.normal(0, 0.6, (8, n_items))
    keys = tastes + random.normal(0, 1.4, n_items) + random.gumbel(size=tastes.shape)
    user, place = np.nonzero(np.arange(n_items) < lengths[:, None])
    rows = pd.DataFrame({"user_id": user, "item_id": np.argsort(-keys)[user, place]})
    held = place == random.integers(lengths)[user]
    qrels = rows[held].rename(columns={"user_id": "query_id"})
    return Task(Corpus(range(n_items), rows[~held]), pd.DataFrame({"user": range(n_users)}), qrels)


def run_peer(peer, task):
    python = peer_python(peer, f"{peer}=={PEERS[peer]}", "pandas")
    rows = task.corpus.interactions[["user_id", "item_id"]].astype("str").astype(int)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "input.npz"), rows=rows, users=task.queries.users.astype(int))
        script = Path(__file__).parent / "peers" / "ease_peer.py"
        subprocess.run([python, script, peer, folder], check=True, stdout=subprocess.DEVNULL)
        with np.load(Path(folder, "output.npz")) as output:
            return float(output["seconds"]), output["lists"]


def from_tables(task):
    """The whole job, as the peers do it: from the training table, with nothing built before."""
    corpus = Corpus(task.corpus.items, task.corpus.interactions, task.corpus.min_rating)
    return evaluate(EASE(l2=500), task.replace(corpus=corpus))


def measure():
    workloads = {
        "small": ("ml-latest-small", small, 30),
        "generated": ("6,040 x 3,706, 1M rows", generated, 3),
    }
    for label, make, target in map(workloads.get, named(workloads)):
        task = make()
        seconds, _ = best_of(lambda task=task: from_tables(task))
        ours = top_results(EASE(l2=500), task, 10)["item_id"].astype(int).to_numpy().reshape(-1, 10)
        for peer in named(PEERS):
            peer_seconds, lists = run_peer(peer, task)
            same = np.mean(lists[:, :10] == ours)
            assert same > 0.99, f"{peer} agrees on only {same:.1%} of the top-10 places"
            work = f"EASE, fit and evaluate, {label}"
            yield Row(work, peer, peer_seconds, seconds, target, f"{same:.1%} of places agree")


if __name__ == "__main__":
    main(measure)
