"""Turning one process's results into entries for a report."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from heldout.errors import InputError
from heldout.reports.names import Entry, Names, same_outcome
from heldout.reports.previews import Previewer
from heldout.reports.records import result_record, task_record
from heldout.results.result import Result
from heldout.task import Task

_SCORES_COMPARED = 200


class Register:
    def __init__(self, *, show_ids: bool = False) -> None:
        self._show_ids = show_ids
        self._names = Names()
        self._previewers: WeakKeyDictionary[Task, Previewer] = WeakKeyDictionary()
        self._neighbours: dict[tuple[str, str, str | None], list[Entry]] = {}

    def new_scope(self) -> None:
        """Within a scope, such as a test, a model that was retrained may keep its name."""
        self._neighbours.clear()

    def add(self, result: Result) -> tuple[Result, Entry]:
        """The result under the name that the report gives it, such as `EASE #2`, and its entry."""
        scores = result.top["score"][:_SCORES_COMPARED].dropna().tolist() if len(result.top) else []
        entry = Entry(
            result=result_record(result),
            task=task_record(result),
            configuration=result.origin.configuration,
            scores=scores,
        )
        key = result.task.name, result.system, entry["configuration"]
        versions = self._neighbours.setdefault(key, [])
        number = next((n for n, v in enumerate(versions) if same_outcome(entry, v)), len(versions))
        if number == len(versions):
            versions.append(entry)
        if number:
            origin = replace(result.origin, former_name=None)
            result = replace(result, system=f"{result.system} #{number + 1}", origin=origin)
            entry["result"]["system"] = result.system
        if clash := self._names.claim(entry):
            raise InputError(clash)
        preview, task = result.origin.preview, result.origin.task
        if isinstance(task, Task):
            previewer = self._previewers.setdefault(task, Previewer(show_ids=self._show_ids))
            preview = previewer.news(task, result)
        return result, {**entry, "task": task_record(result, preview)}
