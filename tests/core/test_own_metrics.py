"""Users' metrics, `dcg` and `auc`, results that load back, and data that no ranker can change."""

import pickle
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from made_up_results import HOSTILE, shop
from sklearn.metrics import dcg_score, roc_auc_score
from toys import Table, task_of

from heldout import (
    Corpus,
    HeldoutError,
    Metric,
    Task,
    compare,
    evaluate,
    load_results,
    report,
    score,
    top_results,
)
from heldout.adapters import EASE, Features, Popularity, Random
from heldout.qrels import read_log, temporal
from heldout.results.seeds import mean_of_seeds


def hits(top, task):
    """Relevant items in the list."""
    return top[top["grade"] > 0].groupby("query_id").size()


def test_revenue_on_a_real_shop_equals_a_plain_sum(data_folder, tmp_path):
    rows = pd.read_csv(data_folder("online-retail") / "retail.csv.gz", dtype={"CustomerID": str})
    rows = rows[rows["CustomerID"].notna() & (rows["Quantity"] > 0)]
    rows = rows.rename(
        columns={"CustomerID": "user_id", "StockCode": "item_id", "InvoiceDate": "timestamp"}
    )
    prices = rows.groupby("item_id")["UnitPrice"].median()
    windows = [("2011-03-01", "2011-03-15"), ("2011-05-01", "2011-05-15")]
    log = read_log(rows[["user_id", "item_id", "timestamp"]])
    tasks = [temporal(log, at=at, until=until, repeats=True) for at, until in windows]

    def revenue(top, task):
        hits = top[top["grade"] > 0]
        return hits["item_id"].map(prices).groupby(hits["query_id"]).sum()

    metrics, systems = ["ndcg@10", Metric("revenue@10", revenue, k=10)], [Random(), Popularity()]
    results = [evaluate(system, task, metrics) for system in systems for task in tasks]
    assert "revenue@10" in report(results, tmp_path).read_text("utf-8")
    assert compare(results).best == compare(results, "revenue@10").best == ["Popularity"]
    for (at, until), task, result in zip(windows, tasks, results[2:], strict=True):
        bought = rows[rows["timestamp"].between(at, until)][
            ["user_id", "item_id"]
        ].drop_duplicates()
        listed = top_results(Popularity(), task, 10).rename(columns={"query_id": "user_id"})
        total = bought.merge(listed)["item_id"].map(prices).sum()
        assert result["revenue@10"] == pytest.approx(total / bought["user_id"].nunique(), rel=1e-12)


def test_a_users_metric_has_all_that_a_stock_one_has(tmp_path):
    task = shop()
    own = Metric("Hits@5", hits)
    wide = Metric("distinct", lambda top, task: top["item_id"].nunique(), k=2, lower_is_better=True)
    good, bad = (evaluate(r, task, ["recall@5", own, wide]) for r in (Popularity(), Random()))
    listed = top_results(Random(), task, 5)
    assert (
        bad.per_query["Hits@5"].to_dict()
        == (listed["grade"] > 0).groupby(listed["query_id"]).sum().to_dict()
    )
    assert bad.slice("early").interval(own) == bad.slice("early").interval("recall@5")
    assert bad["distinct"] == listed[listed["rank"] <= 2]["item_id"].nunique()
    good.assert_beats(bad, own)
    report([good, pickle.loads(pickle.dumps(bad))], tmp_path)
    loaded, _ = load_results(tmp_path)
    assert loaded.metric("Hits@5").definition == "Relevant items in the list."
    assert loaded.metric("distinct").lower_is_better
    assert compare(loaded, bad, own).p_value(loaded, bad) == compare(good, bad, own).p_value(
        good, bad
    )


def test_a_users_metric_on_a_run_file_does_not_follow_the_files_order_of_ties():
    qrels, own = {"q": ["a"], "r": ["b"], "absent": ["a"]}, Metric("hits@1", hits)
    values = [
        score(qrels, {"q": dict.fromkeys(order, 1.0), "r": {"b": 2, "a": 1}}, [own]).per_query
        for order in ("abc", "cba")
    ]
    assert values[0].equals(values[1])
    assert values[0].loc[["absent", "r"], "hits@1"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (lambda: Metric("m@3", lambda top, task: top["score"]), "indexed by the task's query ids"),
        (lambda: Metric("m@3", lambda top, task: top.set_index("query_id")["score"]), "once each"),
        (lambda: Metric("m@3", lambda top, task: top.groupby("query_id")["grade"].mean()), "NaN"),
        (lambda: Metric("m@3", lambda top, task: None), "returned NoneType"),
        (lambda: Metric("m@3", hits, k=5), "Make the two agree"),
        (lambda: Metric("m", hits), "length of its lists"),
        (lambda: Metric("ndcg@3", hits), "is a stock measure"),
        (lambda: [Metric("m@3", hits), Metric("m@3", len)], "Two different metrics"),
    ],
)
def test_a_faulty_metric_gets_a_clear_error(metric, message):
    with pytest.raises(HeldoutError, match=message):
        evaluate(Random(), shop(), metric())


@pytest.mark.parametrize("seed", range(5))
def test_dcg_and_auc_equal_scikit_learns_with_ties_masks_and_unretrieved_items(seed):
    random = np.random.default_rng(seed)
    grades = random.choice([np.nan, 0, 1, 2], (12, 9))
    grades[:, 0], grades[0] = 1, 2  # the first query has nothing to outrank
    scores = random.choice([-np.inf, 0.0, 1, 2, 3], grades.shape)
    excluded, shown = (random.random(grades.shape) < share for share in (0.2, 0.8))
    excluded &= np.isnan(grades)
    shown |= grades > 0
    task = task_of(grades, excluded, shown if seed % 2 else None)
    result = evaluate(Table(scores), task, ["auc"])
    expected = {}
    for n, kept in enumerate(~excluded & (shown | (seed % 2 == 0))):
        if not (relevant := grades[n, kept] > 0).all():
            expected[f"q{n}"] = roc_auc_score(relevant, np.maximum(scores[n, kept], -1))
    assert result.per_query["auc"][list(expected)].to_dict() == pytest.approx(expected)
    assert result["auc"] == pytest.approx(np.mean(list(expected.values())))

    scores = np.maximum(scores, -1)
    theirs = dcg_score(np.nan_to_num(grades), scores, k=4)
    assert evaluate(Table(scores), task_of(grades), "dcg@4")["dcg@4"] == pytest.approx(theirs)
    run = {f"q{n}": {f"d{m}": value for m, value in enumerate(row)} for n, row in enumerate(scores)}
    plain = evaluate(Table(scores), task_of(grades), "auc")
    assert score(task_of(grades).qrels, run, "auc")["auc"] == pytest.approx(plain["auc"])


def test_a_stored_result_loads_back_and_is_stored_the_same_again(tmp_path):
    task = shop().replace(groups={f"secret-{n}": n // 3 for n in range(60)})
    metrics = ["ndcg@10", "auc", "gini@5"]
    seeds = mean_of_seeds([evaluate(Random(seed=n), task, metrics) for n in range(2)])
    results = [evaluate(Popularity(), task, metrics), seeds]
    report(results, tmp_path / "first")
    loaded = load_results(tmp_path / "first")
    for fresh, stored in zip(results, loaded, strict=True):
        assert (stored.metrics, stored.task, stored.seeds) == (
            fresh.metrics,
            fresh.task,
            fresh.seeds,
        )
        for name in ("ndcg@10", "auc"):
            odd = [each.slice("odd") for each in (fresh, stored)]
            assert odd[1].interval(name) == pytest.approx(odd[0].interval(name), abs=2e-3)
            assert odd[1][name] == pytest.approx(odd[0][name])
    report(loaded, tmp_path / "second")
    for first, second in zip(loaded, load_results(tmp_path / "second"), strict=True):
        assert first.per_query.equals(second.per_query)
        assert first.top.equals(second.top)


def test_a_result_is_a_table_in_a_notebook_and_its_names_stay_text():
    html = evaluate(Popularity(name=HOSTILE), shop(), ["ndcg@10", "coverage@5"])._repr_html_()
    assert "<th>ndcg@10</th>" in html
    assert "<img" not in html


class Vandal(Popularity):
    def fit(self, corpus):
        super().fit(corpus)
        rows, items = corpus.interactions, corpus.items
        with suppress(ValueError):
            rows["item_id"].values[:] = rows["item_id"].iloc[0]
        with suppress(ValueError):
            rows["rating"].values[:] = 0
        with suppress(ValueError):
            items["text"].values[:] = "gone"
        for cells in (items["features"], corpus.column("features")):
            for vector in cells:
                vector *= 0
        for labels in items["labels"]:
            labels.clear()


def test_no_ranker_can_change_the_next_ones_data():
    plain = shop()
    vectors = list(np.random.default_rng(0).random((40, 3)))
    items = plain.corpus.items.assign(features=vectors, labels=[["a"]] * 40)
    corpus = Corpus(items, plain.corpus.interactions.assign(rating=5.0), min_rating=4)
    task, twin = (Task(corpus, plain.queries, plain.qrels) for _ in range(2))
    fingerprint = task.fingerprint
    evaluate(Vandal(), task)
    assert twin.fingerprint == fingerprint
    for ranker in (EASE(), Features()):
        fresh = Task(
            Corpus(
                plain.corpus.items.assign(features=list(np.random.default_rng(0).random((40, 3)))),
                plain.corpus.interactions,
            ),
            plain.queries,
            plain.qrels,
        )
        assert evaluate(ranker, task).metrics == evaluate(ranker, fresh).metrics
