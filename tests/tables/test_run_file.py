import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest

from heldout import Scorer, Searcher, Task, evaluate, score
from heldout.adapters import RunFile
from heldout.errors import HeldoutError

ITEMS = [f"d{n}" for n in range(150)]
QUERIES = [f"q{n}" for n in range(12)]
QRELS = {query: {f"d{n}": 1, f"d{3 * n + 20}": 2, "d149": 0} for n, query in enumerate(QUERIES)}
CUT = ["ndcg@10", "recall@20", "mrr@3", "judged@5"]


@pytest.fixture(scope="module")
def task():
    excluded = pd.DataFrame({"query_id": QUERIES, "item_id": "d100"})
    return Task(ITEMS, QUERIES, QRELS, excluded=excluded)


class Levels(Scorer):
    def __init__(self, levels):
        self.levels = levels

    def score(self, queries):
        draws = [
            np.random.default_rng(int(q[1:])).integers(self.levels, size=150) for q in queries.ids
        ]
        return np.float32(draws) / 3


class Listing(Searcher):
    def search(self, queries, k):
        return [[(item, -(n // 7)) for n, item in enumerate(ITEMS[:k])]] * len(queries)


class Unseeded(Scorer):
    def score(self, queries):
        return np.random.default_rng().random((len(queries), 150))


@pytest.mark.parametrize("metrics", [CUT, ["map", "bpref", "precision"]], ids=["cut", "uncut"])
@pytest.mark.parametrize("ranker", [Levels(1), Levels(5), Levels(10**6), Listing()], ids=str)
def test_an_exported_run_scores_the_same(task, tmp_path, ranker, metrics):
    result = evaluate(ranker, task, metrics)
    result.write_run(path := tmp_path / "run.trec")
    for again in (score(QRELS, path, metrics), evaluate(RunFile(path), task, metrics)):
        pd.testing.assert_frame_equal(again.per_query, result.per_query)
        assert again.tie_ranges.keys() == result.tie_ranges.keys()


@pytest.mark.parametrize("name", ["run.txt", "run.gz", "run.csv", "run.tsv", "run.parquet"])
def test_a_scored_run_exports_in_each_format(tmp_path, name):
    result = score(QRELS, {"q1": {"d0": 0.1 + 0.2, "d1": 0.3, "d23": 0.3}}, "map", name="my system")
    result.write_run(tmp_path / name)
    assert score(QRELS, tmp_path / name, "map").metrics == result.metrics
    if name == "run.txt":
        assert (
            (tmp_path / name).read_text().startswith("q1 Q0 d0 1 0.30000000000000004 my_system\n")
        )


def test_a_depth_keeps_the_whole_tie_group(task, tmp_path):
    evaluate(Listing(), task).write_run(tmp_path / "run", depth=8)
    assert score(QRELS, tmp_path / "run").depth == 14


def test_a_result_keeps_no_ranker_alive_and_still_exports(task, tmp_path):
    ranker = Levels(5)
    alive, result = weakref.ref(ranker), evaluate(ranker, task)
    del ranker
    gc.collect()
    assert alive() is None
    result.write_run(tmp_path / "run")
    assert score(task, tmp_path / "run").metrics == pytest.approx(result.metrics)
    assert pickle.loads(pickle.dumps(result)).metrics == result.metrics


def test_an_export_that_would_not_match_is_refused(task, tmp_path):
    scored = score(QRELS, run := {"q1": {"d1": 1.0, "d2": 2.0}})
    run["q1"]["d1"] = 3.0
    single = Task(ITEMS, ["q1"], {"q1": ["d1"]})
    for result, message in [
        (scored, "has changed since it was scored"),
        (evaluate(Unseeded(), task), "ranks differently"),
        (evaluate(Levels(5), single.sampled(10)), "expectation over all draws"),
        (score({"q": ["red boots"]}, {"q": ["red boots"]}), "cannot hold the id 'red boots'"),
    ]:
        with pytest.raises(HeldoutError, match=message):
            result.write_run(tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_a_run_file_keeps_ties_and_shows_its_depth(task, tmp_path):
    (path := tmp_path / "other.trec").write_text(
        "q0 Q0 d100 1 5 t\nq0 Q0 d0 2 0 t\nelse Q0 unknown 1 1 t\nq0 Q0 d1 3 0 t\n"
    )
    result = evaluate(RunFile(str(path)), task, "mrr")
    assert result.per_query["mrr"].tolist() == [0.75] + [0] * 11
    assert (result.system, result.label("mrr")) == ("RunFile('other.trec')", "mrr (top 3)")
    assert "The run has no results for 11 queries of the task." in result.notices
    assert str(tmp_path) not in str(result.provenance)


@pytest.mark.parametrize(
    ("run", "message"),
    [
        ({"Q1": {"d1": 1}}, "no query id in common.*'Q1'.*'q0'"),
        ({"q1": {"d1": 1}, "q2": {"d2": 2, "D3": 1}}, "'D3', an unknown id, for query 'q2'"),
    ],
)
def test_a_run_of_other_ids_is_refused(task, run, message):
    with pytest.raises(HeldoutError, match=message):
        evaluate(RunFile(run), task)


@pytest.mark.parametrize(
    ("user", "item"), [("customer_id", "sku"), ("Visitor ID", "ISBN"), ("session_id", "track_id")]
)
def test_runs_and_qrels_take_the_headers_of_logs(tmp_path, user, item):
    (tmp_path / "run.csv").write_text(f"id,{user},{item},rank\n1,K1,007,2\n2,K1,7,1\n")
    qrels = pd.DataFrame({user: ["K1"], item: ["007"]})
    assert score(qrels, tmp_path / "run.csv", ["mrr@2"])["mrr@2"] == 0.5
