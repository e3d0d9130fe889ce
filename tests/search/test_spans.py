import pandas as pd
import pytest

from heldout import HeldoutError, Task
from heldout.qrels import load_task, save_task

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
