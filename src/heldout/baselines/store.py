"""A baseline on disk: readable means, beside compressed per-query values without ids."""

import gzip
import hashlib
import json
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from heldout.arrays import Array
from heldout.errors import InputError
from heldout.files import atomic, read_versioned, slug, write_text
from heldout.result import Result

VERSION = 1
_VALUES = np.dtype("<f4")


def rounded(value: float) -> float:
    """Few enough digits that rounding noise makes no diff."""
    return float(f"{value:.7g}")


@dataclass(frozen=True)
class Baseline:
    task: str
    system: str
    fingerprint: str
    metrics: dict[str, float]
    #: For each metric, the bytes of its float32 values, in the order of the sorted query ids.
    values: dict[str, bytes]

    @classmethod
    def of(cls, result: Result) -> "Baseline":
        return cls(
            result.task.name,
            result.system,
            result.task.fingerprint,
            {name: rounded(value) for name, value in result.metrics.items()},
            {name: values.to_numpy(_VALUES).tobytes() for name, values in result.per_query.items()},
        )

    def per_query(self, metric: str) -> Array | None:
        return np.frombuffer(self.values[metric], _VALUES) if metric in self.values else None

    def over(self, older: "Baseline | None") -> "Baseline":
        """This baseline, keeping the metrics that only an older one of the same task has."""
        if older is None or older.fingerprint != self.fingerprint:
            return self
        kept = {name: values for name, values in older.values.items() if name not in self.metrics}
        return replace(self, metrics=older.metrics | self.metrics, values=kept | self.values)


def baseline_path(folder: Path, task: str, system: str) -> Path:
    return folder / slug(task) / f"{slug(system)}.json"


def read(path: Path) -> Baseline | None:
    if not path.exists():
        return None
    stored = read_versioned(path, "baseline", VERSION)
    try:
        metrics = {name: float(value) for name, value in stored["metrics"].items()}
        if not np.isfinite(list(metrics.values())).all():
            raise ValueError("a metric is not a number")
        values = _read_values(_values_path(path), stored["per_query"])
        return Baseline(stored["task"], stored["system"], stored["fingerprint"], metrics, values)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"The baseline {path} is damaged ({error!r}).") from error


def write(path: Path, baseline: Baseline) -> None:
    names = sorted(baseline.values)
    content = b"".join(baseline.values[name] for name in names)
    # The means go last and carry the values' hash, so an interrupted pair is never mismatched.
    if content:
        with atomic(_values_path(path)) as scratch:
            scratch.write_bytes(gzip.compress(content, 6, mtime=0))
    stored = {
        "format": "heldout-baseline",
        "version": VERSION,
        "task": baseline.task,
        "system": baseline.system,
        "fingerprint": baseline.fingerprint,
        "metrics": dict(sorted(baseline.metrics.items())),
        "per_query": {"metrics": names, "sha256": hashlib.sha256(content).hexdigest()[:16]},
    }
    write_text(path, json.dumps(stored, indent=2, ensure_ascii=False) + "\n")


def _values_path(path: Path) -> Path:
    return path.with_suffix(".f32.gz")


def _read_values(path: Path, listing: dict[str, Any]) -> dict[str, bytes]:
    """The values only explain a verdict, so the gate goes on without them if they are lost."""
    try:
        content = gzip.decompress(path.read_bytes())
    except (OSError, EOFError, zlib.error):
        return {}
    if hashlib.sha256(content).hexdigest()[:16] != listing["sha256"]:
        return {}
    size = len(content) // len(listing["metrics"])
    return {name: content[n * size : (n + 1) * size] for n, name in enumerate(listing["metrics"])}
