import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import cosine_similarity
from toys import task_of

from heldout import Corpus, Scorer, Task, evaluate
from heldout.adapters import Embeddings, Features, Popularity, Random
from heldout.errors import RankerError
from heldout.ranking import ScoreReader, rank
from heldout.testing import check_ranker, planted_task


class CoViews(Scorer):
    def fit(self, corpus):
        seen = corpus.matrix()
        self.together = seen.T @ seen

    def score(self, queries):
        return queries.history @ self.together


class Backwards(CoViews):
    def score(self, queries):
        return -super().score(queries).toarray()


class DividesByHistory(CoViews):
    def score(self, queries):
        with np.errstate(invalid="ignore"):
            return super().score(queries).toarray() / queries.history.sum(axis=1)


class CentresOnBatch(CoViews):
    def score(self, queries):
        scores = super().score(queries).toarray()
        return scores - scores.mean(axis=0)


@pytest.mark.parametrize("ranker", [Random(), Popularity(), Features(), CoViews()], ids=str)
def test_sound_rankers_keep_the_contract(ranker):
    check_ranker(ranker)


@pytest.mark.parametrize(
    ("ranker", "fault"),
    [(Backwards(), "planted"), (DividesByHistory(), "NaN"), (CentresOnBatch(), "another batch")],
)
def test_the_contract_catches_faults(ranker, fault):
    with pytest.raises((AssertionError, RankerError), match=fault):
        check_ranker(ranker)


def test_features_is_the_cosine_to_the_mean_liked_item():
    task, ranker = planted_task(), Features()
    ranker.fit(task.corpus)
    features = task.corpus.features().toarray()
    expected = cosine_similarity(task.queries.liked @ features, features)
    np.testing.assert_allclose(ranker.score(task.queries), expected, atol=1e-6)


def test_random_is_at_chance_and_follows_its_seed():
    task = task_of(np.tile([1] + [np.nan] * 19, (4000, 1)))
    recalls = [evaluate(Random(seed), task)["recall@10"] for seed in (0, 0, 1)]
    assert recalls[0] == recalls[1] != recalls[2]
    assert recalls == pytest.approx([0.5] * 3, abs=0.03)


@pytest.mark.parametrize("kind", [Random, Features])
def test_a_sample_of_the_items_settles_queries_as_all_of_them_would(kind):
    class Plain(kind):
        def score(self, queries):
            return super().score(queries)

    random, users = np.random.default_rng(0), np.arange(300)
    tags = random.choice(list("abcdefghijklmnopqrstuvwxyz"), (2000, 3)).tolist()
    items = pd.DataFrame({"item_id": range(2000), "features": tags})
    # Histories fill much of the sample, where their items must not count.
    rows = pd.DataFrame({"user_id": users.repeat(60), "item_id": random.integers(200, size=18_000)})
    corpus, queries = Corpus(items, rows), pd.DataFrame({"user": users})
    scores = ScoreReader(fitted(Plain(), corpus), corpus).scores(Task(corpus, queries).queries)
    near_the_cutoff = np.argsort(-scores)[users, random.integers(25, size=300)]
    answers = np.where(users % 2, near_the_cutoff, random.integers(200, 2000, size=300))
    task = Task(corpus, queries, pd.DataFrame({"query_id": users, "item_id": answers}))
    found, expected = (
        rank(fitted(each(), task.corpus), task.corpus, task.queries, task.judged[:2], cutoff=20)
        for each in (kind, Plain)
    )
    within = expected.above < 20
    assert 50 < within.sum() < (found.tied > 0).sum() + 1 < 250
    assert np.array_equal(np.array(found[:2])[:, within], np.array(expected[:2])[:, within])
    assert ((found.above >= 20) | (found.tied == 0))[~within].all()


def fitted(ranker, corpus):
    ranker.fit(corpus)
    return ranker


QUERIES = pd.DataFrame({"x": [0, 1], "y": [1, 0]}, index=["q1", "q0"])
ITEMS = pd.DataFrame({"y": [5, 2, 9], "x": [3, 7, 9]}, index=["d1", "d0", "extra"])


def test_embeddings_are_matched_by_id_and_by_column():
    task, ranker = task_of(np.ones((2, 2))), Embeddings(QUERIES, ITEMS.convert_dtypes())
    ranker.fit(task.corpus)
    assert ScoreReader(ranker, task.corpus).scores(task.queries).tolist() == [[7, 3], [2, 5]]


def test_embeddings_keep_the_contract():
    task = planted_task()
    items = pd.DataFrame(task.corpus.features().toarray(), task.corpus.ids)
    queries = pd.DataFrame(task.queries.liked @ items.to_numpy(), task.queries.ids)
    check_ranker(Embeddings(queries, items))


@pytest.mark.parametrize(
    ("items", "fault"),
    [
        (ITEMS[:1], "no vector for 1 item, such as 'd0'"),
        (ITEMS.iloc[[0, 1, 1]], "'d0' twice"),
        (ITEMS.assign(item_id=1), "Ids belong in the index"),
        (ITEMS.to_numpy(), "DataFrame"),
    ],
)
def test_faulty_embeddings_are_refused(items, fault):
    with pytest.raises(RankerError, match=fault):
        evaluate(Embeddings(QUERIES, items), task_of(np.ones((2, 2))))
