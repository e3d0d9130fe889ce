"""Small Label Studio exports, in the shapes that the server writes."""

import csv
import itertools
import json

_serials = itertools.count(1)


def answer(user, value, **fields):
    """`value` is a choice, a result's value, or None for an empty result."""
    serial = next(_serials)
    value = value if value is None or isinstance(value, dict) else {"choices": [str(value)]}
    result = [{"from_name": fields.pop("control", "relevance"), "value": value}] if value else []
    time = f"2026-01-01T00:00:00.{serial:06}Z"
    return {"id": serial, "completed_by": user, "result": result, "updated_at": time, **fields}


def task(number, *answers, query="q", doc=None, data=None, **fields):
    shown = {"query_id": query, "doc_id": doc or f"d{number}", "query": f"about {query}"}
    data = {**shown, "text": f"text {number}", **(data or {})}
    return {"id": number, "project": 7, "data": data, "annotations": list(answers), **fields}


def graded(*by_user):
    """Tasks from one list of grades per user."""
    return [
        task(number, *(answer(user, grade) for user, grade in enumerate(grades, 1)))
        for number, grades in enumerate(zip(*by_user, strict=True), 1)
    ]


def save(path, tasks):
    """The format follows the name: .json, .min.json, .csv or .tsv."""
    if not path.name.endswith((".min.json", ".csv", ".tsv")):
        path.write_text(json.dumps(tasks))
        return path
    rows = [row for each in tasks for row in _flat(each)]
    if path.suffix == ".json":
        path.write_text(json.dumps(rows, indent=1))
        return path
    with path.open("w", newline="", encoding="utf-8") as file:
        names = sorted({name for row in rows for name in row})
        writer = csv.DictWriter(file, names, delimiter="\t" if path.suffix == ".tsv" else ",")
        writer.writeheader()
        for row in rows:
            writer.writerow(
                {k: json.dumps(v) if isinstance(v, list) else v for k, v in row.items()}
            )
    return path


def _flat(each):
    if not each["annotations"]:
        yield {**each["data"], "id": each["id"]}
    for given in reversed(each["annotations"]):
        values = {
            r["from_name"]: r["value"]["choices"][0] if "choices" in r["value"] else [r["value"]]
            for r in given["result"]
        }
        about = {"annotation_id": given["id"], "updated_at": given["updated_at"]}
        if not given.get("was_cancelled"):
            who = {"id": each["id"], "annotator": given["completed_by"]}
            yield {**each["data"], **values, **who, **about}
