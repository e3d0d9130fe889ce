from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from made_up_results import result_of
from scipy import stats
from statsmodels.stats.multitest import multipletests

from heldout import HeldoutError, Metric, compare
from heldout.metrics import Weighted
from heldout.results.building import build_result
from heldout.results.seeds import mean_of_seeds
from heldout.results.stats.randomization import Flips, holm


def systems(*lifts, queries=300, metric="ndcg@10"):
    random = np.random.default_rng(0)
    base = random.uniform(0.2, 0.5, queries)
    return [
        result_of(f"s{n}", base + lift + random.uniform(-0.1, 0.1, queries), metric)
        for n, lift in enumerate(lifts)
    ]


def mean_interval(values, groups=None):
    return result_of("s", values, groups=groups).interval("ndcg@10")


@pytest.mark.parametrize("gains", [[1, 1, 1, 1, 0, 0], [1, 1, 1, -1, 1 / 3, 0.5, -0.25, 0.7, 0.1]])
def test_p_values_match_enumeration(gains):
    sums = np.array(list(product([-1, 1], repeat=len(gains)))) @ gains
    equal = np.isclose(sums, sum(gains))
    exact = np.mean((sums > sum(gains)) & ~equal) + equal.mean() / 2
    assert Flips(np.array(gains, float)).chance() == pytest.approx(exact, abs=0.005)


@pytest.mark.parametrize("outlier", [0, 60])
def test_many_queries_match_flipping_every_one(outlier):
    gains = np.append(np.random.default_rng(1).normal(0.03, 1, 2000), outlier)
    signs = np.random.default_rng(2).integers(0, 2, (5000, len(gains)), np.int8) * 2 - 1
    plain = np.mean(signs @ gains >= abs(gains.sum()))
    assert 0.01 < plain < 0.45
    assert Flips(gains).chance(np.sign(gains.sum())) == pytest.approx(plain, abs=0.02)


def test_holm_matches_statsmodels():
    p = np.random.default_rng(0).random(30) ** 4
    assert holm(p) == pytest.approx(multipletests(p, method="holm")[1])


def test_intervals_match_scipy_and_jeffreys():
    values = np.random.default_rng(0).beta(1, 4, 500)
    theirs = stats.bootstrap(
        [values], np.mean, n_resamples=2000, random_state=0
    ).confidence_interval
    assert mean_interval(values) == pytest.approx(tuple(theirs), abs=0.002)
    jeffreys = stats.beta(3.5, 37.5).ppf([0.025, 0.975])
    assert mean_interval(np.arange(40) < 3) == pytest.approx(jeffreys, abs=0.01)
    low, high = mean_interval(np.zeros(40))
    assert (low, high) == (0, pytest.approx(0.06, abs=0.01))


def test_a_grouped_interval_is_as_wide_as_that_of_the_groups_means():
    errors = np.random.default_rng(0).exponential(1, (100, 200))
    grouped = mean_interval(errors.ravel(), np.repeat(np.arange(100), 200))
    assert grouped == pytest.approx(mean_interval(errors.mean(axis=1)))


def test_compare_orders_and_groups_the_systems():
    results = systems(0, 0.1, 0.1, 0.3)
    found = compare(results)
    assert found.systems[0] == "s3"
    assert found.best == ["s3"]
    assert [sorted(group) for group in found.groups] == [["s3"], ["s1", "s2"], ["s0"]]
    assert list(found.table["group"]) == ["a", "b", "b", "c"]
    assert (found.table["low"] < found.table["value"]).all()
    difference = found.difference(results[0], "s3")
    assert difference.difference == pytest.approx(results[0]["ndcg@10"] - results[3]["ndcg@10"])
    assert (difference.wins, difference.ties, difference.losses) == (0, 0, 300)
    assert found.pairs.equals(compare(*results[::-1], "NDCG@10").pairs)
    assert "s3 against s0: +0." in str(found)


def test_two_systems_share_a_group_exactly_when_they_do_not_differ():
    found = compare(systems(*np.arange(12) * 0.006))
    assert len(found.groups) > 2
    for a, b in combinations(found.systems, 2):
        assert any({a, b} <= set(group) for group in found.groups) == (found.p_value(a, b) > 0.05)


def test_clear_differences_survive_the_correction_for_more_pairs_than_permutations():
    assert len(compare(systems(*np.arange(30) * 0.2), permutations=100).groups) == 30


def test_identical_results_tie_under_distinct_names():
    [result] = systems(0)
    found = compare(result, replace(result))
    assert found.best == ["s0", "s0 #2"]
    assert found.p_value(*found.systems) == 1
    with pytest.raises(AssertionError, match="0 queries won, 0 lost, 300 tied"):
        result.assert_beats(result, "ndcg@10")


def test_assert_beats_is_one_sided():
    worse, better = systems(0, 0.05)
    better.assert_beats(worse, "ndcg@10")
    with pytest.raises(AssertionError, match=r"s0 does not beat s1 .*95% interval -0"):
        worse.assert_beats(better, "ndcg@10")
    with pytest.raises(AssertionError, match=r"needs about \d+ queries"):
        result_of("a", [1, 1, 0, 0, 1]).assert_beats(result_of("b", [0, 0, 1, 0, 1]), "ndcg@10")


def test_copies_of_a_query_are_no_more_evidence_than_the_query():
    first, second, groups = np.repeat([1, 1, 1, 0], 20), np.zeros(80), np.repeat([*"abcd"], 20)
    result_of("a", first).assert_beats(result_of("b", second), "ndcg@10")
    with pytest.raises(AssertionError):
        result_of("a", first, groups=groups).assert_beats(result_of("b", second), "ndcg@10")


def test_rmse_is_a_root_mean_square_and_lower_is_better():
    # The uneven errors have the lower mean and the higher root mean square.
    even = result_of("even", np.full(400, 1.0), "rmse")
    uneven = result_of("uneven", [0, 1.8] * 200, "rmse", slices={"all": [True] * 400})
    even.assert_beats(uneven, "rmse")
    found = compare(uneven, even)
    assert found.best == ["even"]
    assert found.difference(uneven, even).difference == pytest.approx(1.8 / 2**0.5 - 1)
    low, high = uneven.interval("rmse")
    assert low < uneven.slice("all")["rmse"] == uneven["rmse"] < high


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (result_of("b", [1, 0], task="other"), "different tasks"),
        (result_of("b", [1, 0, 1]), "different tasks"),
        (replace(result_of("b", [1, 0]), per_query=result_of("b", [1]).slices[:0]), "no per-query"),
        (0.5, "Expected a Result"),
    ],
)
def test_what_cannot_be_paired_is_refused(other, message):
    result = result_of("a", [0, 1])
    with pytest.raises(HeldoutError, match=message):
        compare(result, other)
    with pytest.raises(HeldoutError, match=message):
        result.assert_beats(other, "ndcg@10")


def test_seeds_average_under_one_name():
    runs = [result_of(f"BPR(factors=8, seed={n})", [n, 1]) for n in (0, 1)]
    mean = mean_of_seeds(runs)
    assert mean.system == "BPR(factors=8), mean of 2 seeds"
    assert (mean["ndcg@10"], list(mean.values("ndcg@10"))) == (0.75, [0.5, 1])
    with pytest.raises(HeldoutError, match="differ only in seed"):
        mean_of_seeds([runs[0], result_of("BPR(factors=9, seed=1)", [0, 1])])


def difference(first, second, metric="ndcg@10", **options):
    found = compare(result_of("a", first, metric), result_of("b", second, metric), **options)
    return found.difference("a", "b"), found.p_value("a", "b")


def test_small_wins_and_a_large_one_get_one_answer():
    found, p = difference([0.02] * 20 + [1], np.zeros(21))
    assert p < 0.001
    assert 0 < found.low < found.difference < found.high


@pytest.mark.parametrize("alpha", [0.001, 0.01, 0.05, 0.2])
@pytest.mark.parametrize("permutations", [100, 25_000])
def test_the_interval_agrees_with_the_test_at_any_level(alpha, permutations):
    random = np.random.default_rng(0)
    for lift in np.linspace(-0.2, 0.2, 9):
        first, second = random.uniform(0.2, 0.7, (2, 30))
        found, p = difference(first + lift, second, alpha=alpha, permutations=permutations)
        assert (p <= alpha) == (found.low > 0 or found.high < 0)
        assert f"({100 - 100 * alpha:g}% interval" in str(found)


def test_a_failed_assertion_shows_an_interval_that_holds_0():
    a, b = result_of("a", [1] * 9 + [0]), result_of("b", [0] * 9 + [1])
    a.assert_beats(b, "ndcg@10")
    with pytest.raises(AssertionError, match=r"99\.8% interval -"):
        a.assert_beats(b, "ndcg@10", alpha=0.001)


@pytest.mark.parametrize("queries", [10, 1000])
def test_when_all_tie_the_interval_follows_the_rule_of_three(queries):
    found, _ = difference(np.zeros(queries), np.zeros(queries))
    unseen = 1 - 0.05 ** (1 / queries)
    assert (found.low, found.high) == pytest.approx((-unseen, unseen), rel=0.1)


def test_rare_wins_get_about_poissons_interval():
    found, _ = difference(np.arange(1000) < 1, np.zeros(1000))
    assert found.low < 0
    assert found.high == pytest.approx(0.0049, rel=0.1)  # the mid-p bound for a count of 1


def test_the_two_orders_of_a_pair_mirror_each_other():
    found = compare(systems(0, 0.002))
    one, other = found.difference("s0", "s1"), found.difference("s1", "s0")
    assert (one.low, one.high) == (-other.high, -other.low)


@pytest.mark.parametrize("scale", [1e-15, 1e-5, 1e9])
def test_a_users_metric_may_be_on_any_scale(scale):
    revenue = Metric("revenue@10", len)
    first, second = np.random.default_rng(0).poisson(0.5, (2, 40)) * 20.0
    plain, p = difference(first, second, revenue)
    scaled, scaled_p = difference(first * scale, second * scale, revenue)
    assert (scaled.low / scale, scaled.high / scale, scaled_p) == pytest.approx(
        (plain.low, plain.high, p), rel=1e-3
    )
    ends = [result_of("a", first * each, revenue).interval(revenue) for each in (1, scale)]
    assert np.array(ends[1]) / scale == pytest.approx(ends[0], rel=0.02)
    assert difference(first * scale, first * scale, revenue)[0].high > scale


def test_a_stock_metric_that_stays_small_gets_a_small_interval():
    first, second = (np.random.default_rng(0).random((2, 1000)) < 0.4) / 100
    found, _ = difference(first, second, "precision@100")
    assert found.high - found.low < 1.2 * 2 * 1.96 * (first - second).std() / 1000**0.5


def test_queries_of_no_weight_are_no_evidence():
    like, weights = result_of("", np.zeros(1000)), (np.arange(1000) < 3).astype(float)
    a, b = (
        build_result(name, like.task, like.per_query.index, {Metric.named("m"): measured})
        for name, measured in (
            ("a", Weighted(weights, weights)),
            ("b", Weighted(0 * weights, weights)),
        )
    )
    found = compare(a, b)
    assert found.p_value(a, b) == pytest.approx(1 / 8, abs=0.01)
    assert (found.difference(a, b).difference, found.difference(a, b).wins) == (pytest.approx(1), 3)


def test_shares_of_tied_hits_do_not_beat_a_system_that_just_missed():
    """Constant scores and random ones are equally good, and most random lists have no hit."""
    constant = result_of("constant", np.full(600, 0.001), "hit@10")
    constant = replace(constant, tie_ranges={"hit@10": (0, 1)})
    found = compare(constant, result_of("random", np.zeros(600), "hit@10"))
    assert found.best == ["constant", "random"]
    assert found.difference(*found.best).low < 0
    assert compare(constant, result_of("good", np.arange(600) < 12, "hit@10")).best == ["good"]


def test_a_tie_that_only_the_correction_makes_is_named():
    wins = np.arange(100) < 6
    found = compare(result_of(name, wins * (name == "a")) for name in "abcd")
    assert found.best == [*"abcd"]
    assert found.tied_by_correction("b", "a")
    assert found.difference("a", "b").low > 0
    assert list(found.pairs["tied_by_correction"]) == [True] * 3 + [False] * 3
    assert str(found).count("Only the correction for 6 pairs makes this a tie.") == 3
