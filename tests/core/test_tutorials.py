"""The tutorials' files run on stand-in data, and with `-m full` each page gives its own output."""

import gzip
import json
import shutil
import sys
from zipfile import ZipFile

import pandas as pd
import pytest
from PIL import Image
from projects import Project, clicks
from tutorials import TUTORIALS, follow

from heldout.cli import main

# Tells the stand-in photos apart by their colour, which their captions name.
COLOURS = """
from PIL import ImageColor
from heldout.adapters import FunctionEncoder

def ClipEncoder(*_):
    rgb = lambda x: ImageColor.getrgb(x) if isinstance(x, str) else x.getpixel((0, 0))
    return FunctionEncoder(lambda inputs: [[c - 127.0 for c in rgb(x)] * 8 for x in inputs])
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def start(project, name, *flags):
    assert main(["init", str(project.path), *flags]) == 0
    shutil.copytree(TUTORIALS / name, project.path, dirs_exist_ok=True)


def test_the_shops_files_run(project, serve, tmp_path):
    start(project, "shop")
    orders = pd.concat([clicks(), clicks()]).iloc[:, :2]
    orders.columns = ["CustomerID", "StockCode"]
    orders = orders.sample(frac=1, random_state=0)
    orders["InvoiceDate"] = pd.date_range("2011-01-01", periods=len(orders), freq="min")
    with ZipFile(tmp_path / "online+retail.zip", "w") as archive:
        orders.to_excel(tmp_path / "book.xlsx", index=False)
        archive.write(tmp_path / "book.xlsx", "Online Retail.xlsx")
    project.edit("get_orders.py", "https://archive.ics.uci.edu/static/public/352", serve(tmp_path))
    assert project.run(sys.executable, "get_orders.py").returncode == 0
    project.edit("benchmarks/test_recommender.py", "BuyAgain(),", "EASE(),")
    assert "4 passed" in project.pytest("-o", "heldout_tolerance=0.9").stdout
    assert project.statuses() == {"Habits": "passed"}


def test_the_searchs_files_run(project):
    start(project, "search", "--search")
    source = "clone/chunking_evaluation/evaluation_framework/general_evaluation_data"
    words = {"chatlogs": "apples", "state_of_the_union": "boats", "wikitexts": "clocks"}
    rows = []
    for name, word in words.items():
        project.write(f"{source}/corpora/{name}.md", f"{'Filler. ' * 200}All about {word}.")
        rows.append((word, json.dumps([{"content": f"about {word}"}]), name))
    table = pd.DataFrame(rows, columns=["question", "references", "corpus_id"])
    table.to_csv(project.path / source / "questions_df.csv")
    assert project.run(sys.executable, "get_example.py", "clone").returncode == 0
    project.edit("adapters/my_search.py", 'Dense(SentenceEncoder("all-MiniLM-L6-v2"))', "BM25(b=0)")
    assert "5 passed" in project.pytest("--heldout-update").stdout
    assert {r["metrics"]["span_recall@5"] for r in project.results()["results"]} == {1}


def test_the_images_files_run(project):
    start(project, "images", "--search")
    colours = ["red", "lime", "blue", "yellow"]
    for colour in colours:
        Image.new("RGB", (8, 8), colour).save(project.path / f"{colour}.png")
    project.write("photos.csv", "photo,caption\n" + "".join(f"{c}.png,{c}\n" for c in colours))
    for benchmark in ("benchmarks/test_candidates.py", "benchmarks/test_search.py"):
        project.edit(benchmark, "coco-114", "photos.csv")
    project.write("adapters/colours.py", COLOURS)
    for file in ("adapters/my_search.py", "benchmarks/test_candidates.py"):
        old = "from heldout.adapters import ClipEncoder,"
        project.edit(file, old, "from colours import ClipEncoder\nfrom heldout.adapters import")
    assert "4 passed" in project.pytest("--heldout-update").stdout
    assert {r["metrics"]["hit@1"] for r in project.results()["results"]} == {1}


def assert_as_shown(name, project):
    for shown, done in follow(name, project):
        printed = " ".join(done.stdout.split())
        for line in shown:
            assert " ".join(line.split()) in printed, done.stdout
    assert done.returncode == 1  # each ends on a bad change


@pytest.mark.full
def test_the_shop_tutorial(project, data_folder):
    packed = (data_folder("online-retail") / "retail.csv.gz").read_bytes()
    project.write("data/orders.csv", gzip.decompress(packed).decode())
    assert_as_shown("shop", project)


@pytest.mark.full
def test_the_search_tutorial(project, data_folder):
    """On the same questions and documents as the benchmarks have them."""
    folder = data_folder("chunking")
    spans = pd.read_csv(folder / "spans.csv")
    texts = {path.stem: path.read_text("utf-8") for path in folder.glob("*.md")}
    (project.path / "documents").mkdir()
    for name in texts:
        shutil.copy(folder / f"{name}.md", project.path / "documents")
    spans["query_id"] = [f"q{number + 1}" for number in spans["query_id"].factorize()[0]]
    spans["quote"] = [texts[row.item_id][row.start : row.end] for row in spans.itertuples()]
    questions = spans[["query_id", "query"]].drop_duplicates().set_axis(["id", "text"], axis=1)
    questions.to_csv(project.path / "questions.csv", index=False)
    once = [texts[row.item_id].count(row.quote) == 1 for row in spans.itertuples()]
    answers = spans.loc[once, ["query_id", "item_id", "quote"]]
    answers.to_csv(project.path / "answers.csv", index=False)
    assert_as_shown("search", project)


@pytest.mark.full
def test_the_images_tutorial(project, data_folder):
    project.env["HELDOUT_DATA"] = str(data_folder("coco-114").parent)
    assert_as_shown("images", project)
