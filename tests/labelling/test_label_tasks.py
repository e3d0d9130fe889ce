import json
import subprocess
import sys

import pandas as pd
import pytest
from label_exports import answer, graded, save, task

from heldout import evaluate
from heldout.adapters import Random
from heldout.cli import main
from heldout.errors import InputError
from heldout.qrels import label_studio, unlabelled
from heldout.qrels.labels import AgreementError, read_judgments

CLOSE = ([0, 1, 2, 3, 0, 3], [1, 2, 3, 2, 0, 2])


def grades(built):
    return dict(zip(built.qrels["item_id"], built.qrels["grade"], strict=True))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "set" / "documents").mkdir(parents=True)
    for number in range(1, 9):
        (tmp_path / "set" / "documents" / f"d{number}.md").write_text(f"=text {number}")
    (tmp_path / "set" / "queries.csv").write_text("id,query\nq,about q\n")
    return tmp_path / "set"


def pull(folder, *exports):
    return main(["label", "pull", str(folder), "--from", *map(str, exports)])


def test_an_export_alone_gives_a_task_with_texts_and_no_addresses(tmp_path):
    tasks = graded(*CLOSE)
    for given in (given for each in tasks for given in each["annotations"]):
        user = given["completed_by"]
        given["completed_by"] = {"id": user, "email": f"user{user}@example.org"}
    built = label_studio(save(tmp_path / "e.json", tasks))
    assert (built.queries.texts, built.corpus.texts[0]) == (["about q"], "text 1")
    assert list(grades(built).values()) == [0, 1, 2, 2, 0, 2]
    details = evaluate(Random(), built).task.details
    assert details["agreement"]["annotators"] == ["A", "B"]
    assert "@" not in json.dumps([details, built.notices], allow_nan=False)


def test_the_check_is_quadratic_by_default_and_names_itself(tmp_path):
    export = save(tmp_path / "e.json", graded(*CLOSE))
    assert label_studio(export).details["agreement"]["check"]["value"] == pytest.approx(2 / 3)
    with pytest.raises(AgreementError, match=r"unweighted Cohen's kappa is -0\.\d+, .* of 0\.4"):
        label_studio(export, statistic="kappa")
    with pytest.raises(AgreementError, match=r"quadratic-weighted .* of 0\.9"):
        label_studio(export, min_agreement=0.9, single_annotator=True)


@pytest.mark.parametrize(
    ("votes", "message", "way_out"),
    [
        ([[0, 1]], "single_annotator=True", {"single_annotator": True}),
        ([[0, None], [None, 1]], "single_annotator=True", {"single_annotator": True}),
        ([[1, 1], [1, 1]], "undefined", {"min_agreement": None}),
        ([[0, 1], [1, 0]], "agree too little", {"min_agreement": None}),
    ],
)
def test_unproven_labels_need_an_opt_in(tmp_path, votes, message, way_out):
    export = save(tmp_path / "e.json", graded(*votes))
    with pytest.raises(AgreementError, match=message):
        label_studio(export)
    assert len(label_studio(export, **way_out).qrels) == 2


@pytest.mark.parametrize(("rule", "grade"), [("median", 1), ("mean", 1.5), ("min", 0), ("max", 3)])
def test_merge_rules(tmp_path, rule, grade):
    export = save(tmp_path / "e.json", graded([0], [3], [2], [1]))
    assert grades(label_studio(export, merge=rule, min_agreement=None)) == {"d1": grade}


def test_a_sheet_of_disputes_is_adjudicated_and_keeps_its_rulings(tmp_path, folder, capsys):
    sheet = folder / "adjudicated.csv"
    pull(folder, save(tmp_path / "e.json", graded(*CLOSE)))
    before = label_studio(folder)
    assert main(["agree", str(folder), "--sheet", str(sheet)]) == 0
    said = capsys.readouterr().out
    assert ("project 7, task 1" in said, "5 open" in said, "http" in said) == (True, True, False)
    assert "d1,,0 vs 1,1,about q,'=text 1" in sheet.read_text()
    sheet.write_text(sheet.read_text().replace("d1,,", "d1,3,"))
    assert (
        label_studio(folder).details["agreement"]["cohen"] == before.details["agreement"]["cohen"]
    )

    pull(folder, save(tmp_path / "e.json", [task(7, answer(1, 0), answer(2, 1))]))
    main(["agree", str(folder), "--sheet", str(sheet)])
    said = capsys.readouterr().out
    assert ("Settled: 1" in said, "5 open" in said, "'d1'" in said) == (True, True, False)
    assert len(pd.read_csv(sheet)) == 6
    assert grades(label_studio(folder)) == grades(before) | {"d1": 3, "d7": 0}
    with pytest.raises(InputError, match="nobody judged it"):
        label_studio(folder, adjudicated=[{"query_id": "q", "item_id": "d8", "grade": 1}])


def test_agree_exits_1_only_when_given_a_threshold(tmp_path, capsys):
    export = str(save(tmp_path / "e.json", graded([1, 1], [1, 1])))
    assert main(["agree", export]) == 0
    assert "undefined: every vote is the same grade" in capsys.readouterr().out
    assert main(["agree", export, "--min-agreement", "0.4"]) == 1


def test_a_pull_only_ever_adds_lines(tmp_path, folder):
    store, first = folder / "judgments.json", save(tmp_path / "first.json", graded([0, 1], [0, 1]))
    pull(folder, first)
    before = json.loads(store.read_text())["judgments"]
    pull(folder, save(tmp_path / "later.csv", graded([2], [0])))
    pull(folder, first)
    after = json.loads(store.read_text())["judgments"]
    assert (after[:4], len(after)) == (before, 6)
    assert list(read_judgments(folder).votes["grade"]) == [2, 0, 1, 1]

    store.write_text("<<<<<<< a merge conflict")
    assert pull(folder, first) == 2
    assert store.read_text() == "<<<<<<< a merge conflict"


def test_names_are_stored_as_pseudonyms_and_models_as_models(tmp_path, folder):
    for name, grade in {"someone@example.org": 2, "model-small": 3}.items():
        (tmp_path / f"{name}.txt").write_text(f"q 0 d1 {grade}\nq 0 d2 0\n")
    for _ in range(2):
        pull(folder, *tmp_path.glob("*.txt"))
    stored = (folder / "judgments.json").read_text()
    assert "someone" not in stored
    assert len(json.loads(stored)["judgments"]) == 4
    assert label_studio(folder, single_annotator=True).name == "set (partly model-labelled)"


def test_an_export_reaches_only_images_under_its_own_folder(tmp_path):
    (tmp_path / "in").mkdir()
    for path in ("in/a b.png", "outside.png"):
        (tmp_path / path).write_bytes(b"png")
    images = ["/data/local-files/?d=a%20b.png", "../outside.png", "data:image/png;base64,cG5n"]
    tasks = [task(n, answer(1, 1), data={"image": image}) for n, image in enumerate(images, 1)]
    built = label_studio(save(tmp_path / "in" / "e.json", tasks), single_annotator=True)
    assert built.corpus.images == [str(tmp_path / "in" / "a b.png"), None, b"png"]


def test_a_folder_of_documents(tmp_path):
    (tmp_path / "pets").mkdir()
    for name in ("pets/cat.txt", "pets/cat.JPG", "007.md", "manual.pdf", ".hidden.txt"):
        (tmp_path / name).write_text("\ufeffwords\r\n", encoding="utf-8")
    built = unlabelled(tmp_path, ["a cat"])
    assert list(built.corpus.ids) == ["007", "pets/cat"]
    assert built.corpus.texts == ["words", "words"]
    assert built.corpus.images == [None, str(tmp_path / "pets/cat.JPG")]
    assert "1 file (.pdf)" in built.notices[0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.txt", "\ufeffred, dry wine\r\n\r\n# 1 cheese\r\nred, dry wine\r\n"),
        ("q.txt", "Query\nred, dry wine\n# 1 cheese"),
        ("q.csv", 'Query;Notes\n"red, dry wine";x\n"# 1 cheese";y\n'),
        ("q.jsonl", '{"text": "red, dry wine"}\n{"text": "# 1 cheese"}\n'),
    ],
)
def test_a_query_without_an_id_keeps_its_id_when_others_change(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8")
    queries = unlabelled({"d": "text"}, tmp_path / name).queries
    assert queries.texts == ["red, dry wine", "# 1 cheese"]
    assert queries.ids[1] == unlabelled({"d": "text"}, ["# 1 cheese"]).queries.ids[0]


def test_tables_of_documents_and_queries(tmp_path):
    (tmp_path / "hat.png").write_bytes(b"pixels")
    (tmp_path / "d.csv").write_text(
        "SKU,Name,Description,Image\n007,Hat,Of wool,hat.png\nNA,Cap,,\n"
    )
    (tmp_path / "q.txt").write_text("01\twarm hat\n02\ta cap\n")
    built = unlabelled(tmp_path / "d.csv", tmp_path / "q.txt")
    assert (list(built.corpus.ids), list(built.queries.ids)) == (["007", "NA"], ["01", "02"])
    assert built.corpus.texts == ["Hat Of wool", "Cap"]
    assert built.corpus.images == [str(tmp_path / "hat.png"), None]


def test_agreement_needs_only_the_base_install(tmp_path):
    export = save(tmp_path / "e.csv", graded(*CLOSE))
    script = (
        "import sys; from heldout.cli import main; main(['agree', sys.argv[1]]);"
        "assert not {'sklearn', 'statsmodels', 'label_studio_sdk', 'PIL'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, export], check=True, capture_output=True)
