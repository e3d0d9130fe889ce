import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from recommenders.generated_logs import scores_of

from heldout import Corpus, HeldoutError, Task, evaluate
from heldout.adapters import Autoencoder, MultimodalTwoTower, NeuralCF, NextItem
from heldout.adapters.neural.histories import Histories, padded
from heldout.testing import check_ranker, planted_task

MODELS = [Autoencoder, NeuralCF, NextItem, MultimodalTwoTower]
COLOURS = ["red", "green", "blue", "yellow"]


@pytest.mark.parametrize("model", MODELS)
def test_contract(model):
    check_ranker(model())


def test_constructing_loads_no_torch():
    names = ", ".join(model.__name__ for model in MODELS)
    code = f"import sys; from heldout.adapters import {names}; [str(m()) for m in ({names})]"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)


@pytest.mark.parametrize("model", MODELS)
def test_the_seed_decides_and_global_state_is_kept(model):
    import torch

    before = torch.get_rng_state()
    with torch.no_grad():
        first, again, other = (
            scores_of(model(epochs=1, seed=n), planted_task()) for n in (0, 0, 1)
        )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("model", MODELS)
def test_divergence_is_an_error(model):
    with pytest.raises(HeldoutError, match="diverged"):
        evaluate(model(learning_rate=1e4, epochs=2), planted_task())


def test_a_finite_blow_up_is_an_error():
    with pytest.raises(HeldoutError, match="diverged"):
        evaluate(Autoencoder(learning_rate=30, weight_decay=0, epochs=2), planted_task())


@pytest.mark.parametrize(
    ("ranker", "message"),
    [
        (NextItem(device="abacus"), "cannot use that device"),
        (NextItem(window=0), "whole number above 0 for window"),
        (Autoencoder(dropout=1), "under 1 for dropout"),
        (NeuralCF(dimensions=10**12), "GB of memory"),
    ],
)
def test_bad_settings_are_refused(ranker, message):
    with pytest.raises(HeldoutError, match=message):
        evaluate(ranker, planted_task())


def test_only_the_sequence_model_needs_times():
    task = planted_task()
    rows = task.corpus.interactions[["user_id", "item_id"]]
    task = task.replace(corpus=Corpus(task.corpus.items, rows))
    check_ranker(MultimodalTwoTower(), task)
    with pytest.raises(HeldoutError, match="needs a timestamp"):
        evaluate(NextItem(), task)


def test_the_sequence_model_follows_order():
    """Users walk round a ring, either way, so only the order shows which end comes next."""
    rows, qrels = [], {}
    for user in range(120):
        *seen, answer = (user // 2 + np.arange(6) * (-1) ** user) % 30
        rows += [(user, item, time) for time, item in enumerate(seen)]
        qrels[user] = [str(answer)]
    log = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])
    corpus = Corpus(range(30), log.sample(frac=1, random_state=0))
    task = Task(corpus, pd.DataFrame({"user": range(120)}), qrels)
    assert evaluate(NextItem(), task, "hit@1")["hit@1"] > 0.9


def histories_of(corpus):
    return Histories(corpus.timelines(corpus.users))


@pytest.mark.parametrize("size", [1, 3, 50])
def test_windows_cover_each_step_once_and_stay_within_a_user(size):
    users = np.repeat(np.arange(12), np.arange(1, 13))
    rows = pd.DataFrame({"user_id": users, "item_id": range(len(users))})
    histories = histories_of(Corpus(range(len(users)), rows))
    places, real = padded(histories.windows(size, np.random.default_rng(0)))
    assert real.any(axis=1).all()
    assert places[real].tolist() == np.flatnonzero(np.diff(histories.users) == 0).tolist()


def test_equal_times_are_not_ordered_by_row():
    rows = pd.DataFrame({"user_id": 0, "item_id": range(20), "timestamp": 5})
    forwards, backwards = (histories_of(Corpus(range(20), r)).items for r in (rows, rows[::-1]))
    assert forwards.tolist() == backwards.tolist() != list(range(20))


def picture(colour):
    file = io.BytesIO()
    Image.new("RGB", (4, 4), colour).save(file, "PNG")
    return file.getvalue()


def words(texts):
    return [[colour in text for colour in COLOURS] for text in texts]


def pixels(images):
    return [image.getpixel((0, 0)) for image in images]


@pytest.mark.parametrize("has", [["text"], ["image"], ["text", "image"]])
def test_a_new_item_is_placed_from_what_it_has(has):
    random = np.random.default_rng(0)
    items, rows, qrels = {}, [], {}
    for colour in COLOURS:
        content = {"text": colour, "image": picture(colour)}
        items |= {f"{colour}-{n}": content for n in range(15)}
        items |= {f"{colour}-{new}": {key: content[key] for key in has} for new in ("new", "twin")}
        for user in (f"{colour}-fan-{n}" for n in range(12)):
            rows += [(user, f"{colour}-{n}") for n in random.permutation(15)[:6]]
            qrels[user] = [f"{colour}-new"]
    new = [item for item in items if item.endswith(("new", "twin"))]
    task = Task(
        Corpus(items, pd.DataFrame(rows, columns=["user_id", "item_id"])),
        pd.DataFrame({"user": list(qrels)}, list(qrels)),
        qrels,
        candidates=pd.MultiIndex.from_product(
            [qrels, new], names=["query_id", "item_id"]
        ).to_frame(),
    )
    result = evaluate(MultimodalTwoTower(words, pixels), task, ["hit@1", "hit@2"])
    assert (result["hit@1"], result["hit@2"]) == (0.5, 1)  # it ties with its twin


def test_an_encoder_with_nothing_to_read_is_reported():
    result = evaluate(MultimodalTwoTower(image=pixels, epochs=1), planted_task())
    assert "No item has any image, so that encoder is unused." in result.notices
