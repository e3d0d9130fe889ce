"""`heldout label`: each step of the labelling loop, on a folder of documents and queries."""

import argparse
import json
import runpy
import signal
import sys
from pathlib import Path

import pandas as pd

from heldout import adapters
from heldout.cli.agree import add_reading_arguments, reading_options
from heldout.errors import HeldoutError, InputError, plural
from heldout.helpers.files import read_versioned, write_text
from heldout.labelling import Project, check_labels, pool, serve
from heldout.labelling.client import invitation
from heldout.labelling.forms import SCALES
from heldout.labelling.pooling import blinded
from heldout.labelling.server import DEFAULT_PORT, login_file
from heldout.qrels.labels import Judgments, label_studio, read_judgments, unlabelled
from heldout.qrels.labels.documents import is_labelling_folder
from heldout.qrels.labels.judgments import VOTE, vote_table
from heldout.qrels.labels.merging import PAIR
from heldout.qrels.labels.sheets import add_to_sheet, texts_of
from heldout.qrels.labels.store import JUDGMENTS, add_to_store, pseudonym
from heldout.ranking import Ranker

_POOL = "pool.json"
_STEPS = {
    "serve": "run a private Label Studio on this machine",
    "pool": "choose the pairs to judge from the systems' top results",
    "push": "send the pool to Label Studio",
    "status": "show each annotator's progress",
    "pull": f"add the new answers to the folder's {JUDGMENTS}",
    "check": "test whether the labels can carry a comparison of the systems",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(dest="step", metavar="STEP", required=True)
    step = {
        name: steps.add_parser(name, help=summary, description=summary[0].upper() + summary[1:])
        for name, summary in _STEPS.items()
    }
    step["serve"].add_argument("--port", type=int, default=DEFAULT_PORT)
    for name in ("pool", "push", "status", "pull", "check"):
        step[name].add_argument("folder", type=Path, help="holds `documents` and `queries`")
    for name in ("pool", "check"):
        step[name].add_argument(
            "systems",
            type=Path,
            nargs="+",
            metavar="SYSTEMS",
            help="a Python file with a list of rankers named SYSTEMS, or a run file",
        )
    for name in ("push", "status", "pull"):
        step[name].add_argument("--project", type=int, metavar="ID", help="an existing project")
    step["pool"].add_argument("--depth", type=int, default=10, help="results for each query (10)")
    step["pool"].add_argument("--budget", type=int, help="the most pairs to pool")
    step["pool"].add_argument(
        "--sheet", type=Path, metavar="CSV", help="also add the pairs to a spreadsheet to grade"
    )
    step["push"].add_argument("--scale", choices=SCALES, help="graded (0-3) at first")
    step["push"].add_argument("--overlap", type=int, help="annotators for each pair; 2 at first")
    step["pull"].add_argument(
        "--from",
        dest="files",
        nargs="+",
        metavar="FILE",
        help="read sheets or exports, not the server",
    )
    step["pull"].add_argument("--annotator", metavar="NAME", help="whose answers the files hold")
    add_reading_arguments(step["pull"])
    step["check"].add_argument("-m", "--metric", default="ndcg@10")


def run(arguments: argparse.Namespace) -> int:
    steps = {"serve": _serve, "pool": _pool, "push": _push, "status": _status, "pull": _pull}
    return steps.get(arguments.step, _check)(arguments) or 0


def _serve(arguments: argparse.Namespace) -> int | None:
    # As Ctrl+C does, this unwinds the block below, which stops the server.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    print("Starting Label Studio. The first time, this takes a minute or two.", flush=True)
    with serve(arguments.port) as server:
        print(
            f"Label Studio is at {server.url}, for this machine only.\n"
            f"Annotators sign up at {invitation(server)}\n"
            f"The administrator's login is in {login_file()}\n"
            "Stop it with Ctrl+C. The labels are kept.",
            flush=True,
        )
        server.wait()
    raise HeldoutError(f"Label Studio stopped. Its log is in {login_file().parent}.")


def _pool(arguments: argparse.Namespace) -> None:
    folder = arguments.folder
    task, systems = unlabelled(folder), _systems(arguments.systems)
    judged = read_judgments(folder).votes if (folder / JUDGMENTS).exists() else None
    pairs = pool(systems, task, arguments.depth, arguments.budget, judged)
    content = {"format": "heldout-pool", "version": 1, "pairs": pairs[PAIR].to_numpy().tolist()}
    write_text(folder / _POOL, json.dumps(content) + "\n")
    print(
        *task.notices,
        f"Pooled {plural(len(pairs), 'unjudged pair')} for "
        f"{plural(pairs['query_id'].nunique(), 'query')} from {plural(len(systems), 'system')}.",
        sep="\n",
    )
    if arguments.sheet:
        added = add_to_sheet(arguments.sheet, blinded(pairs), *texts_of(task))
        print(f"Added {plural(added, 'row')} to {arguments.sheet}.")


def _push(arguments: argparse.Namespace) -> None:
    folder = arguments.folder
    task = unlabelled(folder)
    if not (folder / _POOL).exists():
        raise InputError(f"{folder} has no pool. Make one with `heldout label pool`.")
    pairs = pd.DataFrame(read_versioned(folder / _POOL, "pool", 1).get("pairs"), columns=PAIR)
    project = Project(folder, id=arguments.project)
    sent = project.push(task, pairs, arguments.scale, arguments.overlap)
    print(f"Sent {plural(sent, 'new task')}; {len(pairs) - sent:,} were there: {project.url}")


def _status(arguments: argparse.Namespace) -> None:
    print(Project(arguments.folder, id=arguments.project).status())


def _pull(arguments: argparse.Namespace) -> None:
    folder, options = arguments.folder, reading_options(arguments)
    path = folder / JUDGMENTS
    task = unlabelled(folder) if is_labelling_folder(folder) else None
    before = read_judgments(path) if path.exists() else Judgments(vote_table([]))
    names = {}
    if arguments.files:
        if not (arguments.scale or arguments.config):
            options["scale"] = before.declared
        new = read_judgments(arguments.files, task=task, annotator=arguments.annotator, **options)
        new.graded()
        added = add_to_store(path, new)
        names = {
            who: f"{name} ({who})" for name in new.annotators if (who := pseudonym(name)) != name
        }
    elif arguments.annotator:
        raise InputError("--annotator goes with --from. The server knows who gave each answer.")
    else:
        added = Project(folder, id=arguments.project).pull(task=task, **options)
    stored = read_judgments(path)
    print(f"Added {plural(added, 'answer')}. {path} has {plural(len(stored.votes), 'judgment')}.")
    votes = stored.votes.merge(before.votes, "left", on=VOTE, suffixes=("", "_before"))
    for who, changed in votes[votes["grade"] != votes["grade_before"]].groupby("annotator"):
        name = f"user {who}" if who.isdecimal() else names.get(who, who)
        replaced = changed["grade_before"].count()
        print(f"  {name}: {len(changed) - replaced:,} new, {replaced:,} replaced")
    if stored.left_out:
        print(f"Not counted: {stored.left_out_in_words()}.")
    for notice in (*stored.notices, *stored.strays):
        print(notice)


def _check(arguments: argparse.Namespace) -> int:
    # This is a diagnosis, which is most wanted when the labels are in doubt.
    task = label_studio(arguments.folder, min_agreement=None, single_annotator=True)
    judgments = read_judgments(arguments.folder)
    check = check_labels(_systems(arguments.systems), task, judgments, arguments.metric)
    print(task, check, sep="\n")
    return int(not check.ok)


def _systems(paths: list[Path]) -> list[Ranker]:
    systems: list[Ranker] = []
    for path in paths:
        if path.suffix != ".py":
            systems.append(adapters.RunFile(path))
            continue
        # As under pytest, the file may import its neighbours.
        sys.path.insert(0, str(path.absolute().parent))
        found = runpy.run_path(str(path)).get("SYSTEMS")
        if not isinstance(found, list | tuple) or not all(isinstance(r, Ranker) for r in found):
            raise InputError(f"{path} must define a list of rankers, as in SYSTEMS = [BM25()].")
        systems += found
    return systems
