"""Baselines' paths and the accept command, as Windows and macOS need them."""

import os
import re
import subprocess
import sys

import pytest
from made_up_results import result_of

from heldout.helpers.files import slug
from heldout.plugin.commands import command_line
from heldout.results import baselines, filing

NAMES = [
    "Prod",
    "prod",
    "PROD",
    "aux",
    "NUL.v2",
    "com1",
    "a/b",
    "a b",
    "..",
    "模型",
    "x" * 300,
    "x" * 301,
]


def test_paths_are_short_unreserved_and_distinct_in_any_case(tmp_path):
    results = [result_of(name, [n / 20], task=name) for n, name in enumerate(NAMES)]
    results += [result_of(name, [n / 20]) for n, name in enumerate(NAMES)]
    paths = [filing.file(tmp_path, baselines.Baseline.of(result), []) for result in results]
    inner = [path.relative_to(tmp_path) for path in paths]
    assert len({str(path).casefold() for path in inner}) == len(results)
    assert len({path.parent.name.casefold() for path in inner}) == len(NAMES) + 1
    for result, path in zip(results, inner, strict=True):
        assert len(str(path)) <= 105
        assert len(path.parts) == 2
        assert not any(re.match(r"(aux|nul|com1)(\.|$)|\.", part, re.I) for part in path.parts)
        assert filing.found(tmp_path, result) == [tmp_path / path]


@pytest.mark.parametrize("name", ["aux", "Long(" + "a=1, " * 20 + ")"])
def test_a_baseline_under_a_former_path_is_found_and_then_moved(tmp_path, name):
    result = result_of(name, [0.5], task=name)
    old = tmp_path / slug(name) / f"{slug(name)}.json"
    baselines.write(old, baselines.Baseline.of(result))
    assert filing.found(tmp_path, result) == [old]
    new = filing.file(tmp_path, baselines.Baseline.of(result), [old])
    assert (list(tmp_path.iterdir()), filing.found(tmp_path, result)) == ([new.parent], [new])


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        ("a/test_b.py::test_c", "a/test_b.py::test_c"),
        ("t.py::t[Dense('x', n=1) & b]", "\"t.py::t[Dense('x', n=1) & b]\""),
        ("t.py::t[it's $5]", "'t.py::t[it''s $5]'"),
    ],
)
def test_windows_quoting(word, quoted):
    assert command_line(["pytest", word, "-m="], windows=True) == f"pytest {quoted} -m="


def test_a_command_prints_any_script_into_a_pipe_of_windows_encoding(tmp_path):
    (tmp_path / "qrels.txt").write_text("q 0 a 1\n")
    (tmp_path / "検索.txt").write_text("q Q0 a 1 2.0 検索\n", encoding="utf-8")
    command = [sys.executable, "-m", "heldout", "score", "qrels.txt", "検索.txt"]
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, cwd=tmp_path, env=windows, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert "検索" in done.stdout.decode()
