"""A file with two meanings gets a message that names both, and the option settles it."""

import json

import pandas as pd
import pytest

from heldout import TableFile, read_qrels, score
from heldout.cli import main
from heldout.errors import InputError
from heldout.qrels import load_task, read_log, unlabelled
from heldout.qrels.labels import read_judgments


@pytest.fixture
def saved(write_file):
    return lambda text, name="table.txt": write_file(text, name)


def log(source):
    rows = read_log(source).interactions
    return rows[[c for c in ("user_id", "item_id", "rating") if c in rows]].to_numpy().tolist()


def qrels(source):
    return read_qrels(source).to_numpy().tolist()


def texts(source):
    return unlabelled(source, ["query"]).corpus.texts


def grades(source):
    return read_judgments(source).votes[["item_id", "grade"]].to_numpy().tolist()


def times(source):
    return list(read_log(source).interactions["timestamp"].dt.year)


# fmt: off
CASES = [
    (log, "Exported,2024,5\nuser,item,rating\n1,a,4\n", "line 1: 'Exported.*--header 2",
     {"header": 2}, [["1", "a", 4]]),
    (log, "Kunde,Ware\nk1,w1\nk2,w2\n", "'Kunde', 'Ware'.*--header no",
     {"columns": {"user_id": "Kunde", "item_id": "Ware"}}, [["k1", "w1"], ["k2", "w2"]]),
    (log, "ann,lamp\nbob,sofa\n", "--header no",
     {"header": False}, [["ann", "lamp"], ["bob", "sofa"]]),
    (log, "1;4,5\n2;3,5\n", "',' or by ';'", {"separator": ";"}, [["1", "4,5"], ["2", "3,5"]]),
    (log, "user,item,sku\nu,1,p\n", "'item' and 'sku'",
     {"columns": {"item_id": "sku"}}, [["u", "p"]]),
    (log, "account_id,member_id,item\na,m,i\n", "'member_id' and 'account_id'",
     {"columns": {"user_id": "account_id"}}, [["a", "i"]]),
    (log, "user,item,score,clicked\nu,i,0.3,1\n", "'score' and 'clicked'",
     {"columns": {"rating": "clicked"}}, [["u", "i", 1]]),
    (log, "user;item;rating\nu;a;4.125\nu;b;2,5\n", "line 2.*'4.125', beside '2,5'",
     {"decimal": ","}, [["u", "a", 4125], ["u", "b", 2.5]]),
    (log, "user\titem\trating\nu\ta\t4,125\nu\tb\t2.5\n", "line 2.*'4,125', beside '2.5'",
     {"decimal": "."}, [["u", "a", 4125], ["u", "b", 2.5]]),
    (log, "user,item\n# by Ann, in May\nu,i\n", "line 2.*comment or a row",
     {"comments": True}, [["u", "i"]]),
    (log, "u i 1\n#tag j 2\n", "line 2.*comment or a row",
     {"comments": False}, [["u", "i", 1], ["#tag", "j", 2]]),
    (log, "1 5 7\n2 3\n3 4 6\n", r"line 2.*--header user_id,item_id,\.\.\.",
     {"header": ["user_id", "item_id", "..."]},
     [["1", "5"], ["1", "7"], ["2", "3"], ["3", "4"], ["3", "6"]]),
    (log, "user,item\nu,café\n".encode("cp1252"), "line 2.*--encoding",
     {"encoding": "cp1252"}, [["u", "café"]]),
    (log, "user\titem\nu\tcafé\n".encode("utf-16"), "--encoding",
     {"encoding": "utf-16"}, [["u", "café"]]),
    (times, "user,item,time,seen\nu,a,300,2024-01-05\n", "'time' and 'seen'",
     {"columns": {"timestamp": "seen"}}, [2024]),
    (times, "user,item,time,began\nu,a,40000,1700000000\n", "'time' and 'began'",
     {"columns": {"timestamp": "began"}}, [2023]),
    (times, "user,item,created_at,order_date\nu,a,2020-01-05,2024-01-05\n", "'created_at' and",
     {"columns": {"timestamp": "order_date"}}, [2024]),
    (qrels, "query,doc,score,human\nq,a,0.9,0\nq,b,0.2,1\n", "'score' and 'human'",
     {"columns": {"grade": "human"}}, [["q", "a", 0], ["q", "b", 1]]),
    (qrels, "user_id,query,doc,grade\nu,q,a,1\n", "'user_id' and 'query'",
     {"columns": {"query_id": "query"}}, [["q", "a", 1]]),
    (qrels, "query,doc,note\nq,a,fine\n", "no grade column, but has 'note'",
     {"columns": {"grade": None}}, [["q", "a", 1]]),
    (qrels, "1\t40\t5\t978000100\n", "TREC's .* or a log's",
     {"header": ["query_id", "item_id", "grade", "time"]}, [["1", "40", 5]]),
    (qrels, "1 400 5 1\n2 410 3 2\n", "TREC's .* or a log's",
     {"header": ["query_id", "item_id", "grade", "n"]}, [["1", "400", 5], ["2", "410", 3]]),
    (qrels, "q 0 a 1\n#tag 0 b 1\n", "line 2.*comment or a row",
     {"comments": False}, [["q", "a", 1], ["#tag", "b", 1]]),
    (qrels, "qid,doc,score,good\nq,a,9,0\nq,b,3,1\n", "'score' and 'good'",
     {"columns": {"grade": "good"}}, [["q", "a", 0], ["q", "b", 1]]),
    (log, "0 11 25\n1 43 57\n2 71 88\n", "times or items, not ratings",
     {"header": ["user_id", "item_id", "rating"]},
     [["0", "11", 25], ["1", "43", 57], ["2", "71", 88]]),
    (grades, "query_id;item_id;grade\nq;café;1\n".encode("cp1252"), "--encoding",
     {"encoding": "cp1252"}, [["café", 1]]),
    (texts, '1\t"We left\n2\tand came\n3\thome."\n', "line 1.*--quoting",
     {"quoting": "none"}, ['"We left', "and came", 'home."']),
    (texts, 'id,text\n1,"Sale\n2,Vinyl 12"\n', "line 2.*--quoting",
     {"quoting": "double"}, ["Sale\n2,Vinyl 12"]),
    (texts, "id,description,body\n1,short,long\n", "'description' and 'body'",
     {"columns": {"text": "body"}}, ["long"]),
]
# fmt: on


@pytest.mark.parametrize(
    ("read", "text", "message", "options", "expected"), CASES, ids=range(len(CASES))
)
def test_both_readings_are_named_and_an_option_settles_it(
    saved, read, text, message, options, expected
):
    with pytest.raises(InputError, match=message):
        read(saved(text))
    assert read(TableFile(saved(text), **options)) == expected


@pytest.mark.parametrize(
    ("read", "text", "expected"),
    [
        (log, "user,item,rating\n# 1001,a,4\n# a note, really\n", [["# 1001", "a", 4]]),
        (log, "Exported,2024,5\n\nuser,item,rating\n1,a,4\n", [["1", "a", 4]]),
        (log, "user,movie_id,movie\nu,1,Heat\n", [["u", "1"]]),
        (log, '"user";"item"\n"u";"a \\"b\\"; c"\n', [["u", 'a "b"; c']]),
        (log, "1 5 4,5\n2 7 3,5\n", [["1", "5", 4.5], ["2", "7", 3.5]]),
        (log, "1\t5\n3\t1 2 3 4\n", [["1", "5"], *(["3", item] for item in "1234")]),
        (texts, "1\tname, title, text\n2\ta, b, c\n", ["name, title, text", "a, b, c"]),
        (texts, "1;one, two\n2;three\n", ["one, two", "three"]),
        (log, "| user | item |\n|---|:---:|\n| u | a |\n", [["u", "a"]]),
        (log, "1 5\n1 7\n", [["1", "5"], ["1", "7"]]),
        (log, "1 5\n2\n3 1 2 3 4\n", [["1", "5"], *(["3", item] for item in "1234")]),
        (qrels, "1 5\n3 1 2 3 4\n", [["1", "5", 1], *(["3", item, 1] for item in "1234")]),
        (qrels, "q 0.5 a 1\nq 4 b 2\n#q 4 c 1\n", [["q", "a", 1], ["q", "b", 2]]),
        (texts, "q1\ttitle\nq2\tthe text id\n", ["title", "the text id"]),
        (texts, '1\t"Weird Al" live\n2\t"open\n3\tshut"\n', ['"Weird Al" live', '"open', 'shut"']),
    ],
)
def test_a_file_with_one_reading_is_read(saved, read, text, expected):
    assert read(saved(text)) == expected


@pytest.mark.parametrize("key", ["9.78044E+12", "9,78044E+12", "1E+15"])
def test_ids_that_a_spreadsheet_rounded_are_refused_at_every_door(saved, key):
    rows = pd.DataFrame({"user_id": "u", "item_id": ["a", key]})
    for read in (read_log, read_qrels):
        with pytest.raises(InputError, match=r"line 3.*scientific notation"):
            read(saved(rows.to_csv(index=False)))
        with pytest.raises(InputError, match=r"row 2.*scientific notation"):
            read(rows)


def test_a_list_in_a_cell_is_not_one_item(saved):
    with pytest.raises(InputError, match="line 2: the item_id '5,7,9' looks like a list"):
        read_log(saved("user\titem\n1\t5,7,9\n2\t3,4\n"))
    with pytest.raises(InputError, match=r"line 2: .* is a list"):
        read_qrels(saved("qid\tdoc\n1\t['a', 'b']\n2\t['c']\n"))


def test_a_time_of_day_in_a_query_is_no_id(saved):
    task = unlabelled({"id": ["a"], "text": ["x"]}, saved("10:30 train\n11:45 bus\n"))
    assert task.queries.texts == ["10:30 train", "11:45 bus"]


def test_agree_takes_the_options_that_its_messages_advise(saved):
    sheet = "query_id;item_id;grade\nq;café;1\nq;thé;0\n".encode("cp1252")
    command = ["agree", str(saved(sheet, "ann.csv")), str(saved(sheet, "bo.csv"))]
    assert (main(command), main([*command, "--encoding", "cp1252"])) == (2, 0)


def test_scores_that_rise_with_the_ranks_have_two_readings(saved, capsys):
    judged = saved("q 0 a 1\n", "qrels.txt")
    run = saved("q Q0 b 2 0.5 t\nq Q0 a 1 0.1 t\n", "run.txt")
    frame = pd.DataFrame({"qid": "q", "doc": ["a", "b"], "rank": [1, 2], "score": [0.1, 0.5]})
    for source in (run, frame):
        with pytest.raises(InputError, match=r"rise with its ranks.*distance=score.*rank="):
            score(judged, source, "mrr")
    assert score(judged, TableFile(run, columns={"rank": None}), "mrr")["mrr"] == 0.5
    assert score(judged, run, "mrr", convention="trec_eval")["mrr"] == 0.5
    unranked = {"q": [[item, n / 10] for n, item in enumerate("abcde")]}
    assert "rise down each list" in score(judged, unranked, "mrr").notices[0]
    assert "rise" not in str(score(judged, frame.assign(rank=[2, 1]), "mrr").notices)
    names = "run.txt=query_id,Q0,item_id,rank,distance,tag"
    assert main(["score", str(judged), str(run), "-m", "mrr", "--json", "--header", names]) == 0
    [result] = json.loads(capsys.readouterr().out)["results"]
    assert (result["metrics"], "rise" in str(result["notices"])) == ({"mrr": 1}, False)


def test_the_commands_take_the_options(saved, tmp_path, capsys):
    judged = saved("query,doc,score,clicked\nq,a,0.9,0\nq,b,0.2,1\n", "qrels.csv")
    command = ["score", str(judged), str(saved("q a 0.9\nq b 0.2\n")), "-m", "mrr"]
    assert main([*command, "--column", "grades=clicked"]) == 2
    assert main([*command, "--column", "qrels.csv=grade=clicked"]) == 0
    assert "0.5000" in capsys.readouterr().out
    rows = saved("u~a~1.000~1\nu~b~2,5~2\n", "log.txt")
    items = saved("id,title\na,A\nb,B\n", "items.csv")
    options = ["--separator", "log.txt=~", "--decimal", ",", "--out", str(tmp_path / "task")]
    assert main(["split", str(rows), "--items", str(items), *options]) == 0
    assert list(load_task(tmp_path / "task").corpus.interactions["rating"]) == [1000]


@pytest.mark.parametrize(
    "options", [{"decimal": ";"}, {"quoting": "yes"}, {"separator": ""}, {"encoding": "ebcdix"}]
)
def test_an_option_that_cannot_be_is_refused(saved, options):
    with pytest.raises(InputError, match=r"must be one of|cannot separate|no encoding"):
        read_log(TableFile(saved("user,item\nu,i\n"), **options))
