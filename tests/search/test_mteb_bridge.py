"""Everything here goes through the real `mteb.evaluate`, on small local tasks."""

import random

import mteb
import numpy as np
import pytest
from datasets import Dataset, DatasetDict
from mteb import abstasks
from mteb.abstasks.aggregate_task_metadata import AggregateTaskMetadata
from mteb.abstasks.aggregated_task import AbsTaskAggregate
from mteb.models.abs_encoder import AbsEncoder
from mteb_tasks import local, retrieval, split_of
from PIL import Image
from search_helpers import Given, grid, hashed_words, topic_task

from heldout import DataUnavailable, HeldoutError, evaluate
from heldout.adapters import BM25, EASE, ClipEncoder, Dense, Rerank
from heldout.mteb import mteb_task
from heldout.mteb.models import _apart
from heldout.qrels import save_task
from heldout.testing import planted_task

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}


def colours(inputs):
    """An image-text encoder: a picture's colour, or the colour that a text names."""
    return [COLOURS[x] if isinstance(x, str) else x.getpixel((0, 0)) for x in inputs]


def pictures(names):
    shades = (tuple(max(value, 9 * n % 70) for value in COLOURS[x]) for n, x in enumerate(names))
    return [Image.new("RGB", (4, 4), shade) for shade in shades]


class Plain(AbsEncoder):
    """The same function, as MTEB's own users would wrap it."""

    mteb_model_meta = mteb.models.ModelMeta.create_empty({"modalities": ["text", "image"]})

    def __init__(self, function):
        self.function = function

    def encode(self, inputs, **options):
        columns = [name for name in ("text", "image") if name in next(iter(inputs))]
        parts = ([x for batch in inputs for x in batch[name]] for name in columns)
        return sum(np.array(self.function(rows), np.float32) for rows in parts)


def mtebs_own_score(function, task, name="main_score"):
    [result] = mteb.evaluate(Plain(function), task, cache=None, co2_tracker=False).task_results
    return pytest.approx(result.get_score(getter=lambda scores: scores[name]), abs=1e-5)


def small(n_queries=12, seed=0):
    return topic_task(60, n_queries, seed)


@pytest.mark.parametrize(
    "ranker", [Dense(hashed_words), Rerank(BM25(), Dense(hashed_words))], ids=str
)
def test_a_task_of_ours_gives_the_native_values_query_by_query(ranker):
    metrics = ["ndcg@7", "map@100", "recall@10", "precision@3", "hit@1", "mrr@10"]
    native, bridged = (evaluate(ranker, task, metrics) for task in (small(), mteb_task(small())))
    assert bridged.metrics == pytest.approx(native.metrics)
    assert bridged.per_query.index.equals(native.per_query.index)
    np.testing.assert_allclose(bridged.per_query, native.per_query)


def test_a_recommender_keeps_its_histories_and_exclusions():
    task = planted_task()
    task = task.replace(qrels=task.qrels[task.qrels["query_id"] != "newcomer"])
    result = evaluate(EASE(l2=5), mteb_task(task))
    assert result.metrics == pytest.approx(evaluate(EASE(l2=5), task).metrics)
    assert result.task.personal


def test_ties_follow_mteb_with_a_notice_and_close_scores_stay_apart():
    task = mteb_task(grid(2, 3, {0: [0], 1: [0]}))
    result = evaluate(Given([[1, 1, 1], [1 + 1e-12, 1, 0]]), task, ["mrr@10", "map@10"])
    np.testing.assert_allclose(result.per_query, [[1 / 3, 1 / 3], [1, 1]])
    assert any("In 1 query a relevant item ties" in notice for notice in result.notices)


def test_subsets_are_slices_as_in_code_search():
    dataset = {"python": split_of(small(12)), "go": split_of(small(5, seed=1))}
    languages = {"python": ["python-Code"], "go": ["go-Code"]}
    source = local(abstasks.AbsTaskRetrieval, dataset, eval_langs=languages)
    result = evaluate(hashed_words, mteb_task(source))
    assert result["ndcg@10"] == mtebs_own_score(hashed_words, source)
    assert result["mrr@10"] == mtebs_own_score(hashed_words, source, "mrr_at_10")
    assert list(result.slices.sum().items()) == [("python", 12), ("go", 5)]
    alone = evaluate(hashed_words, mteb_task(source, subsets=["go"]))
    assert alone.metrics == pytest.approx(result.slice("go").metrics)
    assert (alone.task.name, source.hf_subsets) == ("mteb-Local-go", ["python", "go"])


def test_reranking_tasks_rank_only_their_candidates():
    listed = {f"q{n}": [f"d{m}" for m in range(n + 1, n + 9)] for n in range(12)}
    source = retrieval(split_of(small(), top_ranked=listed), main_score="map_at_1000")
    result = evaluate(hashed_words, mteb_task(source))
    assert next(iter(result.metrics)) == "map@1000"
    assert result["map@1000"] == mtebs_own_score(hashed_words, source)


@pytest.mark.parametrize("ignore", [True, False])
def test_a_querys_own_document_is_dropped_only_where_the_task_says(ignore):
    queries = Dataset.from_dict({"id": ["d3"], "text": [small().corpus.texts[3]]})
    split = split_of(small(), queries=queries, relevant_docs={"d3": {"d3": 1}})
    task = mteb_task(retrieval(split, {"ignore_identical_ids": ignore}))
    assert evaluate(BM25(), task, "hit_rate_at_1").metrics == {"hit@1": float(not ignore)}


def test_an_aggregate_task_is_the_mean_of_its_members():
    members = [retrieval(split_of(small(4 + n, n)), name=f"Part{n}") for n in range(2)]
    metadata = AggregateTaskMetadata(
        name="Both",
        description="",
        tasks=members,
        main_score="ndcg_at_10",
        type="Retrieval",
        eval_splits=["test"],
    )
    source = type("Both", (AbsTaskAggregate,), {"metadata": metadata})()
    result = evaluate(hashed_words, mteb_task(source))
    assert result["ndcg@10"] == mtebs_own_score(hashed_words, source)
    assert list(result.slices) == ["Part0", "Part1"]


@pytest.mark.parametrize("category", ["t2i", "i2t"])
def test_image_retrieval(category):
    names = list(COLOURS) * 2
    images = Dataset.from_dict({"id": list("012345"), "image": pictures(names), "text": [None] * 6})
    texts = Dataset.from_dict({"id": list(COLOURS), "text": list(COLOURS)})
    if category == "t2i":
        data = {"corpus": images, "queries": texts}
        qrels = {"red": {"0": 1}, "green": {"4": 1}, "blue": {"1": 1, "2": 1}}
    else:
        data = {"corpus": texts, "queries": images}
        qrels = {str(n): {name: 1} for n, name in enumerate(names)}
    split = {"test": {**data, "relevant_docs": qrels, "top_ranked": None}}
    source = retrieval(split, category=category, modalities=["text", "image"])
    result = evaluate(colours, mteb_task(source))
    assert result["ndcg@10"] == mtebs_own_score(colours, source)
    assert result["ndcg@10"] > 0.7


def test_a_text_and_an_image_are_added_as_in_mtebs_clip_models():
    def faint_texts(inputs):
        return np.array(colours(inputs)) / (9 if isinstance(inputs[0], str) else 1)

    names = list(COLOURS)
    queries = {"id": names, "text": names[1:] + names[:1], "image": pictures(names)}
    split = {
        "corpus": Dataset.from_dict({"id": list("012345"), "image": pictures(names * 2)}),
        "queries": Dataset.from_dict(queries),
        "relevant_docs": {name: {str(n): 1, str(n + 3): 1} for n, name in enumerate(names)},
        "top_ranked": None,
    }
    source = retrieval({"test": split}, category="it2i", modalities=["text", "image"])
    result = evaluate(Dense(faint_texts, use="image"), mteb_task(source))
    assert result["ndcg@10"] == mtebs_own_score(faint_texts, source)


@pytest.mark.full
def test_clip_on_an_image_task():
    names = list(COLOURS)
    split = {
        "corpus": Dataset.from_dict({"id": names, "image": pictures(names)}),
        "queries": Dataset.from_dict({"id": names, "text": [f"the colour {x}" for x in names]}),
        "relevant_docs": {name: {name: 1} for name in names},
        "top_ranked": None,
    }
    source = retrieval({"test": split}, category="t2i", modalities=["text", "image"])
    clip = ClipEncoder("ViT-B-32-quickgelu", "openai")
    assert evaluate(clip, mteb_task(source))["ndcg@10"] == 1
    assert evaluate(clip, mteb_task(classification()))["accuracy"] == 1


def classification(labels=(0, 1, 2) * 4):
    rows = Dataset.from_dict({"image": pictures(list(COLOURS) * 4), "label": list(labels)})
    return local(
        abstasks.AbsTaskClassification,
        DatasetDict(train=rows, test=rows),
        {"input_column_name": "image", "n_experiments": 2},
        type="ImageClassification",
        category="i2c",
        modalities=["image"],
        main_score="accuracy",
    )


def similarity():
    texts = small().corpus.texts
    rows = {"sentence1": texts[:20], "sentence2": texts[20:40], "score": [n % 5 for n in range(20)]}
    dataset = DatasetDict(test=Dataset.from_dict(rows))
    limits = {"min_score": 0, "max_score": 5}
    return local(abstasks.AbsTaskSTS, dataset, limits, type="STS", main_score="cosine_spearman")


@pytest.mark.parametrize(
    ("function", "make"), [(colours, classification), (hashed_words, similarity)]
)
def test_other_kinds_of_task_give_mtebs_main_score(function, make):
    result = evaluate(Dense(function), mteb_task(make()))
    assert result.metrics == {make().metadata.main_score: mtebs_own_score(function, make())}
    assert result.per_query.empty


def test_the_fingerprint_follows_the_content():
    def fingerprint(function, source):
        return evaluate(function, mteb_task(source)).task.fingerprint

    labelled = [classification(), classification(), classification((1, 1, 2) + (0, 1, 2) * 3)]
    searched = [retrieval(split_of(small(3, seed))) for seed in (0, 0, 1)]
    for function, sources in ((colours, labelled), (hashed_words, searched)):
        first, same, changed = (fingerprint(function, source) for source in sources)
        assert first == same != changed


def test_by_name_from_local_files_and_by_folder(tmp_path, monkeypatch):
    save_task(small(), tmp_path / "scifact")
    monkeypatch.setenv("HELDOUT_DATA", str(tmp_path))
    expected = pytest.approx(evaluate(Dense(hashed_words), small()).metrics)
    state = random.getstate()
    for source, name in (("SciFact", "mteb-SciFact"), (tmp_path / "scifact", "mteb-local-scifact")):
        result = evaluate(hashed_words, mteb_task(source))
        assert (result.task.name, result.metrics) == (name, expected)
    assert random.getstate() == state


def test_offline_a_hub_task_is_unavailable(monkeypatch, tmp_path):
    monkeypatch.setenv("HELDOUT_OFFLINE", "1")
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path)
    with pytest.raises(DataUnavailable, match=r"CodeSearchNetRetrieval.*HELDOUT_OFFLINE"):
        evaluate(BM25(), mteb_task("CodeSearchNetRetrieval"))


@pytest.mark.parametrize(
    ("make", "metric", "message"),
    [
        (lambda: mteb_task("SciFacts"), None, "no task 'SciFacts'.*SciFact"),
        (lambda: mteb_task("SciFact", split="dev"), None, "no split 'dev'. It has: test"),
        (lambda: mteb_task("CodeSearchNetRetrieval", subsets="c"), None, "no subset 'c'.*python"),
        (lambda: mteb_task(similarity()), None, "need an encoder"),
        (lambda: mteb_task(small()), "bpref", "no metric 'bpref'.*ndcg@10"),
        (lambda: mteb_task(grid(1, 3, {0: {0: 0.5}})), None, "whole grades"),
        (lambda: mteb_task(grid(1, 3).sampled(1)), None, "no sampled protocol"),
    ],
)
def test_bad_input(make, metric, message):
    with pytest.raises(HeldoutError, match=message):
        evaluate(BM25(), make(), metric)


def test_close_scores_keep_their_scale_for_tasks_that_compare_queries():
    scores = _apart(np.array([9, 5 + 2e-12, 5 + 1e-12, 5 + 1e-12, 5, 1]))
    assert np.sign(np.diff(scores)).tolist() == [-1, -1, 0, -1, -1]
    assert scores == pytest.approx([9, 5, 5, 5, 5, 1], rel=1e-6)
