"""`heldout split`: from a log to a task folder."""

import inspect
import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from heldout.cli.log_options import add_log_options, log_from
from heldout.errors import InputError, plural
from heldout.evaluation.auditing import task_notices
from heldout.qrels import splits
from heldout.qrels.folder import check_vacant, save_task
from heldout.qrels.splits.events import Options
from heldout.task import Task

_PROTOCOLS: dict[str, Callable[..., Task | list[Task]]] = {
    "leave-one-out": splits.leave_one_out,
    "temporal": splits.temporal,
    "rolling": splits.rolling,
    "next-item": splits.next_item,
    "next-basket": splits.next_basket,
    "cold-items": splits.cold_items,
    "random-holdout": splits.random_holdout,
    "k-folds": splits.k_folds,
}
_OPTIONS = (
    *("min_rating", "min_liked", "repeats", "validation", "at", "share", "k", "k_core"),
    *("slice_by", "seed", "name", "same_time", "until", "horizon", "windows", "session", "basket"),
    *("label", "on_sale"),
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("log", metavar="LOG", help="delimited text, Parquet, Excel or JSON")
    add("--out", required=True, type=Path, metavar="DIR", help="the task folder to write")
    add("--overwrite", action="store_true", help="replace the task that is in DIR")
    add("--protocol", choices=_PROTOCOLS, help="the default is leave-one-out")
    add("--min-liked", type=int, metavar="N", help="test only users who like N items or more")
    add("--validation", action="store_true", default=None, help="write the task to tune on")
    add("--same-time", choices=("hide", "keep"), help="the other rows of an answer's moment")
    add("--at", metavar="TIME", help="where a split by time cuts")
    add("--until", metavar="TIME", help="where its held-out rows end")
    add("--horizon", metavar="LENGTH", help="the length of a rolling window (default 7D)")
    add("--windows", type=int, help="how many, which go in DIR/window-1 and on (default 4)")
    add("--session", metavar="COLUMN", help="each row's session (default: its user)")
    add("--basket", metavar="COLUMN", help="each row's basket (default: its time)")
    add("--label", action="append", metavar="COLUMN", help="where a row can say no; '' for none")
    add(
        "--on-sale",
        nargs="?",
        const=True,
        type=lambda columns: columns.split(","),
        metavar="FROM,UNTIL",
        help="rank only the items on sale at the time, by these columns of the item table",
    )
    add("--share", type=float, help="the part to hold out (default 0.2)")
    add("--k", type=int, help="the number of folds, which go in DIR/fold-1 and on (default 5)")
    add("--k-core", type=int, metavar="K", help="keep users and items with K partners or more")
    add(
        "--slice-by",
        action="append",
        metavar="COLUMN[=A,B]",
        help="make a slice of each of its common values, or of those listed",
    )
    add("--seed", type=int, help="for random choices and ties (default 0)")
    add("--name", help="the task's name in baselines and reports")
    add("--json", action="store_true", help="print one JSON object")
    add_log_options(parser)


def run(arguments: Namespace) -> None:
    check_vacant(arguments.out.expanduser(), arguments.overwrite)
    split = _protocol(arguments)
    paths = [path for path in (arguments.log, arguments.test) if path is not None]
    logs = [log_from(path, arguments) for path in paths]
    headers = {path: log.headers for path, log in zip(paths, logs, strict=True)}
    made = split(*logs)
    del logs  # A large log need not be in memory while its task is saved.
    if isinstance(made, Task):
        tasks = {arguments.out: made}
    else:
        part = "window" if arguments.protocol == "rolling" else "fold"
        tasks = {arguments.out / f"{part}-{n}": task for n, task in enumerate(made, 1)}
    for folder, task in tasks.items():
        save_task(task, folder, overwrite=arguments.overwrite)
    summaries = [_summary(folder, task) for folder, task in tasks.items()]
    if arguments.json:
        print(json.dumps({"columns": headers, "tasks": summaries}))
        return
    for path, roles in headers.items():
        print(f"Read {path}: " + ", ".join(f"{role} from {roles[role]!r}" for role in roles))
    print("\n".join(map(_text, summaries)))


def _protocol(arguments: Namespace) -> Callable[..., Task | list[Task]]:
    if arguments.test and arguments.protocol:
        raise InputError("--test gives the split, so leave out --protocol.")
    if arguments.at and arguments.share:
        raise InputError("Give either --at or --share, not both.")
    name = arguments.protocol or "leave-one-out"
    protocol = splits.given_split if arguments.test else _PROTOCOLS[name]
    options = {key: value for key in _OPTIONS if (value := getattr(arguments, key)) is not None}
    if arguments.slice_by:
        asked = (option.partition("=") for option in arguments.slice_by)
        options["slice_by"] = {
            name: listed.split(",") if listed else None for name, _, listed in asked
        }
    taken = {*inspect.signature(protocol).parameters, *Options.__annotations__}
    if unfit := [key for key in options if key not in taken]:
        chosen = "--test" if arguments.test else f"--protocol {name}"
        raise InputError(f"--{unfit[0].replace('_', '-')} does not apply with {chosen}.")
    return partial(protocol, **options)


def _summary(folder: Path, task: Task) -> dict[str, Any]:
    return {
        "folder": str(folder),
        "name": task.name,
        "protocol": task.protocol,
        "fingerprint": task.fingerprint,
        "queries": len(task.queries),
        "held_out": len(task.qrels),
        "training_rows": len(task.corpus.shared_tables()[1]),
        "items": len(task.corpus),
        "slices": {name: len(ids) for name, ids in task.slices.items()},
        "notices": task_notices(task),
    }


def _text(summary: dict[str, Any]) -> str:
    nouns = {
        "queries": "session" if summary["protocol"]["name"] == "next-item" else "user",
        "held_out": "held-out pair",
        "training_rows": "training row",
        "items": "item",
    }
    lines = [
        f"Wrote {summary['folder']}: {summary['name']}, fingerprint {summary['fingerprint']}",
        ", ".join(plural(summary[key], noun) for key, noun in nouns.items()),
        "Slices: " + ", ".join(f"{name} {size:,}" for name, size in summary["slices"].items()),
        *(f"Note: {notice}" for notice in summary["notices"]),
    ]
    return "\n  ".join(lines)
