"""BM25 from texts to metrics, and a cross-encoder's scoring, beside the libraries' own routes."""

import json
import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from harness import SCRATCH, Row, best_of, main, peer_python, run_process

from heldout import Task, evaluate
from heldout.adapters import BM25, CrossEncoder
from heldout.qrels import beir

CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"


def passages(source, n_items, n_queries):
    """Passages of 60 words drawn from a real corpus. A query is six words of one of them."""
    random = np.random.default_rng(0)
    words = np.array(" ".join(source.corpus.texts).split(), object)
    rows = random.choice(words, (n_items, 60))
    items = {f"d{n}": " ".join(row) for n, row in enumerate(rows)}
    queries = {f"q{n}": " ".join([*rows[n, :3], *rows[-n, :3]]) for n in range(n_queries)}
    return Task(items, queries, {f"q{n}": [f"d{n}"] for n in range(n_queries)})


def bm25(label, task):
    qrels = {}
    for query, item, grade in task.qrels.itertuples(index=False):
        qrels.setdefault(query, {})[item] = int(grade)
    queries = dict(task.queries.column("text"))
    python = peer_python("bm25s", "bm25s", "pystemmer", "numba", "pytrec-eval-terrier")
    path = SCRATCH / "bm25.json"
    path.write_text(json.dumps([list(task.corpus.ids), task.corpus.texts, queries, qrels]))
    output = run_process([python, Path(__file__).parent / "peers" / "bm25_peer.py", path])[2]
    peer_seconds, expected = json.loads(output)

    seconds, result = best_of(lambda: evaluate(BM25(), task.replace()), repeats=2)
    # pytrec_eval picks one order of the ties, and heldout averages over all of them.
    low, high = result.tie_ranges.get("ndcg@10", [result["ndcg@10"]] * 2)
    assert low - 1e-4 <= expected <= high + 1e-4
    return Row(
        f"BM25, index and evaluate, {label}", "bm25s + pytrec_eval", peer_seconds, seconds, 2
    )


def cross_encoder(task, n_queries=4, depth=16):
    import sentence_transformers
    import torch

    rows, items = np.repeat(np.arange(n_queries), depth), np.arange(n_queries * depth)
    queries, texts = task.queries.texts, task.corpus.texts
    pairs = [(queries[row], texts[item]) for row, item in zip(rows, items, strict=True)]
    peer = sentence_transformers.CrossEncoder(CROSS_ENCODER, activation_fn=torch.nn.Identity())
    peer_seconds, expected = best_of(lambda: peer.predict(pairs), repeats=1)
    ours = CrossEncoder(CROSS_ENCODER)
    ours.fit(task.corpus)

    def score():
        return ours.score_pairs(task.queries, rows, items)

    def uncached():
        with patch.dict(os.environ, HELDOUT_CACHE=tempfile.mkdtemp(dir=SCRATCH)):
            return score()

    score()
    for state, run in (("uncached", uncached), ("second run", score)):
        seconds, scores = best_of(run, repeats=1)
        np.testing.assert_allclose(scores, expected, atol=1e-3)
        work = f"Cross-encoder, {len(pairs)} SciFact pairs, {state}"
        yield Row(work, "sentence-transformers", peer_seconds, seconds, 2)


def measure():
    scifact = beir("scifact")
    yield bm25("SciFact", scifact)
    yield bm25("50k passages, 2k queries", passages(scifact, 50_000, 2_000))
    yield from cross_encoder(scifact)


if __name__ == "__main__":
    main(measure)
