import json

import pandas as pd
import pytest

from heldout import Task, audit, evaluate
from heldout.adapters import Popularity
from heldout.cli import main
from heldout.evaluation import auditing
from heldout.qrels import given_split, leave_one_out, read_log, save_task, temporal

COLUMNS = ["user_id", "item_id", "timestamp"]
TRAIN = [("ann", "a", 1), ("ann", "b", 9), ("bob", "a", 6), ("cy", "b", 2), ("dee", "c", 7)]
TEST = [("ann", "c", 5), ("bob", "b", 6), ("cy", "a", 8)]


def log_of(rows):
    return read_log(pd.DataFrame(rows, columns=COLUMNS))


def found(task):
    return {finding.kind: (finding.count, *finding.examples) for finding in audit(task)}


def test_a_time_cut_has_no_faults():
    assert audit(temporal(log_of(TRAIN + TEST), 6)) == []


def test_later_rows_and_equal_times():
    assert found(given_split(log_of(TRAIN), log_of(TEST))) == {
        "own-later-rows": (1, "ann"),
        "equal-times": (1, "bob"),
        "later-rows": (3,),
    }


def test_held_out_pairs_in_training():
    task = given_split(log_of(TRAIN), log_of([("cy", "b", 10), ("cy", "a", 10)]), repeats=True)
    assert found(task) == {"held-out-in-training": (1, "cy")}


def test_duplicates_and_judgments_that_cannot_be_met(tmp_path):
    (tmp_path / "cat.png").write_bytes(b"cat")
    ending = " and so on" * 9
    items = {
        "a": "one" + ending,
        "b": "one" + ending,
        "c": "two" + ending,
        "d": "",
        "e": "",
        "f": {"image": tmp_path / "cat.png"},
        "g": {"image": b"cat"},
        "h": {"image": b"dog"},
    }
    task = Task(
        items,
        {"q": "what", "r": "what", "s": "why"},
        {"q": ["a", "lost"], "r": ["c"], "s": {"a": 0}},
        excluded=pd.DataFrame({"query_id": ["r"], "item_id": ["c"]}),
    )
    assert found(task) == {
        "no-relevant-item": (1, "s"),
        "missing-items": (1, "lost"),
        "unranked-items": (1, "r"),
        "duplicate-items": (2, "b", "g"),
        "duplicate-queries": (1, "r"),
    }


def test_findings_reach_results_without_ids_and_are_found_once(monkeypatch):
    task = given_split(log_of(TRAIN), log_of(TEST))
    messages = [finding.message for finding in audit(task)]
    monkeypatch.setattr(auditing, "_times", None)
    for each in (task, task.sampled(1)):
        notices = evaluate(Popularity(), each).notices
        assert set(messages) <= set(notices)
        assert not {"ann", "bob"} & set(" ".join(notices).split())


def test_the_command_shows_how_far_ties_could_move_a_run(tmp_path, capsys):
    task = Task({"a": "A", "b": "B", "c": "C"}, {"q": "Q"}, {"q": ["a"]})
    (tmp_path / "flat.txt").write_text("".join(f"q Q0 {item} 1 0.5 flat\n" for item in "abc"))
    command = [
        "audit",
        str(save_task(task, tmp_path / "t")),
        str(tmp_path / "flat.txt"),
        "-m",
        "mrr",
    ]
    assert main(command) == 0
    assert "mrr from 0.3333 to 1.0000 (expected 0.6111)" in capsys.readouterr().out
    assert main([*command, "--json"]) == 0
    ranges = json.loads(capsys.readouterr().out)["ties"][0]["ranges"]
    assert ranges == {"mrr": pytest.approx([1 / 3, 1])}


def test_the_command_fails_on_a_leak_in_a_folder(tmp_path, capsys):
    folder = save_task(leave_one_out(log_of(TRAIN + TEST), min_liked=1), tmp_path / "task")
    assert main(["audit", str(folder)]) == 0
    log_of(TRAIN + TEST).interactions.to_parquet(folder / "train.parquet")
    capsys.readouterr()
    assert main(["audit", str(folder), "--json"]) == 1
    first = json.loads(capsys.readouterr().out)["findings"][0]
    assert (first["kind"], first["count"]) == ("held-out-in-training", 4)


def test_the_command_audits_a_split_made_elsewhere(tmp_path, capsys):
    for name, rows in {"train": TRAIN, "test": [*TEST, ("dee", "c", 8)]}.items():
        pd.DataFrame(rows, columns=COLUMNS).to_csv(tmp_path / f"{name}.csv", index=False)
    command = ["audit", str(tmp_path / "train.csv"), "--test", str(tmp_path / "test.csv")]
    assert main(command) == 1
    assert "For example: 'dee'" in capsys.readouterr().out
    assert main([*command, "--repeats"]) == 0
    assert main(["audit", str(tmp_path)]) == 2


def test_a_query_that_is_its_items_text_and_images_that_nothing_reads():
    items = {"a": {"text": "red boots", "photo": "a.JPG"}, "b": {"text": "hat", "photo": "b.png"}}
    task = Task(items, {"q": "red boots", "r": "red boots!"}, {"q": ["a"], "r": ["a"]})
    found = {finding.kind: finding.examples for finding in audit(task)}
    assert found == {"unused-images": ("photo",), "query-in-item": ("q",)}
