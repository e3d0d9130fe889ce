"""Labelling, spans and the ref gate, on a tenth of SciFact or of MovieLens's users, and on all.

There is no peer. The systems are run files and the chat server answers at once, so the time is
heldout's own. Grades are generated. `--cpu` gives CPU seconds, and `--profile NAME` a profile.
"""

import cProfile
import io
import json
import os
import pstats
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import contextmanager, redirect_stdout
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd

from heldout import evaluate, labelling
from heldout.adapters import BM25, Chunked, RunFile
from heldout.qrels import label_studio, unlabelled
from heldout.qrels.labels import read_judgments
from heldout.qrels.labels.checksums import checksums
from heldout.qrels.labels.sheets import add_folder_to_sheet
from heldout.qrels.labels.store import add_to_store

DATA = Path(os.environ["HELDOUT_DATA"])
LABELLED = """
from heldout.adapters import RunFile
from heldout.qrels import label_studio

def test_labelled(evaluate):
    evaluate(RunFile("0.run"), label_studio("pulled"))
"""
GATED = """
import pytest
from heldout.adapters import ItemKNN, Popularity, PureSVD
from heldout.qrels import leave_one_out, read_log

@pytest.fixture(scope="session")
def task():
    return leave_one_out(read_log("log.csv"))

@pytest.mark.parametrize("ranker", [Popularity(), ItemKNN(), PureSVD()], ids=str)
def test_gated(evaluate, baseline, task, ranker):
    baseline.check(evaluate(ranker, task))
"""


class Chat(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        asked = self.rfile.read(int(self.headers["Content-Length"]))
        number = zlib.crc32(asked)
        answer = str(number % 4) if b"Which grade" in asked else f"findings on topic {number}"
        body = json.dumps({"choices": [{"message": {"content": answer}}]}).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


@contextmanager
def chat_server():
    """In a process of its own, so that it takes none of this one's time."""
    with subprocess.Popen([sys.executable, __file__, "--serve"], stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.kill()


def command(root, *words):
    done = subprocess.run([sys.executable, "-m", *words], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0 or "check" in words, done.stdout + done.stderr


def folder_of(root, name):
    """A new labelling folder with the same texts."""
    shutil.rmtree(folder := root / name, ignore_errors=True)
    folder.mkdir()
    for file in ("documents.jsonl", "queries.jsonl"):
        shutil.copy(root / file, folder)
    return folder


def export_of(votes, task):
    texts, asked = (dict(each.column("text")) for each in (task.corpus, task.queries))
    for number, (query, item, checksum, *grades) in enumerate(votes.itertuples(index=False), 1):
        data = {"query_id": query, "doc_id": item, "query": asked[query], "text": texts[item]}
        answers = [
            {
                "id": 3 * number + user,
                "completed_by": user,
                "updated_at": f"2026-01-01T00:00:0{user}.{number:06}Z",
                "result": [{"from_name": "relevance", "value": {"choices": [str(grade)]}}],
            }
            for user, grade in enumerate(grades, 1)
        ]
        yield {"id": number, "data": data | {"checksum": checksum}, "annotations": answers}


def search_works(root, every, url):
    documents, queries = (
        pd.read_json(DATA / "scifact" / f"{name}.jsonl", lines=True, dtype=str)[::every]
        for name in ("corpus", "queries")
    )
    documents = documents.rename(columns={"_id": "id"})[["id", "title", "text"]]
    documents.to_json(root / "documents.jsonl", orient="records", lines=True)
    queries[["_id", "text"]].to_json(root / "queries.jsonl", orient="records", lines=True)
    (root / "files").mkdir()
    for key, text in zip(documents["id"], documents["text"], strict=True):
        (root / "files" / f"{key}.md").write_text(f"\n{text}\n", "utf-8")
    task = unlabelled(root / "documents.jsonl", root / "queries.jsonl")
    marked = task.replace(qrels={query: {task.corpus.ids[0]: 1} for query in task.queries.ids})
    runs = [f"{n}.run" for n in range(3)]
    for run, ranker in zip(runs, (BM25(), BM25(0.3, 0), BM25(language=None)), strict=True):
        evaluate(ranker, marked).write_run(root / run, 20)
    systems = [RunFile(root / run, name=run) for run in runs]

    pairs, random = labelling.pool(systems, task)[["query_id", "item_id"]], np.random.default_rng(0)
    truth = random.integers(4, size=len(pairs))
    votes = pairs.assign(checksum=checksums(pairs, task))
    for who in "abc":
        votes[who] = (truth + random.choice([-1, 0, 0, 0, 1], len(pairs))).clip(0, 3)
    export = list(export_of(votes, task))
    (root / "export.json").write_text(json.dumps(export))
    flat = [
        {**each["data"], "id": each["id"], "annotation_id": a["id"], "annotator": a["completed_by"]}
        | {"updated_at": a["updated_at"], "relevance": a["result"][0]["value"]["choices"][0]}
        for each in export
        for a in each["annotations"]
    ]
    pd.DataFrame(flat).to_csv(root / "export.csv", index=False)
    add_folder_to_sheet(root / "sheet.csv", pairs, task, pulled := folder_of(root, "pulled"))
    sheet, sheets = pd.read_csv(root / "sheet.csv", dtype=str), [f"{who}.csv" for who in "abc"]
    for name in sheets:
        sheet.assign(grade=votes[name[0]]).to_csv(root / name, index=False)
    judgments = read_judgments(root / "export.json", task=task)
    add_to_store(pulled / "judgments.json", judgments, task)
    graded = task.replace(qrels=pairs.assign(grade=truth))
    check = labelling.spot_check(systems, graded, 3000 // every)
    people = check.pairs.assign(grade=truth[: len(check.pairs)])
    with redirect_stdout(io.StringIO()):
        labelling.judge(folder_of(root, "judged"), lambda query, text: len(text) % 4, pairs)
    spans = pairs.assign(start=10, end=60)
    quotes = pairs.assign(quote=pairs["item_id"].map(task.corpus.column("text")).str[-150:])
    files = unlabelled(root / "files", root / "queries.jsonl")
    spanned, chat = files.replace(spans=spans), labelling.Chat(url, "loopback")
    (root / "test_labelled.py").write_text(LABELLED)

    def write_queries():
        (folder_of(root, "written") / "queries.jsonl").unlink()
        labelling.write_queries(root / "written", chat, 3000 // every)

    def label(step, *words):
        folder_of(root, "fresh")
        command(root, "heldout", "label", step, "fresh", *words)

    def judge():
        label("pool", *runs, "--budget", str(3000 // every))
        command(root, "heldout", "label", "judge", "fresh", "--url", url, "--model", "loopback")

    heldout = partial(command, root, "heldout")
    print(f"{len(task.corpus):,} documents, {len(task.queries):,} queries, {len(pairs):,} pairs")
    return {
        "unlabelled: a folder": lambda: unlabelled(root / "files", root / "queries.jsonl"),
        "pool": lambda: labelling.pool(systems, task),
        "judge: a function, every pair": lambda: labelling.judge(
            folder_of(root, "fresh"), lambda prompt: len(prompt) % 4, pairs
        ),
        "judge: a chat, 300 and 3,000 pairs": lambda: labelling.judge(
            folder_of(root, "fresh"), chat, pairs[: 3000 // every]
        ),
        "write_queries: 300 and 3,000": write_queries,
        "spot_check: 300 and 3,000 pairs": lambda: labelling.spot_check(
            systems, graded, 3000 // every
        ),
        "estimate and differences": lambda: (check.estimate(people), check.differences(people)),
        "read a JSON export": lambda: read_judgments(root / "export.json"),
        "read a CSV export": lambda: read_judgments(root / "export.csv"),
        "read three sheets": lambda: read_judgments([root / name for name in sheets], task=task),
        "agreement": judgments.agreement,
        "label_studio: a folder": lambda: label_studio(pulled),
        "spans: offsets": lambda: files.replace(spans=spans),
        "spans: quotes": lambda: task.replace(spans=quotes),
        "evaluate chunks": lambda: evaluate(Chunked(BM25(), 400), spanned, ["span_recall@5"]),
        "heldout label pool --sheet": lambda: label("pool", *runs, "--sheet", "fresh/sheet.csv"),
        "heldout label pool, then judge": judge,
        "heldout label spot": lambda: heldout("label", "spot", "judged", *runs),
        "heldout label pull: three sheets": lambda: label("pull", "--from", *sheets),
        "heldout label check": lambda: heldout("label", "check", "pulled", *runs),
        "heldout agree": lambda: heldout("agree", "pulled"),
        "pytest: a labelled task": lambda: command(root, "pytest", "test_labelled.py"),
    }


def gate_works(root, every):
    root.mkdir()
    rows = pd.read_csv(DATA / "ml-latest-small" / "ratings.csv")
    rows[rows["userId"] % every == 0].to_csv(root / "log.csv", index=False)
    (root / "test_gated.py").write_text(GATED)
    git = ["git", "-C", root, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for words in ("init -q", "add test_gated.py", "commit -qm Start"):
        subprocess.run([*git, *words.split()], check=True)
    run = partial(command, root, "pytest", "test_gated.py")
    return {
        "pytest: three rankers, no ref": partial(run, "--heldout-update"),
        "pytest --heldout-against": partial(run, "--heldout-against=HEAD"),
    }


def seconds(work):
    clock = (lambda: sum(os.times()[:4])) if "--cpu" in sys.argv else time.perf_counter
    started = clock()
    with redirect_stdout(io.StringIO()):
        work()
    return clock() - started


def main():
    with tempfile.TemporaryDirectory() as scratch, chat_server() as url:
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"], sizes = "1", []
        os.environ["PYTEST_PLUGINS"] = "heldout.plugin"
        for every in (10, 1):
            (root := Path(scratch, str(every))).mkdir()
            sizes.append(search_works(root, every, url) | gate_works(root / "gate", every))
        if "--profile" in sys.argv:
            with cProfile.Profile() as profile:
                sizes[1][sys.argv[-1]]()
            pstats.Stats(profile).sort_stats("cumulative").print_stats(30)
            return
        print("| Work | A tenth | All |\n|---|---|---|")
        for name in sizes[0]:
            small, large = (seconds(works[name]) for works in sizes)
            print(f"| {name} | {small:.2f} s | {large:.2f} s |", flush=True)


if __name__ == "__main__":
    if "--serve" in sys.argv:
        server = ThreadingHTTPServer(("127.0.0.1", 0), Chat)
        print(server.server_port, flush=True)
        server.serve_forever()
    main()
