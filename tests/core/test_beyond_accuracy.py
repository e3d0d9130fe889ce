from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cosine
from toys import Table, task_of

from heldout import Corpus, Task, evaluate
from heldout.errors import InputError

FEATURES = [["a"], ["a", "b"], ["b", "c"], [], ["c"], ["a", "c"]]
COUNTS = np.array([8, 4, 2, 1, 0, 0])
SCORES = np.array([[6, 5, 4, 3, 2, 1], [6, 1, 5, 4, 2, 3], [6, 5, 1, 2, 4, 3]])
LISTS = [[0, 1, 2], [0, 2, 3], [0, 1, 4]]


@pytest.fixture(scope="module")
def result():
    rows = [(f"u{n}", f"d{item}") for item, count in enumerate(COUNTS) for n in range(count)]
    items = {f"d{n}": {"features": labels} for n, labels in enumerate(FEATURES)}
    corpus = Corpus(items, pd.DataFrame(rows, columns=["user_id", "item_id"]))
    task = Task(corpus, ["q0", "q1", "q2"], {"q0": ["d0"], "q1": ["d1"], "q2": ["d4"]})
    measures = ["coverage", "gini", "novelty", "long_tail", "diversity", "ips_recall"]
    return evaluate(Table(SCORES), task, [f"{measure}@3" for measure in measures])


def test_coverage_and_gini_describe_the_whole_run(result):
    exposure = np.bincount(np.ravel(LISTS), minlength=6)
    gini = np.abs(exposure[:, None] - exposure).mean() / (2 * exposure.mean())
    assert result["coverage@3"] == pytest.approx(5 / 6)
    assert result["gini@3"] == pytest.approx(gini)
    assert "coverage@3" not in result.per_query


def test_novelty_and_long_tail(result):
    bits = -np.log2(np.maximum(COUNTS, 1) / 8)
    assert list(result.per_query["novelty@3"]) == pytest.approx(bits[LISTS].mean(axis=1))
    assert result["long_tail@3"] == pytest.approx(2 / 3)


def test_diversity_skips_items_without_features(result):
    vectors = [[float(label in labels) for label in "abc"] for labels in FEATURES]
    expected = [
        np.mean([cosine(vectors[a], vectors[b]) for a, b in combinations(set(items) - {3}, 2)])
        for items in LISTS
    ]
    assert list(result.per_query["diversity@3"]) == pytest.approx(expected)


def test_debiased_recall_weighs_rare_items_more(result):
    weights = 1 / np.sqrt(COUNTS[[0, 1, 4]] + 1)
    assert result["ips_recall@3"] == pytest.approx(weights @ [1, 0, 1] / weights.sum())


def test_popularity_metrics_need_interactions():
    with pytest.raises(InputError, match="needs training interactions"):
        evaluate(Table([[1, 0]]), task_of([[1, 0]]), "novelty@1")
