import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up_results import result_of

from heldout import HeldoutError, Metric
from heldout.metrics import Weighted
from heldout.results import baselines as store
from heldout.results import filing
from heldout.results.baselines import Baseline
from heldout.results.building import build_result
from heldout.results.gate import Rules, against_baseline, against_result

VALUES = np.linspace(0.1, 0.9, 200)
COLD = {"cold": np.arange(200) < 10}


def judge(result, baseline, **options):
    Rules(**options).check(result)
    return against_baseline(result, baseline, Rules(**options))


def without_values(baseline):
    parts = {name: replace(part, values={}) for name, part in baseline.parts.items()}
    return replace(baseline, parts=parts)


def verdict(new, old=VALUES, metric="ndcg@10", **options):
    before, after = (result_of("s", values, metric, slices=COLD) for values in (old, new))
    return judge(after, Baseline.of(before), **options)


@pytest.mark.parametrize(
    ("metric", "factor", "status"),
    [
        ("ndcg@10", 1.5, "passed"),
        ("ndcg@10", 0.991, "passed"),
        ("ndcg@10", 0.989, "regressed"),
        ("rmse", 0.5, "passed"),
        ("rmse", 1.011, "regressed"),
    ],
)
def test_one_percent_in_the_bad_direction_fails(metric, factor, status):
    assert verdict(VALUES * factor, metric=metric).status == status


def test_a_metric_that_is_not_a_number_never_passes():
    with pytest.raises(HeldoutError, match="nan, which cannot be gated"):
        verdict(VALUES * np.nan)


def test_a_negative_metric_may_rise_and_may_not_fall():
    assert verdict(-VALUES / 2, -VALUES).status == "passed"
    assert verdict(-VALUES * 2, -VALUES).status == "regressed"


def test_a_metric_that_is_not_a_number_still_shows_in_a_table():
    assert result_of("s", VALUES * np.nan).table.isna().all(axis=None)


def test_an_interval_that_a_baseline_lacks_is_not_made_up():
    old = without_values(Baseline.of(result_of("s", VALUES)))
    old = replace(old, fingerprint="old", parts={"": replace(old.parts[""], intervals={})})
    [check] = judge(result_of("s", 0 * VALUES), old).checks
    assert (check.failed, check.intervals) == (True, None)


def test_an_earlier_dates_baseline_is_found_under_its_former_name(tmp_path):
    new = result_of("Service", VALUES)
    new = replace(new, task=replace(new.task, name="at 2024-02-05"))
    new = replace(new, origin=replace(new.origin, former_name="Service('a')"))
    old = replace(Baseline.of(new), task="at 2024-02-01", system="Service('a')")
    filing.file(tmp_path, old, [])
    assert filing.predecessor(tmp_path, new).task == old.task


def test_a_task_that_moves_to_an_earlier_date_meets_the_nearest_baseline(tmp_path):
    new = result_of("s", VALUES)
    new = replace(new, task=replace(new.task, name="at 2024-02-05"))
    for day, nearest in [("20", "20"), ("10", "10"), ("01", "01"), ("02", "02"), ("06", "02")]:
        filing.file(tmp_path, replace(Baseline.of(new), task=f"at 2024-02-{day}"), [])
        assert filing.predecessor(tmp_path, new).task == f"at 2024-02-{nearest}"


def test_an_unchanged_result_passes_with_no_tolerance():
    assert verdict(VALUES / 3, VALUES / 3, tolerance=0).status == "passed"
    with pytest.raises(HeldoutError, match="a share from 0 to 1"):
        verdict(VALUES, tolerance=5)


def test_the_reason_has_the_values_the_counts_and_the_interval_but_no_ids():
    found = verdict(np.concatenate([[1], VALUES[1:-20], np.zeros(20)]))
    [reason] = found.reasons
    assert reason.startswith("ndcg@10 fell from 0.5000 to 0.4183 (-16.3%)")
    assert "95% interval -0.1" in reason
    assert "1 query won, 20 lost, 179 tied" in reason
    assert "secret" not in reason


def test_a_slice_can_fail_while_the_whole_holds():
    new = np.where(COLD["cold"], VALUES / 2, VALUES)
    assert verdict(new).status == "passed"
    [reason] = verdict(new, slices=["cold"]).reasons
    assert "on the slice 'cold' fell" in reason
    assert "10 lost, 0 tied" in reason
    moved = result_of("s", VALUES, slices={"cold": ~COLD["cold"]})
    before = Baseline.of(result_of("s", VALUES, slices=COLD))
    assert judge(moved, before, slices=["cold"]).status == "changed"
    with pytest.raises(HeldoutError, match="no slice 'warm'"):
        judge(moved, None, slices=["warm"])


def test_significance_excuses_noise_only_where_it_can_be_tested():
    noisy = VALUES + np.tile([0.2, -0.22], 100)
    assert verdict(noisy).status == "regressed"
    assert verdict(noisy, significant=True).status == "passed"
    assert verdict(VALUES - 0.02, significant=True).status == "regressed"
    means_only = without_values(Baseline.of(result_of("s", VALUES)))
    [reason] = judge(result_of("s", noisy), means_only, significant=True).reasons
    assert "per-query file is missing" in reason


def test_a_new_metric_needs_a_baseline_and_an_update_keeps_the_old_one():
    old, new = result_of("s", VALUES, slices=COLD), result_of("s", VALUES, "mrr", slices=COLD)
    assert judge(new, Baseline.of(old)).reasons == ["It has no baseline for mrr."]
    both = Baseline.of(new).over(Baseline.of(old))
    assert [judge(r, both, slices=["cold"]).status for r in (old, new)] == ["passed", "passed"]


@pytest.mark.parametrize("values", [VALUES, []])
def test_a_baseline_reads_back_as_written(tmp_path, values):
    result = result_of("é/../x", VALUES, slices=COLD)
    if not len(values):
        result = replace(result, per_query=pd.DataFrame(), slices=pd.DataFrame())
    path = filing.place(tmp_path, "../task", result.system)
    store.write(path, Baseline.of(result))
    assert store.read(path) == Baseline.of(result)
    assert path.parent.parent == tmp_path
    assert "secret" not in path.read_text("utf-8")


@pytest.mark.parametrize("damage", [lambda content: content[:-9], lambda _: b"version lfs"])
def test_damaged_values_are_dropped_and_the_means_kept(tmp_path, damage):
    store.write(path := tmp_path / "s.json", Baseline.of(result_of("s", VALUES)))
    values = tmp_path / "s.f32.bz2"
    values.write_bytes(damage(values.read_bytes()))
    assert store.read(path) == without_values(Baseline.of(result_of("s", VALUES)))


@pytest.mark.parametrize("metrics", [None, [], {"ndcg@10": "high"}, {"ndcg@10": float("nan")}])
def test_damaged_means_are_refused(tmp_path, metrics):
    store.write(path := tmp_path / "s.json", Baseline.of(result_of("s", VALUES)))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"metrics": metrics}))
    with pytest.raises(HeldoutError, match=r"s\.json is damaged"):
        store.read(path)


def test_a_baseline_of_200_000_queries_is_small(tmp_path):
    rank = np.exp(np.random.default_rng(0).uniform(0, 9, 200_000)).astype(int)
    columns = {"ndcg@10": (rank <= 10) / np.log2(rank + 1), "recall@10": rank <= 10}
    columns |= {"recall@100": rank <= 100, "mrr@10": (rank <= 10) / rank}
    result = replace(result_of("s", [0]), metrics=dict.fromkeys(columns, 0.1))
    result = replace(result, per_query=pd.DataFrame(columns))
    store.write(tmp_path / "s.json", Baseline.of(result))
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 100_000


def hits(count, queries=1000):
    return (np.arange(queries) < count).astype(float)


def on_metrics(*columns, **options):
    """A result with the default metrics, as many as there are columns."""
    names = ["ndcg@10", "recall@10", "recall@100", "mrr@10"]
    parts = [result_of("s", c, name, **options) for c, name in zip(columns, names, strict=False)]
    metrics = {name: value for part in parts for name, value in part.metrics.items()}
    per_query = pd.concat([part.per_query for part in parts], axis=1)
    return replace(parts[0], metrics=metrics, per_query=per_query)


def significantly(new, old, **options):
    before, after = (on_metrics(*columns, **options) for columns in (old, new))
    return judge(after, Baseline.of(before), significant=True)


def moved(wins, losses):
    """100 hits, of which some are lost, and some new ones."""
    return hits(100 + wins) - hits(losses)


@pytest.mark.parametrize(
    ("old", "corrected"),
    [([hits(5, 5)] * 4, True), ([hits(5)] * 4, True), ([hits(3)], False), ([hits(1, 1)], False)],
)
def test_a_test_that_could_confirm_no_fall_excuses_none(old, corrected):
    found = significantly([0 * column for column in old], old)
    assert found.status == "regressed"
    assert "could not have confirmed any fall" in found.reasons[0]
    assert ("after the correction for 4" in found.reasons[0]) == corrected


def test_each_metric_must_have_had_the_power_itself():
    [reason] = significantly([hits(3), moved(3, 6)], [hits(4), hits(100)]).reasons
    assert reason.startswith("ndcg@10 fell")


def test_few_errors_cannot_excuse_a_rise_either():
    assert verdict_of_errors([1, 2, 3], [2, 3, 4]).status == "regressed"
    assert verdict_of_errors([1, 2] * 20, [2.1, 1] * 20).status == "passed"


def verdict_of_errors(old, new):
    metric = Metric("delay@10", len, lower_is_better=True)
    before, after = (result_of("s", values, metric) for values in (old, new))
    return judge(after, Baseline.of(before), significant=True)


@pytest.mark.parametrize(("wins", "losses", "status"), [(5, 11, "passed"), (5, 13, "regressed")])
def test_a_fall_is_confirmed_at_5_percent(wins, losses, status):
    """The one-sided p-values are .072 and .032."""
    found = significantly([moved(wins, losses)], [hits(100)])
    assert found.status == status
    assert (found.checks[0].difference.high < 0) == (status == "regressed")


def test_the_gate_corrects_for_its_metrics_and_says_so():
    found = significantly([moved(5, 13), *[hits(100)] * 3], [hits(100)] * 4)
    assert found.status == "passed"
    assert "Only the correction for 4 metrics" in str(found.checks[0])


def test_the_gate_counts_a_group_as_one():
    old, new = (np.repeat(values[:200], 10) for values in (hits(100), moved(3, 6)))
    assert significantly([new], [old]).status == "regressed"
    assert significantly([new], [old], groups=np.arange(2000) // 10).status == "passed"


def test_a_slice_keeps_its_groups():
    old, new = (np.repeat(values[:200], 10) for values in (hits(100), moved(3, 6)))
    options = {"groups": np.arange(2000) // 10, "slices": {"most": np.arange(2000) < 1500}}
    before, after = (result_of("s", values, **options) for values in (old, new))
    assert judge(after, Baseline.of(before), significant=True, slices=["most"]).status == "passed"
    alone = result_of("s", new[:1500], groups=options["groups"][:1500])
    assert after.slice("most").interval("ndcg@10") == alone.interval("ndcg@10")


@pytest.mark.parametrize("weighted", ["the task", "its slice", "both"])
def test_a_baseline_on_disk_gives_a_weighted_metrics_own_test(tmp_path, weighted):
    like, weights = result_of("s", VALUES, "auc"), np.arange(200) % 3 * 1.0
    ids, auc = like.per_query.index, like.metric("auc")

    def result(values):
        whole = values if weighted == "its slice" else Weighted(values, weights)
        own = values / 2 if weighted == "the task" else Weighted(values / 2, weights[::-1])
        options = {"slices": {"cold": ids[:50]}, "own_values": {"cold": {auc: own}}}
        return build_result("s", like.task, ids, {auc: whole}, **options)

    old, new = result(VALUES), result(VALUES**2)
    store.write(path := tmp_path / "s.json", Baseline.of(old))
    direct = against_result(new, old, Rules(slices=["cold"]), "it").checks
    stored = judge(new, store.read(path), slices=["cold"]).checks
    for ours, theirs in zip(stored, direct, strict=True):
        assert vars(ours.difference) == pytest.approx(vars(theirs.difference), rel=1e-4)


def test_an_update_keeps_nothing_from_another_version_of_the_task():
    older = Baseline.of(result_of("s", VALUES, "mrr", task="earlier"))
    newer = Baseline.of(result_of("s", VALUES))
    assert newer.over(older) == newer


@pytest.mark.parametrize(("after", "status"), [(0.6, "regressed"), (0.4, "passed")])
def test_gini_is_worse_when_it_rises(after, status):
    empty = replace(result_of("s", [0]), per_query=pd.DataFrame())
    old, new = (replace(empty, metrics={"gini@10": value}) for value in (0.5, after))
    assert judge(new, Baseline.of(old)).status == status
