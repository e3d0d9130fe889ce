"""Metrics against pytrec_eval without ties, and against plain enumeration with them."""

from itertools import combinations, pairwise, permutations
from math import log2

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom
from toys import Table, task_of

from heldout import evaluate
from heldout.errors import InputError
from heldout.metrics import Metric, Positions
from heldout.metrics.sampled import expected_when_sampled

TREC_NAMES = {
    "recall@3": "recall_3",
    "precision@3": "P_3",
    "precision@50": "P_50",
    "precision": "set_P",
    "hit@3": "success_3",
    "ndcg@3": "ndcg_cut_3",
    "ndcg": "ndcg",
    "mrr": "recip_rank",
    "map@3": "map_cut_3",
    "map": "map",
    "rprec": "Rprec",
    "bpref": "bpref",
}
CUT = ["recall", "precision", "hit", "ndcg", "ndcg_exp", "mrr", "map", "judged"]
ALL = [*CUT, "rprec", "bpref", *(f"{name}@{k}" for name in CUT for k in (1, 2, 4))]


def plain(metric, ranked, judged):
    """The textbook definition. `ranked` holds the grades in rank order, NaN if unjudged."""
    name, _, cutoff = metric.partition("@")
    total = sum(grade > 0 for grade in judged)
    k = total if name == "rprec" else int(cutoff) if cutoff else len(ranked)
    top = ranked[:k]
    ranks = [rank for rank, grade in enumerate(top, 1) if grade > 0]
    if name.startswith("ndcg"):
        gain = (lambda g: 2**g - 1) if name == "ndcg_exp" else (lambda g: g)
        ideal = sorted((g for g in judged if g > 0), reverse=True)[: k if cutoff else None]
        dcg = [sum(gain(g) / log2(n + 2) for n, g in enumerate(x) if g > 0) for x in (top, ideal)]
        return dcg[0] / dcg[1]
    if name == "bpref":
        cap = min(total, list(judged).count(0)) or 1
        return sum(1 - min(top[:rank].count(0), total) / cap for rank in ranks) / total
    return {
        "recall": len(ranks) / total,
        "precision": len(ranks) / max(k, 1),
        "rprec": len(ranks) / total,
        "hit": min(len(ranks), 1),
        "mrr": 1 / ranks[0] if ranks else 0,
        "map": sum(n / rank for n, rank in enumerate(ranks, 1)) / total,
        "judged": sum(not np.isnan(grade) for grade in top) / max(len(top), 1),
    }[name]


def every_order(scores, grades):
    retrieved = [n for n, score in enumerate(scores) if score > -np.inf]
    for order in permutations(retrieved):
        if all(scores[a] >= scores[b] for a, b in pairwise(order)):
            yield [grades[n] for n in order]


@given(st.integers(0, 10**6), st.integers(2, 30), st.sampled_from([1, 2]))
def test_untied_rankings_match_pytrec_eval(seed, n_items, level):
    random = np.random.default_rng(seed)
    grades = random.choice([np.nan, np.nan, 0, 0, 1, 2, 3], (6, n_items))
    grades[:, 0] = 2
    scores = random.permuted(np.tile(np.arange(n_items, dtype=float), (6, 1)), axis=1)
    scores[(scores < n_items - 1) & (random.random(scores.shape) < 0.2)] = -np.inf
    result = evaluate(Table(scores), task_of(grades, min_grade=level), TREC_NAMES)

    def nested(matrix, kind):
        return {
            f"q{q}": {f"d{d}": kind(x) for d, x in enumerate(row) if np.isfinite(x)}
            for q, row in enumerate(matrix)
        }

    oracle = pytrec_eval.RelevanceEvaluator(nested(grades, int), set(TREC_NAMES.values()), level)
    for query, expected in oracle.evaluate(nested(scores, float)).items():
        for ours, theirs in TREC_NAMES.items():
            assert result.per_query.loc[query, ours] == pytest.approx(expected[theirs]), ours


SCORES = st.sampled_from([-np.inf, 0.0, 1.0, 1.0, 2.0])
ITEMS = st.tuples(SCORES, st.sampled_from([np.nan, -1, 0, 0, 0.5, 1, 3]))


@given(st.lists(ITEMS, min_size=1, max_size=6).filter(lambda items: any(g > 0 for _, g in items)))
def test_ties_score_the_mean_over_every_order(items):
    scores, grades = zip(*items, strict=True)
    result = evaluate(Table([scores]), task_of([grades]), ALL)
    orders = list(every_order(scores, grades))
    for metric in ALL:
        values = [plain(metric, order, grades) for order in orders]
        assert result[metric] == pytest.approx(np.mean(values)), metric
        if not metric.startswith("judged"):
            bounds = result.tie_ranges.get(metric, (result[metric],) * 2)
            assert bounds == pytest.approx((min(values), max(values))), metric


@given(st.lists(SCORES, min_size=2, max_size=6), st.integers(1, 6))
def test_sampled_is_the_mean_over_every_draw(scores, negatives):
    metrics = ["recall@1", "ndcg@2", "mrr", "precision@3", "map", "hit@2", "rprec"]
    grades = [2.0] + [np.nan] * (len(scores) - 1)
    result = evaluate(Table([scores]), task_of([grades]).sampled(negatives), metrics)
    draws = list(combinations(scores[1:], min(negatives, len(scores) - 1)))
    for metric in metrics:
        means = [
            np.mean([plain(metric, o, [2.0]) for o in every_order([scores[0], *draw], grades)])
            for draw in draws
        ]
        assert result[metric] == pytest.approx(np.mean(means)), metric


@pytest.mark.parametrize(("above", "tied"), [(0, 1), (400_000, 1), (400_000, 2), (10**6, 300)])
def test_sampled_keeps_its_digits_on_a_huge_catalogue(above, tied):
    one = np.ones(1, int)
    positions = Positions(1, one * 0, one * 1.0, one > 0, one * above, one * tied)
    [values] = expected_when_sampled([Metric.parse("hit@10")], positions, one * 5_000_000, 100)
    expected = hypergeom.cdf(9, 5_000_000, np.arange(above, above + tied), 100).mean()
    assert values[0] == pytest.approx(expected, rel=1e-6)


def test_a_constant_scorer_gets_chance_level_with_many_relevant_items():
    grades = np.full((1, 3000), np.nan)
    grades[0, :40] = 1
    result = evaluate(Table(np.zeros((1, 3000))), task_of(grades), ["hit@10", "recall@10"])
    assert result["hit@10"] == pytest.approx(hypergeom.sf(0, 3000, 40, 10))
    assert result["recall@10"] == pytest.approx(10 / 3000)


@pytest.mark.parametrize("name", ["ndgc@10", "ndcg@0", "ndcg@-1", "ndcg@x", "bpref@5", "coverage"])
def test_a_malformed_metric_is_named(name):
    with pytest.raises(InputError, match=name):
        Metric.parse(name)


def test_metric_names_ignore_case():
    assert evaluate(Table([[1, 0]]), task_of([[1, 0]]), "NDCG@10")["NDCG@10"] == 1
