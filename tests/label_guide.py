"""Following docs/labelling.md from its text, with stand-ins for the people in it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

from heldout.cli import main
from heldout.qrels import label_studio

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "qrels" / "help-centre"


def blocks(heading, language="sh"):
    section = (ROOT / "docs" / "labelling.md").read_text().split(f"\n## {heading}\n")[1]
    return re.findall(rf"```{language}\n(.*?)```", section.split("\n## ")[0], re.S)


def start():
    """The guide's first section, in the current folder, with the example's articles."""
    Path("articles").mkdir()
    for key, title, text in pd.read_csv(EXAMPLE / "documents.csv").to_numpy():
        Path("articles", f"{key}.md").write_text(f"{title}\n\n{text}")
    subprocess.run(["git", "init", "-q"], check=True)
    (commands,), (benchmark,) = (
        blocks("Start with a folder and a benchmark", kind) for kind in ("sh", "python")
    )
    typed = {**os.environ, "HOME": str(Path.cwd()), "EDITOR": f"cp {EXAMPLE / 'queries.txt'}"}
    subprocess.run(["sh", "-ec", commands.partition("\n")[2]], check=True, env=typed)
    # The encoder would have to be downloaded.
    light = benchmark.replace('Dense(SentenceEncoder("all-MiniLM-L6-v2"))', "BM25(b=0)")
    Path("benchmarks/test_labelled.py").write_text(light)


def run(block, **replaced):
    for line in block.splitlines():
        program, *arguments = (replaced.get(word, word) for word in shlex.split(line))
        if program == "heldout":
            assert main(arguments) == 0, line
        else:
            command = (
                [sys.executable, "-m", program] if program == "pytest" else [shutil.which(program)]
            )
            subprocess.run([*command, *arguments], check=True)


def graders():
    """Two people, as functions of a pair: the example's grades, with a slip now and then."""
    known = label_studio(EXAMPLE, single_annotator=True).qrels
    grades = {(query, item): int(grade) for query, item, grade in known.to_numpy()}
    return [
        lambda query, item: grades.get((query, item), 0),
        lambda query, item: grades.get((query, item), 0) ^ (item == "refund"),
    ]


def fill_in_sheets():
    sheet = pd.read_csv("sheet.csv")
    for name, grade in zip(("first.csv", "second.csv"), graders(), strict=True):
        filled = sheet.assign(grade=list(map(grade, sheet["query_id"], sheet["item_id"])))
        filled.to_csv(name, index=False, encoding="utf-8-sig")


def finish():
    run(*blocks("Finish"))
    staged = subprocess.run(["git", "ls-files"], capture_output=True, text=True, check=True).stdout
    assert "judgments.json" in staged
    assert "benchmarks/baselines/help-centre" in staged
