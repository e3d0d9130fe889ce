"""How to chunk, on Chroma's questions about three long documents (Smith and Troynikov 2024)."""

import pandas as pd
import pytest

from heldout import Task
from heldout.adapters import BM25, Chunked, Dense, SentenceEncoder
from heldout.qrels.published.downloads import local_copy

METRICS = ["span_recall@5", "span_precision@5", "span_recall@1", "ndcg@10"]
MINILM = Dense(SentenceEncoder("all-MiniLM-L6-v2"))


@pytest.fixture(scope="session")
def questions():
    """A folder of `<id>.md` files, and `spans.csv` with each span's question."""
    if not (folder := local_copy("chunking")):
        pytest.skip("chunking is not in HELDOUT_DATA")
    spans = pd.read_csv(folder / "spans.csv")
    documents = {path.stem: path.read_text("utf-8") for path in sorted(folder.glob("*.md"))}
    queries = dict(zip(spans["query_id"], spans["query"], strict=True))
    slices = spans.groupby("item_id")["query_id"].unique()
    return Task(documents, queries, spans=spans, slices=dict(slices), name="chunking")


def chunking(ranker, size, marks=()):
    return pytest.param(Chunked(ranker, size=size, overlap=size // 4), marks=marks)


@pytest.mark.parametrize(
    "ranker",
    [
        *(chunking(BM25(), size) for size in (200, 400, 800, 1600)),
        chunking(MINILM, 800),
        *(chunking(MINILM, size, pytest.mark.full) for size in (200, 400, 1600)),
    ],
    ids=str,
)
def test_chunk_sizes(evaluate, baseline, questions, ranker):
    baseline.check(evaluate(ranker, questions, METRICS))
