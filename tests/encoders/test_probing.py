"""Models that claim one identity get their own vectors."""

import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heldout import Task, evaluate
from heldout.adapters import Dense, Encoder, FunctionEncoder

TEXTS = [f"text {number}" for number in range(200)]


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HELDOUT_CACHE", str(tmp_path))


class Model:
    def __init__(self, seed=0, width=32, drift=0.0, noise=0.0, limit=None):
        self.seed, self.width, self.drift, self.noise, self.limit = seed, width, drift, noise, limit
        self.seen, self.random = [], np.random.default_rng(seed)

    def exact(self, texts):
        seeds = ([self.seed, zlib.crc32(text[: self.limit].encode())] for text in texts)
        draws = np.array([np.random.default_rng(s).normal(size=(2, self.width)) for s in seeds])
        return (draws[:, 0] + self.drift * draws[:, 1]).astype("f4")

    def encode(self, texts):
        self.seen += texts
        return self.exact(texts) + self.noise * self.random.normal(size=(len(texts), self.width))

    def encoder(self):
        return FunctionEncoder(self.encode, version="1", normalize=False)


class Own(Encoder):
    normalizes = False

    def __init__(self, model):
        self.model = model

    def identity(self, modality, role):
        return "v1"

    def embed(self, inputs, modality, role):
        return self.model.encode(list(inputs))


class Table:
    """Knows only the task's own texts."""

    def __init__(self, **vectors):
        self.vectors = vectors

    def encode(self, texts):
        return [self.vectors[text] for text in texts]


def test_two_models_under_one_version_get_their_own_scores():
    task = Task({"a": "a", "b": "b"}, {"q": "q"}, {"q": ["a"]})
    good, bad = Table(a=[1, 0], b=[0, 1], q=[1, 0]), Table(a=[0, 1], b=[1, 0], q=[1, 0])
    rankers = [Dense(FunctionEncoder(model.encode, version="1")) for model in (good, bad) * 2]
    assert [evaluate(ranker, task, "hit@1")["hit@1"] for ranker in rankers] == [1, 0, 1, 0]


@pytest.mark.parametrize("wrap", [Model.encoder, Own], ids=["function", "subclass"])
@pytest.mark.parametrize("change", [{"seed": 1}, {"width": 8}, {"drift": 0.001}, {"limit": 80}])
def test_each_model_keeps_a_cache_of_its_own(wrap, change):
    texts, models = [*TEXTS[:7], "long " * 20, *TEXTS[7:]], (Model(), Model(**change))
    for model in models * 2:
        model.seen.clear()
        assert np.array_equal(wrap(model).encode_texts(texts), model.exact(texts))
    assert all(len(model.seen) <= 8 for model in models)


def test_no_order_of_calls_mixes_two_models():
    models = [Model(), Model(1)]
    kept = [model.encoder() for model in models]

    @given(st.integers(0, 1), st.booleans(), st.lists(st.sampled_from(TEXTS[:40]), min_size=1))
    def check(which, fresh, texts):
        encoder = models[which].encoder() if fresh else kept[which]
        assert np.array_equal(encoder.encode_texts(texts), models[which].exact(texts))

    check()


def test_a_model_trained_in_place_does_not_spoil_its_earlier_cache():
    encoder = (model := Model()).encoder()
    encoder.encode_texts(TEXTS[:100])
    model.drift = 0.01
    encoder.encode_texts(TEXTS[100:102])
    assert np.array_equal(Model().encoder().encode_texts(TEXTS), Model().exact(TEXTS))


def test_one_encoders_calls_fill_one_cache():
    encoder = (model := Model()).encoder()
    for start in range(0, 200, 20):
        encoder.encode_texts(TEXTS[start : start + 20])
    model.seen.clear()
    model.encoder().encode_texts(TEXTS)
    assert len(model.seen) == 4


@pytest.mark.parametrize("noise", [1e-6, 1e-3, 2e-2])
def test_a_noisy_service_keeps_its_cache_and_another_does_not_get_it(noise):
    first = (service := Model(noise=noise)).encoder().encode_texts(TEXTS)
    for _ in range(10):
        service.seen.clear()
        assert np.array_equal(service.encoder().encode_texts(TEXTS), first)
        assert len(service.seen) <= 8
    (other := Model(noise=noise, drift=max(10 * noise, 1e-3))).encoder().encode_texts(TEXTS)
    assert set(other.seen) == set(TEXTS)
