import json
from textwrap import dedent

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heldout import HeldoutError, evaluate
from heldout.adapters import BM25
from heldout.cli import main
from heldout.qrels import column_pairs, docstring_pairs, document_pairs, load_task, readme_pairs
from heldout.qrels.pairs.phrases import without, words

SHAPES = '''
import sys; sys.exit("imported")

class Circle:
    """A round shape, which is not a function."""

    @property
    def radius(self):
        """Give the radius in métres,
        as a float.

        More that is not the summary.
        """
        return self._r  # give the radius in métres, as a float.

    @radius.setter
    def radius(self, é): """Change the circle's size."""; self._r = é

if True:
    async def fetch(url):
        """Download one web page.
        Args:
            url: where from.
        """
        def retry():
            """Try the download again."""
            return "\\d"
        return retry

def undocumented():
    return 1
'''
ROWS = [
    ("How do I sort a list?", "how do i  SORT a list? Call sorted on it."),
    ("Todo lists in files", "Keep each todo in a file, as in 007 or NA."),
    ("Help", "Something is wrong."),
]


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def function(name, docstring, body="return 1"):
    return f'def {name}():\n    """{docstring}"""\n    {body}\n'


def answers(task):
    """Each query's text, and the ids of its relevant items."""
    texts = task.queries.column("text")
    return {texts[q]: sorted(ids) for q, ids in task.qrels.groupby("query_id")["item_id"]}


def table(rows):
    return pd.DataFrame(rows, columns=["title", "body"]).rename_axis("n").reset_index()


def test_docstrings_become_queries_and_leave_the_code(tmp_path):
    task = docstring_pairs(write(tmp_path / "lib", {"shapes.py": SHAPES}))
    assert task.name == "lib docstring_pairs"
    assert answers(task) == {
        "Give the radius in métres, as a float.": ["shapes.py::Circle.radius"],
        "Change the circle's size.": ["shapes.py::Circle.radius#2"],
        "Download one web page.": ["shapes.py::fetch"],
        "Try the download again.": ["shapes.py::fetch.retry"],
    }
    assert dict(zip(task.corpus.ids.str[11:], task.corpus.texts, strict=True)) == {
        "Circle.radius": "@property\ndef radius(self):\n    return self._r  #",
        "Circle.radius#2": "@radius.setter\ndef radius(self, é): ; self._r = é",
        "fetch": 'async def fetch(url):\n    def retry():\n        return "\\d"\n    return retry',
        "fetch.retry": 'def retry():\n    return "\\d"',
        "undocumented": "def undocumented():\n    return 1",
    }


@pytest.mark.parametrize(
    "saved",
    [
        SHAPES.replace("\n", "\r\n").encode(),
        SHAPES.encode("utf-8-sig"),
        ("# coding: latin-1" + SHAPES).encode("latin-1"),
        ("\f" + SHAPES).rstrip().encode(),
    ],
    ids=["crlf", "bom", "latin-1", "form feed"],
)
def test_the_way_a_source_file_is_saved_changes_nothing(tmp_path, saved):
    clean = docstring_pairs(write(tmp_path / "a", {"shapes.py": SHAPES}))
    assert (
        docstring_pairs(write(tmp_path / "b", {"shapes.py": saved})).fingerprint
        == clean.fingerprint
    )


def test_files_that_do_not_parse_are_counted_and_dependencies_ignored(tmp_path):
    other = function("other", "Belongs to somebody else.")
    files = {
        "good.py": function("f", r"Escapes a lone \ud800 surrogate."),
        "old.py": "print 'x'",
        "binary.py": b"\xff\x00",
        "codec.py": "# coding: nonsense",
        "deep.py": "x = " + "-" * 100_000 + "1",
        "env/pyvenv.cfg": "",
        "env/lib.py": other,
        ".git/hook.py": other,
    }
    task = docstring_pairs(write(tmp_path, files))
    assert list(task.corpus.ids) == ["good.py::f"]
    assert task.notices == ("Skipped 4 files that did not parse.",)


def test_copies_are_all_relevant_and_weak_queries_are_counted(tmp_path):
    files = {
        "a.py": function("add", "Add the two numbers.") + function("b", "Short one."),
        "copy.py": "class C:\n  def add():\n    return 1\n",
        "same.py": function("plus", "add the two numbers") + function("c", "TODO: write this up."),
        "getters.py": "".join(function(f"get{n}", "Return the value.") for n in range(4)),
    }
    task = docstring_pairs(write(tmp_path, files))
    assert answers(task) == {
        "Add the two numbers.": ["a.py::add", "copy.py::C.add", "same.py::plus"]
    }
    assert len(task.corpus) == 9
    assert task.notices == (
        "Dropped 5 queries as boilerplate.",
        "Dropped 1 query as too short (under 3 words).",
    )
    assert len(docstring_pairs(tmp_path, min_words=2, max_shared=4).queries) == 3


def test_readmes_lose_their_markup_and_leave_the_repository(tmp_path):
    markdown = """\
        <h1 align="center">The Fast Parser Project</h1>
        <!-- a comment of several words -->
        # The parser's other title
        [![build is passing now](https://x/b.svg)](https://x) ![a logo of ours](l.png)

        [Read the docs](https://x) | <a href="https://x">Ask a question</a>

        Parses **JSON** with [a state machine](https://x/y).

        Second paragraph of text.
        """
    rst = "==============\nThe tidy mailer\n==============\n\n.. image:: a b c\n   :alt: d e f\n\n"
    files = {
        "parser/README.md": dedent(markdown),
        "parser/src/json.c": "/* Parses JSON with a state machine. */ int parse();",
        "parser/docs/index.md": "Prose about JSON.",
        "parser/.env": "SECRET=1",
        "mailer/readme.rst": rst + "Sends ``email`` in bulk.\n",
        "mailer/send.py": "import smtplib",
        "silent/main.go": "package main",
        "hollow/README": "Has no code at all.",
    }
    task = readme_pairs(write(tmp_path, files))
    assert answers(task) == {
        "Parses JSON with a state machine.": ["parser"],
        "Sends email in bulk.": ["mailer"],
    }
    assert task.corpus.column("text")["parser"] == "src/json.c\n/*  */ int parse();"
    assert task.notices == ("Found no README text in 1 repository.", "Left out 1 empty item.")


def test_columns_lose_the_query_in_every_copy_of_the_item():
    rows = [*ROWS, ("Ordering some items", ROWS[0][1]), ("All there is", "All there is!")]
    task = column_pairs(table([*rows, ("Has no body", None)]), "title", "body", id="n")
    assert answers(task) == {
        "How do I sort a list?": ["0", "3"],
        "Ordering some items": ["0", "3"],
        "Todo lists in files": ["1"],
    }
    assert (
        task.corpus.column("text")["0"] == task.corpus.column("text")["3"] == "Call sorted on it."
    )
    assert "Dropped 1 query as the whole of the item." in task.notices
    assert "Left out 1 empty item." in task.notices


def test_row_order_does_not_matter():
    rows = table([*ROWS, ROWS[0]])
    tasks = [column_pairs(each, "title", "body") for each in (rows, rows[::-1])]
    assert tasks[0].fingerprint == tasks[1].fingerprint
    assert len(tasks[0].corpus) == 4


def test_accents_match_however_they_are_stored():
    task = column_pairs(
        table([("Cafe\u0301 near me", " Caf\u00e9 near me: closed ")]), "title", "body"
    )
    assert (task.queries.texts, task.corpus.texts) == (["Caf\u00e9 near me"], ["closed"])


def test_text_without_spaces():
    task = column_pairs(table([("如何排序", "问如何排序。用函数")]), "title", "body")
    assert task.corpus.texts == ["问用函数"]


@given(st.text("abB .\n", max_size=30), st.lists(st.sampled_from("ab"), min_size=1, max_size=3))
def test_no_trace_of_a_phrase_is_left(text, phrase):
    def holds(text):
        return f" {' '.join(phrase)} " in f" {' '.join(words(text))} "

    left = without(text, phrase)
    assert not holds(left)
    assert holds(text) or left.strip() == text.strip()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda folder: docstring_pairs(folder / "absent"), "not a folder"),
        (docstring_pairs, "no Python functions.*document_pairs"),
        (document_pairs, "no text files"),
        (readme_pairs, "two or more repositories"),
        (lambda _: column_pairs(table(ROWS), "name", "body"), "name.*title"),
        (lambda _: column_pairs(table(ROWS), "body", "Body"), "two different columns"),
        (lambda _: column_pairs(table(ROWS).assign(n=1), "title", "body", id="n"), "'1'.* twice"),
        (lambda _: column_pairs(table(ROWS[2:]), "title", "body"), "1 query as too short"),
    ],
)
def test_bad_input(tmp_path, make, message):
    with pytest.raises(HeldoutError, match=message):
        make(tmp_path)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_the_command_writes_a_task_that_loads(tmp_path, capsys, separator):
    source, out = tmp_path / "posts.csv", tmp_path / "task"
    table(ROWS).rename(columns=str.title).to_csv(source, sep=separator, index=False)
    command = ["pairs", str(source), "--query", "title", "--item", "body", "--out", str(out)]
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["queries"] == 2
    task = load_task(out)
    assert task.fingerprint == column_pairs(table(ROWS), "title", "body").fingerprint
    assert evaluate(BM25(), task)["mrr@10"] == 1


@pytest.mark.parametrize(
    ("document", "body"),
    [
        ("# Reset your password\nClick the link.", "Click the link."),
        ("\ufeff## Reset *your* [password](a.md) ##\r\n\r\nClick the link.", "Click the link."),
        ("Reset your password\nClick the link.\n\nMore\n----", "Click the link.\n\nMore\n----"),
        ("Reset your password\n===\nTo reset your password, click.", "To , click."),
        ("=====\nReset your password\n=====\nClick the link.", "Click the link."),
        ('---\nslug: reset\ntitle: "Reset your password"\n---\n# Steps\nGo.', "# Steps\nGo."),
        ("---\nslug: reset\n---\n# Reset your password\nClick the link.", "Click the link."),
        ("```\n# a shell comment\n```\n# Reset your password", "```\n# a shell comment\n```"),
    ],
)
def test_a_documents_title_is_the_query_for_its_body(tmp_path, document, body):
    untitled = "Prose that was wrapped at the\nend of a line."
    (tmp_path / "reset.md").write_bytes(document.encode())
    task = document_pairs(write(tmp_path, {"untitled.txt": untitled, "logo.png": "png"}))
    assert task.queries.texts == ["Reset your password"]
    assert (list(task.qrels["item_id"]), task.corpus.texts) == (["reset"], [body, untitled])
    assert list(task.notices) == ["Left out 1 image.", "Found no title in 1 document."]


def test_the_command_takes_documents_where_there_is_no_python(tmp_path, capsys):
    source = write(tmp_path / "docs", {"a.md": "# Reset your password\nClick the link."})
    command = ["pairs", str(source), "--out", str(tmp_path / "task"), "--overwrite"]
    assert main(command) == 0
    write(source, {"conf.py": "project = 'docs'"})
    assert main(command) == 2
    assert "no Python functions" in capsys.readouterr().err
    assert main([*command, "--documents"]) == 0
    assert load_task(tmp_path / "task").fingerprint == document_pairs(source).fingerprint


def test_the_command_on_a_folder(tmp_path, capsys):
    source = write(tmp_path / "lib", {"shapes.py": SHAPES})
    assert main(["pairs", str(source), "--out", str(tmp_path / "task")]) == 0
    assert "Wrote 4 queries and 5 items" in capsys.readouterr().out
    assert load_task(tmp_path / "task").fingerprint == docstring_pairs(source).fingerprint
    assert main(["pairs", str(source / "shapes.py"), "--out", str(tmp_path / "other")]) == 2
    assert "--query title --item body" in capsys.readouterr().err
