import json
import os
from pathlib import Path

import pandas as pd
import pytest
from label_exports import answer, graded, save, task

from heldout.cli import main
from heldout.errors import InputError
from heldout.qrels import label_studio
from heldout.qrels.labels import read_judgments

FORMATS = pytest.mark.parametrize("name", ["e.json", "e.min.json", "e.csv", "e.tsv"])


def rows(judgments):
    return sorted(map(tuple, judgments.votes[["item_id", "annotator", "grade"]].to_numpy()))


@FORMATS
def test_only_the_latest_real_answers_count(tmp_path, name):
    tasks = [
        task(1, answer(1, 0), answer(2, 1), answer(1, 2), doc="007", data={"text": 'a,\t"b"\nc'}),
        task(2, answer(1, 3, was_cancelled=True), answer(2, 0), answer(2, None), doc="NA"),
        task(3, doc="7", drafts=[4], predictions=[5, 6]),
    ]
    judgments = read_judgments(save(tmp_path / name, tasks))
    assert rows(judgments) == [("007", "1", 2), ("007", "2", 1), ("NA", "2", 0)]
    assert judgments.items["007"] == {"text": 'a,\t"b"\nc'}
    only_json = {"skips": 1, "drafts": 1, "predictions": 2} if name == "e.json" else {}
    assert judgments.left_out == {"earlier answers": 1, "empty results": 1, **only_json}


@FORMATS
@pytest.mark.parametrize(
    ("value", "grade"),
    [({"rating": 1}, 0), ({"rating": 4}, 3), ("Relevant", 1), ("NOT relevant", 0), ("2 - Ok", 2)],
)
def test_answers_become_grades(tmp_path, name, value, grade):
    export = save(tmp_path / name, [task(1, answer(1, value, control="stars"))])
    assert rows(read_judgments(export)) == [("d1", "1", grade)]


@FORMATS
def test_an_unknown_word_names_its_task_and_can_be_mapped(tmp_path, name):
    export = save(tmp_path / name, [task(1, answer(1, 0)), task(42, answer(1, "Partly"))])
    with pytest.raises(InputError, match=r"Task 42 .*'Partly'"):
        read_judgments(export)
    assert rows(read_judgments(export, grades={"partly": 0.5}))[1] == ("d42", "1", 0.5)


def test_the_scale_comes_from_the_user_then_the_config_then_the_grades(tmp_path):
    export = save(tmp_path / "e.json", graded([1, 3]))
    choices = "".join(f'<Choice value="{grade} - words" alias="{grade}"/>' for grade in range(5))
    config = tmp_path / "config.xml"
    config.write_text(f'<View><Choices name="relevance">{choices}</Choices></View>')
    assert read_judgments(export).scale == [1, 2, 3]
    assert read_judgments(export, config=config).scale == [0, 1, 2, 3, 4]
    assert read_judgments(export, config=config, scale=range(4)).scale == [0, 1, 2, 3]
    with pytest.raises(InputError, match=r"Task 2 .* not on the scale 0, 1"):
        read_judgments(export, scale=[0, 1])


def ranked(*buckets):
    answers = [answer(1, {"ranker": each}, control="rank") for each in buckets]
    docs = [{"id": key, "body": f"about {key}"} for key in "abc"]
    return [{"id": 1, "data": {"query_id": "q", "docs": docs}, "annotations": answers}]


@FORMATS
def test_buckets_give_grades_and_unsorted_items_none(tmp_path, name):
    first = {"_": [], "relevant": ["a", "b", "c"]}
    then = {"_": ["c"], "relevant": ["a"], "not_relevant": ["b"]}
    judgments = read_judgments(save(tmp_path / name, ranked(first, then)))
    assert rows(judgments) == [("a", "1", 1), ("b", "1", 0)]
    assert judgments.items["c"] == {"text": "about c"}


@FORMATS
def test_a_bare_order_is_read_but_refused_as_qrels(tmp_path, name):
    export = save(tmp_path / name, ranked({"rank": ["c", "a", "b"]}))
    assert list(read_judgments(export).orders["rank"]) == [2, 3, 1]
    with pytest.raises(InputError, match="without buckets"):
        label_studio(export, single_annotator=True)


@FORMATS
def test_a_data_field_is_not_mistaken_for_the_answers(tmp_path, name):
    data = {"relevance": "1", "bm25_rank": "3"}
    tasks = [task(1, answer(1, 2, control="fit"), answer(2, 0, control="fit"), data=data)]
    assert rows(read_judgments(save(tmp_path / name, tasks))) == [("d1", "1", 2), ("d1", "2", 0)]


def test_an_ambiguous_field_must_be_chosen(tmp_path):
    export = save(tmp_path / "e.csv", [task(1, answer(1, 2, control="fit"), data={"gold": "1"})])
    with pytest.raises(InputError, match="Choose among fit, gold"):
        read_judgments(export)
    assert rows(read_judgments(export, control="fit")) == [("d1", "1", 2)]


def test_people_who_are_each_user_1_of_their_own_server_are_told_apart(tmp_path):
    files = [save(tmp_path / "a.json", graded([1, 0])), save(tmp_path / "b.csv", graded([1, 1]))]
    assert read_judgments(files).annotators == ["a", "b"]


@pytest.mark.parametrize(
    ("second", "annotators"),
    [((1, "b@x"), ["a@x", "b@x"]), ((2, "a@x"), ["a@x"]), ((1, "a@x"), ["1"])],
)
def test_addresses_decide_who_is_who_across_servers(tmp_path, second, annotators):
    for name, (number, address) in {"a.json": (1, "a@x"), "b.json": second}.items():
        save(tmp_path / name, [task(1, answer({"id": number, "email": address}, 1))])
    assert read_judgments(tmp_path).annotators == annotators


def test_two_exports_of_the_same_answers_are_one_annotator(tmp_path):
    tasks = graded([1, 0])
    files = [save(tmp_path / name, tasks) for name in ("a.json", "b.csv", "a.json")]
    assert rows(read_judgments(files)) == [("d1", "1", 1), ("d2", "1", 0)]


def test_plain_files_are_named_by_file_or_by_their_annotator_column(tmp_path):
    (tmp_path / "a.qrels").write_text("q 0 007 2\n")
    (tmp_path / "b.tsv").write_text("query-id\tcorpus-id\tscore\nq\t007\t1\n")
    (tmp_path / "c.csv").write_text("Query ID;Doc ID;Rater;Grade\nq;007;x;Relevant\nq;007;y;\n")
    judgments = read_judgments(tmp_path)
    assert rows(judgments) == [("007", "a", 2), ("007", "b", 1), ("007", "x", 1)]
    assert judgments.left_out == {"empty results": 1}


def test_answers_left_as_predicted_are_flagged(tmp_path):
    tasks = graded([1])
    tasks[0]["annotations"][0]["result"][0]["origin"] = "prediction"
    assert (
        "1 answer had been filled in" in read_judgments(save(tmp_path / "e.json", tasks)).notices[0]
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([task(1, answer(1, {"start": 0, "labels": ["PER"]}))], "another kind of project"),
        ([{"data": {"text": "Good!"}, "annotations": [answer(1, "Positive")]}], "another kind"),
        ([task(1, answer(1, {"choices": ["0", "1"]}))], "several grades"),
        ([task(1, answer(None, 1))], "without an annotator"),
        ([task(1, answer(1, 1, was_cancelled=True))], "no judgments yet"),
        ({"total": 300, "tasks": graded([1])}, "one page of 300"),
        ([{"data": {"query": "q"}, "annotations": [3]}], "damaged"),
        ([], "empty"),
        ("query_id,doc_id,grade\nq,d,1\nq,d,2\n", "conflicting grades"),
        ("query_id,doc_id,grade\nq,d,1\nq,e,good\n", "line 3"),
        ('[{"data": {', "not valid JSON"),
        ('{"format": "heldout-judgments", "version": 3}', "newer"),
    ],
)
def test_bad_input_exits_2_with_its_cause(tmp_path, capsys, content, message):
    path = tmp_path / "export"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    assert main(["agree", str(path)]) == 2
    assert message in capsys.readouterr().err


def test_exports_of_the_real_server_give_their_recorded_figures(capsys):
    cases = Path(os.environ.get("HELDOUT_DATA", "absent")).parent / "cases" / "label-studio"
    if not cases.exists():
        pytest.skip("there is no cases/label-studio beside HELDOUT_DATA")
    expected = json.loads((cases / "expected.json").read_text())
    for project, wanted in expected["projects"].items():
        for export in sorted((cases / project).glob("*.[cjt]s*")):
            for config in (None, export.with_name("config.xml")):
                judgments = read_judgments(export, config=config)
                found = judgments.votes.iloc[:, :4] if "agreement" in wanted else judgments.orders
                found = found.replace({"annotator": expected["users"]}).to_numpy().tolist()
                assert sorted(found) == sorted(list(row.values()) for row in wanted["rows"]), export
            code = main(["agree", str(export), "--json"])
            assert code == (0 if "agreement" in wanted else 2)
            if code == 0:
                _same_figures(json.loads(capsys.readouterr().out), wanted["agreement"])
                assert len(label_studio(export).qrels) == len({tuple(row[:2]) for row in found})


def _same_figures(found, wanted):
    assert found["scale"] == wanted["labels"]
    for pair, expected in zip(found["cohen"], wanted["cohen"], strict=True):
        values = [pair[name] for name in ("n", "kappa", "linear", "quadratic")]
        assert values == pytest.approx(list(expected.values())[2:])
    assert found["fleiss"]["n"] == wanted["fleiss"]["n_items"]
    assert found["fleiss"]["kappa"] == pytest.approx(wanted["fleiss"]["kappa"])
    values = [found["alpha"][name] for name in ("n", "nominal", "ordinal", "interval")]
    assert values == pytest.approx(list(wanted["krippendorff"].values()))


def test_an_export_that_went_through_pandas_or_a_spreadsheet(tmp_path):
    export = save(tmp_path / "e.csv", [*graded([1, 0], [2, 0]), task(3)])
    table = pd.read_csv(export).rename(columns=lambda name: name.replace("_", " ").title())
    table.to_csv(tmp_path / "saved.csv", sep=";", index=False)
    assert rows(read_judgments(tmp_path / "saved.csv")) == rows(read_judgments(export))


def test_a_field_of_the_tasks_data_is_not_taken_for_lost_answers(tmp_path):
    rows = [
        {"query_id": "q", "doc_id": f"d{n}", "rank": n, "id": n, "annotator": 1, "annotation_id": n}
        for n in (1, 2)
    ]
    (path := tmp_path / "min.json").write_text(json.dumps(rows))
    with pytest.raises(InputError, match=r"'rank' may hold the answers.*control='rank'"):
        read_judgments(path)
    assert list(read_judgments(path, control="rank").votes["grade"]) == [1, 2]


def test_a_target_storage_has_a_file_for_each_annotation(tmp_path):
    for user, choice in enumerate(["Relevant", "Not relevant"], 1):
        annotation = {
            "id": user,
            "completed_by": {"id": user},
            "result": [{"from_name": "relevance", "value": {"choices": [choice]}}],
            "task": {"id": 5, "data": {"query_id": "q", "doc_id": "d"}},
        }
        (tmp_path / str(user)).write_text(json.dumps(annotation))
    votes = read_judgments(tmp_path).votes
    assert votes[["annotator", "grade"]].to_numpy().tolist() == [["1", 1], ["2", 0]]
    again = annotation | {"id": 3, "result": answer(2, "Relevant")["result"]}
    (tmp_path / "3").write_text(json.dumps(again))
    votes = read_judgments(tmp_path).votes
    assert votes[["annotator", "grade"]].to_numpy().tolist() == [["1", 1], ["2", 1]]
