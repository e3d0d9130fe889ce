"""MTEB's retrieval tasks: their data as `Task`s, and their scores query by query."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from heldout.errors import require
from heldout.helpers.text import TEXT
from heldout.mteb.content import images_of
from heldout.mteb.models import Part
from heldout.task import Task
from heldout.task.ids import locate

#: Our measures, by the names of MTEB's per-query values. It keeps none for "mrr".
_PER_QUERY = {
    "ndcg": "ndcg_cut",
    "map": "map_cut",
    "recall": "recall",
    "precision": "P",
    "hit": "success",
}
_CUT_METRIC = re.compile(rf"({'|'.join(_PER_QUERY)}|mrr)(?:_rate)?(?:@|_at_)([1-9]\d{{0,8}})")


def is_retrieval(task: Any) -> bool:
    return isinstance(task, require("mteb.abstasks", "mteb").AbsTaskRetrieval)


def our_name(score: str) -> str:
    """`ndcg@10` for `ndcg_at_10`. Scores that heldout has no name for keep MTEB's."""
    match = _CUT_METRIC.fullmatch(score.strip().lower())
    return f"{match[1]}@{match[2]}" if match else score


def as_tasks(task: Any) -> dict[Part, Task]:
    task.convert_v1_dataset_format_to_v2(num_proc=None)
    parts = [(subset, split) for subset in task.hf_subsets for split in task.eval_splits]
    by_subset = {"default": task.dataset, **task.dataset}
    return {part: _as_task(task, by_subset[part[0]][part[1]]) for part in parts}


def record_per_query(task: Any, metrics: Sequence[str]) -> dict[Part, pd.DataFrame]:
    """Make the task compute these metrics, and fill the returned tables as MTEB scores it."""
    wanted = [(m[0], m[1], int(m[2])) for name in metrics if (m := _CUT_METRIC.fullmatch(name))]
    task.k_values = sorted({*task.k_values, *(k for _, _, k in wanted)})
    task._top_k = max([task._top_k, *(k for _, _, k in wanted)])
    tables: dict[Part, pd.DataFrame] = {}
    own_scores = task.task_specific_scores

    def task_specific_scores(scores: Any, qrels: Any, run: Any, **part: str) -> Any:
        def value(query: str, measure: str, k: int) -> float:
            if measure == "mrr":
                return _reciprocal_rank(run[query], qrels[query], k)
            return float(scores[query][f"{_PER_QUERY[measure]}_{k}"])

        columns = {name: [value(query, m, k) for query in scores] for name, m, k in wanted}
        tables[part["hf_subset"], part["hf_split"]] = pd.DataFrame(columns, index=list(scores))
        return own_scores(scores, qrels, run, **part)

    task.task_specific_scores = task_specific_scores
    return tables


def _reciprocal_rank(found: Mapping[str, float], grades: Mapping[str, int], k: int) -> float:
    relevant = [
        (found[item], item) for item, grade in grades.items() if grade > 0 and item in found
    ]
    if not relevant:
        return 0.0
    best = max(relevant)  # as in MTEB, the greater id wins a tie
    rank = sum((score, item) >= best for item, score in found.items())
    return 1 / rank if rank <= k else 0.0


def _as_task(task: Any, data: Mapping[str, Any]) -> Task:
    roles = require("mteb.types", "mteb").PromptType
    items = _table(task, data["corpus"], roles.document)
    queries = _table(task, data["queries"], roles.query)
    judged = {str(query): grades for query, grades in data["relevant_docs"].items() if grades}
    queries = queries[[query in judged for query in queries.index]]
    candidates = None
    if (listed := data.get("top_ranked")) is not None:
        candidates = _pairs((query, item) for query, found in listed.items() for item in found)
        candidates = candidates[locate(items.index, candidates["item_id"].astype("category")) >= 0]
    own = _pairs(zip(queries.index, queries.index, strict=True))
    return Task(
        items,
        queries,
        {query: judged[query] for query in queries.index},
        candidates=candidates,
        excluded=own if task.ignore_identical_ids else None,
    )


def _pairs(pairs: Iterable[tuple[str, str]]) -> pd.DataFrame:
    return pd.DataFrame(list(pairs), columns=["query_id", "item_id"], dtype=TEXT)


def _table(task: Any, dataset: Any, role: Any) -> pd.DataFrame:
    used = set(task.metadata.get_modalities(role)) & set(dataset.column_names)
    table = pd.DataFrame(index=pd.Index(list(dataset["id"])).astype(TEXT))
    if "text" in used:
        # MTEB's own joining of titles, instructions and conversations, so that figures match.
        joined = require("mteb._create_dataloaders", "mteb")._retrieval_texts
        columns = {"id", "title", "text", "instruction"} & set(dataset.column_names)
        table["text"] = list(joined(dataset.select_columns(sorted(columns)), role))
    if "image" in used:
        table["image"] = images_of(dataset)
    return table[~table.index.duplicated()]
