"""Grading in a spreadsheet, and pulling the files that people send back."""

import pandas as pd
import pytest
from label_exports import graded, save

from heldout.cli import main
from heldout.errors import InputError
from heldout.qrels import label_studio, unlabelled
from heldout.qrels.labels import AgreementError, read_judgments

FIRST, SECOND = [0, 1, 2, 3, 0, 3], [1, 1, 2, 3, 0, 2]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (documents := tmp_path / "set" / "documents").mkdir(parents=True)
    for number in range(1, 7):
        (documents / f"d{number}.md").write_text(f'=café; "{number}",\nmore', encoding="utf-8")
    (tmp_path / "set" / "queries.csv").write_text("id,query\nq,about q\n")
    return tmp_path / "set"


@pytest.fixture
def pull(tmp_path, capsys):
    """Write a file of grades for d1, d2 and so on, pull it, and give what was printed."""

    def run(name, grades=None, *options, code=0, header="query_id", query="q"):
        if grades is not None:
            grades = grades if isinstance(grades, dict) else by_item(grades)
            rows = "".join(f"{query},{item},{grade}\n" for item, grade in grades.items())
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(f"{header},item_id,grade\n{rows}")
        store = tmp_path / "set" / "judgments.json"
        before = store.exists() and store.read_text()
        assert main(["label", "pull", "set", "--from", name, *options]) == code
        assert code == 0 or before == (store.exists() and store.read_text())
        return "".join(capsys.readouterr())

    return run


def by_item(grades):
    return {f"d{number}": grade for number, grade in enumerate(grades, 1)}


def stored():
    return sorted(read_judgments("set").votes.groupby("annotator")["grade"].agg(list))


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_the_pools_sheet_comes_back_from_a_spreadsheet(tmp_path, folder, pull, separator):
    (folder / "documents" / "007.txt").write_text("an agent")
    (tmp_path / "s.py").write_text("from heldout.adapters import Random\nSYSTEMS = [Random()]")
    command = ["label", "pool", "set", "s.py", "--sheet", "sheet.csv"]
    assert main([*command, "--budget", "3"]) == main(command) == 0
    sheet = pd.read_csv("sheet.csv", dtype=str)
    assert list(sheet) == ["query_id", "item_id", "grade", "query", "text", "checksum"]
    assert sheet["grade"].isna().all()
    assert set(sheet["text"]) == {"an agent", *(f'\'=café; "{n}", more' for n in range(1, 7))}

    sheet["item_id"] = sheet["item_id"].replace("007", "7")
    sheet["grade"] = sheet["item_id"].map({"7": 3, "d1": 0, "d2": 2})
    sheet.to_csv("first.csv", sep=separator, index=False, encoding="utf-8-sig")
    assert "3 new, 0 replaced" in pull("first.csv")
    qrels = label_studio("set", single_annotator=True).qrels
    assert qrels[["item_id", "grade"]].to_numpy().tolist() == [["007", 3], ["d1", 0], ["d2", 2]]


@pytest.mark.parametrize("query", ["q", "about q", " about  q"])
def test_a_query_column_holds_ids_or_texts(pull, query):
    pull("first.csv", FIRST, header="Query", query=query)
    for source in ("set", "first.csv"):
        qrels = label_studio(source, unlabelled("set"), single_annotator=True).qrels
        assert (set(qrels["query_id"]), list(qrels["grade"])) == ({"q"}, FIRST)


def test_an_unknown_id_is_refused_with_its_line_and_the_nearest(tmp_path, pull):
    said = pull("first.csv", {"d1": 1, "d3": "", "d2.md": 2}, code=2)
    assert "first.csv, line 4: set has no item 'd2.md'. The nearest id is 'd2'." in said
    assert "line 2: set has no query 'qq'" in pull("first.csv", FIRST, query="qq", code=2)
    save(tmp_path / "e.json", graded([0] * 7, [1] * 7))
    assert "Task 7 of e.json: set has no item 'd7'" in pull("e.json", code=2)


def test_a_file_of_the_same_name_replaces_nothing_unless_told_whose_it_is(pull):
    pull("first/grades.csv", FIRST)
    assert "replace 2 grades stored for 'grades'" in pull("second/grades.csv", SECOND, code=2)
    said = pull("second/grades.csv", None, "--annotator", "second")
    assert "second (annotator-" in said
    assert "6 new, 0 replaced" in said
    assert stored() == [FIRST, SECOND]
    assert "0 new, 1 replaced" in pull("first/grades.csv", {"d1": 1}, "--annotator", "grades")
    assert stored() == [SECOND, [1, *FIRST[1:]]]


def test_user_1_of_another_server_replaces_nothing(tmp_path, pull):
    for name, grades in {"a.json": FIRST, "b.json": SECOND}.items():
        save(tmp_path / name, graded(grades))
    pull("a.json")
    assert "stored for '1'" in pull("b.json", code=2)
    pull("b.json", None, "--annotator", "second")
    assert stored() == [FIRST, SECOND]


def test_a_copy_is_not_a_second_annotator(folder, pull):
    pull("first.csv", FIRST)
    assert "Added 0 answers" in pull("first.csv")
    assert "look like a copy" in pull("first (1).csv", FIRST, code=2)
    (folder / "judgments.json").unlink()
    assert "look like a copy" in pull("first.csv", None, "first (1).csv", code=2)
    pull("first.csv")
    pull("first (1).csv", None, "--annotator", "second")
    assert stored() == [FIRST, FIRST]


def test_a_task_from_copies_says_so(tmp_path):
    for name in ("a.qrels", "b.qrels"):
        (tmp_path / name).write_text("".join(f"q 0 d{n} {n % 4}\n" for n in range(30)))
    assert "A and B agree on all 30 pairs" in label_studio(["a.qrels", "b.qrels"]).notices[-1]


def test_a_grade_off_the_folders_scale_is_refused_with_its_line(pull):
    pull("first.csv", FIRST, "--scale", "0-3")
    said = pull("second.csv", [1, 33], code=2)
    assert "line 3 (query 'q', item 'd2') has the grade 33" in said


def test_a_stray_grade_is_named_where_no_scale_is_known(pull):
    stray = "usual 0 to 3: 33 for query 'q', item 'd4'"
    assert "typing error" not in pull("first.csv", FIRST)
    assert stray in pull("second.csv", [1, 1, 2, 33, 0, 2])
    with pytest.raises(AgreementError, match="`heldout agree` says where"):
        label_studio("set")
    assert "has the grade 33" in pull("third.csv", [2], "--scale", "0-3", code=2)
    pull("second.csv", SECOND, "--annotator", "second", "--scale", "0-3")
    assert stored() == [FIRST, SECOND]


def test_a_disputed_image_is_in_the_sheet(folder, pull):
    (folder / "documents" / "logo.png").write_bytes(b"png")
    pull("first.csv", {"logo": 0})
    pull("second.csv", {"logo": 2})
    assert main(["agree", "set", "--sheet", "disputes.csv"]) == 0
    (row,) = pd.read_csv("disputes.csv", keep_default_na=False).to_numpy().tolist()
    assert row[:-1] == ["q", "logo", "", "0 vs 2", "", "about q", "documents/logo.png"]


def test_documents_that_are_not_utf_8_are_named_together(folder):
    for number in range(12):
        (folder / "documents" / f"old{number:02}.txt").write_text("café", encoding="cp1252")
    with pytest.raises(InputError, match=r"12 files .*old00.txt, .*old09.txt and 2 more"):
        unlabelled(folder)
