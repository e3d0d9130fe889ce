import gzip
import json

import pandas as pd
import pytest

from heldout import HeldoutError
from heldout.cli import main
from heldout.qrels import leave_one_out, load_task, read_log

CLEAN = """\
user_id,item_id,rating,timestamp
007,0042,4.5,1700000200
007,NA,4,1700000100
007,1e3,3.5,1700000900
7,42,5,999999999
7,1e3,4,1700000400
"""
BODY = CLEAN.partition("\n")[2]
ANSWERS = {"007": "0042", "7": "1e3"}


@pytest.fixture
def file(write_file):
    return lambda text, name="log.csv": write_file(text, name)


@pytest.fixture
def clean(file):
    return leave_one_out(read_log(file(CLEAN, "clean.csv")), 4)


def answers(task):
    return dict(zip(task.qrels["query_id"], task.qrels["item_id"], strict=True))


def test_ids_stay_as_written_and_times_are_numbers(clean):
    assert answers(clean) == ANSWERS
    assert list(clean.corpus.interactions["item_id"]) == ["NA", "42"]
    assert clean.name == "clean leave-one-out(min_rating=4, min_liked=2)"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        "Ratings export\nPeriod: November\n\n" + CLEAN,
        "UserID,Movie ID,STARS,Created At\n" + BODY,
        "n," + CLEAN.replace("\n", "\n1,").removesuffix("1,"),
        BODY.replace(",", "::"),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
    ids=["tabs", "decimal-comma", "spaces", "bom", "title", "names", "extra", "colons", "gzip"],
)
def test_other_spellings_give_the_same_task(file, clean, text):
    assert leave_one_out(read_log(file(text)), 4).fingerprint == clean.fingerprint


@pytest.mark.parametrize("dates", [False, True])
@pytest.mark.parametrize("kind", ["frame", "parquet", "xlsx", "jsonl"])
def test_other_formats_give_the_same_task(file, clean, tmp_path, kind, dates):
    frame = pd.read_csv(file(CLEAN), dtype={"user_id": str, "item_id": str}, keep_default_na=False)
    if dates:
        frame["timestamp"] = pd.to_datetime(frame["timestamp"], unit="s")
    before, path = frame.copy(), tmp_path / f"log.{kind}"
    if kind == "jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    elif kind != "frame":
        (frame.to_parquet if kind == "parquet" else frame.to_excel)(path, index=False)
    task = leave_one_out(read_log(frame if kind == "frame" else path), 4)
    assert task.fingerprint == clean.fingerprint
    assert frame.equals(before)


def test_columns_can_be_named_or_ignored(file, clean):
    path = file("Kunde,Ware,Note,Zeit\n" + BODY)
    with pytest.raises(HeldoutError, match=r"no user_id column.*'Kunde'.*--column"):
        read_log(path)
    names = {"user_id": "kunde", "item_id": "Ware", "rating": "Note", "timestamp": "Zeit"}
    assert leave_one_out(read_log(path, columns=names), 4).fingerprint == clean.fingerprint
    log = read_log(file(CLEAN + "7,9,n/a,\n"), columns={"rating": None, "timestamp": None})
    assert (list(log.interactions), len(log)) == (["user_id", "item_id"], 6)


def test_a_date_column_and_a_time_of_day_column_are_one_time(file):
    rows = "user,item,Date,Time\nu,a,15/3/2024,9:00\nu,b,15/3/2024,10:00\nu,c,14/3/2024,23:00\n"
    task = leave_one_out(read_log(file(rows)))
    assert (answers(task), task.notices) == ({"u": "b"}, ())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "7,9,5,\n", "line 7: the timestamp is blank"),
        (CLEAN + "7,,5,1700000500\n", "line 7: the item_id is blank"),
        (CLEAN + "7,9,good,1700000500\n", "line 7: the rating 'good' is not a number"),
        (CLEAN + "7,9,5,1600000000000\n", "timestamp.*seconds.*milliseconds"),
        ("user,item,date\n\nu,a,03/04/2024\n", "line 3.*day-first.*month-first"),
        ("user,item,date,time\nu,a,2024-03-04,35\n", "both 'date' and 'time'"),
        ("u,a,1700000000,5\n", "third column looks like times"),
        ("user,item\n", "no rows"),
        ("", "empty"),
    ],
)
def test_faults_are_named(file, text, message):
    with pytest.raises(HeldoutError, match=rf"log\.csv.*{message}"):
        read_log(file(text))


def test_an_item_table_gives_text_images_and_features(file, tmp_path):
    file("pixels", "lamp.png")
    items = file(
        "ID,Title,Description,Image,Tags\n"
        "0042,Lamp,A light.,lamp.png,home | light\n"
        "42,Desk,Desk of oak.,,\"['home', 'a|b']\"\n"
        "42,Desk,Desk of oak.,,\"['home', 'a|b']\"\n"
        "NA,,,,\n"
        "unsold,Sofa,,,home\n",
        "items.csv",
    )
    task = leave_one_out(read_log(file(CLEAN), items))
    assert list(task.corpus.ids) == ["0042", "42", "NA", "unsold", "1e3"]
    assert task.corpus.texts == ["Lamp A light.", "Desk of oak.", "", "Sofa", ""]
    assert task.corpus.images == [str(tmp_path.resolve() / "lamp.png"), None, None, None, None]
    assert list(task.corpus.column("features")[:3]) == [["home", "light"], ["home", "a|b"], []]
    assert task.corpus.features().shape == (5, 3)
    assert "lacks 1 item" in task.notices[0]


def test_item_columns_can_be_named(file):
    items = pd.DataFrame(
        {"nr": [42], "title": ["x"], "a": ["A"], "b": ["B"], "poster": ["https://example.com/1"]}
    ).assign(vector=[[0.5, 2.0]])
    names = {"id": "nr", "text": ["b", "a"], "features": ["a", "b"]}
    item = read_log(file(CLEAN), items, columns=names).items.loc["42"]
    assert (item["text"], item["features"], "image" in item) == ("B A", ["a=A", "b=B"], False)
    log = read_log(file(CLEAN), items, columns={"id": "nr", "features": "vector"})
    assert leave_one_out(log).corpus.features()[0].toarray().tolist() == [[0.5, 2.0]]


@pytest.mark.parametrize(
    ("items", "columns", "message"),
    [
        ("id,title\n42,A\n42,B\n", {}, "line 3: '42' is listed twice"),
        ("id,title\n42.0,A\n", {}, "No item of the log is in"),
        ("id,image\n42,lost.png\n", {}, r"line 2: there is no image file.*lost\.png"),
        ("id,title\n42,A\n", {"text": "plot"}, "no column 'plot'"),
        ("id,title\n42,A\n", {"colour": "title"}, "no column 'colour' to name"),
    ],
)
def test_faults_in_the_item_table_are_named(file, items, columns, message):
    with pytest.raises(HeldoutError, match=message):
        read_log(file(CLEAN), file(items, "items.csv"), columns=columns)


def split(*arguments):
    return main(["split", *map(str, arguments)])


def test_the_command_writes_a_task_folder_once(file, clean, tmp_path, capsys):
    command = (file(CLEAN), "--out", tmp_path / "task", "--min-rating", 4)
    assert split(*command, "--json") == 0
    assert json.loads(capsys.readouterr().out)["tasks"][0]["fingerprint"] == clean.fingerprint
    qrels = (tmp_path / "task" / "qrels" / "test.tsv").read_text()
    assert qrels == "query-id\tcorpus-id\tscore\n007\t0042\t1\n7\t1e3\t1\n"
    assert load_task(tmp_path / "task").name == clean.name.replace("clean", "log")
    assert split(*command) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert split(*command, "--overwrite") == 0
    assert "2 users, 2 held-out pairs, 2 training rows" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "folder", "name"),
    [
        ("--validation --min-liked 3", "", "leave-one-out(min_liked=3, validation=True)"),
        ("--protocol temporal --at 2023-11-14 --repeats", "", "at='2023-11-14T00:00:00'"),
        ("--protocol cold-items --share 0.5 --seed 1", "", "cold-items(share=0.5, min_liked=2, s"),
        ("--protocol random-holdout --column timestamp= --k-core 1", "", "k_core=1"),
        ("--protocol k-folds --k 2", "fold-2", "k-folds(k=2, fold=2"),
    ],
)
def test_the_command_has_every_protocol(file, tmp_path, options, folder, name):
    assert split(file(CLEAN), "--out", tmp_path / "task", *options.split()) == 0
    assert name in load_task(tmp_path / "task" / folder).name


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--share 0.1", "--share does not apply"),
        ("--slice-by user_id", "got no slice"),
        ("--column Kunde", "ROLE=HEADER"),
    ],
)
def test_a_wrong_option_writes_nothing(file, tmp_path, capsys, options, message):
    assert split(file(CLEAN), "--out", tmp_path / "task", *options.split()) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "task").exists()
