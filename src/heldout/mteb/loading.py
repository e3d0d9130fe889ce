"""From a name, a task of ours or a task of MTEB's, to an MTEB task with its data loaded."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from heldout.errors import DataUnavailable, HeldoutError, InputError, require
from heldout.qrels import beir
from heldout.qrels.published.downloads import local_copy, offline
from heldout.task import Task

#: MTEB's names for BEIR's sets, which are read from HELDOUT_DATA if they are there.
_BEIR_SETS = {
    "ArguAna": "arguana",
    "ClimateFEVER": "climate-fever",
    "DBPedia": "dbpedia-entity",
    "FEVER": "fever",
    "FiQA2018": "fiqa",
    "HotpotQA": "hotpotqa",
    "MSMARCO": "msmarco",
    "NFCorpus": "nfcorpus",
    "NQ": "nq",
    "QuoraRetrieval": "quora",
    "SCIDOCS": "scidocs",
    "SciFact": "scifact",
    "TRECCOVID": "trec-covid",
    "Touche2020": "webis-touche2020",
}


def selected(task: Any, split: str | None, subsets: Sequence[str] | None) -> Any:
    """A task of our own to change, given its name or the user's object."""
    mteb = require("mteb", "mteb")
    if isinstance(task, str):
        try:
            task = mteb.get_task(task)
        except KeyError as error:
            raise InputError(f"MTEB has no task {task!r}. It says: {error.args[0]}") from error
    if not isinstance(task, mteb.AbsTask):
        raise InputError(
            f"mteb_task takes a name, one MTEB task, a Task or a BEIR folder, not {task!r}."
        )
    task, name = copy.copy(task), task.metadata.name
    if unread := set(task.metadata.modalities) - {"text", "image"}:
        raise InputError(f"{name} needs {min(unread)}, and heldout reads only texts and images.")
    if task.is_aggregate and (split or subsets):
        raise InputError(f"{name} is a mean over other tasks, so has no split or subset to pick.")
    for kind, wanted, known in (
        ("split", [split] if split else [], task.metadata.eval_splits),
        ("subset", subsets or [], task.metadata.hf_subsets),
    ):
        if unknown := [each for each in wanted if each not in known]:
            raise InputError(f"{name} has no {kind} {unknown[0]!r}. It has: {', '.join(known)}.")
    if split:
        task.filter_eval_splits([split])
    task.hf_subsets = list(subsets or task.hf_subsets)
    return task


def load(task: Any) -> None:
    registered = type(task).__module__.startswith("mteb.")
    folder = _BEIR_SETS.get(task.metadata.name) if registered else None
    if not task.data_loaded and folder and local_copy(folder):
        _fill(task, {split: beir(folder, split) for split in task.eval_splits})
    if not task.data_loaded:
        _download(task)


def local_task(task: Task) -> Any:
    """An MTEB retrieval task with the queries and judgments of one of ours."""
    if task.negatives:
        raise InputError(f"MTEB has no sampled protocol. Give it the full task, {task.full}.")
    grades = task.judged.grade
    if (grades != np.round(grades)).any() or ((grades >= 1) != task.judged.relevant).any():
        raise InputError(
            f"MTEB needs whole grades, with 1 and above relevant. Evaluate {task} directly."
        )
    mteb = require("mteb", "mteb")
    metadata = mteb.TaskMetadata(
        name="HeldoutLocal",
        description="A task on local files.",
        dataset={"path": "local", "revision": task.fingerprint},
        type="Retrieval",
        eval_langs=["eng-Latn"],
        main_score="ndcg_at_10",
    )
    local = type("HeldoutLocal", (mteb.abstasks.AbsTaskRetrieval,), {"metadata": metadata})()
    _fill(local, {"test": task})
    return local


def _fill(target: Any, splits: dict[str, Task]) -> None:
    target.dataset = {"default": {split: _split_data(task) for split, task in splits.items()}}
    target.data_loaded = True


def _split_data(task: Task) -> dict[str, Any]:
    datasets = require("datasets", "mteb")
    judged: dict[str, dict[str, int]] = {}
    for query, item, grade in task.qrels.itertuples(index=False):
        judged.setdefault(query, {})[item] = int(grade)
    tables = {
        part: datasets.Dataset.from_dict(
            {"id": list(rows.ids), "text": rows.texts if rows.has("text") else [""] * len(rows)}
        )
        for part, rows in (("corpus", task.corpus), ("queries", task.queries))
    }
    # MTEB would score 0 for a query with nothing relevant, where a Task leaves it out.
    relevant = {query: grades for query, grades in judged.items() if max(grades.values()) > 0}
    return {**tables, "relevant_docs": relevant, "top_ranked": None}


def _download(task: Any) -> None:
    hub = require("huggingface_hub.constants", "mteb"), require("datasets.config", "mteb")
    before = [settings.HF_HUB_OFFLINE for settings in hub]
    try:
        # Offline, the hub's libraries still read what they downloaded earlier.
        for settings in hub:
            settings.HF_HUB_OFFLINE |= offline()
        task.load_data()
        task.data_loaded = True
    except HeldoutError:
        raise
    except OSError as error:
        reason = "HELDOUT_OFFLINE is set" if offline() else f"{type(error).__name__}: {error}"
        raise DataUnavailable(
            f"The data of MTEB's {task.metadata.name} could not be loaded ({reason}). For files "
            "of your own, pass mteb_task a BEIR folder or a Task."
        ) from error
    finally:
        for settings, value in zip(hub, before, strict=True):
            settings.HF_HUB_OFFLINE = value
