import numpy as np
import pytest
from toys import SearchTable, Table, rows_of, task_of

from heldout import HeldoutError, evaluate
from heldout.adapters import Fuse

SCORES = np.random.default_rng(0).permuted(np.tile(np.arange(400.0), (6, 1)), axis=1)
GRADES = np.where(SCORES % 7 == 0, 1, np.nan)


class Service(SearchTable):
    """Gives each list in the form that `shape` makes of it, and remembers what it was asked."""

    def __init__(self, scores, shape=list, cap=10**9):
        self.scores, self.shape, self.cap, self.asked = scores, shape, cap, {}

    def search(self, queries, k):
        self.asked |= dict.fromkeys(queries.ids, k)
        return map(self.shape, super().search(queries, min(k, self.cap)))


def distances(hits):
    return [(item, 1000 - score) for item, score in hits]


@pytest.mark.parametrize("order", [list, reversed, sorted])
@pytest.mark.parametrize("values", [list, distances])
def test_a_dict_of_scores_or_distances_in_any_order(values, order):
    task, ranker = task_of(GRADES), Service(SCORES, lambda hits: dict(order(values(hits))))
    assert evaluate(ranker, task).metrics == evaluate(Table(SCORES), task).metrics


def test_a_dict_that_reads_two_ways_is_asked_about():
    class Fixed(SearchTable):
        def search(self, queries, k):
            return [{"d0": 0.1, "d1": 0.7}]

    ranker, task = Fixed([]), task_of([[1, 0]])
    with pytest.raises(HeldoutError, match=r"distances.*or scores.*lower_is_better"):
        evaluate(ranker, task)
    for Fixed.lower_is_better, mrr in ((True, 1), (False, 0.5)):
        assert evaluate(ranker, task)["mrr@10"] == mrr


def test_a_cap_is_the_depth_of_the_result_and_of_a_hybrid():
    ranker, task = Service(SCORES, cap=30), task_of(GRADES)
    result = evaluate(ranker, task)
    assert (result.depth, result.label("ndcg@10")) == (30, "ndcg@10")
    assert "recall@100 saw only the top 30 of each query's results." in result.notices
    assert evaluate(Fuse(ranker, Table(SCORES)), task).depth == 30
    ranker.cap = 500
    assert evaluate(ranker, task).depth == 100


def test_few_matches_are_no_cap():
    matches = np.where(np.arange(6)[:, None] * 9 > SCORES, SCORES, -np.inf)
    assert evaluate(Service(matches), task_of(GRADES)).depth == 100


def test_queries_that_lose_places_to_a_cap_are_counted():
    seen = (SCORES > 375) & (np.arange(6)[:, None] < 2)
    result = evaluate(Service(SCORES, cap=30), task_of(GRADES, seen), "ndcg@10")
    assert any(
        "more than 30 results" in n and "2 queries fewer than 10" in n for n in result.notices
    )


def test_one_long_history_costs_the_other_queries_nothing():
    seen = np.zeros(SCORES.shape, bool)
    seen[0], seen[1] = SCORES[0] > 100, SCORES[1] < 300
    ranker, task = Service(SCORES), task_of(GRADES, seen)
    assert (
        evaluate(ranker, task, "ndcg@10").metrics
        == evaluate(Table(SCORES), task, "ndcg@10").metrics
    )
    assert ranker.asked == {"q0": 336, "q1": 21, "q2": 11, "q3": 11, "q4": 11, "q5": 11}


def test_a_searcher_may_apply_the_candidates_itself():
    class Filters(Service):
        def search(self, queries, k):
            self.scores = scores.copy()
            self.scores[rows_of(queries)] += np.where(queries.candidates.toarray(), 0, -np.inf)
            return super().search(queries, k)

    scores = np.tile(np.arange(3000.0), (3, 1))
    task = task_of(np.where(scores == 2, 1, np.nan), candidates=scores < 5)
    filters, plain = Filters(scores), Service(scores)
    filtered, unfiltered = (evaluate(ranker, task, "mrr@10") for ranker in (filters, plain))
    assert filtered["mrr@10"] == unfiltered["mrr@10"] == 1 / 3
    assert (set(filters.asked.values()), filtered.depth, filtered.notices) == ({11}, 10, ())
    assert "Apply queries.candidates" in unfiltered.notices[0]
