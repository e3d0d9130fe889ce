"""Every other family of recommender on the MovieLens leaderboard, and rating prediction."""

import copy

import numpy as np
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
from heldout.ratings import RatingTask, rating_errors
from heldout.tuning import Tuned

MINILM = SentenceEncoder("all-MiniLM-L6-v2")
# Gradient descent can amplify another CPU's rounding. BPR draws its samples from the C++ library,
# so another platform acts like another seed. docs/recommenders.md has the measured changes.
TOLERANCES = {BPR: 0.25} | dict.fromkeys([Autoencoder, NeuralCF, NextItem, MultimodalTwoTower], 0.1)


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
def test_ranking_models(evaluate, baseline, movies, movie_metrics, popular, ranker):
    result = evaluate(ranker, movies, movie_metrics)
    assert result["ndcg@10"] > popular["ndcg@10"]
    baseline.check(result, tolerance=TOLERANCES.get(type(ranker)))


@pytest.mark.full
def test_two_tower(evaluate, baseline, movies, movie_metrics, popular):
    ranker = MultimodalTwoTower(MINILM)
    result = evaluate(ranker, movies, movie_metrics)
    result.assert_beats(popular, "ndcg@10")
    # Hardly any cold item reaches a full-catalogue top 10, so that slice is compared sampled.
    sampled = evaluate(ranker, movies.sampled(100))
    for content in (Dense(MINILM), Features()):
        rival = heldout.evaluate(content, movies.sampled(100))
        assert sampled.slice("cold")["recall@10"] > rival.slice("cold")["recall@10"]
    for each in (result, sampled):
        baseline.check(each, tolerance=TOLERANCES[MultimodalTwoTower])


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
def test_rating_models_as_rankers(evaluate, baseline, movies, movie_metrics, algorithm):
    # A copy, so that gigabytes of fitted arrays go when the test ends.
    baseline.check(evaluate(Surprise(copy.deepcopy(algorithm)), movies, movie_metrics))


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
        full(Surprise(surprise.BaselineOnly()), 0.944),
        full(
            Surprise(surprise.KNNBasic(sim_options={"name": "cosine", "user_based": False})), 1.027
        ),
    ],
)
def test_surprises_published_errors(evaluate, ratings_100k, ranker, published):
    assert evaluate(ranker, ratings_100k)["rmse"] == pytest.approx(published, abs=0.005)


@pytest.mark.full
def test_co_clustering_on_surprises_own_folds(ratings_100k):
    """It gives .968 on heldout's folds, so it is checked on the folds of the published figure."""
    log, ranker, errors = ratings_100k.log, Surprise(surprise.CoClustering()), []
    rows = log.interactions.iloc[np.random.RandomState(0).permutation(len(log))]
    for fold in np.array_split(rows.index, 5):
        corpus = heldout.Corpus(log.items, rows.drop(fold))
        ranker.fit(corpus)
        errors.append(np.sqrt(np.mean(rating_errors(ranker, corpus, rows.loc[fold]) ** 2)))
    assert np.mean(errors) == pytest.approx(0.963, abs=0.0005)
