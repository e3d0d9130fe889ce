"""`heldout agree`: how far annotators agree, and where they do not."""

import argparse
import json
import re
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import pandas as pd

from heldout.cli.table_options import add_table_options, table_file
from heldout.errors import plural
from heldout.qrels.labels import Judgments, read_judgments, unlabelled
from heldout.qrels.labels.agreement import STATISTICS, overall
from heldout.qrels.labels.building import MIN_AGREEMENT
from heldout.qrels.labels.merging import PAIR, among, disagreements, is_model
from heldout.qrels.labels.reading import labelling_folder
from heldout.qrels.labels.rulings import ADJUDICATED, read_rulings
from heldout.qrels.labels.scales import whole
from heldout.qrels.labels.sheets import add_folder_to_sheet, add_to_sheet
from heldout.task import Task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="Label Studio exports, a qrels file for each annotator, or a labelling folder",
    )
    add_reading_arguments(parser)
    parser.add_argument("--statistic", choices=STATISTICS, default="quadratic")
    parser.add_argument(
        "--min-agreement",
        type=float,
        metavar="X",
        help=f"exit with 1 if the statistic is under X (label_studio() asks for {MIN_AGREEMENT})",
    )
    parser.add_argument("--worst", type=int, default=10, metavar="N", help="disagreements to list")
    parser.add_argument(
        "--sheet", type=Path, metavar="CSV", help="add open disagreements to a sheet to adjudicate"
    )
    parser.add_argument("--project", type=int, metavar="ID", help="the project of a flat export")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="XML", help="the labelling config, for the scale")
    parser.add_argument("--scale", type=grade_scale, help="the grades, as 0-3 or 0,1,3")
    parser.add_argument(
        "--grade",
        type=_worth,
        action="append",
        default=[],
        metavar="WORD=N",
        help="what an answer is worth; may be repeated",
    )
    parser.add_argument("--control", metavar="NAME", help="the control or column with the grades")
    add_table_options(parser)


def reading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    options = {name: getattr(arguments, name) for name in ("config", "scale", "control")}
    return {**options, "grades": dict(arguments.grade)}


def run(arguments: argparse.Namespace) -> int:
    folder, options = labelling_folder(arguments.files), reading_options(arguments)
    task = unlabelled(folder) if folder else None
    files = [table_file(file, arguments) for file in arguments.files]
    judgments = read_judgments(files, task=task, **options)
    numbered = {name: f"user {name}" for name in judgments.annotators if name.isdecimal()}
    names = judgments.addresses if arguments.json else numbered | judgments.addresses
    figures = judgments.agreement(names)
    value = overall(figures, arguments.statistic)
    threshold = MIN_AGREEMENT if arguments.min_agreement is None else arguments.min_agreement
    passed = value is not None and round(value, 12) >= threshold
    check = {"statistic": STATISTICS[arguments.statistic], "value": value, "threshold": threshold}
    disputed = disagreements(judgments.votes)
    n_disputed = len(disputed.drop_duplicates(PAIR))
    for sheet in {folder and folder / ADJUDICATED, arguments.sheet}:
        if sheet and sheet.exists():
            settled = read_rulings(sheet, judgments, task, options["grades"]).votes
            disputed = disputed[~among(disputed, settled)]
    worst = list(islice(_disputes(disputed, names, arguments.project), max(arguments.worst, 0)))
    if arguments.sheet:
        _add_to_sheet(arguments.sheet, judgments, disputed, task, folder)
    figures |= {
        "check": {**check, "passed": passed},
        "disputed": len(disputed.drop_duplicates(PAIR)),
        "settled": n_disputed - len(disputed.drop_duplicates(PAIR)),
        "disagreements": worst,
        "notices": [*judgments.notices, *judgments.strays(named=True)],
    }
    print(json.dumps(figures) if arguments.json else "\n".join(_in_words(figures, judgments)))
    return int(arguments.min_agreement is not None and not passed)


def grade_scale(text: str) -> list[float]:
    if span := re.fullmatch(r"\s*(-?\d{1,3})\s*(?:-|\.\.|:)\s*(-?\d{1,3})\s*", text):
        low, high = sorted(map(int, span.groups()))
        return list(range(low, high + 1))
    try:
        return [float(grade) for grade in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"write it as 0-3 or 0,1,3, not {text!r}") from None


def _worth(text: str) -> tuple[str, str]:
    word, _, grade = text.rpartition("=")
    if not word:
        raise argparse.ArgumentTypeError(f"write it as 'Partly relevant=1', not {text!r}")
    return word, grade


def _disputes(
    disputed: pd.DataFrame, names: dict[str, str], project: int | None
) -> Iterator[dict[str, Any]]:
    """With no link, since whoever opens a task can overwrite the answers in it."""
    for (query, item), rows in groupby(disputed.itertuples(), lambda v: (v.query_id, v.item_id)):
        votes = list(rows)
        task = next((vote for vote in votes if pd.notna(vote.task)), None)
        home = task and (task.project if pd.notna(task.project) else project)
        yield {
            "query_id": query,
            "item_id": item,
            "votes": {names.get(v.annotator, v.annotator): whole(v.grade) for v in votes},
            "task": task and task.task,
            "project": home and str(home),
        }


def _add_to_sheet(
    sheet: Path,
    judgments: Judgments,
    disputed: pd.DataFrame,
    task: Task | None,
    folder: Path | None,
) -> None:
    """The sheet names nobody, so that it can be committed."""
    rows = [
        (
            *(each[name] for name in PAIR),
            " vs ".join(map(str, sorted(each["votes"].values()))),
            each["task"],
        )
        for each in _disputes(disputed, {}, None)
    ]
    pairs = pd.DataFrame(rows, columns=[*PAIR, "votes", "task"])
    if task and folder:
        add_folder_to_sheet(sheet, pairs, task, folder)
    else:
        queries = {key: shown.get("text") for key, shown in judgments.queries.items()}
        items = {key: shown.get("text") for key, shown in judgments.items.items()}
        add_to_sheet(sheet, pairs, queries, items)


def _in_words(figures: dict[str, Any], judgments: Judgments) -> Iterator[str]:
    votes, models = judgments.votes, list(filter(is_model, judgments.annotators))
    yield (
        f"{plural(len(votes), 'judgment')} of {plural(len(votes.drop_duplicates(PAIR)), 'pair')} "
        f"by {', '.join([*figures['annotators'], *models])}{' (model-labelled)' if models else ''}"
        f", on the scale {', '.join(map(str, figures['scale']))}."
    )
    if judgments.not_counted:
        yield f"Not counted: {judgments.left_out_in_words()}."
    yield from figures["notices"]
    kappas = {
        "raw": "raw agreement",
        "kappa": "plain",
        "linear": "linear",
        "quadratic": "quadratic",
    }
    for pair in figures["cohen"]:
        yield from _block(f"Cohen's kappa, {pair['a']} and {pair['b']}", pair, kappas)
    alphas = {"raw": "raw agreement"} | {name: name for name in ("nominal", "ordinal", "interval")}
    if figures["annotators"]:
        yield from _block("Fleiss' kappa", figures["fleiss"], {"kappa": "plain"})
        yield from _block("Krippendorff's alpha", figures["alpha"], alphas)
    for pair in figures["models"]:
        yield from _block(f"Outside the check: {pair['a']} and {pair['b']}", pair, kappas)
    if figures["settled"]:
        yield f"\nSettled: {plural(figures['settled'], 'disagreement')}."
    if worst := figures["disagreements"]:
        yield f"\nThe worst of {plural(figures['disputed'], 'open disagreement')}"
    for each in worst:
        given = ", ".join(f"{name} gave {grade}" for name, grade in each["votes"].items())
        place = ", ".join(f"{name} {each[name]}" for name in ("project", "task") if each[name])
        yield f"  query {each['query_id']!r}, item {each['item_id']!r}: {given}  {place}".rstrip()
    check = figures["check"]
    value = "undefined" if check["value"] is None else f"{check['value']:.3f}"
    verdict = "reaches" if check["passed"] else "does not reach"
    words, threshold = check["statistic"], check["threshold"]
    yield f"\nAmong people, the {words} is {value}, which {verdict} {threshold:g}."


def _block(title: str, figures: dict[str, Any], labels: dict[str, str]) -> Iterator[str]:
    yield f"\n{title}, on {plural(figures['n'], 'pair')}"
    for name, label in labels.items():
        if figures[name] is not None:
            interval = figures["intervals"][name]
            spread = "  (95%: {:.2f} to {:.2f})".format(*interval) if interval else ""
            yield f"  {label:14}{figures[name]:6.3f}{spread}"
    if "undefined" in figures:
        yield f"  undefined: {figures['undefined']}"
