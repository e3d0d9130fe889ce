"""Every other family of recommender on the MovieLens leaderboard, and rating prediction."""

import copy

import pytest
import surprise
from co_views import CoViews

import heldout
from heldout.adapters import (
    ALS,
    BPR,
    EASE,
    Autoencoder,
    Dense,
    Features,
    ItemKNN,
    MultimodalTwoTower,
    NeuralCF,
    NextItem,
    Popularity,
    PureSVD,
    Rules,
    SentenceEncoder,
    Surprise,
)
from heldout.qrels import movielens
from heldout.ratings import RatingTask
from heldout.tuning import Tuned

METRICS = [
    *("ndcg@10", "recall@10", "recall@100", "mrr@10", "ips_recall@10"),
    *("coverage@10", "novelty@10", "long_tail@10", "gini@10", "diversity@10"),
]
MINILM = SentenceEncoder("all-MiniLM-L6-v2")


def shares_a_liked_genre(queries, corpus):
    genres = corpus.features()
    return (queries.liked @ genres) @ genres.T.toarray() > 0


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full, id=str(values[0]))


@pytest.fixture(scope="module")
def popular(movies):
    return heldout.evaluate(Popularity(), movies)


@pytest.mark.parametrize(
    "ranker",
    [
        PureSVD(),
        ItemKNN(),
        ALS(),
        CoViews(),
        Tuned(EASE, {"l2": [100, 200, 500, 1000]}),
        full(Rules(EASE(l2=500), shares_a_liked_genre)),
        *map(full, [BPR(), Autoencoder(), NeuralCF(), NextItem()]),
    ],
    ids=str,
)
def test_ranking_models(evaluate, baseline, movies, popular, ranker):
    result = evaluate(ranker, movies, METRICS)
    assert result["ndcg@10"] > popular["ndcg@10"]
    baseline.check(result)


@pytest.mark.full
def test_two_tower(evaluate, baseline, movies, popular):
    ranker = MultimodalTwoTower(MINILM)
    result = evaluate(ranker, movies, METRICS)
    result.assert_beats(popular, "ndcg@10")
    # Hardly any cold item reaches a full-catalogue top 10, so that slice is compared sampled.
    sampled = evaluate(ranker, movies.sampled(100))
    for content in (Dense(MINILM), Features()):
        rival = heldout.evaluate(content, movies.sampled(100))
        assert sampled.slice("cold")["recall@10"] > rival.slice("cold")["recall@10"]
    baseline.check(result)
    baseline.check(sampled)


@pytest.mark.parametrize(
    "algorithm",
    [
        surprise.NormalPredictor(),
        surprise.BaselineOnly(),
        *(surprise.KNNBasic(sim_options={"name": name}) for name in ("msd", "cosine", "pearson")),
        surprise.KNNBasic(sim_options={"user_based": False}),
        surprise.KNNWithMeans(),
        surprise.KNNWithZScore(),
        surprise.KNNBaseline(sim_options={"name": "pearson_baseline"}),
        surprise.SVDpp(cache_ratings=True),
        surprise.NMF(),
        surprise.SlopeOne(),
        surprise.CoClustering(),
    ],
    ids=lambda algorithm: str(Surprise(algorithm)),
)
@pytest.mark.full
def test_rating_models_as_rankers(evaluate, baseline, movies, algorithm):
    # A copy, so that gigabytes of fitted arrays go when the test ends.
    baseline.check(evaluate(Surprise(copy.deepcopy(algorithm)), movies, METRICS))


@pytest.mark.full
def test_rating_prediction(evaluate, baseline):
    baseline.check(evaluate(Surprise(surprise.SVD()), RatingTask(movielens("latest-small"))))


@pytest.fixture(scope="module")
def ratings_100k():
    return RatingTask(movielens("100k"))


@pytest.mark.parametrize(
    ("ranker", "published"),
    [
        full(Surprise(surprise.SVD()), 0.934),
        full(Surprise(surprise.SVDpp(cache_ratings=True)), 0.919),
        full(Surprise(surprise.NMF()), 0.963),
        full(Surprise(surprise.SlopeOne()), 0.946),
        full(Surprise(surprise.KNNBasic()), 0.980),
        full(Surprise(surprise.KNNWithMeans()), 0.951),
        full(Surprise(surprise.KNNBaseline()), 0.931),
        full(Surprise(surprise.CoClustering()), 0.963),
        full(Surprise(surprise.BaselineOnly()), 0.944),
        full(
            Surprise(surprise.KNNBasic(sim_options={"name": "cosine", "user_based": False})), 1.027
        ),
    ],
)
def test_surprises_published_errors(evaluate, ratings_100k, ranker, published):
    assert evaluate(ranker, ratings_100k)["rmse"] == pytest.approx(published, abs=0.005)
