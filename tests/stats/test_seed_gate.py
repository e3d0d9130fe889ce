"""The gate on several seeds allows for their spread, and for no more."""

from dataclasses import replace

import numpy as np
import pytest
from made_up_results import result_of
from scipy import stats

from heldout import Metric, evaluate
from heldout.adapters import BPR
from heldout.qrels import leave_one_out, movielens
from heldout.results.baselines import Baseline
from heldout.results.building import build_result
from heldout.results.checks import Check, by_seeds, fell
from heldout.results.gate import Rules, against_baseline, against_result
from heldout.results.seeds import mean_of_seeds
from heldout.results.stats.spread import Runs, fall_chance

VALUES = np.linspace(0.1, 0.7, 200)
NDCG = Metric.parse("ndcg@10")


def seeds(*factors, metric="ndcg@10", **options):
    runs = (result_of(f"m(seed={n})", VALUES * f, metric, **options) for n, f in enumerate(factors))
    return mean_of_seeds(list(runs))


def judge(new, old, **rules):
    return against_baseline(new, Baseline.of(old), Rules(**rules))


def failures(before, after):
    """The share of trials that fail, from arrays of trials x metrics x runs."""
    failed = []
    for olds, news in zip(before, after, strict=True):
        checks = [
            Check(NDCG, None, old, new, is_fall := fell(NDCG, old, new, 0.01), failed=is_fall)
            for old, new in zip(olds.mean(axis=1), news.mean(axis=1), strict=True)
        ]
        runs = [
            [Runs.of(own) if len(own) > 1 else Runs(1, None) for own in sides]
            for sides in zip(olds, news, strict=True)
        ]
        failed.append(any(c.failed for c in by_seeds(checks, runs, np.full(len(runs), np.nan))))
    return np.mean(failed)


def test_the_test_is_welchs():
    before, after = [1, 1.1, 0.95], [0.9, 0.7, 0.85]
    theirs = stats.ttest_ind(before, after, equal_var=False, alternative="greater").pvalue
    fall = np.mean(before) - np.mean(after)
    assert fall_chance(fall, Runs.of(before), Runs.of(after)) == pytest.approx(theirs)


@pytest.mark.parametrize("metrics", [1, 4])
@pytest.mark.parametrize(("old", "new"), [(3, 3), (3, 5)])
def test_false_alarms_are_rare_and_a_fall_of_a_fifth_is_caught(old, new, metrics):
    random = np.random.default_rng(0)
    before, after = (random.normal(1, 0.05, (1000, metrics, runs)) for runs in (old, new))
    assert failures(before, after) <= 0.05
    assert failures(before[:200], 0.8 * after[:200]) >= 0.8


def test_a_fall_within_the_spread_passes_and_one_beyond_it_says_so():
    old = seeds(0.95, 1, 1.05, slices={"cold": VALUES < 0.3})
    within = judge(seeds(0.92, 0.96, 1.01, slices={"cold": VALUES < 0.3}), old, slices=["cold"])
    assert within.status == "passed"
    assert ["within the spread between seeds" in c.remark for c in within.checks] == [True, True]
    [reason] = judge(seeds(0.78, 0.8, 0.82), old).reasons
    assert "beyond the spread between seeds" in reason


def test_the_direction_is_the_metrics_own():
    old = seeds(0.98, 1, 1.02, metric="rmse")
    assert judge(seeds(1.18, 1.2, 1.22, metric="rmse"), old).status == "regressed"
    assert judge(seeds(0.99, 1.02, 1.05, metric="rmse"), old).status == "passed"


@pytest.mark.parametrize(("factor", "status"), [(0.995, "passed"), (0.98, "regressed")])
def test_seeds_that_change_nothing_leave_the_tolerance(factor, status):
    assert judge(seeds(*[factor] * 3), seeds(1, 1, 1)).status == status


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ((1,), (0.92, 0.97, 1.02), "passed"),
        ((1, 1, 1), (0.92, 0.97, 1.02), "passed"),
        ((0.95, 1, 1.05), (0.96,), "passed"),
        ((0.96, 0.98, 1, 1.02, 1.04), (0.8, 0.82), "regressed"),
        ((0.8, 1.2), (0,), "regressed"),
        ((0.97, 1, 1.03), (1, 1, 0), "regressed"),  # a broken run does not excuse itself
    ],
)
def test_against_other_numbers_of_seeds(old, new, status):
    assert against_result(seeds(*new), seeds(*old), Rules(), "main").status == status


@pytest.mark.parametrize("significant", [False, True])
def test_losing_the_few_hits_of_every_run_is_not_put_down_to_seeds(significant):
    def hitting(*counts):
        runs = (result_of(f"m(seed={n})", np.arange(1000) < c) for n, c in enumerate(counts))
        return mean_of_seeds(list(runs))

    assert judge(hitting(0, 0, 0), hitting(1, 2, 3), significant=significant).status == "regressed"
    assert judge(hitting(0, 0, 0), hitting(0, 0, 1), significant=significant).status == "passed"


def test_a_metric_without_per_query_values_has_a_spread_too():
    def covering(*shares):
        runs = [
            replace(result_of(f"m(seed={n})", VALUES), metrics={"coverage@10": share})
            for n, share in enumerate(shares)
        ]
        return mean_of_seeds([replace(run, per_query=run.slices) for run in runs])

    old = covering(0.47, 0.5, 0.53)
    assert judge(covering(0.45, 0.48, 0.5), old).status == "passed"
    assert judge(covering(0.39, 0.4, 0.41), old).status == "regressed"


def test_a_baseline_that_kept_no_spread_borrows_todays():
    old = replace(seeds(0.95, 1, 1.05), seeds={})
    assert judge(seeds(0.92, 0.96, 1.01), old).status == "passed"
    assert judge(seeds(0.84, 0.88, 0.92), old).status == "regressed"


def test_on_a_changed_task_a_fall_must_pass_the_spread_too():
    def falls(*factors):
        checks = judge(seeds(*factors, task="later"), seeds(0.85, 1, 1.15)).checks
        return any(check.failed for check in checks)

    assert not falls(0.7, 0.85, 1)
    assert falls(0.5, 0.55, 0.6)


def test_a_mean_over_seeds_keeps_its_groups():
    groups, half = np.arange(200) // 20, {"half": VALUES < 0.4}
    mean = seeds(1, 1, groups=groups, slices=half)
    plain = result_of("m", VALUES, groups=groups, slices=half)
    assert list(mean.groups) == list(groups)
    assert mean.interval("ndcg@10") == plain.interval("ndcg@10") != seeds(1, 1).interval("ndcg@10")
    assert list(mean.slice("half").groups) == list(groups[:100])


@pytest.mark.full
def test_bpr_on_movielens(data_folder):
    data_folder("ml-latest-small")
    task = leave_one_out(movielens("latest-small"), 4, 6, same_time="keep")
    pool = [evaluate(BPR(seed=n), task) for n in range(45)]

    def worse(run):
        measured = {run.metric(name): 0.8 * run.values(name) for name in run.metrics}
        return build_result(run.system, run.task, run.per_query.index, measured)

    random, alarms, caught = np.random.default_rng(0), [], []
    for _ in range(300):
        runs = [pool[n] for n in random.choice(len(pool), 6, replace=False)]
        baseline = Baseline.of(mean_of_seeds(runs[:3]))
        for seen, new in ((alarms, runs[3:]), (caught, list(map(worse, runs[3:])))):
            seen.append(against_baseline(mean_of_seeds(new), baseline, Rules()).status != "passed")
    print(f"False alarms {np.mean(alarms):.1%}, caught {np.mean(caught):.1%}")
    assert np.mean(alarms) <= 0.05
    assert np.mean(caught) >= 0.8
