"""Text retrieval: BEIR against its published figures, MTEB, and code search without labels."""

from importlib import import_module
from importlib.metadata import distribution

import pandas as pd
import pytest

import heldout
from heldout.adapters import (
    BM25,
    Chroma,
    CrossEncoder,
    Dense,
    Fuse,
    Quantized,
    Rerank,
    SentenceEncoder,
)
from heldout.mteb import mteb_task
from heldout.qrels import beir, docstring_pairs
from heldout.qrels.published.downloads import local_copy

MINILM = Dense(SentenceEncoder("all-MiniLM-L6-v2"))
E5 = Dense(SentenceEncoder("intfloat/e5-small-v2"))
RERANKED = Rerank(BM25(), CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2"), depth=10)


def published(dataset, ranker, figures, within, marks=()):
    return pytest.param(dataset, ranker, figures, within, marks=marks, id=f"{dataset}-{ranker}")


@pytest.fixture(scope="session")
def scifact():
    return beir("scifact")


@pytest.fixture(scope="session")
def nfcorpus():
    return beir("nfcorpus")


@pytest.fixture(scope="session")
def docstrings():
    """The source of a pinned package, so it needs no download."""
    return docstring_pairs(distribution("more-itertools").locate_file("more_itertools"))


# The figures are those that MTEB publishes.
@pytest.mark.parametrize(
    ("dataset", "ranker", "figures", "within"),
    [
        published("scifact", BM25(), {"ndcg@10": 0.687}, 0.005),
        published("nfcorpus", BM25(), {"ndcg@10": 0.321}, 0.005),
        published("scifact", MINILM, {"ndcg@10": 0.64508, "recall@100": 0.925}, 0.0005),
        published(
            "nfcorpus",
            MINILM,
            {"ndcg@10": 0.31594, "recall@100": 0.31151},
            0.0005,
            pytest.mark.full,
        ),
        published("scifact", E5, {"ndcg@10": 0.68854}, 0.005, pytest.mark.full),
        published("nfcorpus", E5, {"ndcg@10": 0.32449}, 0.005, pytest.mark.full),
    ],
)
def test_beir(evaluate, baseline, request, dataset, ranker, figures, within):
    result = evaluate(ranker, request.getfixturevalue(dataset))
    assert {metric: result[metric] for metric in figures} == pytest.approx(figures, abs=within)
    baseline.check(result)


def test_fusion_beats_the_encoder_alone(evaluate, baseline, scifact):
    result = evaluate(Fuse(BM25(), MINILM), scifact)
    result.assert_beats(heldout.evaluate(MINILM, scifact), "ndcg@10")
    baseline.check(result)


def test_mteb_gives_the_native_figures(evaluate, baseline, scifact):
    result = evaluate(MINILM, mteb_task(scifact))
    assert result.metrics == pytest.approx(heldout.evaluate(MINILM, scifact).metrics)
    baseline.check(result)


@pytest.mark.full
def test_banking77(evaluate):
    """The model does not normalise, and vectors scaled to length 1 would give .7406."""
    task = "Banking77Classification"
    # Without the hub: train.csv and test.csv of PolyAI-LDN/task-specific-datasets.
    if folder := local_copy("banking77"):
        datasets, task = pytest.importorskip("datasets"), import_module("mteb").get_task(task)
        tables = {split: pd.read_csv(folder / f"{split}.csv") for split in ("train", "test")}
        labels = pd.Index(sorted(set(tables["train"]["category"]), key=str.lower))
        task.dataset = datasets.DatasetDict(
            (
                split,
                datasets.Dataset.from_dict(
                    {"text": rows["text"].tolist(), "label": labels.get_indexer(rows["category"])}
                ),
            )
            for split, rows in tables.items()
        )
        task.data_loaded = True
    result = evaluate(SentenceEncoder("paraphrase-multilingual-MiniLM-L12-v2"), mteb_task(task))
    assert result["accuracy"] == pytest.approx(0.79795, abs=0.0005)


def test_smaller_vectors_cost_little(evaluate, scifact):
    full = heldout.evaluate(MINILM, scifact)
    for precision, size in (("int8", 384), ("binary", 48)):
        result = evaluate(Quantized(MINILM, precision, rescore=40), scifact)
        assert result.measurements["bytes per item"] == size
        assert result["ndcg@10"] > 0.9 * full["ndcg@10"]


@pytest.mark.full
def test_chroma_is_close_to_exact_search(evaluate, scifact):
    # No baseline, since the index differs from one build to the next.
    assert evaluate(Chroma(MINILM), scifact).measurements["overlap@10"] > 0.98


@pytest.mark.parametrize(
    "ranker",
    [BM25(), MINILM, Fuse(BM25(), MINILM), pytest.param(RERANKED, marks=pytest.mark.full)],
    ids=str,
)
def test_docstrings(evaluate, baseline, docstrings, ranker):
    baseline.check(evaluate(ranker, docstrings))
