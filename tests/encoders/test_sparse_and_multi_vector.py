import json
import re
import zlib

import numpy as np
import pytest
import sentence_transformers as library
from search_helpers import hashed_words, topic_task
from sklearn.feature_extraction.text import HashingVectorizer
from tiny_models import TEXTS, save_tiny_model

from heldout import HeldoutError, Task, evaluate, top_results
from heldout.adapters import (
    BM25,
    Chunked,
    Dense,
    FunctionEncoder,
    MaxSim,
    Rerank,
    SentenceEncoder,
    Sparse,
)
from heldout.adapters.encoding.inputs import Inputs
from heldout.testing import check_ranker

QUERIES, ITEMS = TEXTS[:9], TEXTS[20:80] + TEXTS[25:27]
TASK = Task(dict(enumerate(ITEMS)), dict(enumerate(QUERIES)), {0: [0]})
counts = HashingVectorizer(norm=None, alternate_sign=False).transform


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HELDOUT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "embeddings"


def word_vectors(texts):
    def vector(word):
        drawn = np.random.default_rng(zlib.crc32(word.encode())).normal(size=32)
        return drawn / np.linalg.norm(drawn)

    return [np.reshape([*map(vector, re.findall(r"\w+", text))], (-1, 32)) for text in texts]


def scores_of(ranker, task=TASK):
    top = top_results(ranker, task, len(task.corpus)).astype({"query_id": int, "item_id": int})
    return top.pivot(index="query_id", columns="item_id", values="score").to_numpy()


def librarys(model, queries=QUERIES, items=ITEMS):
    scores = model.similarity(model.encode_query(queries), model.encode_document(items))
    return pytest.approx(scores.numpy(), rel=1e-4, abs=1e-5)


def saved(model, folder):
    model.save(str(folder), create_model_card=False)
    return type(model)(str(folder), device="cpu")


@pytest.mark.parametrize(
    "settings",
    [None, {"prompts": {"query": "cat "}}, {"max_active_dims": 3, "similarity_fn_name": "cosine"}],
    ids=["bare", "prompt", "cut"],
)
def test_splade_scores_equal_the_librarys_cold_and_warm(tmp_path, settings):
    folder = save_tiny_model(tmp_path / "m", architecture="BertForMaskedLM")
    model = library.SparseEncoder(str(folder), device="cpu", **settings or {})
    if settings:
        model = saved(model, folder := tmp_path / "saved")
    for _ in range(2):
        assert scores_of(ranker := Sparse(SentenceEncoder(folder))) == librarys(model)
    terms = (model.encode_document(ITEMS).to_dense() != 0).sum() / len(ITEMS)
    assert ranker.measurements() == {"bytes per item": pytest.approx(8 * terms.item())}
    with pytest.raises(HeldoutError, match=r"Sparse\(SentenceEncoder"):
        evaluate(Dense(SentenceEncoder(folder)), TASK)
    assert SentenceEncoder(folder, head=False).encode_texts(QUERIES).shape == (9, 16)


@pytest.mark.parametrize(
    ("kind", "function"),
    [(Sparse, counts), (MaxSim, word_vectors), (lambda f: Chunked(Dense(f), 50), hashed_words)],
)
def test_a_warm_run_probes_once_for_all_queries(kind, function):
    task, calls = Task(dict(enumerate(ITEMS)), {n: f"cat {n}" for n in range(1100)}), []

    def service(texts):
        calls.append(len(texts))
        return function(texts)

    for _ in range(2):
        calls.clear()
        top_results(kind(FunctionEncoder(service, version="1")), task, 1)
    assert calls == [4, 4]


def stanford_colbert(folder):
    import torch
    from safetensors.torch import load_file, save_file

    file = save_tiny_model(folder, length=40) / "model.safetensors"
    weights = {f"bert.{name}": values for name, values in load_file(file).items()}
    save_file({**weights, "linear.weight": torch.randn(8, 16)}, file, {"format": "pt"})
    config = json.loads((folder / "config.json").read_text()) | {"architectures": ["HF_ColBERT"]}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "artifact.metadata").write_text('{"doc_maxlen": 20, "query_maxlen": 9}')
    return folder


@pytest.mark.parametrize(
    "settings", [None, {}, {"similarity_fn_name": "meanmaxsim", "truncate_dim": 4}], ids=str
)
def test_colbert_scores_equal_the_librarys_cold_and_warm(tmp_path, settings):
    folder = stanford_colbert(tmp_path / "m")
    model = library.MultiVectorEncoder(str(folder), device="cpu", **settings or {})
    if settings is not None:
        model = saved(model, folder := tmp_path / "saved")
    for _ in range(2):
        assert (scores := scores_of(ranker := MaxSim(SentenceEncoder(folder)))) == librarys(model)
    assert np.array_equal(scores[:, 5:7], scores[:, -2:])
    size = np.mean([each.numpy().nbytes for each in model.encode_document(ITEMS)])
    assert ranker.measurements() == {"bytes per item": pytest.approx(size)}
    assert "2 queries had a text cut at the model's length limit." in ranker.notices()
    with pytest.raises(HeldoutError, match=r"MaxSim\(SentenceEncoder"):
        evaluate(Dense(SentenceEncoder(folder)), TASK)


def test_a_pylate_checkpoint_keeps_its_markers_and_takes_a_length(tmp_path):
    from sentence_transformers.base.modules import Dense as Projection

    body = library.SentenceTransformer(str(save_tiny_model(tmp_path / "base", length=40)))[0]
    modules = [body, Projection(16, 8, bias=False, activation_function=None)]
    saved(library.SentenceTransformer(modules=modules), folder := tmp_path / "m")
    listed = json.loads((folder / "modules.json").read_text())
    listed[1]["type"] = "pylate.models.Dense.Dense"
    (folder / "modules.json").write_text(json.dumps(listed))
    projection = json.loads((file := folder / listed[1]["path"] / "config.json").read_text())
    file.write_text(json.dumps({k: v for k, v in projection.items() if "module_" not in k}))
    settings = {"query_prefix": "[unused0] ", "document_prefix": "[unused1] ", "query_length": 12}
    settings |= {"model_type": "ColBERT", "document_length": 30, "prompts": {"query": "cat "}}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(settings))
    model = library.MultiVectorEncoder(str(folder), device="cpu")
    assert scores_of(MaxSim(SentenceEncoder(folder))) == librarys(model)
    model[0].document_length = 14
    assert scores_of(MaxSim(SentenceEncoder(folder, max_length=14))) == librarys(model)


def test_a_sparse_model_whose_queries_need_no_inference(tmp_path):
    from sentence_transformers.sparse_encoder.modules import Router, SparseStaticEmbedding

    base = str(save_tiny_model(tmp_path / "base", architecture="BertForMaskedLM"))
    static = SparseStaticEmbedding(library.SparseEncoder(base).tokenizer)
    router = Router.for_query_document([static], list(library.SparseEncoder(base)))
    model = saved(library.SparseEncoder(modules=[router]), tmp_path / "m")
    assert scores_of(Sparse(SentenceEncoder(tmp_path / "m"))) == librarys(model)


@pytest.mark.parametrize("kind", [Sparse, MaxSim])
def test_a_dense_model_gets_no_random_head(tmp_path, kind):
    with pytest.raises(HeldoutError, match=r"Use Dense\("):
        evaluate(kind(SentenceEncoder(save_tiny_model(tmp_path / "m"))), TASK)


@pytest.mark.parametrize(
    ("kind", "function"),
    [(Sparse, counts), (MaxSim, word_vectors), (lambda f: Chunked(Dense(f), 50), hashed_words)],
)
def test_functions_keep_the_contract_and_their_cache(kind, function):
    check_ranker(kind(function))
    seen = []

    def model(scale):
        return lambda texts: seen.extend(texts) or function([text * scale for text in texts])

    for scale in (1, 2, 1, 2):
        expected = scores_of(kind(model(scale)))
        seen.clear()
        assert np.array_equal(scores_of(kind(FunctionEncoder(model(scale), version="1"))), expected)
    assert len(seen) == 8


def test_maxsim_equals_a_plain_loop_with_and_without_candidates():
    task = topic_task(300, 200)
    queries, items = word_vectors(task.queries.texts), word_vectors(task.corpus.texts)
    for ranker in (alone := MaxSim(word_vectors), Rerank(BM25(), MaxSim(word_vectors), 300)):
        top = top_results(ranker, task, 5)
        pairs = zip(top["query_id"], top["item_id"], strict=True)
        plain = [(queries[int(q[1:])] @ items[int(d[1:])].T).max(axis=1).sum() for q, d in pairs]
        if ranker is alone:
            assert top["score"].tolist() == pytest.approx(plain, rel=1e-5)
        assert (np.diff(np.reshape(plain, (-1, 5))) < 1e-5).all()


@pytest.mark.parametrize("file", ["vectors", "index"])
def test_a_damaged_ragged_cache_costs_only_time(cache, file):
    def encoded(texts):
        encoder = FunctionEncoder(word_vectors, version="1")
        return encoder.encode(Inputs.of(texts, "text", "query"), "tokens").vectors.packed()

    texts = [text for text in TEXTS if text]
    encoded(texts)
    [path] = cache.glob(f"*/{file}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 1])
    assert encoded(texts[::-1]) == pytest.approx(np.concatenate(word_vectors(texts[::-1])))


def test_a_nan_names_its_item():
    def broken(texts):
        return [np.full((3, 2), np.nan if text == "bad" else 1) for text in texts]

    with pytest.raises(HeldoutError, match=r"NaN.*item 'b'"):
        evaluate(MaxSim(broken), Task({"a": "x", "b": "bad", "c": "y"}, {"q": "x"}, {"q": ["a"]}))


@pytest.mark.full
@pytest.mark.parametrize(
    ("kind", "loader", "name"),
    [
        (MaxSim, library.MultiVectorEncoder, "colbert-ir/colbertv2.0"),
        (Sparse, library.SparseEncoder, "distilbert/distilbert-base-uncased"),
    ],
)
def test_real_checkpoints_equal_the_library(data_folder, kind, loader, name):
    from heldout.qrels import beir

    if kind is Sparse:  # no trained SPLADE is needed to run a real head, but a folder is
        name = str(SentenceEncoder(name)._checkpoint.path)
    scifact = beir(data_folder("scifact"))
    queries, items = scifact.queries.texts[:5], scifact.corpus.texts[:8]
    found = scores_of(
        kind(SentenceEncoder(name)), Task(dict(enumerate(items)), dict(enumerate(queries)))
    )
    assert found == librarys(loader(name, device="cpu"), queries, items)
