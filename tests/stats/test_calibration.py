"""By seeded simulation: intervals cover about 95%, and the test keeps its level and its power."""

import numpy as np
import pytest
from scipy import stats

from heldout import Metric
from heldout.results.stats.intervals import difference_interval, mean_interval
from heldout.results.stats.paired import Paired
from heldout.results.stats.randomization import holm, tail_chances

TRIALS = 400


def smooth(random, shape, mean):
    return random.beta(7 * mean, 7 * (1 - mean), shape)


def hit_or_miss(random, shape, mean):
    return (random.random(shape) < mean).astype(float)


def mostly_zero(random, shape, mean):
    return hit_or_miss(random, shape, mean / 0.65) * random.uniform(0.3, 1, shape)


CASES = pytest.mark.parametrize(
    ("draw", "queries", "mean", "gain"),
    [
        (smooth, 40, 0.3, 0.08),
        (hit_or_miss, 40, 0.08, 0.2),
        (hit_or_miss, 500, 0.02, 0.025),
        (mostly_zero, 40, 0.06, 0.13),
    ],
)


def covered(intervals, truth):
    return np.mean([low <= truth <= high for low, high in intervals])


def margin(rate, trials):
    """Three standard errors of a simulated rate."""
    return 3 * np.sqrt(rate * (1 - rate) / trials)


@CASES
def test_intervals_cover_about_95_percent(draw, queries, mean, gain):
    random = np.random.default_rng(0)
    first, second = (draw(random, (TRIALS, queries), m) for m in (mean + gain, mean))
    about_95 = pytest.approx(0.95, abs=margin(0.95, TRIALS))
    assert covered((mean_interval(row) for row in second), mean) == about_95
    assert covered(map(difference_interval, first - second), gain) == about_95


@pytest.mark.parametrize("deepest", [30, 300])
def test_intervals_allow_for_the_rare_top_ranks_that_a_small_sample_lacks(deepest):
    first, second = 1 / np.random.default_rng(0).integers(1, deepest, (2, TRIALS, 40))
    truth, least = np.mean(1 / np.arange(1, deepest)), 0.95 - margin(0.95, TRIALS)
    assert covered((mean_interval(row) for row in first), truth) > least
    assert covered(map(difference_interval, first - second), 0) > least


@CASES
def test_equal_systems_raise_few_false_alarms(draw, queries, mean, gain):
    random, trials = np.random.default_rng(1), 3000
    gains = draw(random, (trials, queries), mean) - draw(random, (trials, queries), mean)
    chances = tail_chances(gains, permutations=2000)
    assert np.mean(2 * chances <= 0.05) <= 0.05 + margin(0.05, trials)
    assert np.mean((chances <= 0.05) & (gains.sum(axis=1) > 0)) <= 0.05 + margin(0.05, trials)


@CASES
def test_real_gains_are_found_as_often_as_by_a_t_test(draw, queries, mean, gain):
    random, shape = np.random.default_rng(2), (1000, queries)
    gains = draw(random, shape, mean + gain) - draw(random, shape, mean)
    ours = np.mean((tail_chances(gains, permutations=2000) <= 0.05) & (gains.sum(axis=1) > 0))
    theirs = np.mean(stats.ttest_1samp(gains, 0, axis=1, alternative="greater").pvalue <= 0.05)
    assert 0.5 < theirs < 0.9
    assert ours == pytest.approx(theirs, abs=0.03)


def test_groups_keep_the_coverage_and_the_level_that_ignoring_them_loses():
    random = np.random.default_rng(3)
    groups = np.repeat(np.arange(60), random.integers(3, 8, 60))
    first, second = (
        hit_or_miss(random, (TRIALS, len(groups)), random.beta(0.5, 0.5, (TRIALS, 60))[:, groups])
        for _ in range(2)
    )

    def coverage_and_alarms(known):
        totals = (
            Paired(Metric.parse("hit"), a, b, known).totals
            for a, b in zip(first, second, strict=True)
        )
        alarms = np.mean(2 * tail_chances(totals, permutations=1000) <= 0.05)
        return covered((mean_interval(row, known) for row in first), 0.5), alarms

    assert coverage_and_alarms(groups) == pytest.approx((0.95, 0.05), abs=margin(0.05, TRIALS))
    coverage, alarms = coverage_and_alarms(None)
    assert coverage < 0.85
    assert alarms > 0.15


def test_holm_holds_the_level_over_all_pairs():
    random = np.random.default_rng(4)
    values = smooth(random, (TRIALS, 5, 60), 0.3)
    a, b = np.triu_indices(5, 1)
    p = 2 * tail_chances((values[:, a] - values[:, b]).reshape(-1, 60), permutations=2000)
    families = p.reshape(TRIALS, -1)
    assert np.mean(families.min(axis=1) <= 0.05) > 0.2
    assert np.mean([holm(family).min() <= 0.05 for family in families]) <= 0.05 + margin(
        0.05, TRIALS
    )


def test_the_queries_needed_find_the_difference_four_times_in_five():
    random = np.random.default_rng(5)
    pilot = Paired(
        Metric.parse("ndcg"), random.normal(0, 0.2, 20_000), np.zeros(20_000), None
    ).difference()
    gains = random.normal(0.05, 0.2, (TRIALS, pilot.queries_needed(0.05)))
    found = np.mean(2 * tail_chances(gains, permutations=1000) <= 0.05)
    assert found == pytest.approx(0.8, abs=margin(0.8, TRIALS))
