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
from heldout.qrels.labels.documents import titles_in, unlabelled
from heldout.qrels.labels.judgments import Judgments
from heldout.qrels.labels.merging import PAIR, RULES, among, by_models, is_model, merge_votes
from heldout.qrels.labels.reading import Sources, labelling_folder, read_judgments
from heldout.qrels.labels.rulings import ADJUDICATED, read_rulings
from heldout.qrels.labels.spots import with_spot_check
from heldout.tables import Source
from heldout.task import Task

MIN_AGREEMENT = 0.4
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
            "fleiss", or "nominal", "ordinal" or "interval" (Krippendorff's alpha). It is
            measured among people alone.
        min_agreement: The least value of it that is accepted. None accepts any.
        single_annotator: Accept labels that no second person has checked.
        merge: "median" (the lower one), "mean", "min" or "max" of each pair's votes. Models'
            votes count only where no person has one.
        adjudicated: A table of `query_id`, `item_id` and `grade` that overrules the votes.
            By default the labelling folder's `adjudicated.csv`.
        min_grade: The lowest relevant grade. By default every positive grade is relevant.
    """
    path = Path(export).expanduser() if isinstance(export, str | os.PathLike) else None
    folder = labelling_folder(export)
    if task is None and folder:
        task = unlabelled(folder)
        if titles := titles_in(folder):
            task.corpus.titles = task.corpus.column("text").map(titles)
    judgments = read_judgments(
        export, config=config, scale=scale, grades=grades, control=control, task=task
    )
    figures = judgments.agreement(judgments.pseudonyms)
    check = _checked(figures, statistic, min_agreement, single_annotator, judgments.strays())

    if task is None:
        task = _from_export(judgments, path)
    if adjudicated is None and folder and (folder / ADJUDICATED).exists():
        adjudicated = folder / ADJUDICATED
    ruled = read_rulings(adjudicated, judgments, task, grades)
    rulings = ruled.votes[[*PAIR, "grade"]]
    merged = merge_votes(judgments.votes, merge)
    qrels = pd.concat([merged[~among(merged, rulings)], rulings], ignore_index=True)
    checked = qrels[
        among(qrels, judgments.votes[~by_models(judgments.votes)]) | among(qrels, rulings)
    ]

    earlier = task.qrels[~among(task.qrels, qrels)]
    models = [name for name in judgments.annotators if is_model(name)]
    all_models = len(models) == len(judgments.annotators)
    summary = {
        **figures,
        "check": check,
        "merge": RULES[merge],
        "adjudicated": len(rulings),
        "model_labelled": bool(models),
        "model_names": models,
        # A user's own prompt is their text, so only its hash goes on.
        "prompts": {who: [*m["prompts"]] for who, m in judgments.models.items() if m["prompts"]},
    }
    by_model = f"{len(qrels) - len(checked):,} of the {len(qrels):,} grades are a model's"
    label = "model-labelled" if all_models else "partly model-labelled"
    task = task.replace(
        qrels=pd.concat([earlier, qrels]) if len(earlier) else qrels,
        name=name or (f"{task.name} ({label})" if models else task.name),
        min_grade=task.min_grade if min_grade is None else min_grade,
        protocol={**task.protocol, "labels": RULES[merge]},
        details={**task.details, "agreement": summary},
        notices=(
            *([f"The judgments are {label}: {by_model}."] if models else []),
            *task.notices,
            *judgments.notices,
            *judgments.strays(),
            *_outdated_notices(judgments, ruled, folder),
            *_overlap_notices(figures),
        ),
    )
    return with_spot_check(task, folder, checked) if folder else task


def _outdated_notices(judgments: Judgments, rulings: Judgments, folder: Path | None) -> list[str]:
    notices = []
    if aside := len(judgments.set_aside) + len(rulings.set_aside):
        notices.append(
            f"Set aside {plural(aside, 'grade')} whose query or document has since been changed "
            "or removed. `heldout label pool` offers the changed pairs again."
        )
    if folder and (unsure := int((judgments.votes["checksum"] == "").sum())):
        notices.append(
            f"The texts behind {plural(unsure, 'grade')} are not recorded, so an edit would go "
            "unnoticed. `heldout label pool` records the present ones."
        )
    return notices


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
                f"No pair has more than one annotator who is a person, so the {words} cannot be "
                "measured. Have two people label the same pairs (for a model's grades, those of "
                "`heldout label spot`), or pass single_annotator=True."
            )
        threshold = None
    elif threshold is not None and value is None:
        family = figures["fleiss"] if statistic == "fleiss" else figures["alpha"]
        reason = family.get("undefined", "too few shared pairs, or one grade only")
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
        return ["No pair has grades from two people, so their agreement is not measured."]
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
