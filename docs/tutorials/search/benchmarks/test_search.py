from pathlib import Path

import pytest
from my_search import my_search

from heldout.adapters import BM25, Chunked
from heldout.qrels import unlabelled

ROOT = Path(__file__).parents[1]
METRICS = ["span_recall@5", "span_precision@5"]


@pytest.fixture(scope="session")
def questions():
    task = unlabelled(ROOT / "documents", ROOT / "questions.csv")
    return task.replace(spans=ROOT / "answers.csv")


@pytest.mark.parametrize("size", [200, 400, 800, 1600])
def test_chunk_sizes(evaluate, questions, size):
    ranker = Chunked(BM25(), size=size, overlap=size // 4, name=f"BM25, {size}")
    evaluate(ranker, questions, METRICS)


def test_my_search(evaluate, baseline, questions):
    baseline.check(evaluate(my_search(), questions, METRICS))
