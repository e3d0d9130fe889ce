from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from recommenders.generated_logs import random_seen, scores_of, task_of

from heldout import Corpus, HeldoutError, Task
from heldout.adapters import ALS, BPR, EASE, ItemKNN, PureSVD
from heldout.testing import check_ranker, planted_task

MODELS = [EASE, ALS, BPR, PureSVD, ItemKNN]


def textbook_ease(seen, l2):
    inverse = np.linalg.inv(seen.T @ seen + l2 * np.eye(seen.shape[1]))
    weights = inverse / -inverse.diagonal()
    np.fill_diagonal(weights, 0)
    return seen @ weights


@pytest.mark.parametrize("l2", [0.01, 5, 500])
@pytest.mark.parametrize("shape", [(40, 300), (300, 40), (280, 600), (1500, 270), (30, 30)])
def test_ease_equals_the_textbook(shape, l2):
    seen = random_seen(*shape)
    scores, expected = scores_of(EASE(l2), task_of(seen)), textbook_ease(seen, l2)
    np.testing.assert_allclose(scores, expected, atol=2e-4 * abs(expected).max())


def test_ease_counts_past_16_bits():
    seen = random_seen(70_000, 6, share=0.99)
    np.testing.assert_allclose(
        scores_of(EASE(), task_of(seen)), textbook_ease(seen, 500), atol=1e-4
    )


@pytest.mark.parametrize("ranker", [EASE(), EASE(3), PureSVD(8), ItemKNN(500, "cosine")], ids=str)
@pytest.mark.parametrize("shape", [(40, 300), (300, 40)])
def test_items_with_the_same_users_tie(ranker, shape):
    scores = scores_of(ranker, task_of(random_seen(*shape)))
    assert np.array_equal(scores[:, [3, -2]], scores[:, [0, 0]])


@pytest.mark.parametrize("shape", [(40, 90), (90, 40)])
@pytest.mark.parametrize("factors", [5, 100])
def test_pure_svd_projects_the_history(shape, factors):
    seen = random_seen(*shape)
    basis = np.linalg.svd(seen)[2][:factors]
    scores = scores_of(PureSVD(factors), task_of(seen))
    np.testing.assert_allclose(scores, seen @ basis.T @ basis, atol=1e-8)


def test_item_knn_sums_cosines():
    seen = random_seen(60, 50, share=0.05)
    unit = seen / np.linalg.norm(seen, axis=0).clip(1)
    expected = seen @ unit.T @ unit
    scores = scores_of(ItemKNN(50, "cosine"), task_of(seen))
    np.testing.assert_allclose(scores, np.where(expected > 0, expected, -np.inf), rtol=1e-6)


@pytest.mark.filterwarnings("ignore::implicit.utils.ParameterWarning")
@pytest.mark.parametrize("similarity", ["cosine", "tfidf", "bm25"])
def test_item_knn_equals_implicit(similarity):
    from implicit import nearest_neighbours as library

    task = task_of(random_seen(60, 50, share=0.3))
    kinds = {"cosine": "Cosine", "tfidf": "TFIDF", "bm25": "BM25"}
    theirs = getattr(library, f"{kinds[similarity]}Recommender")(K=50)
    theirs.fit(task.corpus.matrix().astype(float), show_progress=False)
    expected = (task.queries.history @ theirs.similarity).toarray()
    np.testing.assert_allclose(scores_of(ItemKNN(50, similarity), task).clip(0), expected, 1e-5)


def test_item_knn_ignores_the_order_of_the_catalogue():
    task = task_of(random_seen(20, 80, share=0.08))
    backwards = task.replace(corpus=Corpus(task.corpus.items[::-1], task.corpus.interactions))
    assert np.array_equal(scores_of(ItemKNN(3), task), scores_of(ItemKNN(3), backwards)[:, ::-1])


@pytest.mark.parametrize("model", MODELS)
def test_contract(model):
    check_ranker(model())


@pytest.mark.parametrize("model", [ALS, BPR])
def test_the_seed_decides(model):
    first, again, other = (scores_of(model(seed=n), planted_task()) for n in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_divergence_is_an_error():
    with pytest.raises(HeldoutError, match="diverged"):
        scores_of(BPR(learning_rate=1e4), planted_task())


@pytest.mark.parametrize("model", MODELS)
def test_a_task_without_interactions_is_refused(model):
    with pytest.raises(HeldoutError, match="needs training interactions"):
        scores_of(model(), Task({"a": "text"}, {"q": "text"}))


@pytest.mark.parametrize(
    "ranker",
    [EASE(0), EASE(np.nan), EASE("5"), ALS(0), BPR(2.5), ItemKNN(-1), ItemKNN(5, "dice")],
    ids=str,
)
def test_bad_settings_are_refused(ranker):
    with pytest.raises(HeldoutError, match="needs a"):
        scores_of(ranker, planted_task())


@pytest.mark.parametrize(
    ("ranker", "size"), [(EASE(), "40.0"), (ItemKNN(10**5), "400.0"), (ALS(10**4), "33.6")], ids=str
)
def test_a_model_that_cannot_fit_is_refused(ranker, size, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=8e9))
    ids = range(100_000)
    with pytest.raises(HeldoutError, match=f"needs {size} GB of memory, and 8.0 GB is free"):
        ranker.fit(Corpus(ids, pd.DataFrame({"user_id": ids, "item_id": ids})))
