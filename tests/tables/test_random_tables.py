"""Whatever is written, the reader gives the same rows or an error, and never other rows."""

import csv
import gzip
import io
import json
import random
import subprocess
import sys
import unicodedata
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from heldout import HeldoutError, TableFile
from heldout.tables import Column, opening, read_table

COLUMNS = [Column("user", "id"), Column("item", "key"), Column("rating", "number")]
TABLES = 400
NAMES = [column.name for column in COLUMNS]
IDS = ["007", "7", "NA", "1e5", "user", "item", "rating", "#tag", "# 7", "a b", "a,b", "a;b", "a|b"]
IDS += [
    '12"',
    '"Al" x',
    '"open',
    "it's",
    "two\nlines",
    "c:\\dir",
    "cafe\u0301",
    "中文",
    "4,5",
    "u1",
]


def written(draw):
    """A table's rows, its file, and the options that describe the file."""
    separator = draw.choice([",", ";", "\t", "|", "::", " "])
    quoting = "none" if separator in ("::", " ") else draw.choice(["double", "backslash", "none"])
    ids = [key for key in IDS if quoting != "none" or not {"\n", separator} & set(key)]
    ids = draw.sample(ids, draw.randint(2, 6)) + ["u2", "u3"] * draw.randint(0, 3)
    decimal = draw.choice(".,") if separator != "," or quoting != "none" else "."
    numbers = [4.125, 2.5, 3, -0.25, 1200]
    rows = [[*draw.choices(ids, k=2), draw.choice(numbers)] for _ in range(draw.randint(1, 12))]
    lines = [[user, item, str(value).replace(".", decimal)] for user, item, value in rows]
    headed = draw.random() < 0.7
    lines[:0] = [NAMES] * headed
    if quoting == "none":
        text = "".join(separator.join(line) + "\n" for line in lines)
    else:
        escapes = {"doublequote": False, "escapechar": "\\"} if quoting == "backslash" else {}
        style = csv.QUOTE_ALL if escapes else draw.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        out = io.StringIO()
        writer = csv.writer(out, delimiter=separator, quoting=style, lineterminator="\n", **escapes)
        writer.writerows(lines)
        text = out.getvalue()
    title = draw.choice(["", "", "Ratings export\n\n"]) if headed else ""
    content = (draw.choice(["", "\ufeff"]) + title + text).encode()
    options = {"separator": separator, "quoting": quoting, "decimal": decimal, "comments": False}
    options["header"] = 1 + title.count("\n") if headed else NAMES
    return rows, gzip.compress(content) if draw.random() < 0.2 else content, options


def read(source):
    frame = read_table(source, COLUMNS, headerless=[NAMES]).frame
    return frame.to_numpy().tolist()


def composed(rows):
    return [[*(unicodedata.normalize("NFC", key) for key in row[:2]), row[2]] for row in rows]


def test_delimited_text(tmp_path, monkeypatch):
    draw, outcomes, path = random.Random(0), Counter(), tmp_path / "table"
    for _ in range(TABLES):
        monkeypatch.setattr(opening, "BLOCK", draw.choice([64, 1 << 16]))
        rows, content, options = written(draw)
        path.write_bytes(content)
        assert read(TableFile(path, **options)) == composed(rows), content
        if options["quoting"] == "backslash" and "c:\\dir" in {key for row in rows for key in row}:
            continue  # Without an escaped quote near it, a doubled backslash is standard CSV.
        try:
            found = read(path)
        except HeldoutError:
            outcomes["asked"] += 1
            continue
        assert found == composed(rows), content
        outcomes["read"] += 1
    assert outcomes["read"] > 2 * outcomes["asked"]


@pytest.mark.parametrize("kind", ["json", "jsonl", "parquet", "xlsx"])
def test_other_formats(tmp_path, kind):
    draw, path = random.Random(1), tmp_path / f"table.{kind}"
    for _ in range(15):
        frame = pd.DataFrame(rows := written(draw)[0], columns=NAMES)
        if kind.startswith("json"):
            frame.to_json(path, orient="records", lines=kind == "jsonl")
        else:
            (frame.to_parquet if kind == "parquet" else frame.to_excel)(path, index=False)
        assert read(path) == composed(rows)


SEEDS = [
    'Title\n\nuser,item,rating,timestamp\n1,"a\nb",4.5,15/03/2024 9:30 PM\n# x\n2,b,3,16/3/2024\n',
    "q Q0 a 1 0.5 tag\nq Q0 b 2 0.25 tag\n",
    "q 0 a 1\n#q 0 b 0\n",
    "1 2 3 4 5\n2 3\n",
    "id;title;genres;price\na;\"x \\\"y\\\"\";['a', ['b']];1.234,5\n",
    "<top><num> Number: 051 <title> a &amp; b</top><topic number='2'><![CDATA[x]]></topic>",
    json.dumps({"q": {"a": 1, "b": 0.5}, "r": [["a", 1]]}),
    '{"user": 1, "item": "a", "text": ["x", {"name": 2}], "ts": 1}\n{"user": 2, "item": "b"}\n',
]
PIECES = [*'"\\\t\n\r ,;|:#<>[]{}0\0é', "::", "nan", "1e999", "null", "user", "\udcff", "9" * 30]


def fuzz(folder, rounds, seed=0):
    from heldout import Task, read_qrels
    from heldout.qrels import read_log, unlabelled
    from heldout.runs.run import read_run

    doors = (read_log, read_qrels, read_run, lambda p: unlabelled(p, p), lambda p: Task(p, ["q"]))
    draw, path = random.Random(seed), Path(folder, "fuzzed.txt")
    for _ in range(rounds):
        text = draw.choice(SEEDS)
        for _ in range(draw.randint(1, 4)):
            at = draw.randrange(len(text) + 1)
            piece = draw.choice(PIECES) * draw.choice([0, 1, 1, 1, 1, 2, 5000])
            text = text[:at] + piece + text[at + draw.choice([0, 1, 6]) :]
        path.write_bytes(text.encode(errors="surrogateescape"))
        for door in doors:
            try:
                door(path)
            except HeldoutError:
                continue
            except Exception as error:
                raise AssertionError(repr(text[:300])) from error


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_damaged_files_end_in_a_result_or_a_message(tmp_path):
    code = (
        "import resource as r; r.setrlimit(r.RLIMIT_DATA, (3 << 30,) * 2); "
        "r.setrlimit(r.RLIMIT_CPU, (120, 120)); "
        f"import runpy; runpy.run_path({__file__!r})['fuzz']({str(tmp_path)!r}, 120)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
