"""The report and a baseline at scale: 20 systems, 200,000 queries. It has no peer to time."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import best_of

from heldout import Task, compare, evaluate, load_results, report
from heldout.adapters import Embeddings
from heldout.results.baselines import Baseline, write
from heldout.results.gate import Rules, against_baseline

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


def timed(name, work):
    seconds, outcome = best_of(work, 1, warm=False)
    print(f"{name}: {seconds:.2f} s", flush=True)
    return outcome


if __name__ == "__main__":
    # The rankers stay, as they must for the largest wins and losses to be ranked again.
    rankers, evaluated = zip(*timed("making and evaluating", lambda: list(results())), strict=True)
    with tempfile.TemporaryDirectory() as scratch:
        page = timed("report", lambda: report(evaluated, scratch))
        loaded = timed("load_results", lambda: load_results(scratch))
        timed("compare", lambda: compare(loaded).table)
        baseline = timed("a baseline", lambda: Baseline.of(evaluated[0]))
        rules = Rules(slices=["head", "tail"])
        timed("its check", lambda: against_baseline(evaluated[1], baseline, rules))
        write(Path(scratch, "baseline.json"), baseline)
        for path in sorted(Path(scratch).iterdir()):
            print(f"{path.name} {path.stat().st_size / 1e6:.2f} MB")
        assert page.stat().st_size < 5e6
