import numpy as np
import pytest
import sentence_transformers
import torch

from heldout import HeldoutError, Task, evaluate, top_results
from heldout.adapters import BM25, CrossEncoder, Rerank, cross_encoder
from heldout.testing import check_ranker, planted_task

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
ITEMS = {
    "paris": "Paris is the capital of France.",
    "copy": "Paris is the capital of France.",
    "long": "Bread is baked from flour and water. " * 100,
    "empty": "",
}
TASK = Task(ITEMS, {"q": "capital of France", "r": "baking"}, {"q": "paris", "r": "long"})


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HELDOUT_CACHE", str(tmp_path / "cache"))


def test_scores_are_the_librarys_raw_logits():
    top = top_results(CrossEncoder(MODEL), TASK, 4)
    queries = TASK.queries.column("text")
    pairs = [(queries[row.query_id], ITEMS[row.item_id]) for row in top.itertuples()]
    library = sentence_transformers.CrossEncoder(MODEL, activation_fn=torch.nn.Identity())
    np.testing.assert_allclose(top["score"], library.predict(pairs, batch_size=1), atol=1e-4)
    assert top["score"].max() > 1


def test_copies_tie_and_cut_and_empty_texts_are_counted():
    result = evaluate(CrossEncoder(MODEL, max_length=32), TASK, "hit@1")
    assert list(result.per_query["hit@1"]) == [0.5, 1]
    assert "1 item had an empty text." in result.notices
    assert "2 pairs had to be cut at the model's length limit." in result.notices


def test_keeps_the_contract():
    task = planted_task()
    few = task.queries.ids[::30]
    task = task.replace(
        queries=task.queries.table.loc[few], qrels=task.qrels[task.qrels["query_id"].isin(few)]
    )
    check_ranker(Rerank(BM25(), CrossEncoder(MODEL, max_length=32), depth=5), task)


def test_an_embedding_model_is_refused():
    with pytest.raises(HeldoutError, match="would rank at random"):
        evaluate(CrossEncoder("sentence-transformers/all-MiniLM-L6-v2"), TASK)


def test_scores_are_cached_by_weights_settings_and_text(monkeypatch, tmp_path):
    library = sentence_transformers.CrossEncoder(MODEL)
    library.save(folder := str(tmp_path / "model"))
    scored, embed = [], cross_encoder._PairReader.embed

    def counting(self, pairs, *rest):
        scored.extend(pairs)
        return embed(self, pairs, *rest)

    def run(task=TASK, max_length=32):
        scored.clear()
        result = evaluate(CrossEncoder(folder, max_length=max_length), task)
        return len(scored), result.top["score"].tolist(), result.notices

    monkeypatch.setattr(cross_encoder._PairReader, "embed", counting)
    count, scores, notices = run()
    assert (count, run()) == (6, (0, scores, notices))
    assert run(TASK.replace(corpus=ITEMS | {"empty": "Edited."}))[0] == 2
    assert run(max_length=16)[0] == 6
    library.model.classifier.bias.data += 1
    library.save(folder)
    assert run()[:2] == (6, pytest.approx(np.add(scores, 1), abs=1e-4))
