"""Label Studio's flat exports (JSON-MIN, CSV and TSV), in the shape of its JSON one."""

import json
import re
from typing import Any

import pandas as pd

from heldout.errors import InputError
from heldout.helpers.text import TEXT
from heldout.qrels.labels.fields import BOOKKEEPING, by_role, roles
from heldout.qrels.labels.scales import Scale, choose_control

Record = dict[str, Any]

KINDS = ("choices", "rating", "ranker", "number")
_GRADE_NAME = re.compile(r"relevan|^(rel|grade|label|judge?ment|choice|answer)s?$", re.I)


def as_tasks(rows: list[Record], source: str, scale: Scale) -> list[Record]:
    """A flat export in the shape of a JSON one, with a task for each row."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    known = roles(names)
    if rows and "annotator" not in known:
        raise InputError(f"{source} names no annotator: nothing is labelled, or it is no export.")
    fields = [name for name in names if name not in known.values()]
    control = _answer_field(rows, fields, known, source, scale)
    # Here `id` is the task's own, even if the data had one.
    tasks, dropped = [], {control, *map(known.get, ("id", "annotator", *BOOKKEEPING))}
    for row in rows:
        about = by_role(row)
        results = [{"from_name": control, "value": value} for value in values_in(row.get(control))]
        annotation = {
            "id": about.get("annotation_id"),
            "completed_by": about.get("annotator"),
            "updated_at": about.get("updated_at") or about.get("created_at"),
            "result": results,
        }
        data = {name: row[name] for name in row if name not in dropped}
        annotations = [annotation] if results or "annotator" in about else []
        if annotations or about.keys() & {"query_id", "query", "item_id", "text"}:
            tasks.append({"id": about.get("id"), "data": data, "annotations": annotations})
    return tasks


def _answer_field(
    rows: list[Record], fields: list[str], known: dict[str, str], source: str, scale: Scale
) -> str:
    """Flat rows mix the answers with the task's data. Only answers can vary within a task."""
    if scale.control is not None or not fields:
        return choose_control(fields, scale.control, source) if fields else ""
    keys = [known[role] for role in ("id", "query_id", "item_id") if role in known]
    table = pd.DataFrame(rows, columns=[*keys, *fields]).astype(TEXT)
    varies = table.groupby(keys, dropna=False).nunique().gt(1).any() if keys else {}
    varying = [name for name in fields if varies.get(name)]
    likely = [
        name
        for name in fields
        if any(
            _is_answer(value, scale if name in varying else None)
            for row in rows
            for value in values_in(row.get(name))
        )
    ]
    control = choose_control(likely or varying or fields, None, source)
    # Bare numbers that nothing marks as answers may be data, such as a first stage's rank.
    bare = pd.to_numeric(pd.Series([row.get(control) for row in rows]), errors="coerce").notna()
    if not (likely or varying or _GRADE_NAME.search(control)) and bare.any():
        raise InputError(
            f"In {source}, {control!r} may hold the answers, or be part of the tasks' data in an "
            f"export that lost its answers. If it holds them, say control={control!r} or "
            f"--control {control}. Otherwise export the project again, as JSON."
        )
    return control


def values_in(cell: Any) -> list[Record]:
    """A flat cell as the `value`s of a JSON result."""
    if isinstance(cell, str) and re.match(r'\[\s*\{|\{\s*"', cell):
        try:
            cell = json.loads(cell)
        except ValueError:
            return [{"choices": [cell]}]
    if cell is None or (isinstance(cell, str) and cell.strip() in ("", "[]")):
        return []
    parts = cell if isinstance(cell, list) else [cell]
    return [part if isinstance(part, dict) else {"choices": [part]} for part in parts]


def _is_answer(value: Record, scale: Scale | None) -> bool:
    """Whether it has the shape of a Rating or a Ranker or, given a scale, is a grade on it."""
    if "choices" in value:
        return scale is not None and any(scale.read(each) is not None for each in value["choices"])
    return len(value) == 1 and next(iter(value)) in KINDS
