"""`written.json`: which of a folder's queries a model wrote, and from which documents."""

import json
from pathlib import Path
from typing import Any

from heldout.helpers.files import read_versioned, write_text
from heldout.task import Task

WRITTEN = "written.json"
FLATTERY = (
    "Each was written from one document, so it has an answer, and tends to use that document's "
    "words. Expect lower scores on real queries, above all for keyword search."
)


def read_written(folder: Path) -> dict[str, Any]:
    """`queries`: by id, its `item_id`, `model` and `prompt`. `prompts`: by hash, the text."""
    content = read_versioned(folder / WRITTEN, "written", 1) if (folder / WRITTEN).exists() else {}
    return {name: content.get(name, {}) for name in ("prompts", "queries")}


def write_written(folder: Path, written: dict[str, Any]) -> None:
    content = {"format": "heldout-written", "version": 1, **written}
    write_text(folder / WRITTEN, json.dumps(content, ensure_ascii=False, indent=1) + "\n")


def marked(task: Task, folder: Path) -> Task:
    """The task, with a name and a notice that say so if a model wrote any of its queries."""
    written = task.queries.ids.isin(list(read_written(folder)["queries"]))
    if not written.any():
        return task
    ids = task.queries.ids
    slices = {} if written.all() else {"model-written": ids[written], "real": ids[~written]}
    return task.replace(
        name=f"{task.name} ({'partly ' if slices else ''}model-written queries)",
        slices=task.slices | slices,
        notices=(
            f"A model wrote {written.sum():,} of the {len(ids):,} queries. {FLATTERY}",
            *task.notices,
        ),
    )
