"""`heldout label`: each step of the labelling loop, on a folder of documents and queries."""

import argparse
from collections.abc import Callable
from pathlib import Path

from heldout.cli.agree import add_reading_arguments, grade_scale
from heldout.cli.label import models, people, systems
from heldout.labelling.forms import SCALES
from heldout.labelling.server import DEFAULT_PORT

_STEPS: dict[str, tuple[Callable[[argparse.Namespace], int | None], str]] = {
    "queries": (models.queries, "have a model write queries for the documents"),
    "pool": (systems.pool, "choose the pairs to judge from the systems' top results"),
    "judge": (models.judge, "have a model grade the pool"),
    "spot": (systems.spot, "draw the pairs on which people check a model's grades"),
    "serve": (people.serve, "run a private Label Studio on this machine"),
    "push": (people.push, "send the pool to Label Studio"),
    "status": (people.status, "show each annotator's progress"),
    "pull": (people.pull, "add the new answers to the folder's judgments.json"),
    "check": (systems.check, "test whether the labels can carry a comparison of the systems"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(dest="step", metavar="STEP", required=True)
    step = {
        name: steps.add_parser(name, help=summary, description=summary[0].upper() + summary[1:])
        for name, (_, summary) in _STEPS.items()
    }
    add = {name: each.add_argument for name, each in step.items()}
    add["serve"]("--port", type=int, default=DEFAULT_PORT)
    for name in add.keys() - {"serve"}:
        add[name]("folder", type=Path, help="holds `documents` and `queries`")
    for name in ("pool", "spot", "check"):
        named = "a Python file with a list of rankers named SYSTEMS, or a run file"
        add[name]("systems", type=Path, nargs="+", metavar="SYSTEMS", help=named)
    for name in ("push", "status", "pull"):
        add[name]("--project", type=int, metavar="ID", help="an existing project")
    for name in ("pool", "spot"):
        add[name]("--sheet", type=Path, metavar="CSV", help="also add the pairs to a spreadsheet")
    add["pool"]("--depth", type=int, default=10, help="results for each query (10)")
    add["pool"]("--budget", type=int, help="the most pairs to pool")
    add["pool"]("--regrade", action="store_true", help="also pool what only a model has graded")
    for name in ("queries", "judge"):
        models.add_model_arguments(step[name])
    add["queries"]("--count", type=int, default=40, help="documents to write a query for (40)")
    add["judge"]("--scale", type=grade_scale, help="the grades, if the folder has none yet (0-3)")
    add["judge"]("--graded", action="store_true", help="also grade what others have graded")
    add["spot"]("--budget", type=int, default=300, help="the most pairs to draw (300)")
    add["spot"]("-m", "--metric", default="dcg@10", help="dcg@K or precision@K")
    add["spot"]("--seed", type=int, default=0)
    add["push"]("--scale", choices=SCALES, help="graded (0-3) at first")
    add["push"]("--overlap", type=int, help="annotators for each pair; 2 at first")
    add["push"]("--annotators", nargs="+", default=(), metavar="NAME", help="each gets a project")
    files = "read sheets or exports, not the server"
    add["pull"]("--from", dest="files", nargs="+", metavar="FILE", help=files)
    add["pull"]("--annotator", metavar="NAME", help="whose answers the files hold")
    add_reading_arguments(step["pull"])
    add["check"]("-m", "--metric", default="ndcg@10")


def run(arguments: argparse.Namespace) -> int:
    return _STEPS[arguments.step][0](arguments) or 0
