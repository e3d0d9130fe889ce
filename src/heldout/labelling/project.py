"""A folder's projects in Label Studio: push pairs, watch progress, pull the answers."""

import json
import re
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.files import PathLike, cache_folder, read_versioned, write_text
from heldout.labelling import importing
from heldout.labelling.client import connected
from heldout.labelling.forms import labelling_config, scale_name, task_data
from heldout.labelling.pooling import blinded
from heldout.labelling.server import Server, find_server
from heldout.labelling.sharing import shared_out
from heldout.qrels.labels.documents import is_labelling_folder, unlabelled
from heldout.qrels.labels.exports import read_export
from heldout.qrels.labels.judgments import Judgments
from heldout.qrels.labels.merging import PAIR
from heldout.qrels.labels.reading import of_task
from heldout.qrels.labels.scales import Scale
from heldout.qrels.labels.store import JUDGMENTS, add_to_store, stored, writing_to
from heldout.task import Task
from heldout.task.fingerprint import digest

_OVERLAP = 2
_LONGEST_TITLE = 50


@dataclass(frozen=True)
class Status:
    url: str
    #: The pairs that were sent, each counted once.
    tasks: int
    overlap: int
    #: The tasks with an answer from `overlap` different people. The server's own figure counts
    #: empty answers too.
    finished: int
    #: By user number and address, how many pairs each annotator has graded.
    annotators: dict[str, int]
    left_out: dict[str, int]
    #: The titles of the projects in which several people have answered.
    shared: list[str]

    def __str__(self) -> str:
        width = max(map(len, self.annotators), default=0)
        lines = [
            f"{self.finished:,} of {plural(self.tasks, 'task')} have "
            f"{plural(self.overlap, 'judgment')}: {self.url}",
            *(f"  {name:{width}}  {count:6,}" for name, count in self.annotators.items()),
            *(f"Not counted: {count:,} {kind}" for kind, count in self.left_out.items()),
            *(
                f"Several people work in {title!r}, where each can see the others' answers. Give "
                "each a project with `heldout label push --annotators NAME...`."
                for title in self.shared
            ),
        ]
        return "\n".join(lines)


class Project:
    """The Label Studio projects that belong to a folder: one for each annotator.

    Whoever opens a task from a project's table sees, and can replace, the answers in it. So no two
    people share a project. The folder's `project.json` holds a random key that is also in the
    projects' descriptions, since titles repeat. `id` names one existing project instead. Nothing is
    ever deleted on the server.
    """

    def __init__(self, folder: PathLike, server: Server | None = None, id: int | None = None):
        self.folder, self.id = Path(folder), id
        self.server = server or find_server()
        #: After a push: by its title, the page of each annotator's project.
        self.links: dict[str, str] = {}

    def push(
        self,
        task: Task,
        pairs: pd.DataFrame,
        scale: str | None = None,
        overlap: int | None = None,
        annotators: Sequence[str] = (),
    ) -> int:
        """Give each pair to `overlap` annotators, and return the number of pairs newly sent.

        The scale is "graded" (0-3) or "binary". The `annotators` name their projects, which are
        otherwise numbered. The first push's defaults are graded and 2, and a later one's those of
        the push before it.
        """
        if overlap is not None and overlap < _OVERLAP:
            raise InputError(f"Agreement needs an overlap of 2 or more, not {overlap}.")
        if annotators and self.id is not None:
            raise InputError("Annotators get projects of their own, so leave out --project.")
        data = task_data(task, blinded(pairs), self.folder)
        note = cache_folder("imports", digest([self.server.url, str(self.folder.resolve())]))
        with writing_to(self.folder), connected(self.server) as client:
            importing.finish(client, note)
            projects = self._find(client)
            config = labelling_config(task, self._scale(projects, scale))
            held = {each.id: client.projects.exports.as_json(each.id) for each in projects}
            if self.id is None:
                overlap = overlap or self._overlap(projects)
                projects = self._own_projects(client, projects, annotators, overlap, config)
            elif overlap not in (None, projects[0].maximum_annotations):
                client.projects.update(self.id, maximum_annotations=overlap)
            shares = shared_out(data, held, [each.id for each in projects], overlap or 1)
            for project, share in shares.items():
                importing.send(client, project, share, len(held.get(project, ())), note)
        self.links = {each.title: self._page(each.id) for each in projects}
        return len({(each["query_id"], each["doc_id"]) for s in shares.values() for each in s})

    def status(self) -> Status:
        """Progress, in all and by annotator."""
        projects, tasks, judgments = self._read()
        votes, overlap = judgments.votes, self._overlap(projects)
        people = votes.groupby([*PAIR, "checksum"])["annotator"].nunique()
        counts = Counter(
            f"user {user} {judgments.addresses.get(user, '')}" for user in votes["annotator"]
        )
        working = votes.groupby("project")["annotator"].nunique()
        return Status(
            self.url,
            len({digest(each["data"]) for each in tasks}),
            overlap,
            int((people >= overlap).sum()),
            dict(counts.most_common()),
            dict(judgments.left_out),
            [each.title for each in projects if working.get(str(each.id), 0) > 1],
        )

    def pull(self, task: Task | None = None, **reading: Any) -> int:
        """Add the new answers to the folder's `judgments.json`, and return their number.

        The keywords are those of `read_judgments`, for a project that was set up by other means.
        """
        if task is None and is_labelling_folder(self.folder):
            task = unlabelled(self.folder)
        answers = self._read(**reading)[2]
        # Nobody typed these ids, so one that the task lacks is that of a text that was removed.
        answers = of_task(answers, self.server.url, task, former=answers.votes)
        return add_to_store(self.folder / JUDGMENTS, answers, task)

    @property
    def url(self) -> str:
        """The page that lists the projects, or that of the one that `id` names."""
        return f"{self.server.url}/projects" if self.id is None else self._page(self.id)

    def _page(self, project: int) -> str:
        return f"{self.server.url}/projects/{project}/data"

    def _read(
        self, config: PathLike | None = None, **reading: Any
    ) -> tuple[list[Any], list[Any], Judgments]:
        with connected(self.server) as client:
            if not (projects := self._find(client)):
                raise InputError(
                    f"{self.server.url} has no project for {self.folder}. Push it first, or name "
                    "an existing project with --project."
                )
            # One export each, not pages: the SDK's pager takes any 404 for the end of the list.
            tasks = [t for each in projects for t in client.projects.exports.as_json(each.id)]
            addresses = {str(user.id): user.email for user in client.users.list()}
        scale = Scale.of(config or projects[0].label_config, **reading)
        judgments = read_export(tasks, self.server.url, scale)
        if len(judgments.orders):
            judgments.graded()
        return projects, tasks, replace(judgments, addresses=addresses)

    def _find(self, client: Any) -> list[Any]:
        if self.id is not None:
            return [client.projects.get(self.id)]
        listed = client.projects.list(page_size=100, include="id,description")
        key = self._settings().get("key")
        found = [each.id for each in listed if key and f"heldout-{key}" in (each.description or "")]
        return [client.projects.get(number) for number in sorted(found)]

    def _own_projects(
        self, client: Any, projects: list[Any], names: Sequence[str], overlap: int, config: str
    ) -> list[Any]:
        """The project of each annotator who takes pairs now, made if need be."""
        settings = {"key": secrets.token_hex(6), **self._settings(), "overlap": overlap}
        mark = f"heldout-{settings['key']}-"
        marks = ((re.search(mark + r"(\w+)", each.description), each) for each in projects)
        own = {found[1]: project for found, project in marks if found}
        takers = {_tag(name): name for name in names}
        if 0 < len(takers) < overlap:
            raise InputError(f"Each pair goes to {overlap} annotators, so name {overlap} or more.")
        if not takers:
            takers = {tag: "" for tag in settings.get("annotators", own) if tag in own}
            numbered = ((_tag(name), name) for name in map("Annotator {}".format, count(1)))
            spare = (each for each in numbered if each[0] not in takers)
            takers |= dict(islice(spare, max(overlap - len(takers), 0)))
        # Written first, so that a retry finds a project whose creation timed out.
        content = {"format": "heldout-project", "version": 1, **settings, "annotators": [*takers]}
        write_text(self._settings_file, json.dumps(content) + "\n")
        return [
            own.get(tag)
            or client.projects.create(
                title=f"{name} only: {self.folder.resolve().name}"[:_LONGEST_TITLE],
                description=f"For {name} alone. Keep this mark: {mark}{tag}",
                label_config=config,
                maximum_annotations=1,
                show_collab_predictions=False,
                enable_empty_annotation=False,
            )
            for tag, name in takers.items()
        ]

    def _overlap(self, projects: list[Any]) -> int:
        if self.id is not None:
            return int(projects[0].maximum_annotations)
        asked = max([_OVERLAP, *(each.maximum_annotations for each in projects)])
        return int(self._settings().get("overlap", asked))

    def _scale(self, projects: list[Any], asked: str | None) -> str:
        """The scale that the projects or the stored grades have, which a push may not change."""
        if projects and self.id is not None and not asked:
            return "graded"  # unused, as no project is made
        grades = Scale.of(projects[0].label_config).grades if projects else None
        grades = grades or stored(self.folder).declared
        if grades and scale_name(grades) != (asked := asked or scale_name(grades) or "graded"):
            raise InputError(
                f"The scale of {self.folder} is not {asked}, and grades on two scales cannot be "
                "mixed. Leave out the scale, or use another folder."
            )
        return asked or "graded"

    @property
    def _settings_file(self) -> Path:
        return self.folder / "project.json"

    def _settings(self) -> dict[str, Any]:
        path = self._settings_file
        return read_versioned(path, "project", 1) if path.exists() else {}


def _tag(name: str) -> str:
    """What stands for an annotator's name in a committed file."""
    return digest(name.strip().casefold())[:6]
