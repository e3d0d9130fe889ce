import numpy as np
import pandas as pd
import pytest
import surprise
from surprise import SVD, KNNBasic

import heldout
from heldout import HeldoutError, PairScorer
from heldout.adapters import Popularity, Surprise
from heldout.qrels import read_log
from heldout.qrels.splits import rating_folds
from heldout.ratings import RatingTask


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    users, items = (40 * random.random((2, 900)) ** 2).astype(int)
    ratings = (1 + users % 3 + items % 3 + random.normal(size=900)).round().clip(1, 5)
    return pd.DataFrame({"user_id": users, "item_id": items, "rating": ratings})


class Always(PairScorer):
    def __init__(self, rating):
        self.rating = rating

    def score_pairs(self, queries, rows, items):
        return np.full(len(rows), self.rating)


@pytest.mark.parametrize("make", [lambda: SVD(random_state=0, lr_all=0.05), KNNBasic])
def test_errors_equal_surprises_own(make, rows):
    log, predictions = read_log(rows), []
    columns = ["user_id", "item_id", "rating"]
    for corpus, test in rating_folds(log, 3):
        data = surprise.Dataset.load_from_df(corpus.interactions[columns], surprise.Reader())
        fitted = make().fit(data.build_full_trainset())
        predictions += fitted.test(test[columns].itertuples(index=False))
    result = heldout.evaluate(Surprise(make()), RatingTask(log, 3))
    assert result["rmse"] == pytest.approx(surprise.accuracy.rmse(predictions), rel=1e-9)
    assert result["mae"] == pytest.approx(surprise.accuracy.mae(predictions), rel=1e-9)
    assert len(result.per_query) == len(log)


def test_any_ranker_of_ratings_is_a_system_and_lower_wins(rows):
    task = RatingTask(read_log(rows))
    middle, high = (heldout.evaluate(Always(rating), task) for rating in (3, 5))
    assert middle["mae"] == pytest.approx(abs(task.log.interactions["rating"] - 3).mean())
    middle.assert_beats(high, "rmse")
    with pytest.raises(AssertionError):
        high.assert_beats(middle, "rmse")


def test_row_order_changes_nothing_and_the_folds_do(rows):
    task, shuffled = (RatingTask(read_log(r)) for r in (rows, rows.sample(frac=1, random_state=0)))
    assert task.fingerprint == shuffled.fingerprint != RatingTask(task.log, seed=1).fingerprint
    first, second = (heldout.evaluate(Always(2), each).per_query for each in (task, shuffled))
    pd.testing.assert_frame_equal(first, second)


def test_the_gate_fails_when_the_error_rises(pytester, rows, monkeypatch):
    rows.to_csv(pytester.path / "ratings.csv", index=False)
    pytester.makepyfile("""
        import os
        from surprise import BaselineOnly
        from heldout.adapters import Surprise
        from heldout.qrels import read_log
        from heldout.ratings import RatingTask

        def test_ratings(evaluate, baseline):
            ranker = Surprise(BaselineOnly({"reg_u": int(os.environ["REG"])}), name="biases")
            baseline.check(evaluate(ranker, RatingTask(read_log("ratings.csv"))))
    """)
    for reg, flags, outcome in [(50, ["--heldout-update"], 0), (1, [], 0), (9999, [], 1)]:
        monkeypatch.setenv("REG", str(reg))
        run = pytester.runpytest(*flags)
        assert run.ret == outcome
    run.stdout.fnmatch_lines(["*rmse rose from*"])
    assert "rmse" in (pytester.path / "reports" / "index.html").read_text()


@pytest.mark.parametrize(
    ("system", "metrics", "message"),
    [
        (Popularity(), None, "does not predict ratings"),
        (Always(-np.inf), None, "predicted no rating for user"),
        (Always(np.nan), None, "NaN"),
        (Always(3), "ndcg@10", "needs a ranking task"),
        (SVD(), None, "not a ranker"),
    ],
)
def test_bad_systems(system, metrics, message, rows):
    with pytest.raises(HeldoutError, match=message):
        heldout.evaluate(system, RatingTask(read_log(rows)), metrics)


def test_bad_logs(rows):
    with pytest.raises(HeldoutError, match="needs a rating"):
        RatingTask(read_log(rows.drop(columns="rating")))
    with pytest.raises(HeldoutError, match="needs a log"):
        RatingTask(rows)
    with pytest.raises(HeldoutError, match="folds"):
        RatingTask(read_log(rows), 1)
