"""`pytest` from a CSV of MovieLens 32M's shape to the report, for 64-dimensional vectors."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from full_catalogue import bare_product
from harness import Row, best_of, main, run_process
from large_log import ITEMS, USERS, generated_log

BENCHMARK = """
import numpy as np
import pandas as pd
from heldout.adapters import Embeddings
from heldout.qrels import leave_one_out, read_log

def vectors(count):
    values = np.random.default_rng(count).standard_normal((count, 64), np.float32)
    return pd.DataFrame(values, range(1, count + 1))

def test_large(evaluate, baseline):
    task = leave_one_out(read_log({log!r}), min_rating=4)
    baseline.check(evaluate(Embeddings(vectors({users}), vectors({items})), task))
"""


def measure():
    with tempfile.TemporaryDirectory() as folder:
        source = BENCHMARK.format(log=str(generated_log()), users=USERS, items=ITEMS)
        Path(folder, "test_large.py").write_text(source)
        command = [sys.executable, "-m", "pytest", "--heldout-update"]
        seconds, peak, _ = run_process(command, cwd=folder)
        [result] = json.loads(Path(folder, "reports", "results.json").read_text())["results"]
    # Random vectors find one item in a top 100 at the rate of chance, here within 4 sigma.
    chance = 100 / ITEMS
    assert abs(result["metrics"]["recall@100"] - chance) < 4 * (chance / USERS) ** 0.5
    users, items = (np.ones((count, 64), np.float32) for count in (USERS, ITEMS))
    product_seconds, _ = best_of(lambda: bare_product(users, items), 1, warm=False)
    work = "32M rows, 200,000 x 87,000 x 64: CSV to baseline and report, whole process"
    note = f"{peak / 1e9:.1f} GB. The goal is under 60 s and 6 GB."
    yield Row(work, "the bare product", product_seconds, seconds, note=note)


if __name__ == "__main__":
    main(measure)
