import pytest
import torch
from beir.retrieval.evaluation import EvaluateRetrieval
from beir.retrieval.search.dense import DenseRetrievalExactSearch
from search_helpers import hashed_words, topic_task

from heldout import HeldoutError, Searcher, Task, evaluate, top_results
from heldout.adapters import BM25, Dense, SentenceEncoder
from heldout.beir import BeirSearch
from heldout.qrels import beir
from heldout.testing import check_ranker

CUTOFFS = [1, 10, 100]
NAMES = {"NDCG": "ndcg", "MAP": "map", "Recall": "recall", "P": "precision"}
METRICS = [f"{name}@{k}" for name in NAMES.values() for k in CUTOFFS]


class BeirEncoder:
    def __init__(self):
        self.documents = []

    def encode_queries(self, queries, **options):
        return torch.tensor(hashed_words(queries))

    def encode_corpus(self, corpus, **options):
        self.documents += corpus
        return self.encode_queries([f"{row['title']} {row['text']}" for row in corpus])


class Replay(Searcher):
    def __init__(self, run):
        self.run = run

    def search(self, queries, k):
        return self.run


def beir_figures(task, run):
    qrels = {}
    for query, item, grade in task.qrels.itertuples(index=False):
        qrels.setdefault(query, {})[item] = int(grade)
    tables = EvaluateRetrieval.evaluate(qrels, run, CUTOFFS, ignore_identical_ids=False)
    named = ((*name.split("@"), value) for table in tables for name, value in table.items())
    return pytest.approx({f"{NAMES[name]}@{k}": value for name, k, value in named}, abs=1e-5)


def test_keeps_the_contract():
    check_ranker(BeirSearch(DenseRetrievalExactSearch(BeirEncoder())))


def test_figures_are_those_of_beir_from_end_to_end_with_one_encoding():
    task, encoder = topic_task(n_queries=150), BeirEncoder()
    result = evaluate(BeirSearch(DenseRetrievalExactSearch(encoder)), task, METRICS)
    assert len(encoder.documents) == len(task.corpus)

    corpus = {
        item: {"title": "", "text": text} for item, text in task.corpus.column("text").items()
    }
    retriever = EvaluateRetrieval(DenseRetrievalExactSearch(encoder), CUTOFFS)
    expected = beir_figures(task, retriever.retrieve(corpus, dict(task.queries.column("text"))))
    assert result.metrics == expected
    assert evaluate(Dense(hashed_words), task, METRICS).metrics == expected


def test_scifact_figures_are_those_of_its_evaluator(data_folder):
    task = beir(data_folder("scifact"))
    run = {}
    for row in top_results(BM25(), task, 100).itertuples():
        run.setdefault(row.query_id, {})[row.item_id] = float(-row.rank)
    # The same untied ranks for both, since beir breaks the ties that heldout averages over.
    assert evaluate(Replay(run), task, METRICS).metrics == beir_figures(task, run)


def test_a_document_with_the_querys_id_is_kept_and_titles_are_not_doubled():
    items = {"1": {"title": "Red", "text": "Red apple"}, "2": {"text": "blue sky"}}
    encoder = BeirEncoder()
    ranker = BeirSearch(DenseRetrievalExactSearch(encoder))
    assert evaluate(ranker, Task(items, {"1": "apple"}, {"1": "1"}), "mrr@10")["mrr@10"] == 1
    assert {"title": "Red", "text": "apple"} in encoder.documents


@pytest.mark.full
def test_beirs_own_wrapper_of_a_real_model_agrees_with_ours():
    from beir.retrieval.models import SentenceBERT

    name, task = "sentence-transformers/all-MiniLM-L6-v2", topic_task(60, 20)
    theirs = evaluate(BeirSearch(DenseRetrievalExactSearch(SentenceBERT(name))), task)
    assert theirs.metrics == pytest.approx(evaluate(Dense(SentenceEncoder(name)), task).metrics)


def test_a_bare_encoder_is_refused():
    with pytest.raises(HeldoutError, match="DenseRetrievalExactSearch"):
        BeirSearch(BeirEncoder())
