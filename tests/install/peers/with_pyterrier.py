import pandas as pd
import pyterrier as pt
import pytest
from pyterrier_pisa import PisaIndex

from heldout import evaluate
from heldout.adapters import PyTerrier
from heldout.errors import RankerError
from heldout.qrels import beir
from heldout.testing import check_ranker, planted_task


def bm25(task, folder):
    index = PisaIndex(str(folder / "index"), threads=1)
    documents = zip(task.corpus.ids, task.corpus.texts, strict=True)
    index.index({"docno": item, "text": text} for item, text in documents)
    return index.bm25()


def test_the_top_lists_and_metrics_are_pyterriers_own(tmp_path, same_lists):
    task = beir("scifact")
    pipeline = bm25(task, tmp_path) >> pt.apply.generic(lambda run: run[run["rank"] < 200])
    topics = pd.DataFrame({"qid": list(task.queries.ids), "query": task.queries.texts})
    run = pipeline(topics)
    lists = run.sort_values("rank").groupby("qid")
    theirs = {query: dict(zip(r["docno"], r["score"], strict=True)) for query, r in lists}
    same_lists(PyTerrier(pipeline), task, theirs)

    qrels = task.qrels.set_axis(["qid", "docno", "label"], axis=1)
    qrels = qrels.astype({"qid": object, "docno": object, "label": int})
    names = {"ndcg@10": "ndcg_cut_10", "recall@100": "recall_100", "precision@10": "P_10"}
    theirs = pt.Experiment([run], topics, qrels, list(names.values())).iloc[0]
    result = evaluate(PyTerrier(pipeline), task, list(names))
    for ours, name in names.items():
        assert result[ours] == pytest.approx(theirs[name], abs=1e-7)
    assert result["ndcg@10"] > 0.6


def test_the_contract_names_and_refusals(tmp_path):
    task = planted_task()
    ranker = PyTerrier(bm25(task, tmp_path))
    check_ranker(ranker)
    assert tmp_path.name not in str(ranker)
    with pytest.raises(RankerError, match="transformer"):
        evaluate(PyTerrier("BM25"), task)
    with pytest.raises(RankerError, match="qid, docno and score"):
        evaluate(PyTerrier(pt.Transformer.identity()), task)
