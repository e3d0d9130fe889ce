import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up_results import result_of

from heldout import HeldoutError
from heldout.results import baselines as store
from heldout.results import filing
from heldout.results.baselines import Baseline
from heldout.results.gate import Rules, against_baseline

VALUES = np.linspace(0.1, 0.9, 200)
COLD = {"cold": np.arange(200) < 10}


def judge(result, baseline, **options):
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
