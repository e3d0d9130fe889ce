"""Whose grades count, and for which texts."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from label_exports import answer, graded, save, task
from sklearn.metrics import cohen_kappa_score

from heldout.cli import main
from heldout.qrels import label_studio
from heldout.qrels.labels import AgreementError, read_judgments

RANDOM = np.random.default_rng(0).integers(0, 4, (3, 60))
CLOSE = np.where(RANDOM[2] > 0, RANDOM[0], RANDOM[1])
QUERIES = "my secret query\nanother query\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("set/documents").mkdir(parents=True)
    for number in range(1, 5):
        Path(f"set/documents/d{number}.md").write_text(f"text {number}")
    Path("set/queries.txt").write_text(QUERIES)
    Path("s.py").write_text("from heldout.adapters import Random\nSYSTEMS = [Random()]")


def files(**by_annotator):
    for name, grades in by_annotator.items():
        Path(name).write_text("".join(f"q 0 d{n} {grade}\n" for n, grade in enumerate(grades)))
    return list(by_annotator)


def kappa(*arguments, **options):
    return label_studio(*arguments, **options).details["agreement"]["check"]["value"]


def test_stray_votes_do_not_decide_the_check():
    alone = cohen_kappa_score(RANDOM[0], CLOSE, weights="quadratic")
    assert kappa(files(a=RANDOM[0], b=CLOSE, c=[(RANDOM[0, 0] + 2) % 4])) == pytest.approx(alone)
    lucky = files(a=[0, 3, *RANDOM[0]], b=[0, 3, *RANDOM[1]], c=[0, 3])
    for statistic in ("quadratic", "kappa", "interval", "fleiss"):
        with pytest.raises(AgreementError):
            label_studio(lucky, statistic=statistic)


def test_models_neither_vouch_for_people_nor_overrule_them():
    with pytest.raises(AgreementError, match="agree too little"):
        label_studio(files(a=RANDOM[0], b=RANDOM[1], model_a=RANDOM[0], model_b=RANDOM[0]))
    with pytest.raises(AgreementError, match="who is a person"):
        label_studio(["model_a", "model_b"])
    built = label_studio([*files(a=CLOSE[:40]), "model_a", "model_b"], single_annotator=True)
    grades = built.qrels.set_index("item_id")["grade"][[f"d{n}" for n in range(60)]]
    assert list(grades) == [*CLOSE[:40], *RANDOM[0, 40:]]
    assert "20 of the 60 grades are a model's" in built.notices[0]
    first = built.details["agreement"]["models"][0]
    expected = cohen_kappa_score(CLOSE[:40], RANDOM[0, :40], weights="quadratic")
    assert (first["a"], first["b"], first["quadratic"]) == (
        "model_a",
        "people",
        pytest.approx(expected),
    )


@pytest.mark.parametrize("editor", [2, {"id": 2}, 9])
def test_a_pull_never_takes_an_edit_for_its_authors_grade(editor, capsys):
    Path("set/queries.txt").rename("set/queries.csv").write_text("id,query\nq,about q")
    pull = ["label", "pull", "set", "--from", "e.json"]
    save(Path("e.json"), [task(1, answer(1, 0, updated_by=1))])
    main(pull)
    edited = [answer(1, 3, updated_by=editor) for _ in range(2)]
    save(Path("e.json"), [task(1, edited[0]), task(2, edited[1]), task(3, answer(2, 1))])
    main(pull)
    assert "answers edited by someone else: 2" in capsys.readouterr().out
    votes = read_judgments("set").votes[["item_id", "annotator", "grade"]]
    assert votes.to_numpy().tolist() == [["d1", "1", 0], ["d3", "2", 1]]
    # Read directly, only the corrections of someone who graded nothing stand.
    assert len(read_judgments("e.json").votes) == (3 if editor == 9 else 1)


def test_an_answer_that_a_script_entered_for_its_author_counts():
    times = {
        "created_at": "2026-01-01T00:00:00.000010Z",
        "updated_at": "2026-01-01T00:00:00.000050Z",
    }
    tasks = [task(1, answer(1, 0, updated_by=2, **times), answer(2, 1))]
    assert len(read_judgments(save(Path("e.json"), tasks)).votes) == 2


def grade_pool(name="sheet.csv", grades=None, who="first"):
    """Pool to a sheet, fill it in, and pull it. Give the number of rows."""
    main(["label", "pool", "set", "s.py", "--sheet", name])
    sheet = pd.read_csv(name, dtype=str)
    sheet["grade"] = sheet["item_id"].str[1].astype(int) - 1 if grades is None else grades
    sheet.to_csv(name, index=False)
    assert main(["label", "pull", "set", "--from", name, "--annotator", who]) == 0
    return len(sheet)


def qrels():
    built = label_studio("set", single_annotator=True, min_agreement=None)
    assert "secret" not in json.dumps([built.notices, built.details, built.name])
    return built.qrels.groupby("item_id", observed=True)["grade"].agg(list).to_dict(), " ".join(
        built.notices
    )


def test_grades_of_a_rewritten_document_wait_for_its_return():
    grade_pool()
    document = Path("set/documents/d4.md")
    document.write_text("  text\r\n4\n")
    assert qrels()[0]["d4"] == [3, 3]
    document.write_text("another subject")
    assert ("d4" in qrels()[0], "Set aside 2 grades" in qrels()[1]) == (False, True)
    main(["label", "pull", "set", "--from", "sheet.csv", "--annotator", "first"])
    assert "d4" not in qrels()[0]
    assert grade_pool("again.csv", 0) == 2
    assert qrels()[0]["d4"] == [0, 0]
    document.write_text("text 4")
    assert qrels()[0]["d4"] == [3, 3]


def test_a_sheet_says_what_was_graded_even_with_spaces_after_its_commas():
    grade_pool()
    Path("set/judgments.json").unlink()
    Path("set/documents/d4.md").write_text("another subject")
    sheet = pd.read_csv("sheet.csv")
    sheet.assign(checksum=" " + sheet["checksum"]).to_csv("sheet.csv", index=False)
    main(["label", "pull", "set", "--from", "sheet.csv"])
    assert list(qrels()[0]) == ["d1", "d2", "d3"]


def test_an_edited_query_and_a_removed_or_renamed_document():
    grade_pool()
    Path("set/queries.txt").write_text(QUERIES.replace("my", "our"))
    Path("set/documents/d2.md").unlink()
    Path("set/documents/d3.md").rename("set/documents/d9.md")
    grades, notices = qrels()
    assert (grades, "Set aside 5 grades" in notices) == ({"d1": [0], "d4": [3], "d9": [2]}, True)
    assert grade_pool("again.csv", 1) == 3
    assert (
        main(["agree", "set"])
        == main(["label", "pull", "set", "--from", "sheet.csv", "--annotator", "first"])
        == 0
    )


def test_a_plain_file_pulled_again_revives_nothing_but_may_grade_anew():
    rows = "query,item_id,grade\nanother query,d1,3\nanother query,d2,1\nanother query,d3,1\n"
    Path("a.csv").write_text(rows)
    pull = ["label", "pull", "set", "--from", "a.csv"]
    main(pull)
    Path("set/documents/d1.md").write_text("another subject")
    Path("set/documents/d2.md").unlink()
    assert (main(pull), qrels()[0]) == (0, {"d3": [1]})
    main(["label", "pool", "set", "s.py"])
    assert (main(pull), qrels()[0]) == (0, {"d1": [3], "d3": [1]})


def test_an_exports_own_texts_say_what_was_graded():
    Path("set/queries.txt").rename("set/queries.csv").write_text("id,query\nq,about q")
    Path("set/documents/d2.md").write_text("another subject")
    Path("set/documents/d3.md").write_text("# Text 3, of which the project showed the start")
    main(["label", "pull", "set", "--from", str(save(Path("e.csv"), graded([1, 2, 3])))])
    assert qrels()[0] == {"d1": [1], "d3": [3]}


def test_a_ruling_ends_with_its_text():
    settle = ["agree", "set", "--sheet", "set/adjudicated.csv"]
    grade_pool()
    sheet = pd.read_csv("sheet.csv").replace({"grade": {3: 0}})
    sheet.to_csv("second.csv", index=False)
    main(["label", "pull", "set", "--from", "second.csv"])
    main(settle)
    pd.read_csv(settle[-1]).assign(grade=2).to_csv(settle[-1], index=False)
    assert qrels()[0]["d4"] == [2, 2]
    Path("set/documents/d4.md").write_text("another subject")
    grade_pool("again.csv", 1)
    pd.read_csv("again.csv").assign(grade=0).to_csv("second.csv", index=False)
    main(["label", "pull", "set", "--from", "second.csv"])
    assert qrels()[0]["d4"] == [0, 0]
    main(settle)
    assert list(pd.read_csv(settle[-1])["grade"].fillna(-1)) == [2, 2, -1, -1]


def test_judgments_of_version_1_open_whole_and_then_keep_to_their_texts():
    Path("set/queries.txt").rename("set/queries.csv").write_text("id,query\nq,about q")
    rows = [{"query_id": "q", "item_id": f"d{n}", "annotator": "7", "grade": n} for n in (1, 2, 3)]
    content = {"format": "heldout-judgments", "version": 1, "scale": None, "judgments": rows}
    Path("set/judgments.json").write_text(json.dumps(content))
    assert qrels()[0] == {"d1": [1], "d2": [2], "d3": [3]}
    Path("set/documents/d3.md").unlink()
    main(["label", "pool", "set", "s.py"])
    kept = json.loads(Path("set/judgments.json").read_text())["judgments"]
    assert [{key: row[key] for key in rows[0]} for row in kept] == rows
    Path("set/documents/d2.md").write_text("another subject")
    assert qrels()[0] == {"d1": [1]}


def test_a_notice_of_a_stray_grade_holds_no_id():
    grade_pool(grades=[0, 1, 2, 3, 0, 1, 2, 33])
    assert "typing error in 1 grade" in qrels()[1]
