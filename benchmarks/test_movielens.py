"""The first rankers on MovieLens: over the full catalogue, and among 100 sampled negatives."""

import numpy as np
import pytest
from surprise import SVD

import heldout
from heldout import Scorer
from heldout.adapters import EASE, Dense, Features, Popularity, Random, SentenceEncoder, Surprise
from heldout.qrels import leave_one_out, movielens


class Constant(Scorer):
    """Ties everything, so it must score chance level."""

    def score(self, queries):
        return np.zeros(queries.history.shape, np.float32)


GENRES = Features()
MINILM = Dense(SentenceEncoder("all-MiniLM-L6-v2"))
FACTORS = Surprise(SVD(n_factors=50, n_epochs=20))

# The ranges that an independent script gave over 8 ways of breaking equal timestamps, for
# recall@10, ndcg@10, sampled recall@10, and sampled recall@10 on the cold slice.
REFERENCE = [
    (Constant(), [".001", None, ".099009901", ".099009901"]),  # 10/101
    (Popularity(), [".048-.054", ".024-.026", ".633-.642", ".000"]),
    (GENRES, [".0035-.0036", ".0015", ".224-.235", ".15-.17"]),
    (MINILM, [None, None, ".360-.367", ".27-.30"]),  # see test_minilm_on_the_full_catalogue
    (FACTORS, [".018-.032", None, ".41-.43", None]),  # see test_svd_on_the_cold_slice
    (EASE(l2=500), [".092-.100", ".045-.052", ".791-.796", ".09-.10"]),
]


@pytest.mark.parametrize(("ranker", "ranges"), REFERENCE, ids=[str(row[0]) for row in REFERENCE])
def test_latest_small(evaluate, baseline, movies, movie_metrics, ranker, ranges):
    full = evaluate(ranker, movies, movie_metrics)
    sampled = evaluate(ranker, movies.sampled(100))
    figures = [
        full["recall@10"],
        full["ndcg@10"],
        sampled["recall@10"],
        sampled.slice("cold")["recall@10"],
    ]
    for figure, reference in zip(figures, ranges, strict=True):
        if reference:
            bounds = reference.split("-")
            assert float(bounds[0]) <= round(figure, len(bounds[0]) - 1) <= float(bounds[-1])
    baseline.check(full)
    baseline.check(sampled)


def test_minilm_on_the_full_catalogue():
    """It finds 6 to 10 users' items by how equal times are broken, so 8 ways are averaged."""
    log = movielens("latest-small")
    tasks = [leave_one_out(log, 4, 6, same_time="keep", seed=n) for n in range(8)]
    results = [heldout.evaluate(MINILM, task) for task in tasks]
    assert 0.010 <= np.mean([result["recall@10"] for result in results]) <= 0.015
    assert 0.005 <= np.mean([result["ndcg@10"] for result in results]) <= 0.007


@pytest.mark.full
def test_svd_on_the_cold_slice(movies):
    """On so few users SVD's figure runs from .025 to .062 by seed, so the mean is compared."""
    results = (
        heldout.evaluate(Surprise(SVD(50, random_state=n)), movies.sampled(100)) for n in range(10)
    )
    assert round(np.mean([result.slice("cold")["recall@10"] for result in results]), 2) == 0.04


def test_latest_small_split(movies):
    assert len(movies.queries) == 599
    assert len(movies.corpus.interactions) == 98_882
    assert 61 <= len(movies.slices["cold"]) <= 65


@pytest.mark.parametrize(
    "ranker", [Random(), Popularity(), GENRES, MINILM, FACTORS, EASE(l2=500)], ids=str
)
def test_embedded_edition(evaluate, baseline, embedded_movies, ranker):
    baseline.check(evaluate(ranker, embedded_movies))
    baseline.check(evaluate(ranker, embedded_movies.sampled(100)))
