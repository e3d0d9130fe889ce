"""1,000 queries against 5 million 384-dimensional vectors on disk (7.7 GB), exactly."""

import threading
import time

import numpy as np
import pandas as pd
import psutil
from full_catalogue import bare_product
from harness import SCRATCH, Row, best_of, main

from heldout import Task, evaluate
from heldout.adapters import Embeddings
from heldout.helpers.arrays import spans
from heldout.helpers.files import atomic

ITEMS, QUERIES, DIMENSIONS = 5_000_000, 1_000, 384


def vectors_on_disk():
    path = SCRATCH / f"vectors-{ITEMS}x{DIMENSIONS}.npy"
    if not path.exists():
        random = np.random.default_rng(0)
        with atomic(path) as scratch:
            vectors = np.lib.format.open_memmap(scratch, "w+", np.float32, (ITEMS, DIMENSIONS))
            for span in spans(ITEMS, 100_000):
                vectors[span] = (
                    random.random((span.stop - span.start, DIMENSIONS), np.float32) - 0.5
                )
            vectors.flush()
    return np.load(path, mmap_mode="r")


class AllocatedPeak(threading.Thread):
    """The process's greatest resident memory, less the file pages that the system may drop."""

    def __init__(self):
        super().__init__(daemon=True)
        self.bytes = 0
        self.start()

    def run(self):
        while True:
            memory = psutil.Process().memory_info()
            self.bytes = max(self.bytes, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.02)


def measure():
    items = vectors_on_disk()
    peak = AllocatedPeak()
    random = np.random.default_rng(1)
    answers = random.choice(ITEMS, QUERIES, replace=False)
    queries = (items[answers] + random.standard_normal((QUERIES, DIMENSIONS))).astype(np.float32)

    def from_vectors_to_result():
        qrels = pd.DataFrame({"query_id": range(QUERIES), "item_id": answers})
        ranker = Embeddings(pd.DataFrame(queries), pd.DataFrame(items, copy=False))
        return evaluate(ranker, Task(range(ITEMS), range(QUERIES), qrels))

    items.max()  # both sides start with the file in the page cache
    seconds, result = best_of(from_vectors_to_result, 1, warm=False)
    note = f"Allocates {peak.bytes / 1e9:.2f} GB, building the task included."

    scores = items @ queries[:20].T
    ranks = (scores >= scores[answers[:20], np.arange(20)]).sum(axis=0)
    found = result.per_query.loc[[str(n) for n in range(20)], "mrr@10"]
    np.testing.assert_allclose(found, (ranks <= 10) / ranks)

    product_seconds, _ = best_of(lambda: bare_product(queries, items, 500), 1, warm=False)
    work = "1,000 queries x 5 million x 384, from disk"
    yield Row(work, "the bare product", product_seconds, seconds, 1 / 1.5, note)


if __name__ == "__main__":
    main(measure)
