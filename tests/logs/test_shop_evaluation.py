"""Evaluating on a shop's log: slices of answers, new users, tuning and outside models."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from heldout import HeldoutError, Metric, Scorer, TwoTower, audit, evaluate, top_results
from heldout.adapters import EASE, Embeddings, Fallback, Popularity, Random
from heldout.qrels import (
    cold_items,
    k_folds,
    leave_one_out,
    load_task,
    next_basket,
    next_item,
    read_log,
    rolling,
    save_task,
    temporal,
)
from heldout.qrels.splits import validation_task
from heldout.tuning import Tuned

ITEMS = pd.DataFrame({"item_id": range(60), "band": ["low", "mid", "high"] * 20})


@pytest.fixture(scope="module")
def rows():
    """Orders over 60 days by 50 users, each of whom keeps buying a few favourites."""
    random, lines = np.random.default_rng(0), []
    for user in range(50):
        favourites = random.choice(60, 4, replace=False)
        for day in random.choice(np.arange(user, 60), 5, replace=False):
            basket = {*random.choice(favourites, 2), int(60 * random.random() ** 2)}
            start = pd.Timestamp("2024-01-01") + pd.Timedelta(days=day)
            times = (start + pd.Timedelta(minutes=n) for n in range(3))
            lines += [(user, i, t, f"{user}-{day}") for i, t in zip(basket, times, strict=False)]
    return pd.DataFrame(lines, columns=["user_id", "item_id", "timestamp", "order"])


@pytest.fixture(scope="module")
def task(rows):
    return temporal(read_log(rows, ITEMS), "2024-02-10", repeats=True, slice_by="band")


def own_recall(top, task):
    found = top["grade"].gt(0).groupby(top["query_id"]).sum()
    return (found / task.qrels["query_id"].astype("str").value_counts()).dropna()


@pytest.mark.parametrize("name", ["band=low", "band=high", "repeat", "first", "head"])
def test_an_item_slice_measures_each_query_on_its_answers_in_it(task, name, tmp_path):
    qrels, trained = task.qrels.astype("str"), task.corpus.interactions.astype("str")
    pairs = [pd.MultiIndex.from_frame(table.iloc[:, :2]) for table in (qrels, trained)]
    counts = pd.Series(task.corpus.counts(), task.corpus.ids)
    inside = {
        "band=low": qrels["item_id"].astype(int) % 3 == 0,
        "band=high": qrels["item_id"].astype(int) % 3 == 2,
        "repeat": pairs[0].isin(pairs[1]),
        "first": ~pairs[0].isin(pairs[1]),
        "head": qrels["item_id"].map(counts) > counts.quantile(0.8),
    }[name]
    metrics = ["ndcg@10", "map", "auc", "ips_recall@5", "novelty@5", "coverage@5"]
    metrics.append(Metric("mine@10", own_recall))
    sliced = evaluate(EASE(), load_task(save_task(task, tmp_path / "t")), metrics).slice(name)
    alone = evaluate(EASE(), task.replace(qrels=task.qrels[inside], slices={}), metrics)
    pd.testing.assert_frame_equal(sliced.per_query, alone.per_query)
    assert len(sliced.per_query) > len(task.queries) / 2


def test_an_item_slice_within_a_slice_of_users_keeps_to_its_answers(task):
    result = evaluate(EASE(), task)
    repeat, heavy = result.slice("repeat"), result.slice("heavy-users")
    both = repeat.per_query[repeat.per_query.index.isin(heavy.per_query.index)]
    pd.testing.assert_frame_equal(heavy.slice("repeat").per_query, both)
    assert heavy.slice("repeat")["ndcg@10"] == pytest.approx(both["ndcg@10"].mean())


def test_new_and_returning_users_are_named_for_the_verdict(rows, task):
    returning, new = (set(task.slices[name]) for name in task.details["verdict_slices"])
    assert returning == set(task.queries.ids) & set(task.corpus.users)
    assert new == set(task.queries.ids) - returning != set()
    assert task.details["slice_definitions"].keys() == task.slices.keys()
    assert "verdict_slices" not in leave_one_out(read_log(rows)).details


def test_sessions_under_a_time_cut_are_pointed_to_next_item(rows):
    log = read_log(rows.drop(columns="user_id"), columns={"user_id": "order"})
    (finding,) = audit(temporal(log, "2024-02-10"))
    assert "next_item" in finding.message
    assert "no-histories" not in [finding.kind for finding in audit(next_item(log))]


class Again(Scorer):
    def __init__(self, weight):
        self.weight = weight

    def fit(self, corpus):
        self.shares = corpus.counts() / corpus.counts().max()

    def score(self, queries):
        return self.shares + self.weight * queries.history.toarray()


def test_tuning_sees_the_worth_of_repeats_and_says_when_settings_tie(rows, task):
    ranker = Tuned(Again, {"weight": [0, 2]})
    assert not any("settings tie" in notice for notice in evaluate(ranker, task).notices)
    assert ranker.best == {"weight": 2}
    notices = evaluate(ranker, temporal(read_log(rows))).notices
    assert any(notice.startswith("2 settings tie") for notice in notices)


@pytest.mark.parametrize(
    "split",
    [
        partial(leave_one_out, min_liked=3, repeats=True, same_time="keep"),
        partial(temporal, share=0.3, repeats=True),
        partial(next_item, session="order"),
        partial(next_basket, basket="order"),
        partial(cold_items, share=0.3),
    ],
)
def test_validation_is_the_same_split_of_the_training_rows(rows, split, tmp_path):
    task = load_task(save_task(split(read_log(rows, ITEMS)), tmp_path / "task"))
    trained = task.corpus.interactions.rename(columns={"session": "order", "basket": "order"})
    assert validation_task(task.corpus).fingerprint == split(read_log(trained, ITEMS)).fingerprint


def test_validation_of_a_window_is_the_window_before_and_of_a_fold_as_large(rows):
    earlier, later = rolling(read_log(rows, ITEMS), "7D", 2, repeats=True)
    assert validation_task(later.corpus).fingerprint == earlier.fingerprint
    assert validation_task(k_folds(read_log(rows), 4)[0].corpus).protocol["share"] == 0.25


def vectors(**declared):
    random = np.random.default_rng(0)
    return Embeddings(*(pd.DataFrame(random.random((n, 2))) for n in (50, 60)), **declared)


@pytest.mark.parametrize("until", ["2024-02-10 00:01", pd.Timestamp("2024-03-01", tz="UTC"), 2e9])
def test_a_model_that_saw_the_held_out_period_is_refused(task, until):
    class Declares(Random):
        trained_until = until

    late = vectors(trained_until=until)
    for ranker in (late, Declares(), Fallback(late, Popularity()), Popularity(trained_until=until)):
        with pytest.raises(HeldoutError, match="may have seen the answers"):
            evaluate(ranker, task)
    with pytest.raises(HeldoutError, match="may have seen the answers"):
        top_results(late, task, 5)


class Together(TwoTower):
    def query_vectors(self, queries):
        return queries.history

    def item_vectors(self, corpus):
        return corpus.matrix().T @ corpus.matrix()


def popular(catalogue):
    return np.diag(catalogue.counts())


class Helped(Together):
    def item_vectors(self, corpus):
        return self.computed(corpus)

    def computed(self, corpus):
        return popular(corpus)


class Banded(Together):
    def item_vectors(self, corpus):
        return np.diag(corpus.items["band"].eq("low").to_numpy(float))


class Stored(Together):
    matrix = np.eye(60)

    def item_vectors(self, corpus):
        rows = dict(zip(corpus.ids, self.matrix, strict=False))
        return np.array([row for _, row in rows.items()])


def test_an_outside_model_that_declares_nothing_gets_a_notice(task):
    def noted(ranker):
        return any("trained_until" in notice for notice in evaluate(ranker, task).notices)

    assert noted(vectors())
    assert noted(Fallback(vectors(), Popularity()))
    assert not noted(vectors(trained_until="2024-02-10"))
    assert not noted(Fallback(vectors(), Popularity(), trained_until="2024-01-31"))
    assert not noted(EASE())
    assert [noted(tower()) for tower in (Together, Helped, Banded, Stored)] == [0, 0, 0, 1]
    assert str(vectors(trained_until="2024-02-10")) == str(vectors())
    with pytest.raises(HeldoutError, match="trained_until cannot be read"):
        evaluate(vectors(trained_until="soon"), task)
