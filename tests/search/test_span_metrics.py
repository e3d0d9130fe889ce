from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heldout import HeldoutError, Scorer, Task, evaluate, top_results
from heldout.adapters import BM25, Chunked, Dense, Fuse, SentenceEncoder
from heldout.results.stored import load_result, store_result, store_task

COLUMNS = ["query_id", "item_id", "start", "end"]
SPANS = st.tuples(st.integers(0, 19), st.integers(1, 10)).map(lambda s: (s[0], s[0] + s[1]))


class ById(Scorer):
    def __init__(self, scores):
        self.scores = scores

    def fit(self, corpus):
        self.row = [self.scores.get(item, 0) for item in corpus.ids]

    def score(self, queries):
        return np.tile(self.row, (len(queries), 1))


def characters(spans):
    return {(item, at) for item, start, end in spans for at in range(start, end)}


def counted(answer, chunks):
    """Recall and precision by sets of characters."""
    covered = len(characters(answer) & characters(chunks))
    return covered / len(characters(answer)), covered / max(sum(e - s for _, s, e in chunks), 1)


def span_scores(result, k):
    return result.per_query[[f"span_recall@{k}", f"span_precision@{k}"]]


@given(
    st.lists(st.tuples(st.sampled_from("ab"), SPANS), min_size=1, max_size=3),
    st.lists(SPANS, min_size=2, max_size=5, unique=True),
    st.lists(st.sampled_from([-np.inf, 0, 0, 0, 1]), min_size=10, max_size=10),
    st.integers(1, 6),
)
def test_ties_score_the_mean_over_every_top_that_they_allow(answer, cuts, scores, k):
    answer = [(item, *span) for item, span in answer]
    scores = dict(zip([(item, *cut) for item in "ab" for cut in cuts], scores, strict=False))
    spans = pd.DataFrame([("q", *span) for span in answer], columns=COLUMNS)
    task = Task(dict.fromkeys("ab", "x" * 30), ["q"], spans=spans)
    ranker = ById({"{}#{}-{}".format(*chunk): score for chunk, score in scores.items()})
    metrics = [f"span_recall@{k}", f"span_precision@{k}"]
    result = evaluate(Chunked(ranker, split=lambda _: cuts), task, metrics)

    found = [chunk for chunk in scores if scores[chunk] > -np.inf]
    tops = {top: sum(map(scores.get, top)) for top in combinations(found, min(k, len(found)))}
    best = [counted(answer, top) for top, total in tops.items() if total == max(tops.values())]
    np.testing.assert_allclose(span_scores(result, k).loc["q"], np.mean(best, axis=0), atol=1e-11)


def test_a_constant_scorer_gets_chance_among_many_chunks():
    spans = pd.DataFrame([("q", "a", 0, 100)], columns=COLUMNS)
    task = Task({"a": "x" * 200_050}, ["q"], spans=spans)
    result = evaluate(Chunked(ById({}), size=100), task, ["span_recall@900", "span_precision@900"])
    short = 899 / 2000  # the chance that the last chunk, of 50, comes with the answer's
    precision = 900 / 2001 * (short * 100 / 89_950 + (1 - short) * 100 / 90_000)
    np.testing.assert_allclose(span_scores(result, 900), [[900 / 2001, precision]], rtol=1e-9)


@pytest.mark.parametrize(
    "ranker",
    [BM25(), pytest.param(Dense(SentenceEncoder("all-MiniLM-L6-v2")), marks=pytest.mark.full)],
    ids=str,
)
def test_real_questions_equal_a_count_by_sets_of_characters(data_folder, ranker):
    folder = data_folder("chunking")
    spans = pd.read_csv(folder / "spans.csv")
    documents = {path.stem: path.read_text("utf-8") for path in folder.glob("*.md")}
    task = Task(documents, dict(zip(spans["query_id"], spans["query"], strict=True)), spans=spans)
    result = evaluate(Chunked(ranker, 800, 200), task, ["span_recall@5", "span_precision@5"])

    texts = {
        f"{item} {at} {min(at + 800, len(text))}": text[at : at + 800]
        for item, text in documents.items()
        for at in range(0, len(text) - 200, 600)
    }
    top, expected = top_results(ranker, Task(texts, task.queries), 6), {}
    for query, found in top.groupby("query_id"):
        if not found["score"][4:].duplicated().any():
            chunks = [(i, int(s), int(e)) for i, s, e in found["item_id"][:5].str.split()]
            answer = spans.loc[spans["query_id"] == query, COLUMNS[1:]].to_numpy()
            expected[query] = counted(answer, chunks)
    assert len(expected) > 270
    np.testing.assert_allclose(span_scores(result, 5).loc[list(expected)], list(expected.values()))


TASK = Task(
    {"a": "cats purr. dogs bark.", "b": "fish swim."},
    {"q": "dogs", "r": "fish", "unjudged": "cats"},
    {"r": ["b"]},
    spans=pd.DataFrame([("q", "a", 11, 15)], columns=COLUMNS),
)


def test_a_document_is_one_chunk_and_a_query_without_spans_has_no_part():
    result = evaluate(BM25(), TASK, ["span_recall@1", "span_precision@1"])
    assert result.metrics == pytest.approx({"span_recall@1": 1, "span_precision@1": 4 / 21})


def test_example_chunks_are_kept_and_stored():
    result = evaluate(Chunked(BM25(), size=11), TASK)
    places = ["rank", "item_id", "start", "end"]
    assert result.chunks[places].to_numpy().tolist() == [[1, "a", 11, 21], [1, "b", 0, 10]]
    loaded = load_result(store_result(result), store_task(result))
    assert loaded.chunks[places].to_numpy().tolist() == result.chunks[places].to_numpy().tolist()


@pytest.mark.parametrize(
    ("ranker", "task", "metric", "message"),
    [
        (BM25(), TASK.replace(spans=None), "span_recall@5", "spans=table"),
        (BM25(), TASK, "span_recall", "needs a cutoff"),
        (Fuse(Chunked(BM25(), size=5), BM25()), TASK, "span_recall@5", "Chunked outermost"),
    ],
)
def test_bad_input(ranker, task, metric, message):
    with pytest.raises(HeldoutError, match=message):
        evaluate(ranker, task, metric)
