"""Bringing a `results.json` of an earlier version up to date."""

import base64
import json
import re
import zlib
from typing import Any

import numpy as np

from heldout.metrics import Metric
from heldout.results.checks import fell
from heldout.results.gate import BASELINE
from heldout.results.lists import Lists, pack_lists
from heldout.results.stored import store_metric

_NUMBER = r"([-+]?\d+\.\d+)"
_FALL = re.compile(
    rf"(.+?)(?: on the slice '(.*)')? (?:fell|rose) from {_NUMBER} to {_NUMBER}"
    rf"(?:.*a change of {_NUMBER} \(95% interval {_NUMBER} to {_NUMBER})?"
)


def upgraded(run: dict[str, Any]) -> dict[str, Any]:
    """Raises ValueError if the run is not of the version that it states."""
    try:
        return _from_version_1(run) if run["version"] < 2 else run
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError(f"it is not a whole file of version 1 ({error!r})") from error


def _from_version_1(run: dict[str, Any]) -> dict[str, Any]:
    """It had only stock metrics, and its slices had means without members."""
    for result in run["results"]:
        definitions = {name: store_metric(Metric.named(name)) for name in result["metrics"]}
        result |= {"definitions": definitions, "tie_ranges": {}, "weights": {}, "seeds": {}}
        result |= {"top": _lists(result["top"]), "chunks": None}
        for part in result["slices"].values():
            part |= {"members": None, "values": {}, "weights": {}, "seeds": {}}
        if result["gate"]:
            checks = _checks(result)
            result["gate"] |= {"against": BASELINE, "checks": checks, "references": {}}
            result["gate"]["preview"] = None
    for task in run["tasks"].values():
        task["n_rows"] = None
        if task["preview"]:
            _upgrade_preview(task["preview"])
    selection = run["selection"] and "-k"
    return run | {"version": 2, "selection": selection, "absences": [], "lineage": None}


def _lists(top: dict[str, list[Any]]) -> Lists | None:
    entries = [(int(row), *entry) for row, listed in top.items() for entry in listed]
    if not entries:
        return None
    rows, items, grades = zip(*entries, strict=True)
    return pack_lists(np.array(rows), np.array(items, object), np.array(grades, float))


def _upgrade_preview(preview: dict[str, Any]) -> None:
    """It had a label for every query, and a history was a list of (item, rating)."""
    packed = preview.pop("labels")
    labels = packed and json.loads(zlib.decompress(base64.b64decode(packed)))
    for row, example in preview["examples"].items():
        example["ratings"] = [rating for _, rating in example["history"]]
        example["history"] = [item for item, _ in example["history"]]
        example |= {"label": labels[int(row)]} if labels else {}
    for entity in (*preview["examples"].values(), *preview["items"].values()):
        if not entity["image"]:
            del entity["image"]
    preview["findings"] = {}


def _checks(result: dict[str, Any]) -> list[dict[str, Any]]:
    """Version 1 has the baseline's means, and its falls only as sentences."""
    gate, checks = result["gate"], dict[Any, dict[str, Any]]()
    blank = {"against": BASELINE, "fell": False, "real": None, "failed": False, "remark": ""}
    blank |= dict.fromkeys(["slice", "difference", "intervals", "where"])
    for name, before in gate["baseline"].items() if gate["status"] != "changed" else ():
        if (after := result["metrics"].get(name)) is not None:
            accepted = gate["status"] == "updated" and fell(Metric.named(name), before, after, 0.01)
            figures = {"before": before, "after": after, "fell": accepted, "failed": accepted}
            checks[name, None] = blank | {"metric": name} | figures
    for found in filter(None, map(_FALL.match, gate["reasons"])):
        name, part, before, after, change, low, high = found.groups()
        told = blank | {"metric": name, "slice": part, "before": float(before)}
        check = checks.setdefault((name, part), told | {"after": float(after)})
        check |= {"fell": True, "failed": True}
        if change:
            ends = {"low": float(low), "high": float(high)}
            check["real"] = ends["low"] * ends["high"] > 0
            check["difference"] = {"difference": float(change)} | ends
    return list(checks.values())
