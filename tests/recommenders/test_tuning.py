import json

import numpy as np
import pytest
from surprise import BaselineOnly

from heldout import HeldoutError, evaluate
from heldout.adapters import BPR, EASE, Surprise
from heldout.testing import check_ranker, planted_task
from heldout.tuning import Range, Tuned


class Noisy(EASE):
    """Best without noise."""

    def __init__(self, noise, fits=None):
        self.noise, self.fits = noise, [] if fits is None else fits

    def fit(self, corpus):
        super().fit(corpus)
        self.fits.append(corpus.interactions[["user_id", "item_id"]].astype("str"))
        self.offsets = np.random.default_rng(0).normal(size=len(corpus)) * self.noise

    def score(self, queries):
        return super().score(queries) + self.offsets


def test_the_grid_picks_the_best_and_records_it():
    result = evaluate(Tuned(Noisy, {"noise": [9, 0, 1]}), planted_task())
    tuning = json.loads(json.dumps(result.provenance["model"]["tuning"]))
    assert tuning["chosen"] == {"noise": "0"}
    assert [trial["settings"]["noise"] for trial in tuning["trials"]] == ["9", "0", "1"]
    assert result.metrics == evaluate(Noisy(0), planted_task()).metrics
    assert result.system == "Tuned(Noisy, {'noise': [9, 0, 1]})"


def test_trials_train_on_a_part_and_the_winner_on_all():
    fits, task = [], planted_task()
    evaluate(Tuned(lambda noise: Noisy(noise, fits), {"noise": [0, 1]}), task)
    first, second, final = (set(rows.itertuples(index=False)) for rows in fits)
    assert first == second < final
    assert len(final) == len(task.corpus.interactions)


def test_optuna_is_seeded_and_finds_a_good_value():
    rankers = [Tuned(Noisy, {"noise": Range(1e-5, 10, log=True)}, trials=12) for _ in "ab"]
    first, again = (evaluate(ranker, planted_task()).provenance["model"] for ranker in rankers)
    assert first == again
    assert len(first["tuning"]["trials"]) == 12
    assert rankers[0].best["noise"] < 0.01


def test_lower_is_better_for_ratings():
    def baselines(reg):
        return Surprise(BaselineOnly({"reg_u": reg, "reg_i": reg}, verbose=False))

    ranker = Tuned(baselines, {"reg": [0, 30]}, metric="rmse")
    ranker.fit(planted_task().corpus)
    errors = [trial["value"] for trial in ranker.provenance()["tuning"]["trials"]]
    assert errors[1] < errors[0]  # the planted ratings have no biases to learn
    assert ranker.best == {"reg": 30}


@pytest.mark.parametrize("trials", [None, 6])
def test_a_diverged_setting_is_reported_and_never_chosen(trials):
    ranker = Tuned(BPR, {"learning_rate": [1e4, 0.05]}, trials=trials)
    assert any("diverged" in notice for notice in evaluate(ranker, planted_task()).notices)
    assert ranker.best == {"learning_rate": 0.05}
    with pytest.raises(HeldoutError, match="Every setting"):
        evaluate(Tuned(BPR, {"learning_rate": [1e4]}, trials=trials), planted_task())


def test_contract():
    check_ranker(Tuned(EASE, {"l2": [10, 100]}))


@pytest.mark.parametrize(
    ("build", "space", "message"),
    [
        (EASE(), {"l2": [1]}, "takes a ranker's class"),
        (EASE, {}, "takes a ranker's class"),
        (EASE, {"l2": 5}, "list of values for l2"),
        (EASE, {"l2": []}, "list of values for l2"),
        (EASE, {"l2": Range(1, 9)}, "Pass trials"),
        (EASE, {"l3": [1]}, "l3"),
        (BaselineOnly, {"verbose": [False]}, "not a ranker"),
    ],
)
def test_bad_input(build, space, message):
    with pytest.raises(HeldoutError, match=message):
        evaluate(Tuned(build, space), planted_task())
