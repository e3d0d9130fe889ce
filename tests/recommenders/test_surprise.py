from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import surprise
from surprise import NMF, SVD, KNNBaseline, KNNBasic, SlopeOne, SVDpp

from heldout import Corpus, HeldoutError, Task, evaluate
from heldout.adapters import Surprise
from heldout.ranking import ScoreReader
from heldout.testing import check_ranker

KNN = [KNNBasic, surprise.KNNWithMeans, surprise.KNNWithZScore, KNNBaseline]


@pytest.fixture(scope="module")
def task():
    """Skewed half-star ratings with repeats, an unknown user and unrated items."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "user_id": (30 * random.random(500) ** 2).astype(int),
            "item_id": (40 * random.random(500) ** 2).astype(int),
            "rating": random.integers(1, 11, 500) / 2,
        }
    )
    users = [*map(str, range(30)), "stranger"]
    queries = pd.DataFrame({"user": users}, index=users)
    return Task(Corpus(range(43), rows), queries, {"0": ["42"]}, repeats=True)


def both_ways(algorithm, task):
    ranker = Surprise(algorithm)
    ranker.fit(task.corpus)
    ours = ScoreReader(ranker, task.corpus).scores(task.queries)
    users, items = list(task.queries.users), list(task.corpus.ids)
    return ours, [[algorithm.predict(u, i, clip=False).est for i in items] for u in users]


@pytest.mark.parametrize("user_based", [True, False])
@pytest.mark.parametrize("similarity", ["msd", "cosine", "pearson", "pearson_baseline"])
@pytest.mark.parametrize(("k", "min_k"), [(3, 2), (40, 1)])
@pytest.mark.parametrize("cls", KNN)
def test_neighbours_equal_predict_to_the_last_bit(cls, k, min_k, similarity, user_based, task):
    options = {"name": similarity, "user_based": user_based}
    np.testing.assert_array_equal(*both_ways(cls(k, min_k, options, verbose=False), task))


@pytest.mark.parametrize("cls", [SlopeOne, surprise.CoClustering, surprise.BaselineOnly])
def test_averages_equal_predict_to_the_last_bit(cls, task):
    np.testing.assert_array_equal(*both_ways(cls(), task))


@pytest.mark.parametrize("algorithm", [SVD(), SVD(biased=False), SVDpp(), NMF(), NMF(biased=True)])
def test_factors_equal_predict(algorithm, task):
    np.testing.assert_allclose(*both_ways(algorithm, task), rtol=1e-11)


class Contrary(SVD):
    def estimate(self, u, i):
        return -super().estimate(u, i)


class Pessimist(KNNBasic):
    def default_prediction(self):
        return -7


class ItemMean(surprise.AlgoBase):
    def estimate(self, u, i):
        if not self.trainset.knows_item(i):
            raise surprise.PredictionImpossible
        return np.mean([rating for _, rating in self.trainset.ir[i]])


def patched():
    algorithm = SVD()
    algorithm.estimate = lambda u, i: len(str(i))
    return algorithm


@pytest.mark.parametrize("make", [Contrary, Pessimist, ItemMean, patched])
def test_other_algorithms_go_through_predict(make, task):
    np.testing.assert_array_equal(*both_ways(make(), task))


@pytest.mark.parametrize(
    "cls", [*KNN, SVD, SVDpp, NMF, SlopeOne, surprise.CoClustering, surprise.BaselineOnly, ItemMean]
)
def test_contract(cls):
    check_ranker(Surprise(cls()))


@pytest.mark.parametrize("algorithm", [SVDpp(), NMF(), KNNBasic(sim_options={"user_based": False})])
def test_those_that_can_find_the_planted_answer_do(algorithm):
    check_ranker(Surprise(algorithm), learns=True)


def test_normal_predictor_is_seeded_and_follows_the_ratings(task):
    check_ranker(Surprise(surprise.NormalPredictor()))
    ours, _ = both_ways(surprise.NormalPredictor(), task)
    ratings = task.corpus.interactions["rating"]
    assert (ours.mean(), ours.std()) == pytest.approx((ratings.mean(), ratings.std()), abs=0.1)


def test_seeded_by_default(task):
    algorithm = SVD()
    np.testing.assert_array_equal(both_ways(algorithm, task)[0], both_ways(SVD(), task)[0])
    assert algorithm.random_state is None


@pytest.mark.parametrize(
    ("algorithm", "name"),
    [
        (SVD(n_factors=50, random_state=0), "SVD(n_factors=50, random_state=0)"),
        (SVD(lr_bu=0.1), "SVD(lr_bu=0.1)"),
        (KNNBasic(k=5, verbose=False), "KNNBasic(k=5)"),
        (KNNBasic(bsl_options={"reg_u": 1}), "KNNBasic with(bsl_options={'reg_u': 1})"),
        (ItemMean(), "ItemMean"),
    ],
)
def test_names_show_what_was_set_and_survive_fitting(algorithm, name, task):
    assert str(Surprise(algorithm)) == f"Surprise({name})"
    assert evaluate(Surprise(algorithm), task).system == f"Surprise({name})"


def test_divergence_is_an_error(task):
    with pytest.raises(HeldoutError, match="diverged"):
        evaluate(Surprise(SVD(lr_all=5)), task)


def test_bad_input(task):
    with pytest.raises(HeldoutError, match="algorithm object"):
        evaluate(Surprise(SVD), task)
    unrated = Corpus(task.corpus.items, task.corpus.interactions.drop(columns="rating"))
    with pytest.raises(HeldoutError, match="needs a rating"):
        Surprise(SVD()).fit(unrated)


@pytest.mark.parametrize("algorithm", [SlopeOne(), KNNBasic(sim_options={"user_based": False})])
def test_a_huge_catalogue_is_refused(algorithm, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=8e9))
    rows = pd.DataFrame({"user_id": 0, "item_id": range(100_000), "rating": 3})
    with pytest.raises(HeldoutError, match=r"needs (160|240)\.0 GB"):
        Surprise(algorithm).fit(Corpus(range(100_000), rows))
