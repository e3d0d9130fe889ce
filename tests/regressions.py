"""Systems with a known fault, and runs in which the gate has caught it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from made_up_results import run_of

from heldout import Scorer, Task
from heldout.adapters import BM25
from heldout.qrels import leave_one_out, read_log
from heldout.reports.gating import gate_record
from heldout.reports.register import Register
from heldout.results.baselines import Baseline
from heldout.results.gate import Rules, against_baseline, against_result

TITLES = ["Toy Story 3 (2010)", "Toy Soldiers (1993)", "Love Story (1970)", "Alien 3", "Amélie"]


@cache
def cinema():
    """Each user keeps to one of six tastes. Every second one has seen twice as much."""
    random = np.random.default_rng(0)
    rows = [
        (f"secret-{user}", user % 12 // 2 * 20 + item, 1_700_000_000 + random.integers(10**7))
        for user in range(240)
        for item in random.choice(20, 5 + user % 2 * 5, replace=False)
    ]
    titles = pd.DataFrame(
        {"item_id": range(120), "title": TITLES + [f"Film {n}x" for n in range(115)]}
    )
    log = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])
    return leave_one_out(read_log(log, titles), name="cinema")


class Together(Scorer):
    def __init__(self, ignores_below=0):
        self.ignores_below = ignores_below

    def fit(self, corpus):
        self.together = (corpus.matrix().T @ corpus.matrix()).toarray()

    def score(self, queries):
        long_enough = np.diff(queries.history.indptr) >= self.ignores_below
        return (queries.history @ self.together) * long_enough[:, None]


@cache
def manuals():
    """Every third query has a part number."""
    words = [f"word{chr(97 + n % 26)}{chr(97 + n // 26)}x" for n in range(90)]
    asked = [f"part{n}" if n % 3 == 0 else word for n, word in enumerate(words)]
    documents = {
        f"d{n}": {"title": f"Manual {n}", "text": f"About {w}."} for n, w in enumerate(asked)
    }
    queries = {f"secret-{n}": f"find {word}" for n, word in enumerate(asked)}
    return Task(documents, queries, {q: [f"d{n}"] for n, q in enumerate(queries)}, name="manuals")


class DropsNumbers(BM25):
    def score(self, queries):
        scores = super().score(queries)
        scores = scores.toarray() if hasattr(scores, "toarray") else np.array(scores)
        scores[queries.column("text").str.contains(r"\d").to_numpy()] = -np.inf
        return scores


def verdict_of(new, old, *, stored=True, accept=False, **rules):
    """Against `old` as a committed baseline, or as a result that was run."""
    if stored:
        verdict = against_baseline(new, Baseline.of(old), Rules(**rules))
    else:
        verdict = against_result(new, old, Rules(**rules), old.system)
    return new, replace(verdict, status="updated", reasons=[]) if accept else verdict


def gated_run(*verdicts, others=(), tasks=()):
    register = Register()
    run = run_of(*others, *(result for result, _ in verdicts), tasks=tasks, register=register)
    records = {(record["task"], record["system"]): record for record in run["results"]}
    for result, verdict in verdicts:
        gate = gate_record(verdict, result, register.previewer(result))
        records[result.task.name, result.system]["gate"] = gate
    return run
