"""Estimates from a model's grades and a sample of people's, against the whole truth."""

import numpy as np
import pandas as pd
import pytest

from heldout import Scorer, Task, evaluate
from heldout.adapters import RunFile
from heldout.errors import InputError
from heldout.labelling import spot_check
from heldout.labelling.spot import redrawn
from heldout.qrels.labels import estimates

PAIR = ["query_id", "item_id"]


class Table(Scorer):
    def __init__(self, scores):
        self.scores = scores

    def fit(self, corpus):
        self.items = corpus.ids

    def score(self, queries):
        return self.scores.reindex(index=queries.ids, columns=self.items).fillna(-1).to_numpy()


def grid(values):
    return pd.DataFrame(values).rename(index="q{}".format, columns="d{}".format)


def rows(table):
    return table.stack().rename_axis(PAIR).reset_index(name="grade")


def task_of(grades, **options):
    names = [{key: key for key in grades[side].unique()} for side in PAIR]
    return Task(names[1], names[0], grades, **options)


@pytest.fixture(scope="module")
def world():
    """People's grades, a model that loves one system's results, and systems, one with ties."""
    random = np.random.default_rng(0)
    people = random.choice(4, (20, 40), p=[0.55, 0.2, 0.15, 0.1])
    scores = {name: people + 2 * random.normal(size=people.shape) for name in ("loved", "sound")}
    scores["coarse"] = (scores["sound"] / 3).round()
    model = np.clip(scores["loved"].round(), 0, 3)
    systems = [Table(grid(values), name=name) for name, values in scores.items()]
    return systems, task_of(rows(grid(model))), rows(grid(people))


def truth(systems, task, people, metric="dcg@10"):
    judged = task.replace(qrels=people)
    return pd.Series({str(each): evaluate(each, judged, metric)[metric] for each in systems})


def simulate(check, people, true, budget, draws):
    """Draws x figures: the errors, and whether the interval held; for systems, then differences."""
    found = [[], []]
    for seed in range(draws):
        drawn = redrawn(check, budget, seed)
        assert len(drawn.pairs) == budget
        grades = people.merge(drawn.pairs)
        gaps = drawn.differences(grades)
        found[0].append(drawn.estimate(grades).assign(true=true))
        found[1].append(gaps.assign(true=[true[a] - true[b] for a, b in gaps.index]))
    tables = map(pd.concat, found)
    return [(t["value"] - t["true"], t["true"].between(t["low"], t["high"])) for t in tables]


@pytest.mark.parametrize(("metric", "min_grade"), [("dcg@10", None), ("precision@5", 2)])
def test_with_every_pair_graded_it_is_what_evaluate_gives(world, metric, min_grade):
    systems, task, people = world
    task = task.replace(min_grade=min_grade)
    found = spot_check(systems, task, 10_000, metric).estimate(people)
    for column in ("value", "low", "high"):
        assert dict(found[column]) == pytest.approx(dict(truth(systems, task, people, metric)))
    assert dict(found["model"]) == pytest.approx(dict(truth(systems, task, task.qrels, metric)))


def test_ties_in_a_run_file_count_as_evaluate_counts_them(world, tmp_path):
    systems, task, people = world
    lines = (f"{q} Q0 {d} 0 {score} run\n" for q, d, score in rows(systems[2].scores).to_numpy())
    (tmp_path / "run.txt").write_text("".join(lines))
    run = [RunFile(tmp_path / "run.txt")]
    found = spot_check(run, task, 10_000).estimate(people)
    assert dict(found["value"]) == pytest.approx(dict(truth(run, task, people)))


def test_one_system_and_a_model_that_graded_nothing(world):
    systems, task, people = world
    check = spot_check(systems[:1], task.replace(qrels=None), 80)
    (found,) = check.estimate(people).itertuples()
    assert found.low < truth(systems[:1], task, people).item() < found.high
    assert check.differences(people).empty


def test_a_biased_model_is_corrected(world):
    systems, task, people = world
    true, check = truth(*world), spot_check(systems, task, 100)
    assert check.estimate(people).loc["loved", "model"] > 1.5 * true["loved"]
    (errors, held), (_, gaps_held) = simulate(check, people, true, 100, 30)
    assert min(held.mean(), gaps_held.mean()) >= 0.92
    assert errors.groupby("system").mean().abs().max() < 0.4 * errors.std()


def test_rare_errors_that_the_sample_misses_are_allowed_for(world):
    systems, task, _ = world
    people = task.qrels.assign(grade=task.qrels["grade"].where(task.qrels.index % 50 > 0, 0))
    true = truth(systems, task, people)
    for _, held in simulate(spot_check(systems, task), people, true, 40, 15):
        assert held.mean() >= 0.92


def test_only_the_drawn_pairs_count_and_none_may_be_missing(world):
    systems, task, people = world
    check = spot_check(systems, task, 100, seed=3)
    assert check.pairs.equals(spot_check(systems[::-1], task, 100, seed=3).pairs)
    assert not check.pairs.equals(spot_check(systems, task, 100, seed=4).pairs)
    grades = people.merge(check.pairs)
    whole = check.estimate(grades)
    assert whole.equals(check.estimate(people))
    assert whole.equals(check.estimate(pd.concat([grades, grades.assign(grade=3)])))
    with pytest.raises(InputError, match="5 of the 100 drawn pairs have no grade"):
        check.estimate(grades[5:])
    some = check.estimate(grades[5:], partial=True)
    assert (some["high"] - some["low"] > whole["high"] - whole["low"]).all()


def test_a_second_round_builds_on_the_first(world):
    systems, task, people = world
    first = spot_check(systems, task, 100)
    earlier = people.merge(first.pairs)
    second = spot_check(systems, task, 100, graded=earlier)
    assert second.pairs.merge(earlier).empty
    widths = [each.estimate(people).eval("high - low") for each in (first, second)]
    assert (widths[1] < widths[0]).all()
    assert simulate(second, people, truth(*world), 100, 15)[0][1].mean() >= 0.92


@pytest.mark.parametrize(
    "metric", ["ndcg@10", "ndcg@1", "mrr@10", "recall@10", "hit@5", "dcg", "judged@10", "gini@10"]
)
def test_a_metric_that_is_no_sum_is_refused(world, metric):
    with pytest.raises(InputError, match="such as dcg@10"):
        spot_check(*world[:2], metric=metric)


@pytest.mark.parametrize("draws", [12, pytest.param(500, marks=pytest.mark.full)])
@pytest.mark.parametrize(
    ("model", "target"), [("willia-umbrela1", 0.033), ("RMITIR-llama38b", 0.036)]
)
def test_llmjudge(data_folder, model, target, draws):
    def read(path):
        return pd.read_csv(path, sep=" ", names=[*PAIR, "grade"], usecols=[0, 2, 3])

    folder, random = data_folder("llmjudge"), np.random.default_rng(0)
    nist = read(folder / "nist.qrels")
    models = {path.stem[6:]: read(path) for path in sorted(folder.glob("models/*"))}
    systems = []
    for name, grades in models.items():
        scores = grades.assign(grade=grades["grade"] + random.random(len(grades)))
        systems.append(Table(scores.set_index(PAIR)["grade"].unstack(), name=name))
    task = task_of(models[model])
    check, true = spot_check(systems, task), truth(systems, task, nist)
    (errors, held), (_, gaps_held) = simulate(check, nist, true, 300, draws)
    largest = 3 * (1 / np.log2(np.arange(2, 12))).sum()
    rmse = np.sqrt((errors**2).mean()) / largest
    print(f"RMSE {rmse:.4f}; held {held.mean():.1%}, differences {gaps_held.mean():.1%}")
    assert rmse <= target
    assert min(held.mean(), gaps_held.mean()) >= 0.92


def test_each_guess_is_a_ridge_regressions_without_that_pair(monkeypatch):
    ridge = pytest.importorskip("sklearn.linear_model").Ridge(3)
    monkeypatch.setattr(estimates, "_PENALTIES", (3,))
    random = np.random.default_rng(0)
    features, query, gains = random.random((30, 2)), np.arange(30) // 3, random.random(30)
    seen, design = random.random(30) < 0.5, np.hstack([features, np.eye(10)[query]])
    others = (seen & (np.arange(30) != n) for n in range(30))
    guesses = [ridge.fit(design[o], gains[o]).predict(design)[n] for n, o in enumerate(others)]
    assert estimates._predicted(features, query, gains, seen) == pytest.approx(guesses)
