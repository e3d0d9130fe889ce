"""A baseline on disk: readable means, beside compressed per-query values without ids."""

import bz2
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.helpers.files import atomic, read_versioned, short_hash, slug, write_text
from heldout.results.result import Result

VERSION = 1
_VALUES = np.dtype("<f4")


def rounded(value: float) -> float:
    """Few enough digits that rounding noise makes no diff."""
    return float(f"{value:.7g}")


class Slice(TypedDict):
    queries: int
    #: A hash of which queries are in it, since a task's fingerprint leaves slices out.
    members: str
    metrics: dict[str, float]


@dataclass(frozen=True)
class Baseline:
    task: str
    system: str
    fingerprint: str
    metrics: dict[str, float]
    slices: dict[str, Slice]
    #: For each metric, the bytes of its float32 values, in the order of the sorted query ids.
    values: dict[str, bytes]

    @classmethod
    def of(cls, result: Result) -> "Baseline":
        slices = {
            name: Slice(
                queries=int(mask.sum()),
                members=short_hash(np.packbits(mask).tobytes()),
                metrics=_means(result.slice(name)),
            )
            for name, mask in result.slices.items()
            if mask.any()
        }
        values = {name: result.values(name).astype(_VALUES).tobytes() for name in result.per_query}
        task = result.task
        return cls(task.name, result.system, task.fingerprint, _means(result), slices, values)

    def per_query(self, metric: str) -> Array | None:
        return np.frombuffer(self.values[metric], _VALUES) if metric in self.values else None

    def over(self, older: "Baseline | None") -> "Baseline":
        """This baseline, keeping the metrics that only an older one of the same task has."""
        if older is None or older.fingerprint != self.fingerprint:
            return self
        slices = dict(self.slices)
        for name, new in self.slices.items():
            if (old := older.slices.get(name)) and old["members"] == new["members"]:
                slices[name] = {**new, "metrics": old["metrics"] | new["metrics"]}
        kept = {name: values for name, values in older.values.items() if name not in self.metrics}
        metrics = older.metrics | self.metrics
        return replace(self, metrics=metrics, slices=slices, values=kept | self.values)


def baseline_path(folder: Path, task: str, system: str) -> Path:
    return folder / slug(task) / f"{slug(system)}.json"


def read(path: Path) -> Baseline | None:
    if not path.exists():
        return None
    stored = read_versioned(path, "baseline", VERSION)
    try:
        slices = {
            name: Slice(queries=s["queries"], members=s["members"], metrics=_numbers(s["metrics"]))
            for name, s in stored["slices"].items()
        }
        names = (stored["task"], stored["system"], stored["fingerprint"])
        values = _read_values(_values_path(path), stored["per_query"])
        return Baseline(*names, _numbers(stored["metrics"]), slices, values)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"The baseline {path} is damaged ({error!r}).") from error


def write(path: Path, baseline: Baseline) -> None:
    names = sorted(baseline.values)
    # A row per query: its metrics follow from the same ranks, so whole rows repeat and pack well.
    columns = [np.frombuffer(baseline.values[name], _VALUES) for name in names]
    content = np.array(columns, _VALUES).T.tobytes()
    # The means go last and carry the values' hash, so an interrupted pair is never mismatched.
    if content:
        with atomic(_values_path(path)) as scratch:
            scratch.write_bytes(bz2.compress(content))
    stored = {
        "format": "heldout-baseline",
        "version": VERSION,
        "task": baseline.task,
        "system": baseline.system,
        "fingerprint": baseline.fingerprint,
        "metrics": dict(sorted(baseline.metrics.items())),
        "slices": {
            name: {**part, "metrics": dict(sorted(part["metrics"].items()))}
            for name, part in sorted(baseline.slices.items())
        },
        "per_query": {"metrics": names, "sha256": short_hash(content)},
    }
    write_text(path, json.dumps(stored, indent=2, ensure_ascii=False) + "\n")


def _means(result: Result) -> dict[str, float]:
    return {name: rounded(value) for name, value in result.metrics.items()}


def _numbers(stored: dict[str, Any]) -> dict[str, float]:
    metrics = {name: float(value) for name, value in stored.items()}
    if not np.isfinite(list(metrics.values())).all():
        raise ValueError("a metric is not a number")
    return metrics


def _values_path(path: Path) -> Path:
    return path.with_suffix(".f32.bz2")


def _read_values(path: Path, listing: dict[str, Any]) -> dict[str, bytes]:
    """Without them the gate still holds the means to the tolerance, and says what it lacks."""
    try:
        content = bz2.decompress(path.read_bytes())
    except (OSError, ValueError):
        return {}
    if short_hash(content) != listing["sha256"]:
        return {}
    rows = np.frombuffer(content, _VALUES).reshape(-1, len(listing["metrics"]))
    return {name: rows[:, n].tobytes() for n, name in enumerate(listing["metrics"])}
