"""Randomization tests of every pair: 10 systems, 7,000 queries, 10,000 permutations."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, best_of, main, peer_python, run_process

from heldout import Result, compare
from heldout.results.result import TaskInfo

SYSTEMS, QUERIES, PERMUTATIONS = 10, 7_000, 10_000

# The test that ranx.compare runs, compiled beforehand and given each pair only once.
RANX = f"""
import itertools, json, sys, time
import numpy as np
from ranx.statistical_tests import fisher_randomization_test as test

values = np.load(sys.argv[1])
test(values[0][:10], values[1][:10], 10, 0.05, 0)
started = time.perf_counter()
pairs = itertools.combinations(range(len(values)), 2)
p = [[a, b, test(values[a], values[b], {PERMUTATIONS}, 0.05, 0)[0]] for a, b in pairs]
print(json.dumps([time.perf_counter() - started, p]))
"""


def measure():
    python = peer_python("ranx", "ranx")
    random = np.random.default_rng(0)
    # Systems this close have p-values all over the range, so no pair is settled by a bound.
    values = (random.beta(2, 3, QUERIES) + random.normal(0, 0.15, (SYSTEMS, QUERIES))).clip(0, 1)
    results = [
        Result(str(n), TaskInfo("", ""), {"ndcg": row.mean()}, pd.DataFrame({"ndcg": row}))
        for n, row in enumerate(values)
    ]
    seconds, comparison = best_of(lambda: compare(results, permutations=PERMUTATIONS))
    with tempfile.TemporaryDirectory() as scratch:
        np.save(file := Path(scratch, "values.npy"), values)
        peer_seconds, theirs = json.loads(run_process([python, "-c", RANX, file])[2])
    ours = {frozenset((int(p.a), int(p.b))): p.p for p in comparison.pairs.itertuples()}
    apart = max(abs(ours[frozenset((a, b))] - p) for a, b, p in theirs)
    # Each side's sampling error is up to 0.005, so this is four standard errors of the gap.
    assert apart < 0.03, apart
    yield Row(
        "Randomization tests, 10 systems, 7k queries, 10k permutations",
        "ranx",
        peer_seconds,
        seconds,
        target=100,
        note=f"The 45 p-values agree within {apart:.3f}. A pair's 256 largest differences are "
        "flipped one by one, and the sum of the rest is drawn from its normal limit.",
    )


if __name__ == "__main__":
    main(measure)
