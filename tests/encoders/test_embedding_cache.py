import os
import resource
import signal
import subprocess
import sys
import zlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heldout import HeldoutError
from heldout.adapters import FunctionEncoder
from heldout.adapters.encoding import inputs, spilling


def vectors_of(texts):
    return np.array([[zlib.crc32(text.encode()) % 9973, len(text), 1] for text in texts], "f4")


class Unprobed(FunctionEncoder):
    identity_is_complete = True


class Counting:
    def __init__(self):
        self.seen = []

    def __call__(self, texts):
        self.seen += texts
        return vectors_of(texts)

    def encoder(self, version="1"):
        return Unprobed(self, version=version, normalize=False)


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HELDOUT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "embeddings"


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(inputs, "_CHARACTERS_PER_CORE", 640)
    monkeypatch.setattr(inputs, "_MOST_CORES", 1)


TEXTS = [f"text {number}" for number in range(100)]


def test_any_sequence_of_calls_gives_the_right_vectors_and_encodes_each_text_once():
    model = Counting()

    @given(st.lists(st.text("ab\0é ", max_size=3), min_size=1, max_size=20))
    def check(texts):
        assert np.array_equal(model.encoder().encode_texts(texts), vectors_of(texts))

    check()
    assert len(model.seen) == len(set(model.seen))


def test_a_function_without_a_version_is_never_cached(cache):
    weights = np.ones(3)
    encoder = FunctionEncoder(lambda texts: vectors_of(texts) * weights, normalize=False)
    before = encoder.encode_texts(TEXTS)
    weights *= 2
    assert np.array_equal(encoder.encode_texts(TEXTS), 2 * before)
    assert not cache.exists()


def test_a_new_version_is_a_new_model():
    model = Counting()
    for version in "121":
        model.encoder(version).encode_texts(["a", "a"])
    assert model.seen == ["a", "a"]


@pytest.mark.parametrize("file", ["vectors", "index", "header.json"])
@pytest.mark.parametrize("damage", ["cut", "deleted", "junk appended"])
def test_a_damaged_cache_costs_only_time(cache, file, damage):
    encoder = Counting().encoder()
    encoder.encode_texts(TEXTS)
    [path] = cache.glob(f"*/{file}")
    content = path.read_bytes()
    path.unlink()
    if damage != "deleted":
        path.write_bytes(content[: len(content) // 2 + 1] if damage == "cut" else content + b"xyz")
    for texts in (["new", "newer"], TEXTS[::-1]):
        assert np.array_equal(encoder.encode_texts(texts), vectors_of(texts))


@pytest.mark.usefixtures("small_chunks")
def test_a_full_disk_is_a_clear_error_and_the_run_resumes():
    model = Counting()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(HeldoutError, match=r"Could not write vectors.*HELDOUT_CACHE"):
            model.encoder().encode_texts(TEXTS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    model.seen.clear()
    assert np.array_equal(model.encoder().encode_texts(TEXTS), vectors_of(TEXTS))
    assert model.seen == TEXTS[58:]  # 58 records of 17 bytes fitted


SCRIPT = """
import os, signal, sys, time
from heldout.adapters import FunctionEncoder

def embed(texts):
    if sys.argv[1] == "die" and "4500" in texts:
        os.kill(os.getpid(), signal.SIGKILL)
    print(len(texts), flush=True)
    time.sleep(0.01)
    return [[int(text), 1] for text in texts]

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
encoder = FunctionEncoder(embed, version="1", normalize=False)
vectors = encoder.encode_texts(list(map(str, range(5000))))
assert vectors[:, 0].tolist() == list(range(5000))
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_after_a_kill_two_processes_share_the_remaining_work():
    killed = subprocess.run([sys.executable, "-c", SCRIPT, "die"], capture_output=True)
    assert killed.returncode == -signal.SIGKILL
    command = [sys.executable, "-c", SCRIPT, "live"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    encoded = sum(int(line) for each in processes for line in each.communicate()[0].split())
    assert [each.returncode for each in processes] == [0, 0]
    assert encoded == 5000 - 4096 + 2 * 4  # and each one's probe


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("version", [None, "1"])
@pytest.mark.parametrize("texts", [TEXTS, TEXTS[::-1] + TEXTS[:9]], ids=["in order", "shuffled"])
def test_large_results_are_memory_mapped(monkeypatch, cache, version, texts):
    encoder = Counting().encoder(version)
    assert type(encoder.encode_texts(TEXTS)) is np.ndarray
    monkeypatch.setattr(spilling, "LARGEST_IN_MEMORY", 100)
    vectors = encoder.encode_texts(texts)[:]
    assert vectors.filename.is_file()
    assert np.array_equal(vectors, vectors_of(texts))
    assert (vectors.filename.name == "vectors") == (version is not None and texts is TEXTS)
    del vectors
    assert not list(cache.glob("scratch/*"))


def test_a_nan_vector_names_its_item_and_is_not_cached():
    texts = pd.Series({"d1": "fine", "d2": "bad"})
    broken = FunctionEncoder(lambda xs: [[1, np.nan if x == "bad" else 1] for x in xs], version="1")
    with pytest.raises(HeldoutError, match=r"NaN.*item 'd2'"):
        broken.encode_texts(texts)
    mended = FunctionEncoder(lambda xs: [[0, 2]] * len(xs), version="1")
    assert mended.encode_texts(texts).tolist() == [[0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda texts: np.ones((1, 3)), r"shape \(1, 3\) for a list of 2"),
        (lambda texts: np.ones(len(texts)), r"shape \(2,\)"),
        (lambda texts: [[1.0] * len(text) for text in texts], "rows of numbers"),
        (lambda texts: {"embeddings": []}, "rows of numbers"),
    ],
)
def test_a_wrong_shape_is_refused(function, message):
    with pytest.raises(HeldoutError, match=message):
        FunctionEncoder(function).encode_texts(["a", "bc"])


def test_images_are_cached_by_content_not_by_path(tmp_path):
    from PIL import Image

    seen = []

    def colour(images):
        seen.extend(images)
        return [image.getpixel((0, 0)) for image in images]

    encoder, path = Unprobed(colour, version="1"), tmp_path / "a.png"
    Image.new("RGB", (2, 2), "red").save(path)
    assert encoder.encode_images([path, path.read_bytes()]).tolist() == [[1, 0, 0]] * 2
    Image.new("RGB", (2, 2), "blue").save(path)
    assert encoder.encode_images([path]).tolist() == [[0, 0, 1]]
    assert len(seen) == 2
