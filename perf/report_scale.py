"""The report and a baseline at scale: 20 systems, 200,000 queries. It has no peer to time."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from heldout import Task, evaluate
from heldout.adapters import Embeddings
from heldout.reports.boards import boards_of
from heldout.reports.records import run_record
from heldout.reports.register import Register
from heldout.reports.writing import write_report
from heldout.results import baselines as store

SYSTEMS, QUERIES, ITEMS = 20, 200_000, 500


def results():
    random = np.random.default_rng(0)
    queries, items = [f"q{n}" for n in range(QUERIES)], [f"d{n}" for n in range(ITEMS)]
    answers = random.integers(0, ITEMS, QUERIES)
    task = Task(
        {item: f"The title of the document {item}, as long as a title is" for item in items},
        {query: f"what is the answer to question {query}" for query in queries},
        pd.DataFrame({"query_id": queries, "item_id": np.array(items)[answers]}),
        slices={"head": queries[: QUERIES // 2], "tail": queries[QUERIES // 2 :]},
    )
    vectors = pd.DataFrame(random.standard_normal((ITEMS, 8), np.float32), items)
    noisy = vectors.to_numpy()[answers] + random.standard_normal((QUERIES, 8), np.float32)
    for n in range(SYSTEMS):
        own = pd.DataFrame(noisy + 0.3 * random.standard_normal(noisy.shape, np.float32), queries)
        ranker = Embeddings(own, vectors, name=f"system {n}")
        yield ranker, evaluate(ranker, task)


if __name__ == "__main__":
    evaluated, register = list(results()), Register()
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        entries = [register.add(result) for _, result in evaluated]
        run = run_record([e["result"] for e in entries], [("task", e["task"]) for e in entries])
        recorded = time.perf_counter()
        page = write_report(run, boards_of(run), Path(scratch))
        written = time.perf_counter()
        store.write(Path(scratch, "baseline.json"), store.Baseline.of(evaluated[0][1]))
        print(f"intervals and records {recorded - started:.1f} s")
        print(f"tests and page {written - recorded:.1f} s")
        for path in sorted(Path(scratch).iterdir()):
            print(f"{path.name} {path.stat().st_size / 1e6:.2f} MB")
        assert page.stat().st_size < 5e6
