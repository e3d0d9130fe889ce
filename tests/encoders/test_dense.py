import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageColor
from sklearn.feature_extraction.text import HashingVectorizer

from heldout import Corpus, HeldoutError, Task, evaluate
from heldout.adapters import Dense, Encoder, FunctionEncoder
from heldout.testing import check_ranker


def picture(colour):
    Image.new("RGB", (4, 4), colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def colours(inputs):
    """Puts a colour's name and a picture of it at the same place."""
    return [
        ImageColor.getrgb(each.strip() or "black")
        if isinstance(each, str)
        else each.getpixel((0, 0))
        for each in inputs
    ]


class ColourNames(Encoder):
    def embed(self, inputs, modality, role):
        return colours(inputs)


def vectors(ranker, task):
    ranker.fit(task.corpus)
    return ranker.item_vectors(task.corpus), ranker.query_vectors(task.queries)


def test_a_plain_function_keeps_the_contract():
    check_ranker(Dense(HashingVectorizer(n_features=512).transform))


def test_a_user_is_the_mean_of_the_liked_items_unless_the_query_has_a_text():
    rows = [("ann", "r", 5), ("ann", "b", 4), ("ann", "g", 1), ("bob", "g", 1)]
    log = pd.DataFrame(rows, columns=["user_id", "item_id", "rating"])
    corpus = Corpus({"r": "red", "g": "lime", "b": "navy"}, log, min_rating=4)
    queries = {1: {"user": "ann"}, 2: {"user": "bob"}, 3: {"user": "ann", "text": "lime"}}
    _, found = vectors(ranker := Dense(colours), Task(corpus, queries))
    assert found.tolist() == [[0.5, 0, 0.5], [0, 0, 0], [0, 1, 0]]
    assert ranker.notices() == ["1 query had no liked item, so all items tie."]


MIXED = {
    "both": {"text": "red", "image": picture("blue")},
    "text": {"text": "lime"},
    "image": {"text": " ", "image": picture("red")},
    "nothing": {},
}
HALF = 0.5**0.5


@pytest.mark.parametrize(
    ("use", "expected", "notice"),
    [
        ("both", [[HALF, 0, HALF], [0, 1, 0], [1, 0, 0], [0, 0, 0]], "1 item had an empty text"),
        ("text", [[1, 0, 0], [0, 1, 0], [0, 0, 0], [0, 0, 0]], "2 items had an empty text"),
        ("image", [[0, 0, 1], [0, 0, 0], [1, 0, 0], [0, 0, 0]], "2 items had no image"),
        (None, [[1, 0, 0], [0, 1, 0], [0, 0, 0], [0, 0, 0]], "2 items had an image, unused"),
    ],
)
def test_items_with_text_an_image_both_or_neither(use, expected, notice):
    items, _ = vectors(ranker := Dense(colours, use=use), Task(MIXED, {"q": "red"}))
    assert items == pytest.approx(np.array(expected))
    assert ranker.notices()[0].startswith(notice)


@pytest.mark.parametrize("encoder", [colours, ColourNames()], ids=["function", "subclass"])
def test_a_query_gets_the_same_vector_in_any_batch(encoder):
    task = Task({"r": "red"}, {key: MIXED[key] for key in ("both", "text", "nothing")})
    _, together = vectors(ranker := Dense(encoder), task)
    alone = [ranker.query_vectors(task.queries[row : row + 1])[0] for row in range(3)]
    assert np.array_equal(together, alone)
    assert ranker.notices() == ["1 query had an empty text."]


def test_a_model_may_read_a_text_and_an_image_together(monkeypatch, tmp_path):
    def joint(inputs):
        return [
            np.subtract(*colours([each["text"], each["image"]]))
            if isinstance(each, dict)
            else colours([each])[0]
            for each in inputs
        ]

    monkeypatch.setenv("HELDOUT_CACHE", str(tmp_path))
    rows = {**MIXED, "other image": {"text": "red", "image": picture("lime")}}
    expected = [[HALF, 0, -HALF], [0, 1, 0], [1, 0, 0], [0, 0, 0], [HALF, -HALF, 0]]
    for _ in range(2):
        ranker = Dense(FunctionEncoder(joint, version="1", together=True))
        for found in vectors(ranker, Task(rows, rows)):
            assert found == pytest.approx(np.array(expected))


def test_unscaled_vectors_are_the_models_own():
    task, ranker = Task({"dim": "#400"}, {"q": "red"}), Dense(colours)
    assert vectors(ranker.unscaled(), task)[0].tolist() == [[0x44, 0, 0]]
    assert vectors(ranker, task)[0].tolist() == [[1, 0, 0]]


def test_cosine_is_the_default_and_dot_product_an_option():
    task = Task({"dim": "#400", "bright": "#ff0"}, {"q": "red"}, {"q": ["dim"]})
    assert evaluate(Dense(colours), task, "mrr")["mrr"] == 1
    assert evaluate(Dense(FunctionEncoder(colours, normalize=False)), task, "mrr")["mrr"] == 0.5


@pytest.mark.parametrize(
    ("items", "queries", "message"),
    [
        (["a"], {"q": "red"}, "items. They have neither text nor image"),
        ({"a": {"image": picture("red")}}, {"q": "red"}, "items. They have image, .* reads text"),
        ({"a": "red"}, {"q": {"image": picture("red")}}, "queries. They have image"),
        ({"a": "red"}, ["q"], "queries. They have neither"),
    ],
)
def test_content_that_the_encoder_cannot_read_is_refused(items, queries, message):
    with pytest.raises(HeldoutError, match=message):
        vectors(Dense(ColourNames()), Task(items, queries))


def test_an_unreadable_image_names_its_item_and_file(tmp_path):
    (tmp_path / "b.png").write_bytes(picture("red")[:45])
    items = {"a": {"image": picture("red")}, "b": {"image": tmp_path / "b.png"}}
    with pytest.raises(HeldoutError, match=r"image of item 'b' \(.*b\.png\)"):
        evaluate(Dense(colours), Task(items, {"q": "red"}, {"q": ["a"]}))


def test_a_name_is_not_an_encoder():
    with pytest.raises(HeldoutError, match=r"SentenceEncoder\(name\)"):
        Dense("all-MiniLM-L6-v2")
