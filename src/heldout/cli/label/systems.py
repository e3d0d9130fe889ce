"""The steps that run the systems: pool, spot and check."""

import runpy
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from heldout import adapters, labelling
from heldout.errors import InputError, plural
from heldout.labelling.pooling import blinded
from heldout.qrels.labels import Judgments, label_studio, read_judgments, unlabelled
from heldout.qrels.labels.checksums import checksums, standing
from heldout.qrels.labels.merging import PAIR, among, by_models, merge_votes
from heldout.qrels.labels.pools import write_pool
from heldout.qrels.labels.sheets import add_folder_to_sheet
from heldout.qrels.labels.spots import in_words, write_spot_check
from heldout.qrels.labels.store import record_texts, stored
from heldout.qrels.labels.written import read_written
from heldout.ranking import Ranker
from heldout.task import Task


def pool(arguments: Namespace) -> None:
    task, systems = unlabelled(arguments.folder), _systems(arguments.systems)
    judgments = _standing(arguments.folder, task)
    votes = judgments.votes[~(by_models(judgments.votes) & arguments.regrade)]
    pairs = labelling.pool(systems, task, arguments.depth, arguments.budget, merge_votes(votes))
    # If no system finds the document that a query was written from, all of them have missed it.
    written = read_written(arguments.folder)["queries"]
    sources = pd.DataFrame([(key, each["item_id"]) for key, each in written.items()], columns=PAIR)
    sources = sources[(checksums(sources, task) != "") & ~among(sources, votes)]
    pairs = pd.concat([pairs[PAIR], sources]).drop_duplicates()[: arguments.budget]
    print(
        *task.notices,
        f"Pooled {plural(len(pairs), 'unjudged pair')} for "
        f"{plural(pairs['query_id'].nunique(), 'query')} from {plural(len(systems), 'system')}.",
        sep="\n",
    )
    _offer(pairs, task, arguments)


def spot(arguments: Namespace) -> None:
    folder, systems = arguments.folder, _systems(arguments.systems)
    task = unlabelled(folder)
    votes = _standing(folder, task).votes
    if not (models := by_models(votes)).any():
        raise InputError(f"{folder} has no grades from a model. Run `heldout label judge` first.")
    drawn = labelling.spot_check(
        systems,
        task.replace(qrels=merge_votes(votes[models])),
        arguments.budget,
        arguments.metric,
        arguments.seed,
        graded=merge_votes(votes[~models]),
    )
    write_spot_check(folder, drawn, task)
    print(
        f"Drew {len(drawn.pairs):,} of the {plural(len(drawn.pool), 'pair')} that count for "
        f"{drawn.metric}, as the pool for people. They have graded {drawn.pool['known'].count():,}."
    )
    _offer(drawn.pairs, task, arguments)


def check(arguments: Namespace) -> int:
    # This is a diagnosis, which is most wanted when the labels are in doubt.
    task = label_studio(arguments.folder, min_agreement=None, single_annotator=True)
    judgments = read_judgments(arguments.folder)
    found = labelling.check_labels(_systems(arguments.systems), task, judgments, arguments.metric)
    print(task, found, *in_words(task), sep="\n")
    return int(not found.ok)


def defined_in(path: Path) -> dict[str, Any]:
    """What a Python file defines. As under pytest, it may import its neighbours."""
    sys.path.insert(0, str(path.absolute().parent))
    return runpy.run_path(str(path))


def _standing(folder: Path, task: Task) -> Judgments:
    record_texts(folder, task)
    judgments = standing(stored(folder), task)
    if aside := len(judgments.set_aside):
        print(f"Set aside {plural(aside, 'grade')} of changed or removed texts.")
    return judgments


def _offer(pairs: pd.DataFrame, task: Task, arguments: Namespace) -> None:
    write_pool(arguments.folder, pairs, task)
    if arguments.sheet:
        added = add_folder_to_sheet(arguments.sheet, blinded(pairs), task, arguments.folder)
        print(f"Added {plural(added, 'row')} to {arguments.sheet}.")


def _systems(paths: list[Path]) -> list[Ranker]:
    systems: list[Ranker] = []
    for path in paths:
        if path.suffix != ".py":
            systems.append(adapters.RunFile(path))
            continue
        found = defined_in(path).get("SYSTEMS")
        if not isinstance(found, list | tuple) or not all(isinstance(r, Ranker) for r in found):
            raise InputError(f"{path} must define a list of rankers, as in SYSTEMS = [BM25()].")
        systems += found
    return systems
