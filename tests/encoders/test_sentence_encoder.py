import json
import os
import pickle
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from tiny_models import TEXTS, library_model, save_tiny_model

from heldout import HeldoutError, Task, evaluate, top_results
from heldout.adapters import Dense, SentenceEncoder
from heldout.adapters.encoding import runtime
from heldout.testing import check_ranker


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HELDOUT_CACHE", str(tmp_path / "cache"))


def test_vectors_equal_the_librarys_with_its_stored_prompts_and_similarity(tmp_path):
    prompts = {"query": "cat : ", "document": "dog : "}
    folder = save_tiny_model(tmp_path / "m", prompts=prompts, similarity_fn_name="dot")
    encoder, model = SentenceEncoder(folder), library_model(folder)
    assert encoder.encode_texts(TEXTS, "query") == pytest.approx(
        model.encode_query(TEXTS), abs=1e-5
    )
    assert encoder.encode_texts(TEXTS) == pytest.approx(model.encode_document(TEXTS), abs=1e-5)
    assert encoder.provenance().items() >= {"query_prompt": "cat : ", "similarity": "dot"}.items()
    assert len(pickle.dumps(encoder)) < 1000


def test_the_route_for_avx512_gives_the_same_vectors(tmp_path, monkeypatch):
    import torch

    monkeypatch.delattr(torch.cpu, "get_capabilities", raising=False)  # as in older versions
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(runtime, "_onednn_is_faster", runtime._onednn_is_faster.__wrapped__)
    folder = save_tiny_model(tmp_path / "m", seed=7)
    expected = library_model(folder).encode(TEXTS, normalize_embeddings=True)
    assert SentenceEncoder(folder).encode_texts(TEXTS) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "card", "prompts"),
    [
        ("multilingual-e5-base", "", ("query: ", "passage: ")),
        ("tuned", "---\nbase_model:\n- intfloat/e5-small-v2\n---\n", ("query: ", "passage: ")),
        ("tuned", "---\ntags: []\n---\n- name: e5-small is a rival", ("", "")),
        ("nomic-embed-text-v1.5", "", ("search_query: ", "search_document: ")),
        ("lr-1e5-small", "", ("", "")),
    ],
)
def test_a_family_gets_its_prompts(tmp_path, name, card, prompts):
    (tmp_path / name).mkdir()
    (tmp_path / name / "README.md").write_text(card)
    facts = SentenceEncoder(tmp_path / name).provenance()
    assert (facts["query_prompt"], facts["document_prompt"]) == prompts


@pytest.mark.parametrize("family", ["Bert", "Roberta", "XLMRoberta", "MPNet"])
def test_skipping_the_padding_changes_no_vector(tmp_path, family):
    folder = save_tiny_model(tmp_path / "m", architecture=f"{family}Model", length=32)
    expected = library_model(folder).encode(TEXTS, normalize_embeddings=True)
    assert SentenceEncoder(folder).encode_texts(TEXTS) == pytest.approx(expected, abs=1e-5)
    packed = runtime.prepare(library_model(folder))[0].model.encoder.layer
    assert len(packed) == (2 if family == "MPNet" else 1)


def test_an_adapter_on_a_projection_is_not_dropped(tmp_path):
    import torch

    class Adapted(torch.nn.Module):
        """As peft's LoRA layer does, it shows the weights of the layer that it wraps."""

        def __init__(self, base):
            super().__init__()
            self.base, self.weight, self.bias = base, base.weight, base.bias

        def forward(self, x):
            return self.base(x) + x

    model = library_model(save_tiny_model(tmp_path / "m"))
    attention = model[0].model.encoder.layer[1].attention.self
    attention.value = Adapted(attention.value)
    expected = model.encode(TEXTS)
    assert runtime.prepare(model).encode(TEXTS) == pytest.approx(expected, abs=1e-5)


def with_prompts(folder, prompts, **settings):
    (folder / "config_sentence_transformers.json").write_text(json.dumps({"prompts": prompts}))
    facts = SentenceEncoder(folder, **settings).provenance()
    return facts["query_prompt"], facts["document_prompt"]


@pytest.mark.parametrize(
    ("prompts", "expected"),
    [
        ({"s2p_query": "q", "s2s_query": "x", "query": "", "document": ""}, ("q", "")),
        ({"retrieval.query": "q", "retrieval.passage": "d", "separation": "x"}, ("q", "d")),
        ({"search_query": "q", "search_document": "d"}, ("q", "d")),
        ({"web_search_query": "q", "sts_query": "x", "bitext_query": "x"}, ("q", "")),
        ({"query": "q", "Retrieval-query": "x", "Retrieval-document": "d"}, ("q", "d")),
        ({"Classification": "x"}, ("", "")),
    ],
)
def test_stored_prompts_are_found_under_other_names(tmp_path, prompts, expected):
    assert with_prompts(tmp_path, prompts) == expected


@pytest.mark.parametrize(
    "prompts",
    [{"nl2code": "a"}, {"document": "a", "ask": "b"}, {"s2p_query": "a", "search_query": "b"}],
)
def test_prompts_of_unclear_use_are_asked_about(tmp_path, prompts):
    with pytest.raises(HeldoutError, match=f"{[*prompts][-1]}.*query_prompt"):
        with_prompts(tmp_path, prompts)
    assert with_prompts(tmp_path, prompts, query_prompt="mine")[0] == "mine"


def test_a_model_for_euclidean_distance_ranks_by_it(tmp_path):
    folder = save_tiny_model(tmp_path / "m", similarity_fn_name="euclidean")
    model, texts = library_model(folder), list(dict.fromkeys(TEXTS[:14]))
    distances = -model.similarity(model.encode(texts[:3]), model.encode(texts[3:])).numpy()
    task = Task(dict(enumerate(texts[3:])), dict(enumerate(texts[:3])))
    found = top_results(Dense(SentenceEncoder(folder)), task, len(texts))["item_id"].astype(int)
    assert found.tolist() == distances.argsort().ravel().tolist()


def test_no_setting_is_served_the_vectors_of_another(tmp_path):
    encoder = partial(SentenceEncoder, save_tiny_model(tmp_path / "e5-small"))
    variants = [{}, {"document_prompt": ""}, {"max_length": 5}, {"precision": "bfloat16"}]
    found = [encoder(**each).encode_texts(TEXTS[9:10]) for each in variants]
    found.append(encoder().encode_texts(TEXTS[9:10], "query"))
    assert len({each.tobytes() for each in found}) == 5


def test_a_checkpoint_retrained_into_the_same_folder_is_another_model(tmp_path):
    folder = save_tiny_model(tmp_path / "m")
    encoder, weights = SentenceEncoder(folder), folder / "model.safetensors"
    before, stat = encoder.encode_texts(TEXTS), weights.stat()
    (ranker := Dense(encoder)).fit((task := Task({"a": "cat"}, {"q": "dog"})).corpus)
    shutil.copyfile(save_tiny_model(tmp_path / "new", seed=1) / weights.name, weights)
    os.utime(weights, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    expected = library_model(folder).encode(TEXTS, normalize_embeddings=True)
    assert encoder.encode_texts(TEXTS) == pytest.approx(expected, abs=1e-5)
    assert not np.allclose(before, expected, atol=0.01)
    with pytest.raises(HeldoutError, match="changed after it encoded the items"):
        ranker.query_vectors(task.queries)


def test_empty_and_cut_texts_are_counted_from_a_cold_and_a_warm_cache(tmp_path):
    items = {"fits": "cat " * 14, "cut": "cat " * 15, "same": "cat " * 15, "empty": ""}
    task = Task(items, {"q": "dog " * 40}, {"q": ["fits"]})
    folder = save_tiny_model(tmp_path / "m")
    for _ in range(2):
        assert set(evaluate(Dense(SentenceEncoder(folder)), task).notices) >= {
            "1 item had an empty text.",
            "2 items had a text cut at the model's length limit.",
            "1 query had a text cut at the model's length limit.",
        }


def test_a_clip_model_encodes_images_too(tmp_path):
    import transformers
    from PIL import Image

    tower = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    text = {"vocab_size": 5, "bos_token_id": 3, "eos_token_id": 4, "pad_token_id": 4}
    config = transformers.CLIPConfig(text_config=tower | text, vision_config=tower)
    transformers.CLIPModel(config).save_pretrained(tmp_path / "m")
    vocabulary = ["a", "a</w>", "b</w>", "<|startoftext|>", "<|endoftext|>"]
    tokenizer = transformers.CLIPTokenizer({w: n for n, w in enumerate(vocabulary)}, [])
    processor = transformers.CLIPProcessor(transformers.CLIPImageProcessor(), tokenizer)
    processor.save_pretrained(tmp_path / "m")
    encoder, model = SentenceEncoder(tmp_path / "m"), library_model(tmp_path / "m")
    images, texts = [Image.new("RGB", (9, 7), each) for each in ("red", "blue")], ["a", "b a b"]
    expected = partial(model.encode, normalize_embeddings=True)
    assert encoder.encode_images(images) == pytest.approx(expected(images), abs=1e-5)
    assert encoder.encode_texts(texts) == pytest.approx(expected(texts), abs=1e-5)


def test_bad_folders_are_refused(tmp_path):
    with pytest.raises(HeldoutError, match="no model folder"):
        SentenceEncoder(tmp_path / "absent").encode_texts(["a"])
    (tmp_path / "empty").mkdir()
    with pytest.raises(HeldoutError, match="Could not load the model"):
        SentenceEncoder(tmp_path / "empty").encode_texts(["a"])
    with pytest.raises(HeldoutError, match="reads 16 at most"):
        SentenceEncoder(save_tiny_model(tmp_path / "m"), max_length=99).encode_texts(["a"])


WARM_RUN = """
import sys
from heldout import evaluate
from heldout.adapters import Dense, SentenceEncoder
from heldout.testing import planted_task

assert evaluate(Dense(SentenceEncoder("all-MiniLM-L6-v2")), planted_task())["recall@10"] > 0.9
assert not {"torch", "huggingface_hub"} & set(sys.modules)
"""


def test_a_real_model_keeps_the_contract_and_a_warm_run_needs_neither_torch_nor_the_hub():
    check_ranker(Dense(SentenceEncoder("all-MiniLM-L6-v2")))
    subprocess.run([sys.executable, "-c", WARM_RUN], check=True)


@pytest.mark.full
def test_e5_gets_its_prefixes():
    texts, model = (
        ["how do cats purr", "Cats purr with their larynx. " * 99],
        "intfloat/e5-small-v2",
    )
    for role, prefix in (("query", "query: "), ("document", "passage: ")):
        expected = library_model(model).encode([prefix + text for text in texts])
        assert (SentenceEncoder(model).encode_texts(texts, role) * expected).sum(1).min() > 0.99999


def test_static_and_routed_models_equal_the_library(tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Router, StaticEmbedding

    base = library_model(save_tiny_model(tmp_path / "base"))
    static = StaticEmbedding(library_model(tmp_path / "base").tokenizer, embedding_dim=16)
    router = Router.for_query_document([static], list(base))
    for name, module in {"static": static, "routed": router}.items():
        SentenceTransformer(modules=[module]).save(str(tmp_path / name), create_model_card=False)
        encoder, model = SentenceEncoder(tmp_path / name), library_model(tmp_path / name)
        for role, encode in (("query", model.encode_query), ("document", model.encode_document)):
            expected = encode(TEXTS, normalize_embeddings=True)
            assert encoder.encode_texts(TEXTS, role) == pytest.approx(expected, abs=1e-5)


def test_a_folder_without_its_tokenizer_is_refused(tmp_path):
    folder = save_tiny_model(tmp_path / "m")
    for file in (*folder.glob("tokenizer*"), *folder.glob("vocab*")):
        file.unlink()
    with pytest.raises(HeldoutError, match="no tokenizer files"):
        SentenceEncoder(folder).encode_texts(["red cat"])
