"""By seeded simulation: intervals cover, and the test keeps its level and its power."""

import numpy as np
import pytest
from scipy import stats

from heldout import Metric
from heldout.results.stats.intervals import mean_interval
from heldout.results.stats.paired import Paired
from heldout.results.stats.randomization import Flips, holm
from heldout.results.stats.terms import Sample

TRIALS = 400
NDCG, REVENUE = Metric.parse("ndcg@10"), Metric("revenue@10", len)


def smooth(random, shape, mean):
    return random.beta(7 * mean, 7 * (1 - mean), shape)


def hit_or_miss(random, shape, mean):
    return (random.random(shape) < mean).astype(float)


def mostly_zero(random, shape, mean):
    return hit_or_miss(random, shape, mean / 0.65) * random.uniform(0.3, 1, shape)


def small_or_whole(random, shape, mean):
    return np.maximum(hit_or_miss(random, shape, (mean - 0.02) / 0.98), 0.02 * (mean > 0))


def sales(random, shape, mean):
    return hit_or_miss(random, shape, mean / 100) * random.lognormal(np.log(100) - 0.5, 1, shape)


CASES = pytest.mark.parametrize(
    ("draw", "queries", "mean", "gain"),
    [
        (smooth, 40, 0.3, 0.08),
        (hit_or_miss, 40, 0.08, 0.2),
        (hit_or_miss, 500, 0.02, 0.025),
        (mostly_zero, 40, 0.06, 0.13),
    ],
)


def paired(first, second, groups=None, metric=NDCG):
    return Paired(metric, [Sample(first)], [Sample(second)], groups, permutations=1000)


def chances(gains):
    return np.array([Flips(row, permutations=2000).chance() for row in gains])


def two_sided(one_sided):
    return 2 * np.minimum(one_sided, 1 - np.asarray(one_sided))


def covered(intervals, truth):
    return np.mean([low <= truth <= high for low, high in intervals])


def margin(rate, trials):
    """Three standard errors of a simulated rate."""
    return 3 * np.sqrt(rate * (1 - rate) / trials)


@CASES
def test_intervals_of_means_cover_about_95_percent(draw, queries, mean, gain):
    random = np.random.default_rng(0)
    for truth in (mean + gain, mean):
        rows = draw(random, (TRIALS, queries), truth)
        coverage = covered((mean_interval(NDCG, [Sample(row)]) for row in rows), truth)
        assert coverage == pytest.approx(0.95, abs=margin(0.95, TRIALS))


@pytest.mark.parametrize("queries", [10, 20, 40, 600])
@pytest.mark.parametrize(
    ("draw", "better", "worse"),
    [
        (smooth, 0.38, 0.3),
        (hit_or_miss, 0.08, 0),
        (hit_or_miss, 0.25, 0),
        (hit_or_miss, 0.3, 0.1),
        (hit_or_miss, 0.9, 0.2),
        (mostly_zero, 0.16, 0.06),
        (small_or_whole, 0.07, 0),
        (sales, 40, 25),
    ],
)
def test_paired_intervals_cover_from_10_queries_and_agree_with_the_test(
    draw, better, worse, queries
):
    random = np.random.default_rng(0)
    first, second = (draw(random, (200, queries), mean) for mean in (better, worse))
    metric = REVENUE if draw is sales else NDCG
    tests = [paired(a, b, metric=metric) for a, b in zip(first, second, strict=True)]
    ends = np.array([(found.low, found.high) for found in map(Paired.difference, tests)])
    assert covered(ends, better - worse) >= 0.9
    significant = two_sided([test.p_value() for test in tests]) <= 0.05
    assert list(significant) == list((ends[:, 0] > 0) | (ends[:, 1] < 0))
    # Width is not the price: with many queries it is a t-interval's.
    plain = 2 * stats.t.ppf(0.975, queries - 1) * (first - second).std() / queries**0.5
    assert np.diff(ends).mean() < plain * (1.2 if queries == 600 else 2)


@pytest.mark.parametrize("deepest", [30, 300])
def test_intervals_allow_for_the_rare_top_ranks_that_a_small_sample_lacks(deepest):
    first, second = 1 / np.random.default_rng(0).integers(1, deepest, (2, TRIALS, 40))
    truth, least = np.mean(1 / np.arange(1, deepest)), 0.95 - margin(0.95, TRIALS)
    assert covered((mean_interval(NDCG, [Sample(row)]) for row in first), truth) > least
    found = (paired(a, b).difference() for a, b in zip(first, second, strict=True))
    assert covered(((d.low, d.high) for d in found), 0) > least


@CASES
def test_equal_systems_raise_few_false_alarms(draw, queries, mean, gain):
    random, trials = np.random.default_rng(1), 3000
    p = chances(draw(random, (trials, queries), mean) - draw(random, (trials, queries), mean))
    assert np.mean(two_sided(p) <= 0.05) <= 0.05 + margin(0.05, trials)
    assert np.mean(p <= 0.05) <= 0.05 + margin(0.05, trials)


@CASES
def test_real_gains_are_found_as_often_as_by_a_t_test(draw, queries, mean, gain):
    random, shape = np.random.default_rng(2), (1000, queries)
    gains = draw(random, shape, mean + gain) - draw(random, shape, mean)
    theirs = np.mean(stats.ttest_1samp(gains, 0, axis=1, alternative="greater").pvalue <= 0.05)
    assert 0.5 < theirs < 0.9
    assert np.mean(chances(gains) <= 0.05) == pytest.approx(theirs, abs=0.03)


def test_groups_keep_the_coverage_and_the_level_that_ignoring_them_loses():
    random = np.random.default_rng(3)
    groups = np.repeat(np.arange(60), random.integers(3, 8, 60))
    first, second = (
        hit_or_miss(random, (TRIALS, len(groups)), random.beta(0.5, 0.5, (TRIALS, 60))[:, groups])
        for _ in range(2)
    )

    def coverage_and_alarms(known):
        p = [paired(a, b, known).p_value() for a, b in zip(first, second, strict=True)]
        intervals = (mean_interval(NDCG, [Sample(row)], known) for row in first)
        return covered(intervals, 0.5), np.mean(two_sided(p) <= 0.05)

    assert coverage_and_alarms(groups) == pytest.approx((0.95, 0.05), abs=margin(0.05, TRIALS))
    coverage, alarms = coverage_and_alarms(None)
    assert coverage < 0.85
    assert alarms > 0.15


def test_holm_holds_the_level_over_all_pairs():
    values = smooth(np.random.default_rng(4), (TRIALS, 5, 60), 0.3)
    a, b = np.triu_indices(5, 1)
    families = two_sided(chances((values[:, a] - values[:, b]).reshape(-1, 60))).reshape(TRIALS, -1)
    assert np.mean(families.min(axis=1) <= 0.05) > 0.2
    alarms = np.mean([holm(family).min() <= 0.05 for family in families])
    assert alarms <= 0.05 + margin(0.05, TRIALS)


def test_the_queries_needed_find_the_difference_four_times_in_five():
    random = np.random.default_rng(5)
    pilot = paired(random.normal(0, 0.2, 20_000), np.zeros(20_000)).difference()
    gains = random.normal(0.05, 0.2, (TRIALS, pilot.queries_needed(0.05)))
    found = np.mean(two_sided(chances(gains)) <= 0.05)
    assert found == pytest.approx(0.8, abs=margin(0.8, TRIALS))
