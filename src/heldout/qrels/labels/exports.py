"""Label Studio's exports: JSON by every route, and the flat JSON-MIN, CSV and TSV."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import cache, partial
from typing import Any

from heldout.errors import InputError, plural
from heldout.qrels.labels.fields import by_role, id_from, number_as_text, titled
from heldout.qrels.labels.flat import KINDS, Record, as_tasks, values_in
from heldout.qrels.labels.judgments import ANSWER, VOTE, Judgments, latest, vote_table
from heldout.qrels.labels.scales import UNSORTED, Scale, choose_control

_ADDRESS = re.compile(r"[^\s,]+@[^\s,]+")


def read_export(content: Any, source: str, scale: Scale, *, corrections: bool = False) -> Judgments:
    """Read parsed JSON, or a flat export's rows.

    An answer that someone else saved last is left out. With `corrections`, it stands if that
    someone has graded nothing in the export, as an administrator who corrects slips.
    """
    try:
        if isinstance(content, dict):
            if content.get("total", 0) > len(content.get("tasks", ())):
                raise InputError(
                    f"{source} is one page of {content['total']:,} tasks. Export the whole project."
                )
            content = content.get("tasks", [content])
        content = list(map(_stored_as_task, content))
        flat = not any(isinstance(record.get("data"), dict) for record in content)
        tasks = as_tasks(content, source, scale) if flat else content
        return _Reader(source, scale, _control(tasks, source, scale)).read(tasks, corrections)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{source} is damaged, or is not a Label Studio export.") from error


def is_stored_annotation(record: Any) -> bool:
    """A target storage holds each annotation with its task inside it."""
    return isinstance(record, dict) and isinstance(record.get("task"), dict) and "result" in record


def _stored_as_task(record: Record) -> Record:
    if is_stored_annotation(record):
        return {"project": record.get("project"), **record["task"], "annotations": [record]}
    return record


def _control(tasks: list[Record], source: str, scale: Scale) -> str | None:
    results = [
        result
        for task in tasks
        for annotation in task.get("annotations") or ()
        for result in annotation["result"] or ()
    ]
    answers = [r for r in results if any(kind in r.get("value", ()) for kind in KINDS)]
    if results and not answers:
        raise InputError(
            f"{source} is from another kind of project: it has no Choices, Rating or Ranker "
            "answers. Export a project in which documents are graded for queries."
        )
    names = list(dict.fromkeys(result["from_name"] for result in answers))
    return choose_control(names, scale.control, source) if names else None


class _Reader:
    def __init__(self, source: str, scale: Scale, control: str | None) -> None:
        self.source, self.scale, self.control = source, scale, control
        self.read_grade = cache(partial(scale.grade, where=source))
        self.left_out: Counter[str] = Counter()
        self.queries: dict[str, Record] = {}
        self.items: dict[str, Record] = {}
        self.addresses: dict[str, str] = {}
        self.prefilled = self.corrected = 0
        self.correctors: set[str | None] = set()
        self.bare_order = False

    def read(self, tasks: list[Record], corrections: bool) -> Judgments:
        if corrections:
            given = [each for task in tasks for each in task.get("annotations") or ()]
            self.correctors = {*map(editor, given)} - {_user(a.get("completed_by")) for a in given}
        answers = vote_table(row for task in tasks for row in self._task(task))
        # Per task first, so that an item moved back out of its bucket loses its earlier grade.
        standing = latest(answers, self.source, [*ANSWER, "task"])
        votes = latest(standing.dropna(subset="grade"), self.source)
        self.left_out["unsorted items"] = int(standing["grade"].isna().sum())
        self.left_out["earlier answers"] = len(answers) - len(votes)
        self.left_out["earlier answers"] -= self.left_out["unsorted items"]
        orders = votes[VOTE].assign(rank=votes["grade"].astype(int))
        notice = (
            f"{plural(self.prefilled, 'answer')} had been filled in by a prediction and left "
            "unchanged, which inflates agreement and favours the model that predicted."
        )
        corrected = (
            f"{plural(self.corrected, 'answer')} had been corrected by someone who graded nothing, "
            "and stands under its author's name. `heldout label pull` leaves such answers out."
        )
        return Judgments(
            votes[:0] if self.bare_order else votes,
            self.scale.grades,
            +self.left_out,
            self.queries,
            self.items,
            self.addresses,
            orders if self.bare_order else orders[:0],
            (notice,) * bool(self.prefilled) + (corrected,) * bool(self.corrected),
        )

    def _task(self, task: Record) -> Iterator[tuple[Any, ...]]:
        data = by_role(task["data"])
        number = number_as_text(task["id"]) if task.get("id") else None
        where = f"Task {number} of {self.source}" if number else f"A task of {self.source}"
        asked = {"text": data.get("query"), "image": data.get("query_image")}
        query = _remember(self.queries, data.get("query_id"), asked)
        if query is None:
            raise InputError(
                f"{where} has no query_id or query (its data: {', '.join(task['data'])}). Is the "
                "export from another kind of project than relevance judging?"
            )
        listed = [self._item(by_role(entry)) for entry in _listed(task["data"])]
        item = None if listed else self._item(data)
        where += f" (query {query!r}" + (f", item {item!r})" if item else ")")
        self.left_out["drafts"] += len(task.get("drafts") or ())
        self.left_out["predictions"] += len(task.get("predictions") or ())
        for annotation in task.get("annotations") or ():
            if annotation.get("was_cancelled"):
                self.left_out["skips"] += 1
                continue
            if other := editor(annotation):
                if other not in self.correctors:
                    self.left_out["answers edited by someone else"] += 1
                    continue
                self.corrected += 1
            results = [r for r in annotation["result"] or () if r.get("from_name") == self.control]
            grades = [pair for r in results for pair in self._grades(r["value"], item, where)]
            if not grades:
                others = len(annotation["result"] or ()) > len(results)
                self.left_out["answers to other questions" if others else "empty results"] += 1
                continue
            if len(dict(grades)) < len(grades):
                raise InputError(f"{where} has several grades in one answer. Keep one of them.")
            self.prefilled += any(result.get("origin") == "prediction" for result in results)
            annotator = self._annotator(annotation, where)
            time = annotation.get("updated_at") or annotation.get("created_at")
            origin = (time, annotation.get("id"), task.get("project"), number, data.get("checksum"))
            yield from ((query, judged, annotator, grade, *origin) for judged, grade in grades)

    def _item(self, data: dict[str, str]) -> str | None:
        item = data.get("item_id") or data.get("id")
        title = None if data.get("title") == item else data.get("title")
        shown = {"text": titled(title, data.get("text")), "image": data.get("image")}
        return _remember(self.items, item, shown)

    def _grades(self, value: Record, item: str | None, where: str) -> list[tuple[str, Any]]:
        """The items that one result judges, each with its grade; None if it was left unsorted."""
        if buckets := value.get("ranker"):
            if list(buckets) == [self.control]:
                self.bare_order = True
                return [(str(each), rank) for rank, each in enumerate(buckets[self.control], 1)]
            return [
                (str(each), None if name == UNSORTED else self._grade(name, where))
                for name, items in buckets.items()
                for each in items
            ]
        answers = list(value.get("choices") or ())
        answers += [value["rating"] - 1] if value.get("rating") else []
        answers += [value["number"]] if value.get("number") is not None else []
        if answers and item is None:
            raise InputError(
                f"{where} has no doc_id, text or image. Is the export from another kind of "
                "project than relevance judging?"
            )
        return [(str(item), self._grade(answer, where)) for answer in answers]

    def _grade(self, answer: Any, where: str) -> float:
        try:
            return self.read_grade(answer)
        except InputError:
            return self.scale.grade(answer, where)  # fails again, now naming the task

    def _annotator(self, annotation: Record, where: str) -> str:
        user: Any = annotation.get("completed_by")
        address = annotation.get("created_username")
        if isinstance(user, dict):
            user, address = user.get("id") or user.get("email"), user.get("email")
        if user in (None, ""):
            raise InputError(f"{where} has an answer without an annotator. Say whose it is.")
        name = number_as_text(user)
        if address and (found := _ADDRESS.search(address)):
            self.addresses[name] = found[0]
        return name


def editor(annotation: Record) -> str | None:
    """Who saved it last, if not its author. The server keeps no copy of the author's answer."""
    user = _user(annotation.get("updated_by"))
    if user is None or user == _user(annotation.get("completed_by")):
        return None
    # A script that enters answers for their authors is the editor too, from the first instant.
    try:
        made, saved = (
            datetime.fromisoformat(annotation[f"{x}_at"]) for x in ("created", "updated")
        )
    except (KeyError, TypeError, ValueError):
        return user
    return None if 0 < (saved - made).total_seconds() < 0.02 else user


def _user(user: Any) -> str | None:
    number = user.get("id") if isinstance(user, dict) else user
    return None if number is None else number_as_text(number)


def _listed(data: Record) -> list[Record]:
    """The documents of a Ranker's list, which a CSV file holds as JSON text."""
    lists = (
        values_in(cell)
        for cell in data.values()
        if isinstance(cell, list) or (isinstance(cell, str) and cell.startswith("[{"))
    )
    return [entry for entries in lists for entry in entries if "id" in entry]


def _remember(known: dict[str, Record], given_id: str | None, shown: Record) -> str | None:
    """Keep what was shown of a query or an item, and return its id."""
    shown = {name: value for name, value in shown.items() if value}
    key = given_id or (id_from(" ".join(shown.values())) if shown else None)
    if key is not None:
        known[key] = known.get(key, {}) | shown
    return key
