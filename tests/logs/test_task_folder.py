import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heldout import Corpus, HeldoutError, Task, evaluate
from heldout.adapters import Popularity
from heldout.qrels import beir, leave_one_out, load_task, read_log, save_task


def pairs(*rows):
    return pd.DataFrame(rows, columns=["query_id", "item_id"])


def as_set(table):
    return None if table is None else set(table.itertuples(index=False, name=None))


def assert_same(loaded, task):
    assert loaded.fingerprint == task.fingerprint
    for name in ("name", "protocol", "details", "notices", "repeats", "min_grade", "negatives"):
        assert getattr(loaded, name) == getattr(task, name)
    for name in ("qrels", "excluded", "candidates"):
        assert as_set(getattr(loaded, name)) == as_set(getattr(task, name))
    for name in ("groups", "times"):
        expected = getattr(task, name)
        assert getattr(loaded, name) is None or list(getattr(loaded, name)) == list(expected)
        assert (getattr(loaded, name) is None) == (expected is None)
    assert {name: list(ids) for name, ids in loaded.slices.items()} == {
        name: list(ids) for name, ids in task.slices.items()
    }
    assert list(loaded.corpus.ids) == list(task.corpus.ids)
    assert list(loaded.corpus.users) == list(task.corpus.users)
    assert list(loaded.queries.ids) == list(task.queries.ids)


@pytest.fixture
def everything(tmp_path):
    """A task that uses every argument and column."""
    (tmp_path / "cat.png").write_bytes(b"a cat")
    items = pd.DataFrame(
        {
            "id": ["007", "7", "NA", "1e5"],
            "title": ["Bond", "Seven", None, "Lots"],
            "text": ['say "hi"\tthere\n', "", None, "Ünïcode \u2028 =1+1"],
            "image": [tmp_path / "cat.png", b"a dog", None, str(tmp_path / "cat.png")],
            "features": [["a", "b"], [], None, ["b"]],
            "vector": [[0.1, 2.0], [1.0, 0.0], [3.0, 4.0], [0.5, 0.5]],
            "added": pd.to_datetime(["2024-01-01", None, "2020-02-03", "2021-01-01"]),
            "price": [1.5, np.nan, 3, 4],
        }
    )
    rows = pd.DataFrame(
        {
            "user_id": ["v", "u", "u"],
            "item_id": ["7", "007", "7"],
            "rating": [4.1, 3, 5],
            "timestamp": pd.to_datetime([1, 2, 3], unit="s"),
        }
    )
    return Task(
        Corpus(items, rows, min_rating=4),
        {
            "q1": {"user": "u", "text": "one"},
            "q2": {"user": "v", "image": b"me"},
            "q3": {"user": "w"},
        },
        {"q1": {"NA": 2, "1e5": 0.5, "gone": 1}, "q2": {"7": 1, "007": -1}},
        name="all of it",
        slices={"odd": ["q1", "q3"], "none": []},
        groups={"q1": "g", "q2": "g", "q3": "h"},
        excluded=pairs(("q1", "1e5")),
        candidates=pairs(("q1", "NA"), ("q1", "7"), ("q2", "7")),
        times=pd.Series(pd.to_datetime([5, 6, 7], unit="s"), ["q1", "q2", "q3"]),
        repeats=True,
        min_grade=1,
        protocol={"name": "by hand", "seed": 3},
        notices=["Take care."],
        details={"agreement": {"alpha": 0.7}},
    )


@pytest.fixture
def clicks():
    rows = [(f"u{u}", f"i{(u * t) % 9}", t) for u in (3, 1, 2, 4) for t in range(1, 6)]
    return leave_one_out(read_log(pd.DataFrame(rows, columns=["user", "item", "timestamp"])))


def test_everything_survives_saving_and_moving(everything, tmp_path):
    fingerprint = everything.fingerprint
    save_task(everything, tmp_path / "a").rename(tmp_path / "b")
    (tmp_path / "cat.png").unlink()
    loaded = load_task(tmp_path / "b")
    assert_same(loaded, everything)
    assert [image and Path(image).read_bytes() for image in loaded.corpus.images] == [
        *(b"a cat", b"a dog", None, b"a cat")
    ]
    assert list(loaded.corpus.column("features")) == [["a", "b"], [], None, ["b"]]
    assert str(tmp_path) not in (tmp_path / "b" / "task.json").read_text()
    assert load_task(save_task(loaded, tmp_path / "b", overwrite=True)).fingerprint == fingerprint


@pytest.mark.parametrize("seed", [None, 4])
def test_a_sampled_task_stays_sampled(clicks, tmp_path, seed):
    task = clicks.sampled(2, seed=seed)
    assert_same(load_task(save_task(task, tmp_path / "task")), task)


def test_a_task_without_judgments(tmp_path):
    task = Task({"a": "one"}, {"q": "two"})
    assert_same(load_task(save_task(task, tmp_path / "task")), task)


AWKWARD = st.sampled_from(
    [" 7", "7 ", "#7", "# 7", "'=7", "=7", '"7', "a\tb", "a\nb", "a\rb", "score"]
)


@settings(max_examples=25)
@given(st.lists(AWKWARD | st.text(min_size=1), min_size=1, max_size=4, unique=True), st.text())
def test_any_id_and_text_survives(tmp_path_factory, ids, text):
    task = Task(dict.fromkeys(ids, text), dict.fromkeys(ids, text), {id_: [id_] for id_ in ids})
    assert_same(load_task(save_task(task, tmp_path_factory.mktemp("task"))), task)


@pytest.mark.filterwarnings("ignore")
def test_beirs_own_loader_opens_the_folder(everything, tmp_path):
    loader = pytest.importorskip("beir.datasets.data_loader").GenericDataLoader
    corpus, queries, qrels = loader(str(save_task(everything, tmp_path / "task"))).load("test")
    assert [document["text"] for document in corpus.values()] == everything.corpus.texts
    assert queries == {"q1": "one", "q2": ""}
    assert qrels == {"q1": {"NA": 2, "1e5": 1, "gone": 1}, "q2": {"7": 1, "007": -1}}


def test_beir_keeps_a_saved_tasks_histories(clicks, tmp_path):
    loaded = beir(save_task(clicks, tmp_path / "task"))
    assert_same(loaded, clicks)
    assert evaluate(Popularity(), loaded).metrics == evaluate(Popularity(), clicks).metrics


def test_training_ids_are_plain_strings_to_other_readers(clicks, tmp_path):
    train = pd.read_parquet(save_task(clicks, tmp_path / "task") / "train.parquet")
    assert list(train.dtypes[["user_id", "item_id"]]) == [pd.Series(["a"]).dtype] * 2


def test_overwriting_needs_the_flag_and_keeps_other_files(everything, clicks, tmp_path):
    folder = save_task(everything, tmp_path / "task")
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(HeldoutError, match=r"already exists.*overwrite"):
        save_task(clicks, folder)
    assert_same(load_task(folder), everything)
    assert_same(load_task(save_task(clicks, folder, overwrite=True)), clicks)
    assert (folder / "notes.txt").read_text() == "mine"
    assert not (folder / "candidates.parquet").exists()


def test_overwriting_never_replaces_a_file_that_no_task_wrote(clicks, tmp_path):
    (tmp_path / "train.parquet").write_text("my only copy")
    with pytest.raises(HeldoutError, match=r"train\.parquet is not part of a saved task"):
        save_task(clicks, tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["train.parquet"]


def test_a_failed_save_leaves_nothing(tmp_path):
    task = Task({"a": {"size": 1}, "b": {"size": "large"}}, ["q"], {"q": ["a"]})
    with pytest.raises(HeldoutError, match="size"):
        save_task(task, tmp_path / "task")
    assert not list(tmp_path.iterdir())


def test_an_edit_is_read_and_reported(clicks, tmp_path):
    qrels = save_task(clicks, tmp_path / "task") / "qrels" / "test.tsv"
    qrels.write_text("".join(qrels.read_text().splitlines(keepends=True)[:-1]))
    loaded = load_task(tmp_path / "task")
    assert len(loaded.qrels) == len(clicks.qrels) - 1
    assert loaded.fingerprint != clicks.fingerprint
    assert "changed since it was saved" in loaded.notices[-1]


def test_a_damaged_or_newer_folder_is_refused(clicks, tmp_path):
    folder = save_task(clicks, tmp_path / "task")
    (folder / "train.parquet").unlink()
    with pytest.raises(HeldoutError, match=r"train\.parquet is missing or damaged"):
        load_task(folder)
    (folder / "task.json").write_text(json.dumps({"format": "heldout-task", "version": 1}))
    with pytest.raises(HeldoutError, match="damaged"):
        load_task(folder)
    (folder / "task.json").write_text(json.dumps({"format": "heldout-task", "version": 99}))
    with pytest.raises(HeldoutError, match="version 99"):
        load_task(folder)
    with pytest.raises(HeldoutError, match="heldout split"):
        load_task(tmp_path)
