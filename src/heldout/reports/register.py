"""Turning one process's results into entries for a report."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from heldout.errors import InputError
from heldout.reports.names import Entry, Names, configured_apart, same_outcome
from heldout.reports.previews import Previewer
from heldout.reports.schema import ResultRecord, TaskRecord
from heldout.results.linking import digests_of
from heldout.results.result import Result
from heldout.results.stored import store_result, store_task
from heldout.task import Task

_SCORES_COMPARED = 200


class Register:
    def __init__(self, *, show_ids: bool = False) -> None:
        self._show_ids = show_ids
        self._names = Names()
        self._previewers: WeakKeyDictionary[Task, dict[str, Previewer]] = WeakKeyDictionary()
        self._digests: dict[tuple[str, str, int], str] = {}
        self._scope: list[Entry] = []
        self._versions: dict[tuple[str, str], list[Entry]] = {}

    def end_scope(self, *, discard: bool = False) -> None:
        """Within a scope, such as a test, a retrained model may keep its name. Beyond it, not."""
        for entry in self._scope if discard else ():
            self._names.release(entry)
        self._scope.clear()
        self._versions.clear()

    def add(self, results: Sequence[Result]) -> list[Entry]:
        """Results that come together have their examples ranked and described in one go."""
        entries = list(map(self._named, results))
        batches: dict[tuple[Previewer, Task], dict[str, Result]] = {}
        records: dict[Previewer, TaskRecord] = {}
        for result, entry in zip(results, entries, strict=True):
            system, record = entry["result"]["system"], entry["task"]
            if previewer := self.previewer(result):
                batches.setdefault((previewer, result.origin.task), {})[system] = result
                records[previewer] = record
            elif stored := result.origin.preview:
                # It was loaded with its own findings alone, and may have a new name by now.
                findings = dict(zip([system], stored["findings"].values(), strict=False))
                record["preview"] = stored | {"findings": findings}
        for (previewer, task), batch in batches.items():
            records[previewer]["preview"] = previewer.news(task, batch)
        return entries

    def previewer(self, result: Result) -> Previewer | None:
        """One for each task, and for each slice that is reported as a task of its own."""
        if not isinstance(task := result.origin.task, Task):
            return None
        own = self._previewers.setdefault(task, {})
        if result.task.name not in own:
            ids = result.per_query.index
            own[result.task.name] = Previewer(task, ids, show_ids=self._show_ids)
        return own[result.task.name]

    def _named(self, result: Result) -> Entry:
        """In the entry, the second version of a system within a scope is named as `EASE #2`."""
        queries = result.task.name, result.task.fingerprint, len(result.per_query)
        if queries not in self._digests:
            self._digests[queries] = digests_of(result)
        scores = result.top["score"][:_SCORES_COMPARED].dropna().tolist() if len(result.top) else []
        entry = Entry(
            result=ResultRecord(**store_result(result), gate=None),
            task=TaskRecord(**store_task(result), preview=None, digests=self._digests[queries]),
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
        # A copy, so that the entries kept for their names hold no examples.
        return {**entry, "task": entry["task"].copy()}
