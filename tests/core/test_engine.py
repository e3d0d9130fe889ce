"""Every way into the engine gives the places that a plain comparison of the scores gives."""

import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from places import assert_places, random_task
from toys import PairTable, SearchTable, SparseTable, Table, Vectors, task_of

from heldout import Scorer, Searcher, Task, evaluate, parallel, top_results
from heldout.errors import InputError, RankerError
from heldout.ranking.counting import count

SHAPES = st.tuples(st.integers(1, 12), st.integers(1, 90))


@pytest.mark.parametrize("kind", [Table, SparseTable, PairTable, SearchTable])
@given(st.integers(0, 10**6), SHAPES, st.sampled_from([0, 0.3, 0.97]), st.booleans())
def test_scorers_and_searchers(kind, seed, shape, missing, restricted):
    random = np.random.default_rng(seed)
    scores = random.integers(-2, random.integers(-1, 20), shape).astype(float)
    scores[random.random(shape) < missing] = -np.inf
    task, allowed = random_task(random, shape, restricted)
    assert_places(kind(scores), scores, task, allowed)


def test_vectors_that_differ_only_in_a_late_dimension_do_not_tie():
    items = np.zeros((3, 40), np.float32)
    items[1, -1] = 1
    assert evaluate(Vectors(np.ones((1, 40)), items), task_of([[0, 1, 0]]))["mrr@10"] == 1


@pytest.mark.parametrize("levels", [3, 400, 10**6])
def test_cut_metrics_are_the_same_when_only_the_top_is_counted(levels):
    random = np.random.default_rng(0)
    scores = random.integers(levels, size=(9, 2600)).astype(np.float32)
    grades = np.where(random.random(scores.shape) < 0.1, random.integers(4, size=2600), np.nan)
    task = task_of(grades, random.random(scores.shape) < np.linspace(0, 0.99, 9)[:, None])
    cut = ["ndcg@10", "recall@100", "map@100", "mrr@100", "judged@50"]
    whole = evaluate(Table(scores), task, [*cut, "map"])
    for ranker in (Table(scores), Vectors(np.eye(9), scores.T)):
        result = evaluate(ranker, task, cut)
        pd.testing.assert_frame_equal(result.per_query, whole.per_query[cut])
        assert result.curves == whole.curves
        assert result.tie_ranges.items() <= whole.tie_ranges.items()


@pytest.mark.parametrize("width", [4096, 5003])
@pytest.mark.parametrize("levels", [2, 900, 10**6])
def test_counting_within_a_cutoff_is_exact(width, levels):
    random = np.random.default_rng(0)
    scores = random.integers(levels, size=(60, width)).astype(np.float32)
    scores[random.random(scores.shape) < 0.1] = -np.inf
    scores[::2, -1] = scores[::3, 0] = levels - 1
    rows = np.sort(random.integers(60, size=50))
    thresholds = -np.sort(-scores)[
        rows, random.integers(150, size=50) * random.integers(3, size=50)
    ]
    above, equal = count(scores, rows, thresholds, 100)
    expected = (scores[rows] > thresholds[:, None]).sum(axis=1)
    np.testing.assert_array_equal(np.minimum(above, 100), np.minimum(expected, 100))
    ties = (scores[rows] == thresholds[:, None]).sum(axis=1)
    np.testing.assert_array_equal(equal[expected < 100], ties[expected < 100])


def test_long_rows_of_ties_do_not_overflow_the_count():
    scores = np.zeros((2, 9000))
    scores[:, -1] = -1
    grades = np.full(scores.shape, np.nan)
    grades[0, 0] = grades[1, -1] = 1
    assert_places(Table(scores), scores, task_of(grades))


def test_float64_scores_are_not_rounded():
    assert evaluate(Table([[0.750000003, 0.750000002]]), task_of([[1, 0]]))["mrr@10"] == 1


def test_memory_does_not_grow_with_queries_times_items(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 1)  # threads would overlap by chance

    def peak(n):
        random = np.random.default_rng(0)
        ranker = Vectors(*(random.standard_normal((n, 4), np.float32) for _ in range(2)))
        ids = np.arange(n).astype(str)
        qrels = pd.DataFrame({"query_id": np.char.add("q", ids), "item_id": ids})
        task = Task(ids, qrels["query_id"], qrels)
        tracemalloc.start()
        evaluate(ranker, task)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(16_000) < 2 * peak(4_000) < 16_000**2


def test_a_ranker_is_called_from_one_thread_and_cannot_change_the_masks():
    class Meddler(Scorer):
        threads = set()  # noqa: RUF012

        def score(self, queries):
            self.threads.add(threading.current_thread())
            queries.excluded.indices[:] = 2
            return np.tile([3, 2, 1], (len(queries), 1))

    task = task_of(np.tile([np.nan, 1, np.nan], (2100, 1)), np.tile([1, 0, 0], (2100, 1)))
    assert evaluate(Meddler(), task)["mrr@10"] == 1
    assert Meddler.threads == {threading.current_thread()}


def test_the_rankers_own_array_is_left_alone():
    class Keeper(Scorer):
        scores = np.array([[2.0, 1.0]])

        def score(self, queries):
            return self.scores

    evaluate(Keeper(), task_of([[np.nan, 1]], [[1, 0]]))
    assert Keeper.scores.tolist() == [[2, 1]]


@pytest.mark.parametrize(
    ("rows", "columns"), [(["q0"], ["d1", "d0"]), (["q7"], ["d0", "d1"]), (["q0"], range(1, 3))]
)
def test_a_table_of_scores_in_another_order_is_refused(rows, columns):
    class Pivot(Scorer):
        def score(self, queries):
            return pd.DataFrame([[1, 2]], rows, columns)

    with pytest.raises(RankerError, match="returned a table whose"):
        evaluate(Pivot(), task_of([[1, 0]]))


def test_masked_scores_are_not_retrieved():
    class Masks(Scorer):
        def score(self, queries):
            return np.ma.array([[2, 1]], mask=[[True, False]])

    assert evaluate(Masks(), task_of([[0, 1]]))["mrr@10"] == 1


class Canned(Searcher):
    def __init__(self, answer):
        self.answer = answer

    def search(self, queries, k):
        return self.answer


@pytest.mark.parametrize(
    ("answer", "mrr"),
    [
        ([["d2", "d1"]], 0.5),
        (np.array([["d2", "d1"]]), 0.5),
        ([[("d2", 0.1), ("d1", 0.7)]], 0.5),
        ([[("d2", 3), ("d1", 3)]], 0.75),
        ([{"d2": 1, "d1": 2, "d0": 0}], 1),
        ({"q0": ["d1"]}, 1),
        ([[]], 0),
    ],
)
def test_forms_of_search_results(answer, mrr):
    assert evaluate(Canned(answer), task_of([[0, 1, 0]]))["mrr@10"] == mrr


def test_a_searcher_is_asked_past_seen_items_and_to_the_end_of_a_tie():
    grades = np.full((1, 500), np.nan)
    grades[0, 100] = 1
    task = task_of(grades, np.arange(500)[None] < 100)
    assert evaluate(SearchTable(-np.arange(500.0)[None]), task, "hit@1")["hit@1"] == 1
    assert evaluate(SearchTable(np.zeros((1, 500))), task, "hit@1")["hit@1"] == 1 / 400


def test_truncated_lists_show_their_depth_and_refuse_sampling():
    grades = np.full((1, 1500), np.nan)
    grades[0, 1200] = 1
    ranker, task = SearchTable(-np.arange(1500.0)[None]), task_of(grades)
    result = evaluate(ranker, task, "mrr")
    assert (result["mrr"], result.label("mrr")) == (0, "mrr (top 1000)")
    assert any("top 1,000" in notice for notice in result.notices)
    for seed in (None, 1):
        with pytest.raises(InputError, match="truncated"):
            evaluate(ranker, task.sampled(5, seed=seed))


NAN = np.array([[1, 2, 3], [1, np.nan, 3]])


@pytest.mark.parametrize(
    ("ranker", "fault"),
    [
        (Table(NAN), "'q1' a NaN"),
        (SparseTable(NAN), "'q1' a NaN"),
        (PairTable(NAN), "'q1' a NaN"),
        (Canned([[], [("d0", np.nan)]]), "'q1' a NaN"),
        (Vectors(NAN, np.eye(3)), "NaN or infinite vector for query 'q1'"),
        (Vectors(np.ones((2, 3)), NAN[[0, 0, 1]]), "NaN or infinite vector for item 'd2'"),
        (Vectors(np.full((2, 1), 1e30, "f"), np.full((3, 1), 1e30, "f")), "overflow"),
        (Vectors(np.ones((2, 2)), np.eye(3)), r"shape \(2, 2\).*'q0'"),
        (Table(np.ones((2, 4))), r"shape \(2, 4\).*'q0'.*\(2, 3\)"),
        (Table([None, None]), "not numbers.*'q0'"),
        (Canned([["d0"]]), "shape.*'q0'"),
        (Canned([["d0"], ["d9"]]), "'d9', an unknown id, for query 'q1'"),
        (Canned([["d0"], ["d1", "d0", "d1"]]), "'d1' twice for query 'q1'"),
        (Canned([[], [("d0", 2), ("d1", 1), ("d2", 3)]]), "'q1'.*out of order"),
        (Canned([{"d0", "d1"}] * 2), "'q0': a set"),
        (Canned([pd.Series({"d0": 1})] * 2), "'q0': a Series"),
        (Canned(["d0", "d1"]), "list of ids.*'q0'"),
        (Canned({"0": ["d0"]}), "'0'.*'q0'"),
    ],
)
def test_a_broken_ranker_is_named_with_a_query(ranker, fault):
    with pytest.raises(RankerError, match=f"^{type(ranker).__name__}.*{fault}"):
        evaluate(ranker, task_of(np.ones((2, 3))))


def test_top_results_lists_unjudged_queries_too():
    top = top_results(Table([[1, 3, 2], [3, 2, 1]]), task_of([[0, 2, np.nan], [np.nan] * 3]), 2)
    assert top.fillna(-1).to_numpy().tolist() == [
        ["q0", 1, "d1", 3, 2],
        ["q0", 2, "d2", 2, -1],
        ["q1", 1, "d0", 3, -1],
        ["q1", 2, "d1", 2, -1],
    ]


@pytest.mark.parametrize("seed", range(8))
def test_scores_that_are_the_same_for_every_query(seed):
    class Shared(Scorer):
        def score(self, queries):
            return np.broadcast_to(row, (len(queries), len(row)))

    random = np.random.default_rng(seed)
    row = np.where(random.random(300) < 0.1, -np.inf, random.integers(4**seed, size=300))
    task, allowed = random_task(random, (9, 300), restricted=seed == 7)
    for cutoff in (None, 5):
        assert_places(Shared(), np.tile(row, (9, 1)), task, allowed, cutoff=cutoff)
