"""`label_studio`: from judgments to a task, if the annotators agree well enough."""

import base64
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.files import PathLike
from heldout.qrels.labels.agreement import STATISTICS, overall
from heldout.qrels.labels.documents import is_labelling_folder, unlabelled
from heldout.qrels.labels.judgments import Judgments, is_model
from heldout.qrels.labels.merging import PAIR, RULES, among, merge_votes
from heldout.qrels.labels.reading import Sources, read_grades, read_judgments
from heldout.qrels.labels.scales import Scale
from heldout.qrels.labels.store import JUDGMENTS
from heldout.tables import Source
from heldout.task import Task

MIN_AGREEMENT = 0.4
ADJUDICATED = "adjudicated.csv"
_FEW_ITEMS = 30
_LOCAL_FILE = "/data/local-files/?d="


class AgreementError(InputError):
    """The labels are not shown to be reliable enough to build a task from."""


def label_studio(
    export: Sources,
    task: Task | None = None,
    *,
    name: str | None = None,
    config: PathLike | None = None,
    scale: Iterable[float] | None = None,
    grades: Mapping[str, float] | None = None,
    control: str | None = None,
    statistic: str = "quadratic",
    min_agreement: float | None = MIN_AGREEMENT,
    single_annotator: bool = False,
    merge: str = "median",
    adjudicated: Source | None = None,
    min_grade: float | None = None,
) -> Task:
    """A task whose qrels are the merged votes in an export, several files or a labelling folder.

    Args:
        task: The documents and queries, as from `unlabelled`. By default those of the labelling
            folder, or else the ones inside the export.
        config, scale, grades, control: How to read answers; see `read_judgments`.
        statistic: "quadratic", "linear" or "kappa" (Cohen's, averaged over pairs of annotators),
            "fleiss", or "nominal", "ordinal" or "interval" (Krippendorff's alpha).
        min_agreement: The least value of it that is accepted. None accepts any.
        single_annotator: Accept labels that no second person has checked.
        merge: "median" (the lower one), "mean", "min" or "max" of each pair's votes.
        adjudicated: A table of `query_id`, `item_id` and `grade` that overrules the votes.
            By default the labelling folder's `adjudicated.csv`.
        min_grade: The lowest relevant grade. By default every positive grade is relevant.
    """
    path = Path(export).expanduser() if isinstance(export, str | os.PathLike) else None
    folder = path and labelling_folder(path)
    if task is None and folder:
        task = unlabelled(folder)
    judgments = read_judgments(
        export, config=config, scale=scale, grades=grades, control=control, task=task
    )
    figures = judgments.agreement(judgments.pseudonyms)
    check = _checked(figures, statistic, min_agreement, single_annotator, judgments.strays)

    if task is None:
        task = _from_export(judgments, path)
    if adjudicated is None and folder and (folder / ADJUDICATED).exists():
        adjudicated = folder / ADJUDICATED
    rulings = _rulings(adjudicated, judgments, grades, task)
    merged = merge_votes(judgments.votes, merge)
    qrels = pd.concat([merged[~among(merged, rulings)], rulings], ignore_index=True)

    earlier = task.qrels[~among(task.qrels, qrels)]
    models = [name for name in judgments.annotators if is_model(name)]
    all_models = len(models) == len(judgments.annotators)
    summary = {
        **figures,
        "check": check,
        "merge": RULES[merge],
        "adjudicated": len(rulings),
        "model_labelled": bool(models),
    }
    label = "model-labelled" if all_models else "partly model-labelled"
    return task.replace(
        qrels=pd.concat([earlier, qrels]) if len(earlier) else qrels,
        name=name or (f"{task.name} ({label})" if models else task.name),
        min_grade=task.min_grade if min_grade is None else min_grade,
        protocol={**task.protocol, "labels": RULES[merge]},
        details={**task.details, "agreement": summary},
        notices=(
            *([f"The judgments are {label}."] if models else []),
            *task.notices,
            *judgments.notices,
            *judgments.strays,
            *_overlap_notices(figures),
        ),
    )


def labelling_folder(path: Path) -> Path | None:
    """The labelling folder that `path` is, or whose pulled judgments it is."""
    folder = path.parent if path.name == JUDGMENTS else path
    return folder if is_labelling_folder(folder) else None


def _rulings(
    source: Source | None, judgments: Judgments, grades: Mapping[str, float] | None, task: Task
) -> pd.DataFrame:
    """The adjudicated grades: the filled rows of a table of `query_id`, `item_id` and `grade`."""
    if source is None:
        return judgments.votes[[*PAIR, "grade"]][:0]
    scale = Scale.of(scale=judgments.scale, grades=grades)
    rulings = read_grades(source, scale, "adjudicator", task).votes[[*PAIR, "grade"]]
    for query, item, _ in rulings[~among(rulings, judgments.votes)].head(1).to_numpy():
        raise InputError(f"Query {query!r}, item {item!r} is adjudicated, but nobody judged it.")
    return rulings


def _checked(
    figures: dict[str, Any],
    statistic: str,
    threshold: float | None,
    single_annotator: bool,
    strays: list[str],
) -> dict[str, Any]:
    value, words = overall(figures, statistic), STATISTICS[statistic]
    if not figures["alpha"]["n"]:
        if not single_annotator:
            raise AgreementError(
                f"No pair has more than one annotator, so the {words} cannot be measured. Have a "
                "second annotator label the same pairs, or pass single_annotator=True."
            )
        threshold = None
    elif threshold is not None and value is None:
        family = figures["fleiss"] if statistic == "fleiss" else figures["alpha"]
        reason = family.get("undefined", "each pair of annotators used one grade only")
        raise AgreementError(
            f"The {words} is undefined ({reason}), so it cannot reach {threshold:g}. Label more "
            "pairs, or pass another statistic or min_agreement=None."
        )
    elif threshold is not None and value is not None and not value >= threshold - 1e-12:
        advice = (
            "See the disagreements with `heldout agree`, sharpen the instructions and label "
            "again, or pass a lower min_agreement."
        )
        raise AgreementError(
            f"The annotators agree too little: their {words} is {value:.3f}, under the threshold "
            f"of {threshold:g}. {strays[0] if strays else advice}"
        )
    return {"statistic": words, "value": value, "threshold": threshold}


def _overlap_notices(figures: dict[str, Any]) -> list[str]:
    checked, items = figures["alpha"]["n"], figures["items"]
    if not checked:
        return ["Each pair has a single label, so agreement is not measured."]
    if checked < max(_FEW_ITEMS, items / 2):
        return [f"Agreement rests on only {plural(checked, 'pair')}, of {items:,} judged."]
    return [
        f"{each['a']} and {each['b']} agree on all {each['n']:,} pairs. Is one a copy of the other?"
        for each in figures["cohen"]
        if each["n"] >= _FEW_ITEMS and each["raw"] == 1
    ]


def _from_export(judgments: Judgments, path: Path | None) -> Task:
    """The task that the export itself describes."""
    beside = path.absolute().parent if path else None
    notices = [
        "The corpus is only the documents that were sent for labelling, so scores are higher "
        "than on the whole collection."
    ]
    tables = []
    for kind, shown in (("item", judgments.items), ("query", judgments.queries)):
        ids = sorted({*shown, *judgments.votes[f"{kind}_id"]})
        table = pd.DataFrame([shown.get(key, {}) for key in ids], index=ids)
        if "image" in table:
            images = table["image"].map(lambda address: _image(address, beside), "ignore")
            if missing := table["image"].count() - images.count():
                notices.append(
                    f"The export names {plural(missing, 'image')} that it does not hold. "
                    "Pass task=unlabelled(images, queries) to rank by them."
                )
            table = table.assign(image=images).dropna(axis=1, how="all")
        tables.append(table)
    return Task(tables[0], tables[1], name=path.stem if path else "labels", notices=notices)


def _image(address: str, beside: Path | None) -> bytes | str | None:
    """An embedded image, or a local file that lies under the export's folder. None is fetched."""
    if address.startswith("data:"):
        try:
            return base64.b64decode(address.partition(",")[2])
        except ValueError:
            return None
    if beside is None:
        return None
    file = os.path.realpath(beside / unquote(address.rpartition(_LOCAL_FILE)[2]).replace("\0", ""))
    return file if Path(file).is_relative_to(beside.resolve()) and os.path.isfile(file) else None  # noqa: PTH113
