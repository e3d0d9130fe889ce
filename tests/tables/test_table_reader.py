import csv
import gzip
import io
import json
import os
import threading
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heldout.errors import InputError
from heldout.tables import (
    Column,
    TableFile,
    csv_text,
    delimited,
    opening,
    read_json,
    read_table,
    write_csv,
)

COLUMNS = [
    Column("user_id", "id", ("user",)),
    Column("item_id", "key", ("item", "movie_id")),
    Column("rating", "number", ("stars",)),
]
LAYOUTS = [("user_id", "item_id", "rating")]
ROWS = [["007", "NA", 4.5], ["7", "1e5", 3.0], ["007", "café", -0.25]]
CLEAN = "user_id,item_id,rating\n007,NA,4.5\n7,1e5,3\n007,café,-0.25\n"
BODY = CLEAN.partition("\n")[2]
FRAME = pd.DataFrame(ROWS, columns=["user_id", "item_id", "rating"])


def rows(source, columns=COLUMNS, **options):
    return read_table(source, columns, headerless=LAYOUTS, **options).frame.to_numpy().tolist()


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(opening, "BLOCK", 64)


SPELLINGS = {
    "clean": CLEAN,
    **{f"separator {s!r}": CLEAN.replace(",", s) for s in ("\t", ";", "|", "::", " ", "   ", ", ")},
    **{f"no header, {s!r}": BODY.replace(",", s) for s in (",", "\t", ";", "::", " ", " \t ")},
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("4.5", '"4,5"').replace("-0.25", '"-0,25"'),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "titles": "Ratings export\nPeriod: May, June\n\n" + CLEAN,
    "padded title": "Ratings,,\n,,\n" + CLEAN,
    "title that names the columns": "User item rating\n" + CLEAN,
    "title and no header": "Ratings export\n\n" + BODY,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# a note\n" + CLEAN.replace("7,1e5", '# another, with "one quote\n7,1e5'),
    "commented header": "# user item stars\n" + BODY.replace(",", " "),
    "all quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
    "quoted after a space": CLEAN.replace(",NA", ', "NA"'),
    "other names": "User ID,movieId,STARS\n" + BODY,
    "typed names": "user_id:token,item_id:token,rating:float\n" + BODY,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "some trailing separators": CLEAN.replace("4.5", "4.5,,"),
    "row numbers": FRAME.to_csv(),
    "row numbers headed #": FRAME.to_csv(index_label="#"),
    "repeated header": CLEAN.replace("7,1e5", "\ufeffuser_id,item_id,rating\n7,1e5"),
    "header sorted into the rows": BODY.replace("007,café", "user,item,stars\n007,café"),
    "header last": BODY + "user,item,stars\n",
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "no-break spaces": CLEAN.replace("NA,4.5", "NA\u00a0,\u00a04.5"),
    "gzip": gzip.compress(CLEAN.encode()),
    "records": FRAME.to_json(orient="records", indent=1),
    "wrapped records": json.dumps({"count": 3, "data": FRAME.to_dict("records")}),
    "lines": "\ufeff" + FRAME.to_json(orient="records", lines=True).replace("\n", "\r\n\r\n"),
    "flat lines": FRAME.to_json(orient="records", lines=True),
    **{
        f"pandas' {o} JSON": FRAME.to_json(orient=o)
        for o in ("columns", "split", "values", "table")
    },
    "parquet": FRAME.to_parquet(),
    "gzipped parquet": gzip.compress(FRAME.to_parquet()),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_table(saved, spelling):
    assert rows(saved(SPELLINGS[spelling])) == ROWS


@pytest.mark.parametrize(
    "source",
    [
        FRAME,
        FRAME.set_index(["user_id", "item_id"]),
        FRAME.astype("category"),
        FRAME.astype(object),
        FRAME.set_index(["user_id", "item_id"])["rating"],
        pa.table(FRAME),
        pa.table(
            {
                "user": pa.array(FRAME["user_id"].tolist(), pa.string_view()).dictionary_encode(),
                "item": pa.array(FRAME["item_id"].tolist(), pa.string_view()),
                "stars": FRAME["rating"],
            }
        ),
        FRAME.to_dict("list"),
        FRAME.to_dict("records"),
        list(FRAME.itertuples()),
        ROWS,
    ],
    ids=lambda source: type(source).__name__,
)
def test_tables_in_memory(source):
    assert rows(source) == ROWS


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Windows has no named pipes as files")
def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[CLEAN.encode()], daemon=True).start()
    assert rows(pipe) == ROWS


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        for row in cells:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_is_read_from_the_sheet_with_the_columns(tmp_path):
    cells = [["Export"], [], [None, *FRAME], [None, "007", "NA", 4.5], [], [None, 7, "1e5", 3]]
    path = workbook(tmp_path / "a.xlsx", notes=[["hello"]], ratings=cells)
    assert rows(path) == ROWS[:2]
    assert read_table(path, COLUMNS).where(1).endswith("row 6")
    with pytest.raises(InputError, match="several sheets: may, june"):
        rows(workbook(tmp_path / "b.xlsx", may=cells, june=cells))


def test_a_workbook_id_that_lost_digits_is_refused(tmp_path):
    cells = [list(FRAME), [1234567890123456789, "a", 1]]
    with pytest.raises(InputError, match=r"row 2.*lost digits"):
        rows(workbook(tmp_path / "a.xlsx", ratings=cells))


def test_ids_of_other_types_become_the_same_strings():
    frame = pd.DataFrame({"user": [7, "7", 7.0], "item": [1.0, 2.0, 3.0], "stars": [True, 2, "3"]})
    table = read_table(frame, COLUMNS).frame
    assert table.to_numpy().tolist() == [["7", "1", 1], ["7", "2", 2], ["7", "3", 3]]
    assert list(table["user_id"].cat.categories) == ["7"]
    with pytest.raises(InputError, match="lost digits"):
        rows(frame.assign(item=[1, 2, 2.0**60]))


def test_named_columns_and_the_others(saved):
    path = saved("Kunde;item;stars;user;note\nk1;a;1;u1;\nk2;b;2;u2; hi\n")
    table = read_table(path, COLUMNS, names={"user_id": "kunde", "rating": None}, others=True)
    assert list(table.frame) == ["user_id", "item_id", "rating", "user", "note"]
    assert table.frame.iloc[1].tolist() == ["k2", "b", 2, "u2", " hi"]
    assert table.frame["note"].isna().tolist() == [True, False]
    with pytest.raises(InputError, match=r"no column 'client'.*'Kunde'"):
        read_table(path, COLUMNS, names={"user_id": "client"})


def test_other_columns_keep_newlines_and_make_no_row_of_spaces(saved):
    path = saved('note,user,item,stars\r"a\nb",u,i,1\r  \r , , , \r')
    assert rows(path, others=True) == [["u", "i", 1, "a\nb"]]


def test_a_value_may_start_with_a_hash(saved):
    assert rows(saved(CLEAN + "#tag,C#,1\n"))[-1] == ["#tag", "C#", 1]
    assert rows(saved("#tag,C#,1\n" + BODY))[0] == ["#tag", "C#", 1]


def test_quotes_in_unquoted_text_are_kept(saved):
    items = ['"Weird Al" live', '12" vinyl', '"never closed', "plain", 'size 7"']
    text = "user\titem\tstars\n" + "".join(f"u\t{item}\t1\n" for item in items)
    assert [row[1] for row in rows(saved(text))] == items


@pytest.mark.parametrize(
    ("separator", "cells", "values"),
    [
        ("\t", ["1,234", "0,5"], [1.234, 0.5]),
        ("\t", ["1,234", "0.5", "1,234,567"], [1234, 0.5, 1234567]),
        ("\t", ["1,234.5", "2"], [1234.5, 2]),
        (";", ["1.234", "1.234,5"], [1234, 1234.5]),
        (";", ["1,234", "2"], [1.234, 2]),
        (";", ["1.234", "2"], [1.234, 2]),
        (";", ["1 234,5", "1,5E-01"], [1234.5, 0.15]),
        (",", ["TRUE", "false", "+1", "-inf"], [1, 0, 1, -np.inf]),
    ],
)
def test_a_column_proves_its_decimal_mark(saved, separator, cells, values):
    lines = [["user", "item", "stars"], *(["u", "i", cell] for cell in cells)]
    assert [row[2] for row in rows(saved("\n".join(map(separator.join, lines))))] == values


def test_the_decimal_mark_must_hold_across_blocks(saved, small_blocks):
    text = "user;item;stars\n" + "u;i;1.200\n" * 30 + "u;i;0,5\n"
    with pytest.raises(InputError, match="decimal mark"):
        rows(saved(text))
    assert [row[2] for row in rows(TableFile(saved(text), decimal=","))] == [1200] * 30 + [0.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n# only a note\n", "is empty"),
        ("who,item,stars\nu,i,1\n", "no user_id column.*'who', 'item', 'stars'"),
        ("a,b,c\n\nu,i,1\n", "no user_id column.*'a', 'b', 'c'"),
        ("user,item,stars,Stars\nu,i,1,2\n", "two columns for rating"),
        (CLEAN + "u,i,good\n", "line 5: the rating 'good' is not a number"),
        (CLEAN + "u,i,nan\n", "line 5: the rating is NaN"),
        (CLEAN + "\nu,,1\n", "line 6: the item_id is blank"),
        (CLEAN + "u,i\n", "line 5: the rating is NaN or blank for user 'u', item 'i'"),
        (CLEAN + "u,i,4,5\n", "line 5: expected 3 fields and found 4"),
        (CLEAN + 'u,"i,4\nv,j,5\n', "line 5: a quoted field is not closed"),
        (CLEAN + 'u,"two\nlines",1\nv,j,x\n', "line 7: the rating 'x'"),
        (CLEAN + 'u,i,"4,5"\n', "line 5: .* differ in decimal mark"),
        ("user\titem\tstars\nu\ti\t1,234\n", "line 2: the rating '1,234'.*may group thousands"),
        ("u1 a\nu1 b 1\nu2 c 1\n", "line 1: expected 3 fields and found 2"),
        ("ann lamp\nann desk 1\nbob sofa 1\n", "line 1: expected 3 fields and found 2"),
        ("ann,lamp,x\nann,desk,1\nbob,sofa,1\n", "line 1: the rating 'x'"),
        ("1 2 3 4\n5 6 7 8\n", "fit none of these layouts: user_id, item_id, rating"),
        (CLEAN.encode("cp1252"), "line 4: the text is not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged or incomplete"),
        (FRAME.to_parquet()[:-9], "damaged Parquet"),
        ('[{"user": 1,\n"item": }]', "line 2: this is not valid JSON"),
        ('{"user": 1, "item": 2, "stars": 3}\n\n{"user": 1, "item": 2}\n', "line 3: the rating is"),
        ('{"user": 1, "item": 2, "stars": 3}\n{"user": 1,\n', "line 2: this is not valid JSON"),
        ('{"user": 1, "item": 2, "stars": 3}\n[1]\n', "line 2: expected a record"),
        ('[{"user": 1, "item": [2], "stars": 3}]', "record 1: the item_id is a list"),
        ('[{"user": 1, "item": 2, "stars": 3, "stars": 4}]', "record 1: .* a field twice"),
        ('{"user": [1], "item": [2, 3], "stars": [3]}', "not lists of one length"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_fault_is_named_with_its_file_and_line(saved, content, message):
    with pytest.raises(InputError, match=r"table\.txt.*" + message):
        rows(saved(content))


def test_a_missing_file_a_folder_and_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
        archive.writestr("b.csv", CLEAN)
    for name, message in {
        "none.csv": "No such file",
        ".": "folder",
        "a.zip": "a.csv, b.csv",
    }.items():
        with pytest.raises(InputError, match=message):
            rows(tmp_path / name)


def test_lines_are_counted_across_blocks(saved, small_blocks):
    text = "Title\n" + CLEAN + 'u,"a\nb",1\n\n# note\n' * 20 + "u,i,x\n"
    with pytest.raises(InputError, match="line 86: the rating 'x'"):
        rows(saved(text))


def test_a_field_first_seen_in_a_later_block_is_kept(saved, small_blocks):
    records = [{"user": "u", "item": n, "stars": 1} for n in range(9)]
    records.append({"user": 1, "item": "x", "stars": 0.5, "tags": ["a"]})
    frame = read_table(saved("\n".join(map(json.dumps, records))), COLUMNS, others=True).frame
    assert frame.iloc[-1].tolist() == ["1", "x", 0.5, ["a"]]
    assert frame["tags"].isna().sum() == 9


def test_fields_that_are_not_wanted_may_hold_anything(saved):
    extras = [{}, {"a": [1, {"b": None}]}, "text"]
    records = [row | {"meta": x} for row, x in zip(FRAME.to_dict("records"), extras, strict=True)]
    assert rows(saved("\n".join(map(json.dumps, records)))) == ROWS


def test_blocks_of_blank_lines_are_counted_and_not_parsed(saved, monkeypatch):
    sizes, parse = [], delimited._by_arrow
    monkeypatch.setattr(delimited, "_by_arrow", lambda *a: sizes.append(len(a[1])) or parse(*a))
    blank = "\n" * (3 * opening.BLOCK)
    assert rows(saved(CLEAN + blank)) == ROWS
    with pytest.raises(InputError, match="more than 200 times its size"):
        rows(saved(gzip.compress(CLEAN.encode()) + gzip.compress(blank.encode()) * 9))
    assert max(sizes) < 100
    monkeypatch.setattr(opening, "BLOCK", len(CLEAN.encode()) + 20)
    with pytest.raises(InputError, match="line 45: the item_id is blank"):
        rows(saved(CLEAN + "\r\n" * 40 + "u,,1\n"))


def test_limits_are_refused(saved):
    with pytest.raises(InputError, match="line 5: the line is longer than the limit of 16 MB"):
        rows(saved(CLEAN + "x" * (17 << 20)))
    bomb = gzip.compress(b"[") + gzip.compress(b" " * (1 << 20)) * 200
    with pytest.raises(InputError, match="more than 200 times its size"):
        read_json(saved(bomb))
    with pytest.raises(InputError, match="nested too deeply"):
        rows(saved("[" * 100_000))
    with pytest.raises(InputError, match="line 2: the JSON is nested too deeply"):
        rows(saved('{"user": 1, "item": 2, "stars": 3}\n{"user": ' + "[" * 100_000))
    with pytest.raises(InputError, match="limit of 100,000 columns"):
        rows(saved("a," * 200_000))
    os.truncate(huge := saved(CLEAN), 65 << 30)
    with pytest.raises(InputError, match="limit of 64 GB"):
        rows(huge)


TEXT = st.text("ab é,;\t\"\n\r#='", min_size=1, max_size=12)


@given(st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=30), st.sampled_from(",;\t"))
def test_any_text_that_the_csv_module_writes_comes_back(tmp_path_factory, pairs, separator):
    table = [[str(n), *pair] for n, pair in enumerate(pairs)]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([["id", "a", "b"], *table])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(opening, "BLOCK", 64)
        columns = [Column("id", "key"), Column("a", "text"), Column("b", "text")]
        assert read_table(path, columns).frame.to_numpy().tolist() == table


def test_written_text_is_never_a_formula_and_ids_come_back(tmp_path):
    ids = ["=1+1", "+x", "-x", "@x", "'=x", "-5", "it's", "a\r=b"]
    frame = pd.DataFrame({"user": pd.Categorical(ids), "item": ids, "stars": -1.5, "=sum": " =x"})
    cells = [cell for row in csv.reader(io.StringIO(csv_text(frame), newline="")) for cell in row]
    assert {cell for cell in cells if cell.strip()[0] in "=+-@"} == {"-5", "-1.5"}
    write_csv(frame, tmp_path / "out.tsv")
    assert rows(tmp_path / "out.tsv") == [[id, id, -1.5] for id in ids]
