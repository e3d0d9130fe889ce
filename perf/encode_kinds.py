"""Sparse, multi-vector and quantised scoring, beside sentence-transformers.

Name `sparse`, `colbert`, `maxsim` or `quantized` on the command line to run only those.
"""

from functools import partial

import numpy as np
import pandas as pd
import sentence_transformers as library
from encoder_timing import at_best_batch_size, timed, uncached
from harness import SCRATCH, Row, best_of, main, parts
from sentence_transformers.util import maxsim
from sentence_transformers.util.quantization import quantize_embeddings, semantic_search_faiss

from heldout import Task, top_results
from heldout.adapters import Embeddings, MaxSim, Quantized, SentenceEncoder, Sparse
from heldout.qrels import beir

PEER = "sentence-transformers"


def top_scores(ranker, queries, items):
    task = Task(dict(enumerate(items)), dict(enumerate(queries)))
    return top_results(ranker, task, 10)["score"].to_numpy().reshape(len(queries), -1)


def encode_and_score(work, ranker, model):
    scifact = beir("scifact")
    queries, items = scifact.queries.texts[:16], scifact.corpus.texts[:32]
    encode = at_best_batch_size(model.encode_document, queries * 2)

    def peer(items):
        return model.similarity(model.encode_query(queries), encode(items)).topk(8).values

    seconds, ours = timed(uncached(partial(top_scores, ranker, queries)), items)
    peer_seconds, theirs = timed(peer, items)
    np.testing.assert_allclose(ours[:, :8], theirs, rtol=1e-4)
    yield Row(f"{work}: encode and rank 32 abstracts", PEER, peer_seconds, seconds)


def sparse():
    """DistilBERT's head, cut to 200 terms, is the same work as a SPLADE model trained from it."""
    folder = SCRATCH / "sparse-distilbert"
    if not folder.exists():
        model = library.SparseEncoder("distilbert/distilbert-base-uncased", max_active_dims=200)
        model.save(str(folder), create_model_card=False)
    model = library.SparseEncoder(str(folder), device="cpu")
    yield from encode_and_score("SPLADE", Sparse(SentenceEncoder(folder)), model)


def colbert():
    name = "colbert-ir/colbertv2.0"
    model = library.MultiVectorEncoder(name, device="cpu")
    yield from encode_and_score("ColBERT", MaxSim(SentenceEncoder(name)), model)


def scoring_by_maxsim():
    random = np.random.default_rng(0)
    lengths = [32] * 50 + random.integers(40, 300, 1000).tolist()
    tokens = [random.standard_normal((length, 128), "f4") for length in lengths]
    names = list(map(str, range(len(tokens))))
    ranker = MaxSim(lambda texts: [tokens[int(text)] for text in texts])
    seconds, ours = best_of(lambda: top_scores(ranker, names[:50], names[50:]), 2)
    peer_seconds, theirs = best_of(lambda: maxsim(tokens[:50], tokens[50:]).topk(10).values, 2)
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    yield Row("MaxSim, 50 queries x 1,000 items of 170 tokens", PEER, peer_seconds, seconds)


def quantized():
    random = np.random.default_rng(0)
    items, queries = (random.standard_normal((n, 384), "f4") for n in (50_000, 1000))
    task = Task(range(len(items)), range(len(queries)))
    vectors = Embeddings(pd.DataFrame(queries), pd.DataFrame(items))

    def ours(precision):
        return top_results(Quantized(vectors, precision), task, 10)["score"].to_numpy()

    def peer(precision):
        ranges = np.stack([items.min(axis=0), items.max(axis=0)])
        stored, asked = (quantize_embeddings(each, precision, ranges) for each in (items, queries))
        # Faiss has no exact int8 index, so it gets the integers as floats.
        held = "ubinary" if precision == "ubinary" else "float32"
        if held == "float32":
            stored, asked = stored.astype("f4"), asked.astype("f4")
        found, _ = semantic_search_faiss(asked, stored, corpus_precision=held, rescore=False)
        scores = np.array([hit["score"] for hits in found for hit in hits])
        return 384 - 2 * scores if precision == "ubinary" else scores

    for precision, theirs in (("int8", "int8"), ("binary", "ubinary")):
        seconds, found = best_of(partial(ours, precision), 2)
        peer_seconds, expected = best_of(partial(peer, theirs), 2)
        assert np.array_equal(found, expected)
        yield Row(
            f"{precision} top 10, 1k x 50k x 384", f"{PEER} with Faiss", peer_seconds, seconds
        )


def measure():
    yield from parts(sparse=sparse, colbert=colbert, maxsim=scoring_by_maxsim, quantized=quantized)


if __name__ == "__main__":
    main(measure)
