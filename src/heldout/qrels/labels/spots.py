"""`spot-check.json`: a folder's latest spot check, and its figures for the report."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.helpers.files import read_versioned, write_text
from heldout.helpers.text import TEXT
from heldout.metrics import Metric, Positions
from heldout.qrels.labels.estimates import SpotCheck
from heldout.qrels.labels.merging import PAIR
from heldout.task import Task

SPOT_CHECK = "spot-check.json"
#: With fewer of the pairs graded, the intervals are too wide to be of use.
_ENOUGH = 0.9


def write_spot_check(folder: Path, check: SpotCheck, task: Task) -> None:
    pool = check.pool.astype(object).where(check.pool.notna(), None)
    content = {
        "format": "heldout-spot-check",
        "version": 1,
        "metric": check.metric,
        "texts": _texts(task),
        "pool": pool.to_dict("list"),
        "places": {name: place.tolist() for name, place in check.places.items()},
    }
    write_text(folder / SPOT_CHECK, json.dumps(content, ensure_ascii=False) + "\n")


def with_spot_check(task: Task, folder: Path, people: pd.DataFrame) -> Task:
    """The task with the corrected figures in its details, or a notice of why there are none."""
    if not (path := folder / SPOT_CHECK).exists():
        return task
    content = read_versioned(path, "spot-check", 1)
    try:
        numbers = dict.fromkeys(("model", "known", "chance"), float)
        pool = pd.DataFrame(content["pool"]).astype({**numbers, "drawn": bool})
        places = {name: np.array(place, int) for name, place in content["places"].items()}
        check = SpotCheck(content["metric"], pool, places, len(task.queries), task.min_grade)
        outdated, drawn = content["texts"] != _texts(task), len(check.pairs)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged. Draw again with `heldout label spot`.") from error
    graded = int(np.isfinite(check.people(people))[pool["drawn"]].sum())
    if outdated:
        notice = (
            "The texts have changed since the spot check. Draw again with `heldout label spot`."
        )
    elif graded < _ENOUGH * drawn:
        notice = f"The spot check is waiting: people have graded {graded:,} of its {drawn:,} pairs."
    else:
        figures = {"metric": check.metric, "drawn": drawn, "graded": graded, "pool": len(pool)}
        figures["earlier"] = int(pool["known"].count())
        systems = check.estimate(people, partial=True).sort_values("value", ascending=False)
        figures["systems"] = [
            {**row, "as_drawn": _as_drawn(check, row["system"], task)} for row in _rows(systems)
        ]
        figures["differences"] = _rows(check.differences(people, partial=True))
        return task.replace(details={**task.details, "spot_check": figures})
    return task.replace(notices=(*task.notices, notice))


def in_words(task: Task) -> list[str]:
    """The corrected figures for the terminal, or the reason for having none."""
    if not (figures := task.details.get("spot_check")):
        return [notice for notice in task.notices if "spot check" in notice]
    systems = pd.DataFrame(figures["systems"]).set_index("system").drop(columns="as_drawn")
    gaps = pd.DataFrame(figures["differences"], columns=["first", "second", *systems])
    tables = (systems, gaps.set_index(gaps["first"] + " - " + gaps["second"])[list(systems)])
    table = pd.concat([each for each in tables if len(each)]).rename_axis(None)
    return [
        f"\n{figures['metric']} as people would have graded it, with 95% intervals, from "
        f"their grades of {figures['graded'] + figures['earlier']:,} of {figures['pool']:,} pairs",
        table.rename(columns={"value": "people"}).to_string(float_format="%.3f"),
    ]


def _as_drawn(check: SpotCheck, system: str, task: Task) -> dict[str, float]:
    """Figures that the system has on this task if it still ranks as it did at the draw."""
    above, tied = check.places[system]
    places = task.qrels.astype(dict.fromkeys(PAIR, TEXT)).merge(
        check.pool[PAIR].assign(above=above, tied=tied), "left", on=PAIR
    )
    grade = places["grade"].to_numpy()
    relevant = grade > 0 if task.min_grade is None else grade >= task.min_grade
    query = task.queries.ids.get_indexer(places["query_id"])
    place = places[["above", "tied"]].fillna(0).to_numpy(int).T
    positions = Positions(len(task.queries), query, grade, relevant, *place)
    counts, own = positions.n_relevant > 0, Metric.parse(check.metric)
    metrics = [own, *(Metric.parse(f"{name}@{own.k}") for name in ("ndcg", "recall", "mrr"))]
    return {str(each): each.mean(each(positions)[counts]) for each in metrics if counts.any()}


def _rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return list(table.reset_index().to_dict("records"))


def _texts(task: Task) -> str:
    return task.replace(qrels=None, min_grade=None).fingerprint
