import pandas as pd
import pytest

from heldout import Corpus, HeldoutError, Task
from heldout.adapters import BM25, Chunked
from heldout.qrels import load_task, save_task, unlabelled

DOCUMENTS = {"a": "\n  Red 🍎 apples\r\ngrow. Red pears grow too. ", "b": "Nothing here."}
QUERIES = {"q": "What grows?", "r": "What is here?"}


def task_with(qrels=None, **columns):
    spans = pd.DataFrame([{"query_id": "q", "item_id": "a", **columns}])
    return Task(DOCUMENTS, QUERIES, qrels, spans=spans)


@pytest.mark.parametrize(
    "columns",
    [
        {"start": 9, "end": 21},
        {"start": "9", "end": 21.0, "text": "What grows?", "answer": "Apples do."},
        {"quote": "apples\r\ngrow"},
        {"text": "apples grow", "start": None, "end": None},
        {"answer": "apples\r\ngrow", "start": 9},
        {"text": "apples grow", "start": 9, "end": 21},
    ],
)
def test_offsets_and_quotes_give_one_task(columns):
    task = task_with(**columns)
    assert task.spans.to_numpy().tolist() == [["q", "a", 9, 21]]
    assert task.qrels.to_numpy().tolist() == [["q", "a", 1]]
    assert task.fingerprint == task_with(start=9, end=21).fingerprint
    assert task.fingerprint != task_with(start=9, end=20).fingerprint


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"quote": "Green apples"}, "query 'q' in item 'a' quotes 'Green apples', which is not in"),
        ({"quote": "Red"}, "both at 3 and at 23"),
        ({"quote": "pears", "start": 26}, "from 26 to 31 that document has ' pear'"),
        ({"quote": " "}, "needs a start and an end"),
        ({"start": 9, "end": 99}, "9 to 99, in a text of 43"),
        ({"start": 9, "end": 9}, "9 to 9"),
        ({"start": -1, "end": 9}, "-1 to 9"),
        ({"start": 1.5, "end": 9}, "not a whole number"),
        ({"start": 1}, "need start and end"),
        ({"item_id": "z", "quote": "Red"}, "item 'z', not in the corpus"),
        ({"query_id": "z", "quote": "pears"}, "spans name the query 'z'"),
        ({"qrels": {"q": {"a": 0}}, "quote": "pears"}, "grade of 0"),
    ],
)
def test_bad_spans(columns, message):
    with pytest.raises(HeldoutError, match=message):
        task_with(**columns)


def test_a_quotes_accents_may_be_in_either_form():
    spans = [{"query_id": "q", "item_id": "a", "quote": "cafe\u0301"}]
    assert Task({"a": "Un café."}, QUERIES, spans=spans).spans["end"].tolist() == [7]


def test_given_grades_stay_and_judgments_follow_replaced_spans():
    task = task_with({"q": {"a": 3}, "r": {"a": 0}}, quote="pears")
    assert task.replace(spans=task.spans).qrels["grade"].tolist() == [3, 0]
    moved = task.replace(spans=task.spans.assign(item_id="b", start=0, end=7))
    assert moved.qrels.to_numpy().tolist() == [["r", "a", 0], ["q", "b", 1]]


def test_a_saved_task_keeps_its_spans(tmp_path):
    task = task_with(quote="pears")
    loaded = load_task(save_task(task, tmp_path / "task"))
    assert loaded.corpus.texts == task.corpus.texts
    assert loaded.spans.to_numpy().tolist() == [["q", "a", 27, 32]]
    assert (loaded.fingerprint, loaded.notices) == (task.fingerprint, ())


@pytest.mark.parametrize("body", ["text", "body"])
@pytest.mark.parametrize("title", [{}, {"title": "On pears"}])
@pytest.mark.parametrize("in_files", [False, True])
def test_offsets_count_in_the_text_as_it_was_given(tmp_path, body, title, in_files):
    items = pd.DataFrame([{"id": item, body: text, **title} for item, text in DOCUMENTS.items()])
    spans = pd.DataFrame({"query_id": "q", "item_id": "a", "start": [27, None], "end": [32, None]})
    spans["quote"] = [None, "pears"]
    if in_files:
        items.to_json(items := tmp_path / "items.jsonl", orient="records", lines=True)
        spans.to_csv(spans := tmp_path / "spans.csv", index=False)
    task = Task(items, QUERIES, spans=spans)
    for same in (task, task.replace(corpus=items), load_task(save_task(task, tmp_path / "task"))):
        [[_, _, start, end]] = same.spans.to_numpy()
        assert same.corpus.texts[0][start:end] == "pears"
    (ranker := Chunked(BM25(), size=20)).fit(task.corpus)
    assert "".join(ranker._corpus.texts) == "".join(task.corpus.texts)


def test_offsets_in_a_corpus_with_titles_read_two_ways():
    corpus = Corpus({"a": {"title": "Fruit", "text": "Red pears"}})
    with pytest.raises(HeldoutError, match="from the title or from the text"):
        Task(corpus, QUERIES, spans=[{"query_id": "q", "item_id": "a", "start": 0, "end": 3}])


def from_folder(folder, content, **columns):
    (folder / "a.md").write_bytes(content.encode())
    spans = [{"query_id": "q", "item_id": "a", **columns}]
    task = unlabelled(folder, QUERIES).replace(name="renamed").replace(spans=spans)
    [[_, _, start, end]] = task.spans.to_numpy()
    return task.corpus.texts[0][start:end]


@pytest.mark.parametrize("content", ["\n\n  Red\npears.\n", "Red pears.\r\nMore.", " Red\rpears."])
def test_offsets_count_in_a_folders_files(tmp_path, content):
    start = content.index("pears")
    assert from_folder(tmp_path, content, start=start, end=start + 5) == "pears"


@pytest.mark.parametrize("lead", ["Red\r\nripe\r\n", "\ufeffRed ", "\ufeff\r\n Red\r\n"])
def test_offsets_that_programs_count_differently_need_a_quote(tmp_path, lead):
    content = f"{lead}pears grow on trees."
    for counted in (lead, lead.lstrip("\ufeff"), lead.replace("\r\n", "\n")):
        place = {"start": len(counted), "end": len(counted) + 5}
        with pytest.raises(HeldoutError, match=r"may start at \d+ or at \d+.*quote"):
            from_folder(tmp_path, content, **place)
        assert from_folder(tmp_path, content, quote="pears", **place) == "pears"
    assert from_folder(tmp_path, content, quote=content[-26:].lstrip("\ufeff")).endswith("trees.")


@pytest.mark.parametrize("title", [{}, {"title": "On pears"}])
@pytest.mark.parametrize("build", [Task, unlabelled])
def test_offsets_that_come_later_count_in_the_tables_text_too(tmp_path, build, title):
    items = pd.DataFrame([{"id": item, "text": text, **title} for item, text in DOCUMENTS.items()])
    items.to_csv(file := tmp_path / "items.csv", index=False)
    for source in (items, file):
        spans = [{"query_id": "q", "item_id": "a", "start": 27, "end": 32}]
        task = build(source, QUERIES).replace(spans=spans)
        [[_, _, start, end]] = task.spans.to_numpy()
        assert task.corpus.texts[0][start:end] == "pears"
