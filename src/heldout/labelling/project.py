"""A folder's project in Label Studio: push pairs, watch progress, pull the answers."""

import json
import secrets
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.files import PathLike, read_versioned, write_text
from heldout.labelling.client import connected
from heldout.labelling.forms import SCALES, labelling_config, task_data
from heldout.labelling.pooling import blinded
from heldout.labelling.server import Server, find_server
from heldout.qrels.labels.exports import read_export
from heldout.qrels.labels.judgments import Judgments
from heldout.qrels.labels.merging import PAIR, among
from heldout.qrels.labels.scales import Scale
from heldout.qrels.labels.store import JUDGMENTS, add_to_store, writing_to
from heldout.task import Task

_BATCH_BYTES = 20 * 10**6
_BATCH_TASKS = 1000


@dataclass(frozen=True)
class Status:
    url: str
    tasks: int
    overlap: int
    #: The tasks with an answer from `overlap` different people. The server's own figure counts
    #: empty answers too.
    finished: int
    #: By user number and address, how many pairs each annotator has graded.
    annotators: dict[str, int]
    left_out: dict[str, int]

    def __str__(self) -> str:
        width = max(map(len, self.annotators), default=0)
        lines = [
            f"{self.finished:,} of {plural(self.tasks, 'task')} have "
            f"{plural(self.overlap, 'judgment')}: {self.url}",
            *(f"  {name:{width}}  {count:6,}" for name, count in self.annotators.items()),
            *(f"Not counted: {count:,} {kind}" for kind, count in self.left_out.items()),
        ]
        return "\n".join(lines)


class Project:
    """The Label Studio project that belongs to a folder.

    The folder's `project.json` holds a random key that is also in the project's description, since
    titles repeat. `id` names an existing project instead. Nothing is ever deleted on the server.
    """

    def __init__(self, folder: PathLike, server: Server | None = None, id: int | None = None):
        self.folder, self.id = Path(folder), id
        self.server = server or find_server()

    def push(
        self, task: Task, pairs: pd.DataFrame, scale: str | None = None, overlap: int | None = None
    ) -> int:
        """Send the pairs that the project lacks, and return their number.

        A new project is "graded" (0-3) or "binary", by default graded, and asks `overlap` people
        about each pair, by default 2. An existing one keeps its settings unless given others.
        """
        if overlap is not None and overlap < 2:
            raise InputError(f"Agreement needs an overlap of 2 or more, not {overlap}.")
        config = labelling_config(task, scale or "graded")
        pairs = blinded(pairs)
        with writing_to(self.folder), connected(self.server) as client:
            project = self._find(client)
            if project is not None:
                _require_scale(project, scale)
                sent = [each["data"] for each in client.projects.exports.as_json(project.id)]
                sent_pairs = pd.DataFrame(sent, columns=["query_id", "doc_id"], dtype=object)
                pairs = pairs[~among(pairs, sent_pairs.set_axis(PAIR, axis=1))]
            data = task_data(task, pairs)
            if project is None:
                project = self._create(client, config, overlap or 2)
            elif overlap not in (None, project.maximum_annotations):
                client.projects.update(project.id, maximum_annotations=overlap)
            for batch in _batches(data):
                client.projects.import_tasks(project.id, request=batch)
        self.id = project.id
        return len(data)

    def status(self) -> Status:
        """Progress, in all and by annotator."""
        project, n_tasks, judgments = self._read()
        votes, overlap = judgments.votes, project.maximum_annotations
        people = votes.groupby("task")["annotator"].nunique()
        counts = Counter(
            f"user {user} {judgments.addresses.get(user, '')}" for user in votes["annotator"]
        )
        finished = int((people >= overlap).sum())
        left_out = dict(judgments.left_out)
        return Status(self.url, n_tasks, overlap, finished, dict(counts.most_common()), left_out)

    def pull(self, **reading: Any) -> int:
        """Add the new answers to the folder's `judgments.json`, and return their number.

        The keywords are those of `read_judgments`, for a project that was set up by other means.
        """
        return add_to_store(self.folder / JUDGMENTS, self._read(**reading)[2])

    @property
    def url(self) -> str:
        """The project's page, once it has been pushed or read."""
        return f"{self.server.url}/projects/{self.id}/data"

    def _read(
        self, config: PathLike | None = None, task: Task | None = None, **reading: Any
    ) -> tuple[Any, int, Judgments]:
        with connected(self.server) as client:
            if (project := self._find(client)) is None:
                raise InputError(
                    f"{self.server.url} has no project for {self.folder}. Push it first, or name "
                    "an existing project with --project."
                )
            # One export, not pages: the SDK's pager takes any 404 for the end of the list.
            tasks = client.projects.exports.as_json(project.id)
            addresses = {str(user.id): user.email for user in client.users.list()}
        self.id = project.id
        scale = Scale.of(config or project.label_config, **reading)
        judgments = read_export(tasks, f"project {project.id}", scale, task)
        if len(judgments.orders):
            judgments.graded()
        return project, len(tasks), replace(judgments, addresses=addresses)

    def _find(self, client: Any) -> Any:
        if self.id is not None:
            return client.projects.get(self.id)
        projects = client.projects.list(page_size=100, include="id,description")
        if not self._key_file.exists():
            return None
        found = [each.id for each in projects if self._mark() in (each.description or "")]
        return client.projects.get(min(found)) if found else None

    def _create(self, client: Any, config: str, overlap: int) -> Any:
        if not self._key_file.exists():
            # Written first, so that a retry finds a project whose creation timed out.
            content = {"format": "heldout-project", "version": 1, "key": secrets.token_hex(6)}
            write_text(self._key_file, json.dumps(content) + "\n")
        return client.projects.create(
            title=f"Relevance: {self.folder.resolve().name}"[:50],
            description=f"Press Label All Tasks. Keep this mark: {self._mark()}",
            label_config=config,
            maximum_annotations=overlap,
            show_collab_predictions=False,
            enable_empty_annotation=False,
        )

    @property
    def _key_file(self) -> Path:
        return self.folder / "project.json"

    def _mark(self) -> str:
        return f"heldout-{read_versioned(self._key_file, 'project', 1).get('key')}"


def _require_scale(project: Any, scale: str | None) -> None:
    if scale and Scale.of(project.label_config).grades != tuple(range(len(SCALES[scale]))):
        raise InputError(
            f"Project {project.id} is not {scale}, and grades on two scales cannot be mixed. "
            "Leave out the scale, or use another folder."
        )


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
