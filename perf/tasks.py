"""Reading, splitting, saving and each command, on a real input and on a tenth of it, in CPU time.

There is no peer. The table shows what grows faster than its input. Name rows to time only those,
and add `--profile` to see where the larger one's time goes. The data is in `HELDOUT_DATA`.
"""

import cProfile
import os
import pstats
import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import pandas as pd

from heldout import Corpus, Task, audit, evaluate, qrels, score
from heldout.adapters import Popularity
from heldout.cli import main as in_this_process

DATA = Path(os.environ["HELDOUT_DATA"])
PROTOCOLS = {
    "leave-one-out": {},
    "temporal": {},
    "rolling": {},
    "next-item": {"session": "InvoiceNo", "same_time": "keep"},
    "next-basket": {"basket": "InvoiceNo"},
    "cold-items": {},
    "random-holdout": {},
    "k-folds": {},
}


def write_inputs(folder, every):
    """A shop's orders, SciFact, Open Bandit's showings ten times over, and models' grades."""
    orders = pd.read_csv(DATA / "online-retail" / "retail.csv.gz", dtype={"CustomerID": "Int64"})
    orders = orders[(orders["CustomerID"] % every == 0) & (orders["Quantity"] > 0)]
    orders.to_csv(folder / "orders.csv", index=False)
    items = orders.drop_duplicates("StockCode")[["StockCode", "Description", "UnitPrice"]]
    items.to_csv(folder / "items.csv", index=False)
    papers = (DATA / "scifact" / "corpus.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "papers.jsonl").write_bytes(b"".join(papers[::every]))
    shown = pd.concat(
        [pd.read_csv(DATA / "open-bandit" / "bts.csv.gz", index_col=0)] * (10 // every)
    )
    shown.iloc[:, :9].to_csv(folder / "shown.csv", index=False)
    requests = shown.iloc[:, :9].assign(request_id=[row // 3 for row in range(len(shown))])
    requests.drop(columns="propensity_score").to_csv(folder / "requests.csv", index=False)
    for path in (DATA / "llmjudge" / "models").glob("*[4B][oB].qrels"):
        lines = path.read_bytes().splitlines(keepends=True)
        (folder / path.name.removeprefix("model-")).write_bytes(b"".join(lines[::every]))
    code = sorted(Path(pd.__file__).parent.glob("core/**/*.py"))[::every]
    (folder / "code").mkdir()
    for number, path in enumerate(code):
        shutil.copy(path, folder / "code" / f"module_{number}.py")


def in_python(folder):
    read = partial(qrels.read_log, folder / "orders.csv", folder / "items.csv")
    log, frame = read(), pd.read_csv(folder / "orders.csv")
    task = qrels.leave_one_out(log)
    items, rows = (
        task.corpus.items,
        task.corpus.interactions.astype({"user_id": str, "item_id": str}),
    )
    papers = pd.read_json(folder / "papers.jsonl", lines=True).set_index("_id")
    answers = pd.DataFrame({"query_id": papers.index, "item_id": papers.index})
    result = evaluate(ranker := Popularity(), task)
    qrels.save_task(task, folder / "task")
    result.write_run(folder / "run.trec")
    return {
        "read_log": read,
        "read_log of a DataFrame": partial(qrels.read_log, frame),
        **{
            name: partial(getattr(qrels, name), log, **options)
            for protocol, options in PROTOCOLS.items()
            for name in [protocol.replace("-", "_")]
        },
        "slice_by": partial(qrels.temporal, log, slice_by="Country"),
        "k_core": partial(qrels.temporal, log, k_core=5),
        "sampled": partial(task.sampled, 100, seed=0),
        "Task of users": lambda: Task(Corpus(items, rows), task.queries.table, task.qrels),
        "Task of texts": lambda: Task(papers, papers["title"].to_dict(), answers),
        "fingerprint": lambda: task.replace().fingerprint,
        "audit": lambda: audit(task.replace()),
        "save_task": partial(qrels.save_task, task, folder / "task", overwrite=True),
        "load_task": partial(qrels.load_task, folder / "task"),
        "impressions with propensities": partial(qrels.impressions, folder / "shown.csv"),
        "impressions with requests": partial(qrels.impressions, folder / "requests.csv"),
        "write_run as TREC": lambda: (result.write_run(folder / "run.trec"), ranker),
        "write_run as CSV": partial(result.write_run, folder / "run.csv"),
        "score on a task": partial(score, task, folder / "run.trec"),
    }


def commands(folder):
    def command(*words):
        if "--profile" in sys.argv:
            with redirect_stdout(None):
                return in_this_process(list(map(str, words)))
        line = [sys.executable, "-m", "heldout", *words]
        return subprocess.run(line, capture_output=True, check=True)

    out, run = ["--out", folder / "out"], folder / "run.trec"
    split = ["split", folder / "orders.csv", "--items", folder / "items.csv", *out, "--protocol"]
    flags = {
        protocol: [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        for protocol, options in PROTOCOLS.items()
    }
    lines = {
        "--help": ["--help"],
        "init": ["init", folder / "out"],
        **{f"split {protocol}": [*split, protocol, *flags[protocol]] for protocol in PROTOCOLS},
        "audit": ["audit", folder / "task", run],
        "score": ["score", folder / "task" / "qrels" / "test.tsv", run],
        "pairs of columns": [
            "pairs",
            folder / "papers.jsonl",
            "--query=title",
            "--item=text",
            *out,
        ],
        "pairs of docstrings": ["pairs", folder / "code", *out],
        "agree": ["agree", *folder.glob("*.qrels")],
    }
    return {f"heldout {name}": partial(command, *words) for name, words in lines.items()}


def cpu_seconds(work, folder):
    shutil.rmtree(folder / "out", ignore_errors=True)
    before = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - before


def main(small, large):
    sizes = {}
    for folder, every in ((small, 10), (large, 1)):
        folder.mkdir()
        write_inputs(folder, every)
        sizes[folder] = in_python(folder) | commands(folder)
    print("| Work | A tenth | All |\n|---|---|---|")
    for name in [name for name in sizes[large] if name in sys.argv] or sizes[large]:
        seconds = (f"{cpu_seconds(works[name], folder):.2f} s" for folder, works in sizes.items())
        print("|", " | ".join([name, *seconds]), "|", flush=True)
        if "--profile" in sys.argv:
            with cProfile.Profile() as profile:
                cpu_seconds(sizes[large][name], large)
            pstats.Stats(profile).strip_dirs().sort_stats("cumulative").print_stats(30)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "small"), Path(scratch, "large"))
