"""Bringing a `results.json` of an earlier version up to date."""

from typing import Any

from heldout.metrics import Metric
from heldout.results.gate import BASELINE
from heldout.results.stored import store_metric


def upgraded(run: dict[str, Any]) -> dict[str, Any]:
    """Raises ValueError if the run is not of the version that it states."""
    try:
        return _from_version_1(run) if run["version"] < 2 else run
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"it is not a whole file of version 1 ({error!r})") from error


def _from_version_1(run: dict[str, Any]) -> dict[str, Any]:
    """It had only stock metrics, and its slices had means without members."""
    for result in run["results"]:
        definitions = {name: store_metric(Metric.named(name)) for name in result["metrics"]}
        result |= {"definitions": definitions, "tie_ranges": {}, "weights": {}, "seeds": {}}
        for part in result["slices"].values():
            part |= {"members": None, "values": {}, "weights": {}, "seeds": {}}
        if result["gate"]:
            result["gate"] |= {"against": BASELINE, "checks": [], "references": {}}
    for task in run["tasks"].values():
        task["n_rows"] = None
    return run | {"version": 2, "selection": run["selection"] and "-k", "absences": []}
