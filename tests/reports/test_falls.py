"""What fell, whether it is real, where, and which queries open."""

import gc
import json
import re

import numpy as np
import pandas as pd
import pytest
from made_up_results import result_of, run_of
from PIL import Image
from projects import Project
from regressions import DropsNumbers, Together, cinema, gated_run, manuals, verdict_of

from heldout import Task, evaluate, load_results, report
from heldout.adapters import BM25, Chunked, Embeddings, Random
from heldout.evaluation import measuring
from heldout.metrics import Weighted
from heldout.reports import exports, previews
from heldout.reports.boards import boards_of
from heldout.reports.falls import falls_of, where_it_fell
from heldout.reports.locating import locate
from heldout.reports.overall import groups_of
from heldout.reports.page import page_data, report_page
from heldout.reports.records import merge_runs, without_examples
from heldout.reports.schema import read_run
from heldout.reports.terminal import leaderboards
from heldout.results.building import build_result
from heldout.results.seeds import mean_of_seeds


def outputs(run):
    boards = boards_of(run)
    page = report_page(run, boards).replace("&#39;", "'")
    return "\n".join(leaderboards(boards)), exports.markdown(run).replace("\\", ""), page


def shown(run, **options):
    [task] = page_data(boards_of(run), [], **options)["tasks"]
    return task


def test_every_output_says_that_light_users_carry_the_loss():
    old, new = (evaluate(Together(n, name="shop"), cinema(), ["ndcg@10"]) for n in (0, 6))
    run = gated_run(verdict_of(new, old), tasks=[cinema()])
    before, after = (result.slice("light-users")["ndcg@10"] for result in (old, new))
    sentence = (
        "All of the loss in ndcg@10 is on the slice 'light-users' (50% of users): there it fell by "
        f"{1 - after / before:.0%}, and elsewhere it did not change."
    )
    assert all(sentence in text for text in (*outputs(run), *outputs(without_examples(run))))


def test_a_kind_of_query_is_found_without_slices_and_named_without_its_text():
    old, new = evaluate(BM25(), manuals()), evaluate(DropsNumbers(), manuals())
    run = gated_run(verdict_of(new, old, stored=False), tasks=[manuals()])
    assert "is on queries with a digit (33% of queries)" in where_it_fell(run["results"][0])
    public = without_examples(run)
    assert not re.search(
        r'secret-|part\d|Manual|"d\d+"', json.dumps(public) + "".join(outputs(public))
    )


def where(before, after, metric="ndcg@10", **slices):
    new, old = (result_of("a", values, metric, slices=slices) for values in (after, before))
    return locate(new, old, metric, {}, metric)["sentence"]


def test_an_even_loss_names_no_place_even_where_one_slice_had_all_the_score():
    random, named = np.random.default_rng(0), 0
    for _ in range(50):
        slices = {
            f"s{n}": random.random(400) < share for n, share in enumerate([0.3, 0.1, 0.5, 0.7])
        }
        before = random.random(400) * (random.random(400) < np.where(slices["s0"], 0.9, 0.05))
        named += bool(where(before, before * (random.random(400) > 0.3), **slices))
        named += bool(where(before + 0.2, before + random.normal(0.1, 0.1, 400), **slices))
    assert named <= 2


def test_two_slices_are_named_together_and_an_error_rises():
    genre, before = np.arange(600) % 6, np.random.default_rng(0).uniform(0.5, 1, 600)
    slices = {f"g{n}": genre == n for n in range(6)}
    both = where(before, before * np.where(genre < 2, 0.5, 1), **slices)
    assert set(re.findall(r"'(g\d)'", both)) == {"g0", "g1"}
    assert "(33% of queries): there it fell by 50%" in both
    assert "'g3' (17% of queries): there it rose by 100%" in where(
        before, before * np.where(genre == 3, 2, 1), "gini@10", **slices
    )


def with_metrics(**values):
    ones = [result_of("a", column, f"{name}@10") for name, column in values.items()]
    measured = {one.metric(m): one.values(m) for one in ones for m in one.metrics}
    return build_result("a", ones[0].task, ones[0].per_query.index, measured)


def test_a_real_fall_comes_before_a_larger_one_that_is_noise():
    old = with_metrics(ndcg=[1] * 3 + [0] * 97, recall=[1] * 100)
    new = with_metrics(ndcg=[0, 0, 1] + [0] * 97, recall=[0] * 20 + [1] * 80)
    real, noise = falls_of(gated_run(verdict_of(new, old))["results"][0])
    assert (real.label, real.finding) == ("recall@10", ("bad", "real fall"))
    assert (noise.label, noise.finding) == ("ndcg@10", ("warn", "within noise"))
    assert "the fall in recall@10 is real" in noise.explanation


def test_a_fall_in_the_releases_results_is_still_told_from_noise(tmp_path):
    run = json.loads(json.dumps(run_of(with_metrics(ndcg=[0.2, 0.4], recall=[0.5, 0.5]))))
    change = "a change of -0.1000 (95% interval {} to {}); 0 queries won, 1 lost, 1 tied."
    reasons = [
        "ndcg@10 fell from 0.4000 to 0.3000 (-25.0%), " + change.format("-0.3000", "+0.1000"),
        "recall@10 on the slice 'cold' fell from 0.6000 to 0.5000 (-16.7%), "
        + change.format("-0.1500", "-0.0500"),
    ]
    run["results"][0]["gate"] = {
        "status": "regressed",
        "baseline": {"ndcg@10": 0.4},
        "reasons": reasons,
    }
    run["results"][0]["top"] = {}
    (tmp_path / "results.json").write_text(json.dumps(run | {"version": 1}))
    falls = falls_of(read_run(tmp_path / "results.json")["results"][0])
    assert [(f.label, f.finding[1]) for f in falls] == [
        ("recall@10 on cold", "real fall"),
        ("ndcg@10", "within noise"),
    ]


@pytest.fixture
def large(monkeypatch):
    """A task with far more queries than get lists, and a maker of rankers for it."""
    monkeypatch.setattr(measuring, "_ALL_QUERIES", 30)
    monkeypatch.setattr(measuring, "_SAMPLED_EXAMPLES", 30)
    queries, items = [f"q{n:03}" for n in range(600)], [f"d{n}" for n in range(40)]
    task = Task(items, {q: f"about {q}" for q in queries}, {q: ["d0"] for q in queries})

    def ranker(seed):
        random = np.random.default_rng(seed)
        vectors = (pd.DataFrame(random.normal(size=(len(ids), 4)), ids) for ids in (queries, items))
        return Embeddings(*vectors, name=f"seed {seed}")

    return task, ranker


def top_ten(ranker, task, row):
    scores = ranker.query_vectors(task.queries)[row] @ ranker.item_vectors(task.corpus).T
    return list(task.corpus.ids[np.argsort(-scores)[:10]])


def test_on_a_large_task_the_largest_wins_and_losses_open_within_any_budget(large):
    task, ranker = large
    rankers = {each.name: each for each in map(ranker, (0, 1))}
    results = [evaluate(each, task) for each in rankers.values()]
    gains = (results[0].per_query - results[1].per_query)["ndcg@10"].reset_index(drop=True)
    data = shown(run_of(*results, tasks=[task]), budget=1)
    examples = {example["row"]: example for example in data["examples"]}
    assert len(examples) == 10
    extremes = [*gains.nsmallest(5), *gains.nlargest(5)]
    assert sorted(gains[list(examples)]) == pytest.approx(sorted(extremes))
    for row in examples:
        assert examples[row]["text"] == f"about q{row:03}"
        for system, (_, listed, _) in zip(data["systems"], examples[row]["sides"], strict=True):
            assert [data["titles"][n] for n in listed] == top_ten(
                rankers[system["name"]], task, row
            )


@pytest.mark.parametrize("fate", ["kept", "gone", "retrained"])
def test_the_worst_queries_open_and_never_with_a_list_that_was_not_the_scored_one(large, fate):
    task, ranker = large
    system, metrics = ranker(1), ["mrr"]
    old, new = evaluate(ranker(0), task, metrics), evaluate(system, task, metrics)
    lists = {row: top_ten(system, task, row) for row in range(600)}
    if fate == "gone":
        del system
        gc.collect()
    elif fate == "retrained":
        system.query_vectors = lambda queries, true=system.query_vectors: -true(queries)
    worse, better = sorted((old, new), key=lambda result: result["mrr"])
    assert worse is new
    data = shown(gated_run(verdict_of(new, better), tasks=[task]))
    examples = {example["row"]: example for example in data["examples"]}
    losses = (old.per_query - new.per_query)["mrr"].reset_index(drop=True).nlargest(10)
    with_lists = 0
    for row in losses.index:
        (_, listed, [(_, first, last)]), ([before], no_list, _) = examples[row]["sides"]
        assert first == last == round(1 / new.per_query["mrr"].iloc[row])
        assert (before, no_list) == (pytest.approx(old.per_query["mrr"].iloc[row], 1e-3), None)
        assert listed is None or [data["titles"][n] for n in listed] == lists[row]
        with_lists += listed is not None
    assert with_lists == 10 if fate == "kept" else with_lists < 4


def test_sampled_tasks_means_of_seeds_and_reloaded_results_have_lists(tmp_path):
    task = cinema()
    seeds = mean_of_seeds([evaluate(Random(seed=n), task) for n in (1, 2)])
    report([seeds, evaluate(Random(), task.sampled(20))], tmp_path)
    report(load_results(tmp_path), tmp_path)
    for data in page_data(boards_of(read_run(tmp_path / "results.json")), [])["tasks"]:
        assert [len(example["sides"][0][1]) for example in data["examples"]] == [10] * 240
        assert any(example["sides"][0][2] for example in data["examples"])


def sides_by_text(folder, task=0):
    """For each example's text, each system's ranks of its answers."""
    data = page_data(boards_of(read_run(folder / "results.json")), [])["tasks"][task]
    names = [system["name"] for system in data["systems"]]
    return {
        example["text"]: {
            name: [(data["titles"][item], *ends) for item, *ends in side[2]]
            for name, side in zip(names, example["sides"], strict=True)
        }
        for example in data["examples"]
    }


def test_results_that_come_together_are_ranked_again_once_each(large, tmp_path):
    task, ranker = large
    rankers, calls = list(map(ranker, range(5))), []
    results = [evaluate(each, task) for each in rankers]
    for each in rankers:
        each.item_vectors = lambda corpus, e=each, true=each.item_vectors: (
            calls.append(e.name) or true(corpus)
        )
    report(results, tmp_path)
    assert sorted(calls) == [each.name for each in rankers]
    assert shown(read_run(tmp_path / "results.json")) == shown(run_of(*results, tasks=[task]))


def test_a_slice_that_is_reported_beside_its_whole_shows_its_own_queries(tmp_path):
    task = manuals().replace(slices={"late": manuals().queries.ids[60:]})
    result = evaluate(Random(), task)
    report([result, result.slice("late")], tmp_path)
    whole, late = sides_by_text(tmp_path), sides_by_text(tmp_path, 1)
    assert late == {text: whole[text] for text in task.queries.texts[60:]}


def test_a_loaded_result_keeps_its_ranks_under_a_new_name(tmp_path):
    for seed in (0, 1):
        report(evaluate(Random(seed, name="a"), manuals()), tmp_path / str(seed))
    report([*load_results(tmp_path / "0"), *load_results(tmp_path / "1")], tmp_path)
    first, second = (sides_by_text(tmp_path / seed) for seed in "01")
    assert first != second
    assert sides_by_text(tmp_path) == {
        t: {"a": first[t]["a"], "a #2": second[t]["a"]} for t in first
    }


def test_a_weighted_metric_is_told_alike_against_a_baseline_and_a_result():
    random, hit = np.random.default_rng(0), np.arange(600) < 200
    before, weights = random.uniform(0.2, 1, 600), np.where(hit, 3.0, random.integers(0, 2, 600))
    like = result_of("a", before, "auc", slices={"hit": hit})
    old, new = (
        build_result(
            "a",
            like.task,
            like.per_query.index,
            {like.metric("auc"): Weighted(values, weights)},
            slices={"hit": like.per_query.index[hit]},
        )
        for values in (before, before * np.where(hit, 0.5, 1))
    )
    for stored in (False, True):
        [result] = gated_run(verdict_of(new, old, stored=stored))["results"]
        assert "there it fell by 50%, and elsewhere it did not change" in where_it_fell(result)


def test_a_merge_drops_the_ranks_of_a_result_that_it_replaces():
    runs = [run_of(evaluate(Together(n, name="a"), cinema()), tasks=[cinema()]) for n in (0, 6)]
    runs[1]["tasks"]["cinema"]["preview"]["findings"] = {}
    assert not merge_runs(runs)["tasks"]["cinema"]["preview"]["findings"]


def test_of_many_pictures_the_largest_wins_and_losses_have_theirs(monkeypatch):
    monkeypatch.setattr(previews, "_MANY_IMAGES", 10)
    monkeypatch.setattr(previews, "_PICTURED_EXAMPLES", 1)
    images = {f"i{n}": {"image": Image.new("RGB", (8, 8), (n, 0, 0))} for n in range(250)}
    task = Task(
        images, {f"q{n}": "red" for n in range(40)}, {f"q{n}": [f"i{n}"] for n in range(40)}
    )
    run = run_of(*(evaluate(Random(seed), task, ["mrr"]) for seed in (0, 1)), tasks=[task])
    extremes, everything = shown(run, budget=1), shown(run)
    assert len(extremes["examples"]) == 10
    assert len(extremes["images"]) == len(extremes["titles"])
    assert len(everything["images"]) < len(everything["titles"])


def test_chunks_show_with_the_answer_marked():
    text = "🙂 padding here. " * 20 + "The tower is 300 metres tall. " + "More of it. " * 20
    spans = pd.DataFrame({"query_id": ["q"], "item_id": ["d"], "quote": ["300 metres"]})
    task = Task({"d": text}, {"q": "how tall is the tower"}, spans=spans)
    run = run_of(evaluate(Chunked(BM25(), size=200, overlap=40), task), tasks=[task])
    data = shown(run)
    [example] = data["examples"]
    assert example["quotes"] == data["passages"][example["sides"][0][1][0]][1::2] == ["300 metres"]
    assert "metres" not in json.dumps(without_examples(run))


def test_one_verdict_over_the_tasks_that_share_their_systems():
    scores = {"a": [0.9, 0.5], "b": [0.2, 0.6], "c": [1.0]}
    results = [
        result_of(system, [value] * 30, task=f"task {n}")
        for system, values in scores.items()
        for n, value in enumerate(values)
    ]
    run = run_of(*results, result_of("d", [1] * 30, task="apart"))
    [group] = groups_of(boards_of(run))
    assert ([board.name for board in group.boards], group.systems) == (
        ["task 0", "task 1"],
        [*"abc"],
    )
    sentence = "is best with a mean ndcg@10 of 0.7000, significantly ahead of b. That leaves out 1"
    assert all(sentence in text for text in outputs(run))


def test_windows_and_both_kinds_of_user_stand_beside_the_verdict():
    new, results = np.arange(60) >= 40, []
    for index in (10, 9):
        for system, (known, unknown) in {"a": (0.8, 0.0), "b": (0.3, 0.4)}.items():
            values, slices = np.where(new, unknown, known), {"returning": ~new, "new": new}
            result = result_of(system, values, task=f"weeks window {index}", slices=slices)
            window = {"series": "weeks", "index": index, "start": f"2030-01-{index:02}"}
            result.task.details.update(window=window, verdict_slices=[*slices])
            results.append(result)
    [series] = groups_of(boards_of(run := run_of(*results)))
    assert [board.window_start for board in series.boards] == ["2030-01-09", "2030-01-10"]
    for text in outputs(run):
        assert "weeks, over 2 windows" in text
        for part in ("On returning, a is best with ndcg@10 0.8", "On new, b is best", "disagrees"):
            assert text.count(part) == 3


def test_under_xdist_a_git_ref_gives_both_lists(tmp_path):
    project = Project.shop(tmp_path)
    project.break_model()
    run = project.pytest("-p", "xdist", "-n", "1", "--heldout-against=HEAD")
    assert "real fall" in run.stdout
    data = shown(read_run(tmp_path / "reports/results.json"))
    worst = min(data["examples"], key=lambda e: e["sides"][0][0][0] - e["sides"][1][0][0])
    (_, now, _), (_, then, _) = worst["sides"]
    assert then[0] in worst["relevant"]
    assert len(now) == 10
    assert then[0] not in now
