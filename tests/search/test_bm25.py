import gzip
import json
import unicodedata

import bm25s
import numpy as np
import pandas as pd
import pytest
import Stemmer
from hypothesis import given
from hypothesis import strategies as st

from heldout import Corpus, HeldoutError, Task, evaluate, top_results
from heldout.adapters import BM25, lexical
from heldout.ranking import ScoreReader
from heldout.testing import check_ranker

SAMPLE = "run Running the of a cells, (cell) x_y _z naïve ΟΔΟΣ Москва µm² ﬁn 3.14 a-b c++"
TEXTS = st.lists(st.sampled_from([*SAMPLE.split(), " ", " ", " ", "\n", "\u00a0", "/"])).map(
    "".join
)


def scores(ranker, task):
    ranker.fit(task.corpus)
    return ScoreReader(ranker, task.corpus).scores(task.queries)


@given(
    st.lists(TEXTS, max_size=6),
    st.lists(TEXTS, min_size=1, max_size=3),
    st.sampled_from([(1.5, 0.75, "english"), (0.9, 0.4, "german"), (0, 1, None)]),
)
def test_scores_are_those_of_bm25s(documents, queries, settings):
    documents = ["running cells", *documents]
    k1, b, language = settings
    options = {"stopwords": language, "stemmer": language and Stemmer.Stemmer(language)}
    oracle = bm25s.BM25(k1=k1, b=b)
    oracle.index(bm25s.tokenize(documents, show_progress=False, **options), show_progress=False)
    tokens = bm25s.tokenize(queries, return_ids=False, show_progress=False, **options)
    expected = [oracle.get_scores(query) if query else np.zeros(len(documents)) for query in tokens]

    found = scores(BM25(*settings), Task(dict(enumerate(documents)), dict(enumerate(queries))))
    np.testing.assert_allclose(found, np.where(expected, expected, -np.inf), rtol=1e-5)


@pytest.mark.parametrize(
    ("query", "text", "other", "language"),
    [
        ("退货", "我们提供七天退货服务。", "订单在三天内发货。", "english"),
        ("猫", "我的猫很可爱", "我的狗很可爱", "chinese"),
        ("iphone", "新款iPhone手机", "新款手机", "english"),
        ("コーヒー", "朝はｺｰﾋｰを飲む", "朝はコピーを取る", "english"),
        ("서울", "서울에서 살아요", "부산에서 살아요", "english"),
        ("แมว", "ฉันรักแมวมาก", "ฉันรักหมามาก", "english"),
        ("पानी", "शहर में पानी की कमी", "पान की दुकान", "english"),
        ("كتب احمد", "كَتَبَ أَحْمَـــد", "قرأ علي", "english"),
        ("שלום", "שָׁלוֹם עולם", "ספר טוב", "english"),
        ("2024", "عام ٢٠٢٤", "عام ٢٠٢٣", "english"),
        ("café", unicodedata.normalize("NFD", "un CAFÉ noir"), "un cafe noir", "english"),
        ("istanbul", "İSTANBUL", "stanbul", "english"),
        ("\u0131rmak", "IRMAK", "İRMAK", "turkish"),
        ("silbentrennung", "Silben\xadtrennung", "Silben", "german"),
        ("talo", "asun talossa", "istun autossa", "finnish"),
    ],
)
def test_any_script(query, text, other, language):
    [[right, wrong]] = scores(BM25(language=language), Task({1: text, 2: other}, {"q": query}))
    assert right > max(wrong, 0)


@pytest.mark.parametrize(
    ("code", "language"),
    [("hi", "english"), ("th", "english"), ("zh", "english"), ("ar", "arabic"), ("de", "german")],
)
def test_xquad(data_folder, code, language):
    articles = json.loads(
        gzip.decompress((data_folder("xquad") / f"xquad.{code}.json.gz").read_bytes())
    )
    paragraphs = dict(enumerate(p for each in articles["data"] for p in each["paragraphs"]))
    asked = [(n, question) for n, p in paragraphs.items() for question in p["qas"]]
    task = Task(
        {n: paragraph["context"] for n, paragraph in paragraphs.items()},
        {question["id"]: question["question"] for _, question in asked},
        {question["id"]: [n] for n, question in asked},
    )
    assert evaluate(BM25(language=language), task, "ndcg@10")["ndcg@10"] > 0.93


def test_indexing_in_parts_changes_nothing(monkeypatch):
    task = Task({n: f"word{n} word{n // 2} shared" for n in range(9)}, {"q": "word1 word8 shared"})
    whole = scores(BM25(), task)
    monkeypatch.setattr(lexical, "_TEXTS_AT_ONCE", 2)
    np.testing.assert_array_equal(scores(BM25(), task), whole)


def test_keeps_the_contract():
    check_ranker(BM25())


def test_a_user_is_the_text_of_the_liked_items():
    items = {"a": "space opera", "b": "court drama", "c": "space race", "d": "court room"}
    rows = pd.DataFrame({"user_id": "u", "item_id": ["a", "b"], "rating": [5, 1]})
    corpus = Corpus(items, rows, min_rating=4)
    queries = {"silent": {"user": "u"}, "asking": {"user": "u", "text": "room"}}
    top = top_results(BM25(), Task(corpus, queries), 4)
    assert dict(zip(top["query_id"], top["item_id"], strict=True)) == {"silent": "c", "asking": "d"}
    assert list(top_results(BM25(), Task(corpus, {"u": {"user": "u"}}), 4)["item_id"]) == ["c"]


def test_blank_texts_are_counted_and_never_retrieved():
    task = Task({"a": "cats", "b": None, "c": "the"}, {"q": "cat", "r": ""}, {"q": "a", "r": "b"})
    result = evaluate(BM25(), task, "recall@10")
    assert list(result.per_query["recall@10"]) == [1, 0]
    assert [notice.split(": ")[1] for notice in result.notices] == ["2 items.", "1 query."]


@pytest.mark.parametrize(
    ("make", "items", "message"),
    [
        (BM25, {"a": "", "b": "the"}, "no item has a word"),
        (BM25, ["a"], "no 'text' column"),
        (lambda: BM25(language="klingon"), {"a": "cats"}, "language 'klingon'"),
        (lambda: BM25(b=2), {"a": "cats"}, "0 <= b <= 1"),
    ],
)
def test_bad_input(make, items, message):
    with pytest.raises(HeldoutError, match=message):
        evaluate(make(), Task(items, {"q": "cat"}, {"q": "a"}))
