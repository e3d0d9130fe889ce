"""Turning one process's results into entries for a report."""

from weakref import WeakKeyDictionary

from heldout.errors import InputError
from heldout.reports.names import Entry, Names, configured_apart, same_outcome
from heldout.reports.previews import Previewer
from heldout.reports.records import result_record, task_record
from heldout.results.linking import digests_of
from heldout.results.result import Result
from heldout.results.stored import plain
from heldout.task import Task

_SCORES_COMPARED = 200


class Register:
    def __init__(self, *, show_ids: bool = False) -> None:
        self._show_ids = show_ids
        self._names = Names()
        self._previewers: WeakKeyDictionary[Task, Previewer] = WeakKeyDictionary()
        self._digests: dict[tuple[str, str, int], str] = {}
        self._scope: list[Entry] = []
        self._versions: dict[tuple[str, str], list[Entry]] = {}

    def end_scope(self, *, discard: bool = False) -> None:
        """Within a scope, such as a test, a retrained model may keep its name. Beyond it, not."""
        for entry in self._scope if discard else ():
            self._names.release(entry)
        self._scope.clear()
        self._versions.clear()

    def add(self, result: Result) -> Entry:
        """In the entry, the second version of a system within a scope is named as `EASE #2`."""
        scores = result.top["score"][:_SCORES_COMPARED].dropna().tolist() if len(result.top) else []
        entry = Entry(
            result=result_record(result),
            task=task_record(result),
            configuration=result.origin.configuration,
            scores=scores,
        )
        known = self._versions.setdefault((result.task.name, result.system), [])
        # Rankers that were constructed differently are no versions of each other.
        versions = [] if any(configured_apart(entry, other) for other in known) else known
        number = next((n for n, v in enumerate(versions) if same_outcome(entry, v)), len(versions))
        if number == len(versions):
            versions.append(entry)
        if number:
            entry["result"]["system"] += f" #{number + 1}"
        if clash := self._names.claim(entry):
            raise InputError(clash)
        self._scope.append(entry)
        preview, task = result.origin.preview, result.origin.task
        if isinstance(task, Task):
            previewer = self._previewers.setdefault(task, Previewer(show_ids=self._show_ids))
            preview = previewer.news(task, result, entry["result"]["system"])
        queries = result.task.name, result.task.fingerprint, len(result.per_query)
        if queries not in self._digests:
            self._digests[queries] = digests_of(result)
        # A copy, so that the entries kept for their names hold no examples.
        record = entry["task"].copy()
        record["preview"], record["digests"] = plain(preview), self._digests[queries]
        return {**entry, "task": record}
