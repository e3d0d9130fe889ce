"""Each kind of MTEB task, against `mteb.evaluate` on sentence-transformers' own model object."""

import mteb
import numpy as np
import pytest
from datasets import Dataset, DatasetDict
from mteb import abstasks
from mteb.abstasks.text.bitext_mining import AbsTaskBitextMining
from mteb.abstasks.text.summarization import AbsTaskSummarization
from mteb.models.instruct_wrapper import InstructSentenceTransformerModel
from mteb.types import PromptType
from mteb_tasks import local, retrieval, split_of
from tiny_models import WORDS, library_model, save_tiny_model

from heldout import Task, evaluate
from heldout.adapters import BM25, Dense, Rerank, SentenceEncoder
from heldout.mteb import mteb_task

RANDOM = np.random.default_rng(0)
TEXTS = list(dict.fromkeys(" ".join(RANDOM.choice(WORDS, 3 + n % 6)) for n in range(70)))[:60]
FIRST, SECOND = TEXTS[:30], TEXTS[30:]
LABELS = [text.count("cat") % 3 for text in TEXTS]
SEARCH = Task(
    {f"d{n}": text for n, text in enumerate(SECOND)},
    {f"q{n}": text for n, text in enumerate(FIRST[:9])},
    {f"q{n}": {f"d{n}": 2, f"d{n + 3}": 1} for n in range(9)},
)


def rows(base, kind, score, attributes=(), /, **columns):
    table = Dataset.from_dict(columns)
    attributes = {"n_experiments": 2, "min_score": 0, "max_score": 5, **dict(attributes)}
    return local(
        base, DatasetDict(train=table, test=table), attributes, type=kind, main_score=score
    )


PAIRS = {"sentence1": FIRST, "sentence2": SECOND}
CANDIDATES = {f"q{n}": [f"d{m}" for m in range(n, n + 9)] for n in range(9)}
KINDS = {
    "Retrieval": lambda: retrieval(split_of(SEARCH)),
    "symmetric": lambda: retrieval(split_of(SEARCH), {"document_prompt_type": PromptType.query}),
    "Reranking": lambda: retrieval(split_of(SEARCH, top_ranked=CANDIDATES), type="Reranking"),
    "Classification": lambda: rows(
        abstasks.AbsTaskClassification, "Classification", "accuracy", text=TEXTS, label=LABELS
    ),
    "MultilabelClassification": lambda: rows(
        abstasks.AbsTaskMultilabelClassification,
        "MultilabelClassification",
        "accuracy",
        text=TEXTS,
        label=[[label, 3 + n % 2] for n, label in enumerate(LABELS)],
    ),
    "Regression": lambda: rows(
        abstasks.AbsTaskRegression,
        "Regression",
        "kendalltau",
        text=TEXTS,
        value=[float(len(text)) for text in TEXTS],
    ),
    "Clustering": lambda: rows(
        abstasks.AbsTaskClustering,
        "Clustering",
        "v_measure",
        {"max_document_to_embed": 60, "max_fraction_of_documents_to_embed": None}
        | {"max_documents_per_cluster": 60, "n_clusters": 2},
        sentences=TEXTS,
        labels=LABELS,
    ),
    "STS": lambda: rows(abstasks.AbsTaskSTS, "STS", "spearman", score=LABELS[:30], **PAIRS),
    "PairClassification": lambda: rows(
        abstasks.AbsTaskPairClassification,
        "PairClassification",
        "max_ap",
        {"input1_prompt_type": PromptType.query, "input2_prompt_type": PromptType.document},
        labels=[n % 2 for n in range(30)],
        **PAIRS,
    ),
    "BitextMining": lambda: rows(
        AbsTaskBitextMining,
        "BitextMining",
        "f1",
        sentence1=FIRST,
        sentence2=[f"{text} dog" for text in FIRST],
    ),
    "Summarization": lambda: rows(
        AbsTaskSummarization,
        "Summarization",
        "spearman",
        text=TEXTS[:4],
        human_summaries=[FIRST[n::10] for n in range(4)],
        machine_summaries=[SECOND[n::4][:7] for n in range(4)],
        relevance=[[1, 4, 2, 5, 3, 0, 2]] * 4,
    ),
}
PROMPTS = {"query": "query : ", "document": "passage : "}
MODELS = {
    "plain": {"prompts": PROMPTS},
    "by task": {
        "similarity_fn_name": "dot",
        "prompts": PROMPTS
        | {"Classification": "red ", "Clustering": "green ", "Retrieval-query": "blue "}
        | {"STS": "cat ", "Reranking": "dog ", "Regression": "red red "},
        "default_prompt_name": "STS",
    },
    "euclidean": {"similarity_fn_name": "euclidean", "prompts": {"x": ": "}}
    | {"default_prompt_name": "x"},
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    return {name: save_tiny_model(root / name, length=64, **each) for name, each in MODELS.items()}


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HELDOUT_CACHE", str(tmp_path))


def assert_equals_mteb(system, model, make):
    [result] = mteb.evaluate(model, make(), cache=None, co2_tracker=False).task_results
    expected = {
        name: value
        for name, value in result.scores["test"][0].items()
        # A threshold, or an abstention by the scores, follows their scale.
        if isinstance(value, float) and np.isfinite(value) and not name.startswith("nauc")
    }
    if "ndcg_at_10" in expected:
        expected = {name: expected[name] for name in ("ndcg_at_10", "map_at_100", "mrr_at_5")}
    found = evaluate(system, mteb_task(make()), list(expected)).metrics
    assert list(found.values()) == pytest.approx(list(expected.values()), abs=2e-5)


@pytest.mark.parametrize(
    ("model", "kind"),
    [(model, kind) for model in ("plain", "by task") for kind in KINDS]
    + [("euclidean", kind) for kind in ("Retrieval", "STS", "BitextMining")],
)
def test_every_score_equals_mtebs(folders, model, kind):
    assert_equals_mteb(SentenceEncoder(folders[model]), library_model(folders[model]), KINDS[kind])


@pytest.mark.parametrize("kind", ["Retrieval", "STS"])
def test_truncated_vectors(folders, kind):
    (model := library_model(folders["plain"])).truncate_dim = 5
    assert_equals_mteb(Dense(SentenceEncoder(folders["plain"]), dimensions=5), model, KINDS[kind])


@pytest.mark.parametrize(("kind", "prompt"), [("Retrieval", {"query": "red cat"}), ("STS", "dog")])
def test_an_instructed_model_gets_the_tasks_instruction(tmp_path, kind, prompt):
    def make():
        (task := KINDS[kind]()).metadata.prompt = prompt
        return task

    folder = save_tiny_model(tmp_path / "e5-large-instruct", length=64)
    model = InstructSentenceTransformerModel(
        str(folder),
        revision="1",
        instruction_template="Instruct: {instruction}\nQuery: ",
        apply_instruction_to_passages=False,
    )
    model.mteb_model_meta = mteb.models.ModelMeta.create_empty()
    assert_equals_mteb(SentenceEncoder(folder), model, make)


def test_a_tasks_prompt_reaches_a_part_of_a_ranker_and_does_not_outlast_the_task(folders):
    ranker = Rerank(BM25(), Dense(SentenceEncoder(folders["by task"])))
    for task, prompt in ((mteb_task(SEARCH), "blue "), (SEARCH, "query : ")):
        assert evaluate(ranker, task).provenance["model"]["second"]["query_prompt"] == prompt
