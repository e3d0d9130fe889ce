import json
import os
import pickle
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from heldout import DataUnavailable, HeldoutError, Task, evaluate
from heldout.adapters import Dense, SentenceEncoder
from heldout.adapters.encoding import checkpoints, runtime
from heldout.testing import check_ranker

WORDS = ["query", "passage", ":", "red", "green", "blue", "cat", "dog"]
TEXTS = [" ".join(np.random.default_rng(n).choice(WORDS, n % 23)) for n in range(120)]


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HELDOUT_CACHE", str(tmp_path / "cache"))


def library_model(folder):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(folder), device="cpu")


def save_tiny_model(folder, seed=0, **settings):
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    torch.manual_seed(seed)
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    sizes = {"hidden_size": 16, "intermediate_size": 32, "max_position_embeddings": 16}
    config = BertConfig(vocab_size=13, num_hidden_layers=1, num_attention_heads=2, **sizes)
    BertModel(config).save_pretrained(folder)
    BertTokenizer({word: n for n, word in enumerate(vocabulary)}).save_pretrained(folder)
    if settings:
        library_model(folder).save(str(folder), create_model_card=False)
        file = folder / "config_sentence_transformers.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | settings))
    return folder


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


def test_the_route_for_amd_processors_gives_the_same_vectors(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "_onednn_is_faster", lambda: True)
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


def test_the_hub_is_asked_daily_and_may_be_out_of_reach(monkeypatch):
    import huggingface_hub

    commit = SentenceEncoder("all-MiniLM-L6-v2").provenance()["revision"]
    asked = []

    def unreachable(repository, **options):
        asked.append(repository)
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "model_info", unreachable)
    assert SentenceEncoder("all-MiniLM-L6-v2").provenance()["revision"] == commit
    assert not asked
    monkeypatch.setattr(checkpoints, "_ASK_HUB_AFTER_SECONDS", 0)
    assert SentenceEncoder("all-MiniLM-L6-v2").provenance()["revision"] == commit
    assert asked
    with pytest.raises(DataUnavailable, match="someone/absent is not a local folder"):
        SentenceEncoder("someone/absent").encode_texts(["a"])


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
