"""The pairs that count for a system, where scores tie across the cutoff too."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.evaluation import top_results
from heldout.evaluation.exporting import with_whole_ties
from heldout.helpers.text import TEXT
from heldout.qrels.labels.merging import PAIR, among
from heldout.ranking import Ranker
from heldout.task import Task


def named(systems: Sequence[Ranker]) -> dict[str, Ranker]:
    by_name = {str(system): system for system in systems}
    if not by_name or len(by_name) < len(systems):
        raise InputError("This needs one system or more, with distinct names. Give each a name=.")
    return by_name


def placed(
    system: Ranker, task: Task, depth: int, relevant: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Fit the system, and give `query_id`, `item_id`, `above` and `tied` for its top `depth`.

    A tie across the cutoff is there whole, since each of its items counts a little. Given the
    pairs known to be `relevant`, its listed items stand for it until one of them proves relevant:
    they are a random sample of it, and such a tie is often all that matched nothing.
    """
    if depth < 1:
        raise InputError(f"The depth must be 1 or more, not {depth}.")
    top = top_results(system, task, depth + 1).astype(dict.fromkeys(PAIR, TEXT))
    listed, below = top[top["rank"] <= depth], top[top["rank"] > depth]
    cut = listed.merge(below[["query_id", "score"]])
    cut = cut if relevant is None else cut[among(cut, relevant)]
    lists = listed[~listed["query_id"].isin(cut["query_id"])]
    if len(rows := np.unique(task.queries.ids.get_indexer(cut["query_id"]))):
        queries = task.queries[rows]
        whole = with_whole_ties(system, task.corpus, queries, depth)
        ids = {"query_id": queries.ids[whole.query], "item_id": task.corpus.ids[whole.item]}
        lists = pd.concat([lists, pd.DataFrame({**ids, "rank": whole.rank, "score": whole.score})])
    lists = lists.reset_index(drop=True)
    ranks = lists.groupby(["query_id", "score"], dropna=False)["rank"]
    return lists[PAIR].assign(above=ranks.transform("min") - 1, tied=ranks.transform("size"))
