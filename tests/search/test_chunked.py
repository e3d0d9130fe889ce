from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from search_helpers import Listed, hashed_words, topic_task

from heldout import HeldoutError, PairScorer, Task, evaluate, top_results
from heldout.adapters import BM25, Chroma, Chunked, Dense, Fuse, Popularity, Rerank
from heldout.testing import check_ranker


class SharedWords(PairScorer):
    def fit(self, corpus):
        self.words = [set(text.split()) for text in corpus.texts]

    def score_pairs(self, queries, rows, items):
        asked = [set(text.split()) for text in queries.texts]
        return [len(asked[row] & self.words[item]) for row, item in zip(rows, items, strict=True)]


def cuts(text, **options):
    ranker = Chunked(Popularity(), **options)
    ranker.fit(Task({"d": text}, ["q"]).corpus)
    return ranker.chunks[["start", "end"]].to_numpy().tolist()


def test_windows_end_with_the_text():
    assert cuts("x" * 10, size=4, overlap=1) == [[0, 4], [3, 7], [6, 10]]
    assert cuts("x" * 11, size=4, overlap=1) == [[0, 4], [3, 7], [6, 10], [9, 11]]
    assert cuts("x", size=4, overlap=3) == [[0, 1]]


@pytest.mark.parametrize(
    ("text", "pieces", "expected"),
    [
        ("ab. ab. ab.", ["ab.", "ab.", "ab."], [[0, 3], [4, 7], [8, 11]]),
        ("ab ab ab ab", ["ab ab", "ab ab"], [[0, 5], [6, 11]]),
        ("the end, and the end", ["the end, and", "the end"], [[0, 12], [13, 20]]),
        ("a b c d", ["a b c", "b c d"], [[0, 5], [2, 7]]),
        ("no. no. yes", ["no", "no", "yes"], [[0, 2], [4, 6], [8, 11]]),
        ("a\n\n\n\nb c", ["a\n\nb", "", " c"], [[0, 6], [6, 8]]),
        ("a b c d", [SimpleNamespace(page_content="c d"), "a b"], [[0, 3], [4, 7]]),
        ("a b c d", np.array([[4, 99], [0, 3], [0, 3], [2, 2]]), [[0, 3], [4, 7]]),
    ],
)
def test_a_splitters_pieces_are_placed(text, pieces, expected):
    assert cuts(text, split=lambda _: pieces) == expected
    assert cuts(text, split=SimpleNamespace(split_text=lambda _: pieces)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a size"),
        ({"size": 4, "overlap": 4}, "smaller overlap"),
        ({"size": 4, "split": str.split}, "in place of size"),
        ({"split": lambda text: [text.upper()]}, "item 'd'.*'A B' is not in the text"),
        ({"split": lambda text: [(2, 1)]}, "2 to 1"),
        ({"split": lambda text: text}, "one string"),
        ({"split": lambda text: []}, "no item gave a chunk"),
    ],
)
def test_bad_chunking(options, message):
    with pytest.raises(HeldoutError, match=message):
        cuts("a b", **options)


@pytest.mark.parametrize(
    "make",
    [
        BM25,
        SharedWords,
        lambda: Dense(hashed_words),
        lambda: Chroma(hashed_words),
        lambda: Fuse(BM25(), Dense(hashed_words)),
        lambda: Rerank(BM25(), SharedWords(), depth=5),
    ],
)
def test_a_document_scores_as_its_best_chunk(make):
    task = topic_task(20, 5)
    texts = task.corpus.column("text")
    pieces = {f"{d}#{n}": t[n : n + 20] for d, t in texts.items() for n in range(0, len(t), 20)}
    expected = top_results(make(), Task(pieces, task.queries), len(pieces))
    expected["item_id"] = expected["item_id"].str.partition("#")[0]
    found = top_results(Chunked(make(), size=20), task, 20)
    best, found = (top.groupby(["query_id", "item_id"])["score"].max() for top in (expected, found))
    pd.testing.assert_series_equal(found, best, atol=1e-5)


def test_users_seen_items_and_candidates_apply_to_chunks():
    check_ranker(Chunked(BM25(), size=25, overlap=10))
    task = topic_task(20, 5)
    task = task.replace(candidates=task.qrels, excluded=task.qrels[:1])
    top = top_results(Chunked(Dense(hashed_words), size=20), task, 20)
    assert sorted(top["query_id"] + top["item_id"]) == sorted(
        query + item for query, item, _ in task.qrels[1:].to_numpy()
    )


def test_a_list_of_chunks_reaches_fewer_documents():
    task = Task({"empty": "", **dict.fromkeys(range(9), "x" * 40)}, ["q"], {"q": [0]})
    result = evaluate(Chunked(Listed(12), size=10), task)
    assert result.depth == 3
    assert "No chunk, so never retrieved: 1 document." in result.notices


def test_a_splitters_sizes_are_in_the_name():
    class Splitter:
        _chunk_size, _chunk_overlap = 400, 50

        def split_text(self, text):
            return [text]

    assert str(Chunked(BM25(), split=Splitter())).endswith("split=Splitter, size=400, overlap=50)")
