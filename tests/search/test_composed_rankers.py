from fractions import Fraction
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from places import assert_places, random_task
from search_helpers import Given, Listed, grid, hashed_words, tiers
from toys import Table, Vectors, task_of

from heldout import HeldoutError, PairScorer, evaluate
from heldout.adapters import BM25, EASE, Dense, Fallback, Fuse, Popularity, Random, Rerank
from heldout.ranking import rank
from heldout.testing import check_ranker, planted_task

NO = -np.inf
ROWS = st.lists(st.sampled_from([NO, -1.0, 0.0, 2.0, 3.0]), min_size=5, max_size=5)


class Counting(PairScorer):
    def fit(self, corpus):
        self.pairs = 0

    def score_pairs(self, queries, rows, items):
        self.pairs += len(rows)
        return items.astype(float)


@pytest.mark.parametrize(
    "ranker",
    [
        Rerank(BM25(), Dense(hashed_words), depth=5),
        Rerank(EASE(l2=5), BM25(), depth=8),
        Rerank(Popularity(), Fuse(BM25(), EASE(l2=5))),
        Fuse(BM25(), EASE(l2=5), Dense(hashed_words)),
        Fuse(BM25(), Rerank(EASE(l2=5), BM25(), 3), method="weighted", weights=[2, 1]),
        Fuse(Popularity(), Random()),
    ],
    ids=str,
)
def test_keeps_the_contract(ranker):
    check_ranker(ranker)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([5, 4, 3, 2, 1], [1, 2, 3, 9, 99], [{2}, {1}, {0}, {3}, {4}]),
        ([5, 4, 3, 2, 2], [1, 1, 3, 9, 99], [{2}, {0, 1}, {3, 4}]),
        ([5, 4, 3, 3, 1], [1, 2, 3, 9, 99], [{1}, {0}, {2, 3}, {4}]),
        ([5, 4, NO, NO, NO], [1, 2, 3, 9, 99], [{1}, {0}]),
        ([5, 4, 3, 2, 1], [NO, NO, -7, 9, 99], [{2}, {0}, {1}, {3}, {4}]),
        ([5e30, 4e30, 3e30, 2e30, -1e30], [0, 1e-30, 2e-30, 9, 9], [{2}, {1}, {0}, {3}, {4}]),
    ],
    ids=["plain", "ties kept", "tie at depth", "short list", "second misses", "extreme scores"],
)
def test_rerank_order(first, second, expected):
    assert tiers(Rerank(Given([first]), Given([second]), depth=3), 5) == expected


@given(ROWS, ROWS, st.integers(1, 6), st.integers(0, 4))
def test_rerank_cannot_change_recall_at_its_depth(first, second, depth, answer):
    task, metric = grid(1, 5, {0: [answer]}), f"recall@{depth}"
    reranked = evaluate(Rerank(Given([first]), Given([second]), depth), task, metric)
    assert reranked[metric] == pytest.approx(evaluate(Given([first]), task, metric)[metric])


def test_a_constant_first_stage_gains_nothing_from_a_perfect_second():
    result = evaluate(Rerank(Given([[0] * 50]), Given([[1] + [0] * 49]), 5), grid(1, 50), "hit@5")
    assert result["hit@5"] == pytest.approx(0.1)
    assert any("For 1 query, a tie" in notice for notice in result.notices)


def test_the_second_stage_scores_only_the_unseen_top():
    task, second = planted_task(), Counting()
    evaluate(Rerank(Random(), second, depth=7), task)
    assert second.pairs == 7 * len(task.queries)


def test_a_searcher_can_be_either_stage():
    assert tiers(Rerank(Listed(4), Given([[1, 2, 3, 4, 5]]), 2), 5) == [{1}, {0}, {2}, {3}]
    assert tiers(Rerank(Given([[1, 2, 3, 4, 5]]), Listed(4), 3), 5) == [{2}, {3}, {4}, {1}, {0}]


def expected_reciprocals(row):
    """By brute force: the mean of 1 / (60 + rank) over every order that the scores allow."""
    found = [item for item, score in enumerate(row) if score > NO]
    orders = {tuple(sorted(order, key=lambda i: -row[i])) for order in permutations(found)}
    return {i: sum(Fraction(1, 61 + o.index(i)) for o in orders) / len(orders) for i in found}


@given(st.lists(ROWS, min_size=2, max_size=4))
def test_reciprocal_rank_fusion_matches_exact_arithmetic(rows):
    totals = {}
    for row in rows:
        for item, share in expected_reciprocals(row).items():
            totals[item] = totals.get(item, 0) + share
    levels = sorted(set(totals.values()), reverse=True)
    expected = [{item for item in totals if totals[item] == level} for level in levels]
    assert tiers(Fuse(*(Given([row]) for row in rows)), 5) == expected


def test_weighted_fusion_scales_each_ranker_to_the_same_range():
    a, b = Given([[1000, 500, 0, NO, NO]]), Given([[-3, -1, -2, -2, NO]])
    assert tiers(Fuse(a, b, method="weighted"), 5) == [{1}, {0}, {2, 3}]
    assert tiers(Fuse(a, b, method="weighted", weights=[3, 1]), 5) == [{0}, {1}, {2, 3}]
    assert tiers(Fuse(a, b, weights=[1, 0]), 5) == tiers(a, 5)


@pytest.mark.parametrize(
    ("ranker", "label"),
    [(Rerank(Listed(4), Random(), 2), "first"), (Fuse(Random(), Listed(4)), "part 2")],
    ids=str,
)
def test_what_a_part_says_is_passed_on(ranker, label):
    result = evaluate(ranker, grid(1, 9), "mrr")
    assert result.depth == 4
    assert "Listed(length=4): A remark." in result.notices
    assert result.provenance["model"] == {label: {"length": 4}}
    assert result.measurements == {"latency": 2.0}
    with pytest.raises(HeldoutError, match="truncated"):
        evaluate(ranker, grid(1, 9).sampled(3))


def test_names():
    assert str(Rerank(BM25(), Random(), depth=20)) == "Rerank(BM25, Random, depth=20)"
    assert str(Fuse(BM25(), Random(), weights=[2, 1])) == "Fuse(BM25, Random, weights=[2, 1])"
    assert str(Fuse(BM25(), Random(), name="hybrid")) == "hybrid"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Rerank(BM25(), Random(), depth=0), "depth of 1 or more"),
        (lambda: Rerank(BM25(), hashed_words), r"Dense\(encoder\)"),
        (lambda: Fuse([BM25(), Random()]), "argument of its own"),
        (lambda: Fuse(BM25()), "two or more"),
        (lambda: Fuse(BM25(), Random(), weights=[1]), "one weight for each"),
        (lambda: Fuse(BM25(), Random(), weights=[1, -1]), "0 or more"),
        (lambda: Fuse(BM25(), Random(), method="sum"), "'rrf' or 'weighted'"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(HeldoutError, match=message):
        make()


def awkward_scores(random, shape):
    """Some rows have no ties, some heavy ones, and some retrieve little or nothing."""
    levels = random.choice([1, 3, 40, 10**6], (shape[0], 1))
    scores = (random.random(shape) ** 4 * levels).astype(int).astype(np.float32)
    return np.where(
        random.random(shape) < random.choice([0, 0, 0.99, 1], (shape[0], 1)), NO, scores
    )


def fused_plainly(tables, weights, method):
    total = np.zeros(tables[0].shape)
    for table, weight in zip(tables, weights, strict=True):
        for row, scores in zip(total, table, strict=True):
            given = pd.Series(scores, dtype=float)[scores > NO]
            if method == "rrf":
                shares = (1 / (5 + given.rank(method="first", ascending=False))).groupby(given)
                shares = shares.transform("mean")
            else:
                shares = ((given - given.min()) / (given.max() - given.min())).fillna(1)
            row[given.index] += weight * shares
    return np.where(np.max(tables, axis=0) > NO, total.round(13), NO)


@pytest.mark.parametrize("seed", range(6))
def test_composed_rankers_place_as_their_whole_scores_do(seed):
    random = np.random.default_rng(seed)
    shape = 14, 900
    task, allowed = random_task(random, shape, restricted=seed % 6 == 5)
    tables = [awkward_scores(random, shape) for _ in range(3)]
    if seed % 2:  # one pair for a query, near the top of a part
        chosen = np.argsort(-tables[0])[np.arange(14), random.integers(30, size=14)]
        grades = np.where(np.arange(900) == chosen[:, None], 1, np.nan)
        task = task.replace(qrels=task_of(grades).qrels)
    a, b, c = map(Table, tables)
    tower = Vectors(*(random.integers(-9, 9, (n, 3)) for n in shape))
    method = "weighted" if seed % 4 == 3 else "rrf"
    fused = Fuse(a, b, c, method=method, weights=[2, 1, 0.5], k=5)
    tower.queries[::3] = 0
    fallbacks = Fallback(tower, a), Fallback(a, tower)
    stages = Rerank(a, b, 7), Rerank(tower, a, 20), Rerank(Fuse(a, tower, k=0), tower, 12)
    for ranker in (fused, *stages, Fuse(Rerank(a, b, 7), c, k=1), *fallbacks):
        ranker.fit(task.corpus)
        scores = ranker.score(task.queries)
        for k, cutoff in ((0, 10), (3, 25), (30, None)):
            assert_places(ranker, scores, task, allowed, k, cutoff)
    plain = fused_plainly([np.where(allowed, x, NO) for x in tables], [1, 0.5, 0.25], method)
    np.testing.assert_allclose(fused.score(task.queries), plain, atol=2e-13)


def test_the_second_stage_is_spared_queries_that_it_cannot_change():
    task, second = task_of([[0, 1, np.nan, np.nan], [np.nan, np.nan, np.nan, 1]]), Counting()
    ranker = Rerank(Table([[4, 3, 2, 1]] * 2), second, depth=2)
    ranker.fit(task.corpus)
    assert list(rank(ranker, task.corpus, task.queries, task.judged[:2]).above) == [1, 0, 3]
    assert second.pairs == 2
