import pytest
import sentence_transformers as library
from datasets import Dataset
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from tiny_models import TEXTS, save_tiny_model

from heldout import Task, evaluate
from heldout.adapters import BM25, CrossEncoder, Dense, MaxSim, Rerank, SentenceEncoder, Sparse
from heldout.training import TaskEvaluator

ITEMS = [text for text in TEXTS[:60] if text]
QUERIES = [" ".join(text.split()[:3]) for text in ITEMS[:20]]
TASK = Task(
    dict(enumerate(ITEMS)), dict(enumerate(QUERIES)), {n: [n] for n in range(20)}, name="dev"
)


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HELDOUT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "embeddings"


def test_the_trainer_logs_it_and_keeps_its_best_checkpoint(tmp_path, cache):
    model = library.SentenceTransformer(str(save_tiny_model(tmp_path / "start")), device="cpu")
    evaluator = TaskEvaluator(TASK, ["ndcg@10", "recall@5"])
    settings = library.SentenceTransformerTrainingArguments(
        str(tmp_path / "run"),
        num_train_epochs=3,
        learning_rate=0.01,
        eval_strategy="epoch",
        save_strategy="epoch",
        load_best_model_at_end=True,
        metric_for_best_model="eval_dev_ndcg@10",
        use_cpu=True,
        report_to="none",
    )
    pairs = Dataset.from_dict({"anchor": QUERIES, "positive": ITEMS[:20]})
    loss = MultipleNegativesRankingLoss(model)
    trainer = library.SentenceTransformerTrainer(
        model, settings, pairs, loss=loss, evaluator=evaluator
    )
    trainer.train()
    assert not cache.exists()

    figures = [result["ndcg@10"] for result in evaluator.results]
    assert len(set(figures)) == len({result.system for result in evaluator.results}) == 3
    model.save(str(tmp_path / "best"))
    best = evaluate(Dense(SentenceEncoder(tmp_path / "best")), TASK)["ndcg@10"]
    assert best == pytest.approx(max(figures)) == trainer.state.best_metric


@pytest.mark.parametrize(
    ("kind", "architecture", "settings", "ranker"),
    [
        ("SentenceTransformer", "BertModel", {"prompts": {"s2p_query": "cat dog "}}, Dense),
        ("SentenceTransformer", "BertModel", {"similarity_fn_name": "euclidean"}, Dense),
        ("SparseEncoder", "BertForMaskedLM", {}, Sparse),
        ("SparseEncoder", "BertForMaskedLM", {"similarity_fn_name": "cosine"}, Sparse),
        ("MultiVectorEncoder", "BertModel", {}, MaxSim),
        ("CrossEncoder", "BertModel", {"num_labels": 1}, None),
    ],
)
def test_a_live_model_scores_as_it_will_once_saved(tmp_path, kind, architecture, settings, ranker):
    start = save_tiny_model(tmp_path / "start", architecture=architecture, length=64)
    model = getattr(library, kind)(str(start), device="cpu", **settings)
    model.save(folder := str(tmp_path / "saved"), create_model_card=False)

    def system(second):
        return Rerank(BM25(language=None), second, depth=30)

    figures = TaskEvaluator(TASK, "mrr", ranker=system)(model.train())
    saved = ranker(SentenceEncoder(folder)) if ranker else CrossEncoder(folder)
    assert figures == {"dev_mrr": pytest.approx(evaluate(system(saved), TASK, "mrr")["mrr"])}
    assert model.training
