"""Sending tasks once, though some editions of Label Studio import them after they have answered."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from heldout.helpers.files import read_versioned, write_text
from heldout.labelling.client import ServerError

_BATCH_BYTES = 20 * 10**6
_BATCH_TASKS = 1000
_POLL_SECONDS = 1.0
_WAIT_SECONDS = 600


def send(client: Any, project: int, data: list[dict[str, str]], held: int, note: Path) -> None:
    """Add tasks to a project that holds `held`. The `note` outlives a lost reply or a Ctrl+C."""
    for batch in _batches(data):
        held += len(batch)
        sending = {"format": "heldout-import", "version": 1, "project": project, "tasks": held}
        sending["until"] = time.time() + _WAIT_SECONDS
        if client.versions.get().edition != "Community":
            write_text(note, json.dumps(sending))
        reply = client.projects.import_tasks(project, request=batch)
        if reply.import_ is None:
            note.unlink(missing_ok=True)
        else:
            write_text(note, json.dumps({**sending, "import": reply.import_}))
            finish(client, note)


def finish(client: Any, note: Path) -> None:
    """Wait for the import that the note describes, if there is one."""
    if not note.exists():
        return
    sending, deadline = read_versioned(note, "import", 1), time.time() + _WAIT_SECONDS
    while (status := _status(client, sending)) not in ("completed", "failed"):
        if time.time() > deadline:
            raise ServerError(
                "Label Studio is still importing. Run the command again later: nothing goes twice."
            )
        time.sleep(_POLL_SECONDS)
    note.unlink()
    if status == "failed":
        raise ServerError(
            f"Label Studio could not import into project {sending['project']}. Its log says why. "
            "It is safe to run the command again."
        )


def _status(client: Any, sending: dict[str, Any]) -> str:
    if (client.projects.get(sending["project"]).task_number or 0) >= sending["tasks"]:
        return "completed"
    if "import" in sending:
        return str(client.projects.imports.get(sending["project"], sending["import"]).status)
    # The reply was lost. If the tasks have not arrived in good time, the request was lost too.
    return "completed" if time.time() > sending["until"] else "unknown"


def _batches(data: list[dict[str, str]]) -> Iterator[list[dict[str, Any]]]:
    batch: list[dict[str, Any]] = []
    size = 0
    for each in data:
        batch.append({"data": each})
        size += sum(map(len, each.values()))
        if size >= _BATCH_BYTES or len(batch) == _BATCH_TASKS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
