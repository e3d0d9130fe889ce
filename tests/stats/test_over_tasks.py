"""One verdict over several tasks, and the slices that a verdict may hide."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up_results import HOSTILE, result_of

from heldout import HeldoutError, compare, load_results, report


def on(task, system, values, metric="ndcg@10", **options):
    """A result whose queries are in no other task."""
    result = result_of(system, values, metric, task=task, **options)
    ids = task + result.per_query.index
    return replace(result, per_query=result.per_query.set_axis(ids))


def uneven_tasks():
    random = np.random.default_rng(0)
    lifts = {"small": (150, {"a": 0.2, "b": 0}), "large": (3000, {"a": 0, "b": 0.1})}
    return [
        on(task, system, random.uniform(0.2, 0.4, size) + lift)
        for task, (size, own) in lifts.items()
        for system, lift in own.items()
    ]


def test_each_task_counts_equally_and_is_resampled_within():
    results = uneven_tasks()
    small_a, small_b, large_a, large_b = (result.values("ndcg@10") for result in results)
    found = compare(results)
    assert (found.best, found.tasks) == (["a"], ["small", "large"])
    assert found.by_task.loc["b", "large"] == large_b.mean()
    value, low, high, _ = found.table.loc["a"]
    assert value == pytest.approx((small_a.mean() + large_a.mean()) / 2)
    error = np.sqrt(small_a.var() / 150 + large_a.var() / 3000) / 2
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.1)
    gains, difference = (small_a - small_b, large_a - large_b), found.difference(results[2], "b")
    assert difference.difference == pytest.approx(np.mean([own.mean() for own in gains]))
    assert difference.wins == sum((own > 0).sum() for own in gains)
    error = np.sqrt(sum(own.var() / len(own) for own in gains)) / 2
    assert difference.detectable == pytest.approx(2.8 * error, rel=0.1)
    assert difference.difference - difference.low == pytest.approx(1.96 * error, rel=0.15)
    assert "2 tasks, each counting equally" in str(found)


def test_users_in_several_windows_are_not_counted_as_new_evidence():
    tastes = np.random.default_rng(0).uniform(0.2, 0.8, (2, 200))
    rows = list(zip("ab", tastes, strict=True))
    alone = compare(result_of(name, row) for name, row in rows)
    same = compare(result_of(name, row, task=task) for name, row in rows for task in "wxyz")
    others = compare(on(task, name, row) for name, row in rows for task in "wxyz")
    assert same.p_value("a", "b") == pytest.approx(alone.p_value("a", "b"))
    assert list(same.table["low"]) == pytest.approx(list(alone.table["low"]))
    halved = alone.difference("a", "b").detectable / 2
    assert others.difference("a", "b").detectable == pytest.approx(halved, rel=0.01)


def test_stored_results_know_who_is_in_several_windows(tmp_path):
    tastes = np.random.default_rng(0).uniform(0.2, 0.8, (2, 100)).astype(np.float32)

    def window(name, row, start):
        result = result_of(name, row, task=f"from {start}")
        return replace(result, per_query=result.per_query[start : start + 80])

    rows = list(zip("ab", tastes, strict=True))
    live = [window(*row, start) for row in rows for start in (0, 10, 20)]
    live += [on("other", name, row) for name, row in rows]
    error = compare(live).difference("a", "b").detectable
    for folder in (tmp_path / "first", tmp_path / "again"):
        report(live, folder)
        live = load_results(folder)
        assert compare(live).difference("a", "b").detectable == pytest.approx(error)
        for file in ("results.json", "index.html"):
            assert "digests" not in (folder / file).read_text("utf-8")


def test_rmse_over_tasks_is_the_mean_of_their_roots():
    random = np.random.default_rng(0)
    results = [
        on(task, system, random.exponential(scale * worse, 2000), "rmse")
        for task, scale in (("stars", 1), ("points", 5))
        for system, worse in (("bad", 1.2), ("good", 1))
    ]
    found = compare(results)
    means = [(results[n]["rmse"] + results[n + 2]["rmse"]) / 2 for n in (1, 0)]
    assert found.best == ["good"]
    assert list(found.table["value"]) == pytest.approx(means)
    assert found.difference("good", "bad").difference == pytest.approx(means[0] - means[1])
    assert (found.table["low"] < means).all()
    assert (found.table["high"] > means).all()


def test_groups_count_once_over_tasks():
    def p_value(groups):
        return compare(
            result_of(name, np.repeat(values, 20), task=task, groups=groups)
            for task in "xy"
            for name, values in (("a", [1, 1, 1, 0]), ("b", [0, 0, 0, 0]))
        ).p_value("a", "b")

    assert p_value(None) < 0.001
    assert p_value(np.repeat([*"abcd"], 20)) == pytest.approx(1 / 8, abs=0.01)


def test_a_missing_result_is_named():
    with pytest.raises(HeldoutError, match=r"no result of b on large"):
        compare(uneven_tasks()[:3])
    with pytest.raises(HeldoutError, match="two systems or more"):
        compare(uneven_tasks()[::2])


def test_two_versions_of_a_task_are_two_tasks():
    old = [result_of(name, [0, 1, 1]) for name in "ab"]
    new = [replace(result, task=replace(result.task, fingerprint="new")) for result in old]
    with pytest.raises(HeldoutError, match="Two versions of a task"):
        compare(old[0], new[1])
    assert compare(old + new).tasks == ["task (print-of-task)", "task (new)"]


def with_new_users(system, returning, new, task="task"):
    known = np.arange(300) < 100
    values = np.where(known, returning, new) + np.tile([0, 0.05], 150)
    result = result_of(system, values, task=task, slices={"returning": known, "new": ~known})
    details = {"verdict_slices": ["returning", "new"]}
    return replace(result, task=replace(result.task, details=details))


@pytest.mark.parametrize("tasks", ["x", "xy"])
def test_a_slice_that_disagrees_with_the_verdict_is_shown(tasks):
    rows = [("popular", 0.1, 0.1), ("ease", 0.2, 0)]
    found = compare(with_new_users(*row, task) for row in rows for task in tasks)
    assert found.best == found.slices["new"].best == ["popular"]
    assert found.slices["returning"].best == ["ease"]
    [sentence] = found.disagreements
    assert "'returning' disagrees: there ease is ahead of popular, 0.2250 to 0.1250" in sentence
    assert sentence in str(found)
    assert str(found).splitlines()[1].split()[-2:] == ["returning", "new"]
    assert not found.slices["new"].slices


def test_slices_that_agree_raise_no_remark():
    found = compare(with_new_users("a", 0.2, 0.1), with_new_users("b", 0.1, 0.1))
    assert list(found.slices) == ["returning", "new"]
    assert not found.disagreements


def test_names_stay_text_in_a_notebook():
    page = compare(on(HOSTILE + t, HOSTILE + s, [0, 1]) for t in "xy" for s in "ab")._repr_html_()
    assert page.count("<table") == 2
    assert "<img" not in page


def test_the_table_by_task_has_the_systems_in_order():
    found = compare(uneven_tasks())
    pd.testing.assert_series_equal(
        found.by_task.mean(axis=1), found.table["value"], check_names=False
    )
