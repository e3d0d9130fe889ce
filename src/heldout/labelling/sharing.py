"""Which annotator's project gets which pair."""

from collections import Counter, defaultdict
from typing import Any

from heldout.qrels.labels.exports import editor
from heldout.task.fingerprint import digest

Data = dict[str, str]


def shared_out(
    wanted: list[Data], held: dict[int, list[dict[str, Any]]], takers: list[int], copies: int
) -> dict[int, list[Data]]:
    """For each project in `takers`, the tasks to add so that every pair has `copies` of them.

    `held` has each project's exported tasks. A copy counts if it is answered, or still waits in a
    taker's project: one that was skipped, or left by an annotator who has gone, goes to another.
    """
    copies_of = defaultdict(list)
    for project, tasks in held.items():
        for task in tasks:
            copies_of[task["data"].get("query_id"), task["data"].get("doc_id")].append(
                (project, task)
            )
    load = Counter(dict.fromkeys(takers, 0))
    added: dict[int, list[Data]] = {project: [] for project in takers}
    for data in wanted:
        pair = data["query_id"], data["doc_id"]
        there = [(p, task) for p, task in copies_of[pair] if _same_texts(task["data"], data)]
        counted = sum(_answers(task, waits=project in takers) for project, task in there)
        free = set(takers) - {project for project, _ in there}
        # Of equally busy annotators a hash picks, so that every two of them share some pairs.
        chosen = sorted(free, key=lambda project: (load[project], digest([pair, project])))
        for project in chosen[: max(copies - counted, 0)]:
            added[project].append(data)
            load[project] += 1
    return added


def _answers(task: dict[str, Any], *, waits: bool) -> int:
    given = task.get("annotations") or ()
    usable = (a for a in given if a["result"] and not a.get("was_cancelled") and not editor(a))
    return len({str(each["completed_by"]) for each in usable}) if given else waits


def _same_texts(sent: Data, data: Data) -> bool:
    if "checksum" in sent:
        return sent["checksum"] == data["checksum"]
    return all(str(sent[key]).split() == data[key].split() for key in sent.keys() & data.keys())
