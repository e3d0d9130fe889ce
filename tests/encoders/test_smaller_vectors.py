"""Truncated, int8 and binary vectors, against sentence-transformers' own functions."""

import numpy as np
import pytest
from search_helpers import hashed_words
from sentence_transformers import util
from sentence_transformers.util.quantization import quantize_embeddings

from heldout import HeldoutError, Task, evaluate, top_results
from heldout.adapters import BM25, Dense, FunctionEncoder, Quantized
from heldout.testing import check_ranker

VECTORS = np.random.default_rng(0).normal(0.2, size=(320, 100)).astype("f4")
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)
ITEMS, QUERIES = VECTORS[:300], VECTORS[300:]
TASK = Task({n: str(n) for n in range(300)}, {n: str(300 + n) for n in range(20)}, {0: [0]})


def stored(texts):
    return VECTORS[list(map(int, texts))]


def scores_of(ranker):
    top = top_results(ranker, TASK, 300).astype({"query_id": int, "item_id": int})
    return top.pivot(index="query_id", columns="item_id", values="score").to_numpy()


def test_truncated_vectors_are_scaled_again():
    expected = util.cos_sim(*(util.truncate_embeddings(each, 24) for each in (QUERIES, ITEMS)))
    assert scores_of(Dense(stored, dimensions=24)) == pytest.approx(expected.numpy(), abs=1e-6)


def test_int8_scores_are_the_integers_products():
    queries, items = (
        quantize_embeddings(each, "int8", calibration_embeddings=ITEMS).astype(int)
        for each in (QUERIES, ITEMS)
    )
    ranker = Quantized(Dense(FunctionEncoder(stored, normalize=False)), "int8")
    assert np.array_equal(scores_of(ranker), queries @ items.T)


def test_binary_scores_follow_the_hamming_distance():
    queries, items = (quantize_embeddings(each, "ubinary") for each in (QUERIES, ITEMS))
    hamming = np.unpackbits(queries[:, None] ^ items, axis=2).sum(axis=2, dtype=int)
    assert np.array_equal(scores_of(Quantized(Dense(stored), "binary")), 100 - 2 * hamming)


@pytest.mark.parametrize("precision", ["int8", "binary"])
def test_rescoring_orders_the_head_by_the_full_query_and_the_stored_items(precision):
    decoded = ITEMS > 0
    if precision == "int8":
        codes = quantize_embeddings(ITEMS, "uint8")
        decoded = codes * np.ptp(ITEMS, axis=0) / 255 + ITEMS.min(axis=0)
    first = scores_of(Quantized(Dense(stored), precision))
    head = first > np.sort(first)[:, [-41]]
    expected = np.where(head, QUERIES @ decoded.T, -np.inf).argsort()[:, :-11:-1]
    found = top_results(Quantized(Dense(stored), precision, rescore=40), TASK, 10)
    assert found["item_id"].astype(int).tolist() == expected.ravel().tolist()


@pytest.mark.parametrize(
    ("ranker", "size"),
    [
        (Dense(stored), 400),
        (Dense(stored, dimensions=24), 96),
        (Quantized(Dense(stored), "int8", rescore=20), 100),
        (Quantized(Dense(stored), "binary"), 13),
        (Quantized(Dense(stored, dimensions=24), "binary"), 3),
    ],
    ids=str,
)
def test_the_size_of_an_item_stands_beside_the_metrics(ranker, size):
    assert evaluate(ranker, TASK).measurements == {"bytes per item": size}


@pytest.mark.parametrize("precision", ["int8", "binary"])
def test_a_query_without_a_vector_ties_all_items(precision):
    def none_for_queries(texts):
        return stored(texts) * (int(texts[0]) < 300)

    assert not scores_of(Quantized(Dense(none_for_queries), precision)).any()


@pytest.mark.parametrize("settings", [("int8", None), ("binary", 20)])
def test_the_contract(settings):
    check_ranker(Quantized(Dense(hashed_words), settings[0], rescore=settings[1]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Dense(stored, dimensions=101), "more than the model's 100"),
        (lambda: Dense(stored, dimensions=0), "1 or more"),
        (lambda: Quantized(BM25(), "int8"), r"such as Dense\(encoder\)"),
        (lambda: Quantized(Dense(stored), "int4"), "'int8' or 'binary'"),
        (lambda: Quantized(Dense(stored), "int8", rescore=True), "how many"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(HeldoutError, match=message):
        evaluate(make(), TASK)
