"""A real shop's orders, and a real log of showings. Both skip unless HELDOUT_DATA has them."""

import os
from pathlib import Path

import numpy as np
import pytest
from two_stage import TwoStage

import heldout
from heldout import Scorer
from heldout.adapters import EASE, BuyAgain, Fallback, Popularity
from heldout.qrels import impressions, leave_one_out, next_basket, read_log, rolling, temporal

RECENT = Popularity(days=14)
AGAIN = Fallback(BuyAgain(), RECENT)


class Uniform(Scorer):
    def fit(self, corpus):
        self.n_items = len(corpus)

    def score(self, queries):
        return np.zeros((len(queries), self.n_items), np.float32)


def data(name):
    if not (path := Path(os.environ.get("HELDOUT_DATA", ""), name)).is_file():
        pytest.skip(f"{name} is not in HELDOUT_DATA")
    return path


@pytest.fixture(scope="module")
def orders():
    """With its returns, which the splits leave out."""
    path = data("online-retail/retail.csv.gz")
    credit = "Online Retail: Daqing Chen, UCI Machine Learning Repository, CC BY 4.0"
    return read_log(path, drop_missing_ids=True, name="online-retail", credit=credit)


@pytest.fixture(scope="module")
def baskets(orders):
    return next_basket(orders, "InvoiceNo")


@pytest.mark.parametrize("ranker", [Popularity(), RECENT, EASE(), AGAIN], ids=str)
def test_next_basket(evaluate, baseline, baskets, ranker):
    baseline.check(evaluate(ranker, baskets), slices=["repeat", "first"])


@pytest.mark.full
def test_two_stages_beat_buying_again(evaluate, baseline, baskets):
    result = evaluate(TwoStage(), baskets)
    result.assert_beats(heldout.evaluate(AGAIN, baskets), "ndcg@10")
    baseline.check(result, tolerance=0.05)


def test_next_new_item(evaluate, baseline, orders):
    task = leave_one_out(orders)
    for ranker in (Popularity(), EASE()):
        baseline.check(evaluate(ranker, task))


def test_rolling_weeks(evaluate, baseline, orders):
    weeks = rolling(orders, "7D", 4, repeats=True)
    results = [evaluate(ranker, week) for ranker in (RECENT, AGAIN) for week in weeks]
    assert heldout.compare(results).best == [str(AGAIN)]
    for result in results:
        baseline.check(result)


def test_new_users_can_decide_the_winner(evaluate, orders):
    task = temporal(orders, "2011-03-01")
    popular, ease, both = (
        evaluate(r, task) for r in (Popularity(), EASE(), Fallback(EASE(), Popularity()))
    )
    popular.assert_beats(ease, "ndcg@10")
    ease.slice("returning-users").assert_beats(popular.slice("returning-users"), "ndcg@10")
    both.assert_beats(popular, "ndcg@10")


def test_open_bandit(evaluate, baseline):
    task = impressions(
        data("open-bandit/bts.csv.gz"), data("open-bandit/items.csv"), name="open-bandit"
    )
    result = evaluate(Uniform(), task)
    low, high = result.interval("ctr_snips")
    assert low < 0.0046 < high  # the click rate in the uniform policy's own log
    baseline.check(result)
