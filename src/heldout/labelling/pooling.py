"""Choosing which (query, item) pairs to have judged."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.helpers.text import TEXT
from heldout.labelling.placing import placed
from heldout.qrels.labels.estimates import worth
from heldout.qrels.labels.merging import PAIR, among
from heldout.ranking import Ranker
from heldout.task import Task
from heldout.task.fingerprint import hash_texts


def pool(
    systems: Sequence[Ranker],
    task: Task,
    depth: int = 10,
    budget: int | None = None,
    judged: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """The unjudged pairs in any system's top `depth`, as `query_id`, `item_id` and `priority`.

    A pair's weight in a system is its NDCG discount, 1 / log2(rank + 1), or 0 below the depth.
    Its priority is the mean difference of that weight between two systems: how far its grade can
    move a comparison. Of equal priorities the higher-ranked pair comes first. `budget` keeps that
    many pairs. The pairs in the task's qrels and in `judged` are left out. Where scores tie across
    the depth, the rest of the tie is pooled once one of its listed items has proved relevant.
    """
    if not systems:
        raise InputError("A pool needs at least one system.")
    if budget is not None and budget < 1:
        raise InputError(f"The budget is a number of pairs, 1 or more, not {budget}.")
    graded = task.qrels if judged is None else pd.concat([task.qrels, judged])
    tops = pd.concat(
        unjudged(system, task, depth, graded).assign(system=number)
        for number, system in enumerate(systems)
    )
    pair = tops.groupby(PAIR, sort=False).ngroup().to_numpy(int)
    pairs = tops[PAIR].drop_duplicates().astype(TEXT)
    weights = np.zeros((len(pairs), len(systems)))
    weights[pair, tops["system"]] = worth(f"dcg@{depth}", *tops[["above", "tied"]].to_numpy(int).T)
    # In sorted order, the j-th of n weights is the larger in j pairs and the smaller in n - 1 - j.
    n = len(systems)
    weights.sort(axis=1)
    priority = (weights @ (2 * np.arange(n) - n + 1) / max(n * (n - 1) / 2, 1)).round(12)
    table = pairs.assign(priority=priority)
    order = np.lexsort((_shuffle(table), -weights.sum(axis=1), -priority))
    return table.iloc[order[:budget]].reset_index(drop=True)


def unjudged(system: Ranker, task: Task, depth: int, graded: pd.DataFrame) -> pd.DataFrame:
    """The system's `placed` pairs that lack a grade: what a pool adds, and a check asks for."""
    places = placed(system, task, depth, relevant=graded[~(graded["grade"] <= 0)])
    return places[~among(places, graded)]


def blinded(pairs: pd.DataFrame) -> pd.DataFrame:
    """The pairs query by query, in an order that tells nothing of any system or rank."""
    pairs = pairs[PAIR].astype(TEXT).drop_duplicates()
    return pairs.iloc[np.lexsort((_shuffle(pairs), hash_texts(pairs["query_id"])))]


def _shuffle(pairs: pd.DataFrame) -> np.typing.NDArray[np.uint64]:
    return hash_texts(pairs["query_id"] + "\x1f" + pairs["item_id"], seed=2)
