"""The default metrics on a GPU, beside a plain torch loop with `topk`.

`--small` takes a hundredth of each side, for trying the script with HELDOUT_DEVICE=cpu.
"""

import os
import sys
from functools import partial

import numpy as np
import pandas as pd
import torch
from harness import Row, Skipped, best_of, main, parts
from trained import embeddings

from heldout import Task, evaluate
from heldout.helpers.arrays import spans

SCORES_AT_ONCE = 1 << 29


def recall_by_loop(queries, items, answers, device):
    queries, items, answers = (torch.from_numpy(x).to(device) for x in (queries, items, answers))
    hits = 0
    for rows in spans(len(queries), SCORES_AT_ONCE // len(items)):
        top = (queries[rows] @ items.T).topk(100, sorted=False).indices
        hits += (top == answers[rows, None]).sum()
    return float(hits) / len(queries)


def beside_topk(n_queries, n_items, dimensions):
    device = os.environ.setdefault("HELDOUT_DEVICE", "cuda")
    if device.startswith("cuda") and not torch.cuda.is_available():
        raise Skipped("It needs a CUDA GPU.")
    if "--small" in sys.argv:
        n_queries, n_items = n_queries // 100, n_items // 100
    random = np.random.default_rng(0)
    queries, items = (
        random.standard_normal((n, dimensions), np.float32) for n in (n_queries, n_items)
    )
    answers = random.integers(n_items, size=n_queries)
    queries += np.float32(3 / dimensions**0.5) * items[answers]
    qrels = pd.DataFrame({"query_id": range(n_queries), "item_id": answers})
    task = Task(range(n_items), range(n_queries), qrels)
    seconds, result = best_of(partial(evaluate, embeddings(task, queries, items), task), 2)
    peer_seconds, theirs = best_of(partial(recall_by_loop, queries, items, answers, device), 2)
    assert abs(result["recall@100"] - theirs) < 1e-3, (result["recall@100"], theirs)
    work = f"Default metrics on {device}, {n_queries:,} x {n_items:,} x {dimensions}"
    yield Row(work, "a torch loop with `topk`", peer_seconds, seconds, 2)


def measure():
    yield from parts(
        users=partial(beside_topk, 200_000, 1_000_000, 64),
        passages=partial(beside_topk, 7_000, 4_000_000, 384),
    )


if __name__ == "__main__":
    main(measure)
