"""`heldout audit`: leaks and other faults in a task, and how far ties could move its runs."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

from heldout import adapters, evaluate, qrels
from heldout.cli.log_options import add_log_options, log_from
from heldout.cli.table_options import table_file
from heldout.errors import InputError, plural
from heldout.evaluation.auditing import audit
from heldout.qrels.folder import MANIFEST
from heldout.task import Task

_LEAK = (
    "Held-out pairs are in the training rows, so this task cannot be evaluated. Remove them from "
    "training, or split with --repeats if the task is to predict repeat consumption."
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("task", metavar="TASK", help="a task folder, a BEIR folder or name, or a log")
    add("runs", nargs="*", metavar="RUN", help="run files whose ties to measure")
    add("-m", "--metric", action="append", help="a metric for the runs, such as ndcg@10")
    add("--split", default="test", help="the split of a BEIR set")
    add("--json", action="store_true", help="print one JSON object")
    add_log_options(parser)


def run(arguments: Namespace) -> int:
    """The status is 1 if held-out pairs have leaked into training."""
    make = _maker(arguments)
    try:
        task, leaks = make(), False
    except InputError:
        # Only a task with repeats may hold such pairs. Any other fault is raised again here.
        task, leaks = make(repeats=True), True
    runs = [] if leaks else [adapters.RunFile(table_file(run, arguments)) for run in arguments.runs]
    results = [evaluate(ranker, task, arguments.metric) for ranker in runs]
    findings = audit(task, *results)
    if arguments.json:
        report = {
            "task": task.name,
            "leaks": leaks,
            "findings": list(map(asdict, findings)),
            "notices": task.notices,
            "ties": [{"system": result.system, "ranges": result.tie_ranges} for result in results],
        }
        print(json.dumps(report))
        return int(leaks)
    print(f"{task.name}: {plural(len(task.queries), 'query')}, {plural(len(task.corpus), 'item')}")
    for finding in findings:
        examples = f" For example: {', '.join(map(repr, finding.examples))}."
        print(f"  {finding.kind}: {finding.message}{examples if finding.examples else ''}")
    if not findings:
        print("  No faults found.")
    untied = [f"Ties move no score of {r.system}." for r in results if not r.tie_ranges]
    for notice in (*task.notices, *untied):
        print(f"  Note: {notice}")
    if leaks:
        print(_LEAK)
    return int(leaks)


def _maker(arguments: Namespace) -> Callable[..., Task]:
    path = Path(arguments.task).expanduser()
    parts = not (path / "corpus.jsonl").exists() and any(path.rglob("*.parquet"))
    if arguments.test or (path.suffix and not path.is_dir()) or path.is_file() or parts:
        logs = [log_from(file, arguments) for file in (arguments.task, arguments.test) if file]
        split: Callable[..., Task] = qrels.given_split if arguments.test else qrels.leave_one_out
        return partial(
            split, *logs, min_rating=arguments.min_rating, repeats=bool(arguments.repeats)
        )
    for option in ("items", "column", "time_format", "drop_missing_ids", "min_rating", "repeats"):
        if getattr(arguments, option):
            raise InputError(
                f"--{option.replace('_', '-')} applies only to a log, not to a folder."
            )
    if (path / MANIFEST).exists() and arguments.split == "test":
        return partial(qrels.load_task, path)
    return lambda **_: qrels.beir(arguments.task, arguments.split)
