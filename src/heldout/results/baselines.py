"""A baseline on disk: readable means, beside compressed per-query values without ids."""

import bz2
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.helpers.files import atomic, read_versioned, short_hash, write_text
from heldout.metrics import Measured, Metric, Weighted
from heldout.results.building import build_result
from heldout.results.packing import plain
from heldout.results.pooling import pooled, pools_of
from heldout.results.result import Result
from heldout.results.slicing import members

VERSION = 2
_VALUES = np.dtype("<f4")
#: The key of the whole task among a baseline's parts. No slice has an empty name.
WHOLE = ""
_WEIGHTS = ":weights"


def rounded(value: float) -> float:
    """Few enough digits that rounding noise makes no diff."""
    return float(f"{value:.7g}")


@dataclass(frozen=True)
class Part:
    """What is kept of the whole task, or of one slice."""

    queries: int | None
    metrics: dict[str, float]
    intervals: dict[str, list[float]] = field(default_factory=dict)
    #: For a mean over seeds, each metric's value in each run.
    seeds: dict[str, list[float]] = field(default_factory=dict)
    #: A hash of which queries are in a slice, since a task's fingerprint leaves slices out.
    members: str | None = None
    #: Each metric's float32 values and any `metric:weights`, by sorted query id. A slice has only
    #: those of its own.
    values: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, result: Result, members: str | None, values: Mapping[str, Array]) -> "Part":
        return cls(
            len(result.per_query) or None,
            {name: rounded(value) for name, value in result.metrics.items()},
            {m: [float(f"{x:.3g}") for x in result.interval(m)] for m in result.per_query},
            {name: list(map(rounded, runs)) for name, runs in result.seeds.items()},
            members,
            {name: column.astype(_VALUES).tobytes() for name, column in values.items()},
        )

    def over(self, older: "Part") -> "Part":
        """This part, keeping the metrics that only the older one has."""
        if older.members != self.members:
            return self
        renewed = {name + end for name in self.metrics for end in ("", _WEIGHTS)}
        merged = {
            key: {m: v for m, v in vars(older)[key].items() if m not in renewed} | own
            for key, own in vars(self).items()
            if isinstance(own, dict)
        }
        return replace(self, **merged)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Baseline:
    task: str
    system: str
    fingerprint: str
    #: By slice, and `WHOLE`.
    parts: dict[str, Part]
    #: The task's `items`, `rows` and `protocol`, to say what has changed. Version 1 has none.
    about: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, result: Result) -> "Baseline":
        whole = _shared_values(result)
        parts = {WHOLE: Part.of(result, None, whole)}
        for name in result.slice_names:
            part, mask, own = result.part(name), members(result, name), {}
            if name in result.parts and mask is not None:
                own, cut = _shared_values(part), {key: whole[key][mask] for key in whole}
                apart = {
                    key.removesuffix(_WEIGHTS)
                    for key in own | cut
                    if not np.allclose(own.get(key, 1), cut.get(key, 1), 1e-9, 0)
                }
                own = {key: own[key] for key in own if key.removesuffix(_WEIGHTS) in apart}
            parts[name] = Part.of(part, _members_hash(result, name), own)
        task = result.task
        return cls(task.name, result.system, task.fingerprint, parts, about(result))

    def over(self, older: "Baseline | None") -> "Baseline":
        """This baseline, keeping the metrics that only an older one of the same task has."""
        if older is None or older.fingerprint != self.fingerprint:
            return self
        parts = {name: part.over(older.parts.get(name, part)) for name, part in self.parts.items()}
        return replace(self, parts=parts)

    def as_result(self, like: Result, slices: Sequence[str]) -> Result:
        """The baseline as a result on `like`'s task, which must have its fingerprint.

        It has `like`'s metrics and these of its slices, as far as it knows them.
        """
        pools = pools_of(like)

        def column(name: str, key: str) -> Array:
            own = key.removesuffix(_WEIGHTS) in self.parts[name].values
            values = np.frombuffer(self.parts[name if own else WHOLE].values.get(key, b""), _VALUES)
            if pools is not None and len(values) == pools.max() + 1:
                values = values[pools]
            whole = len(values) == len(like.per_query)
            return values[members(like, name)] if name and whole and not own else values

        def built(name: str, model: Result, **extras: Any) -> Result:
            part, measured = self.parts[name], dict[Metric, Measured]()
            for metric in (metric for metric in model.metrics if metric in part.metrics):
                values, weights = column(name, metric), column(name, metric + _WEIGHTS)
                found = Weighted(values, weights.astype(float)) if len(weights) else values
                usable = metric in model.per_query and len(values) == len(model.per_query)
                measured[model.metric(metric)] = found if usable else part.metrics[metric]
            extras |= {"means": part.metrics, "groups": model.groups, "seeds": part.seeds}
            return build_result(like.system, model.task, model.per_query.index, measured, **extras)

        parts = {
            name: built(name, like.part(name))
            for name in slices
            if name in self.parts and self.parts[name].members == (_members_hash(like, name) or "")
        }
        return built(WHOLE, like, parts=parts, slices=like.slices[list(parts)])


def _shared_values(result: Result) -> dict[str, Array]:
    """The per-query values and weights or, of ratings, the values of their pools."""
    pools, shared = pools_of(result), pooled(result)
    firsts = slice(None) if pools is None else np.unique(pools, return_index=True)[1]
    values = {name: column.to_numpy()[firsts] for name, column in shared.per_query.items()}
    return values | {m + _WEIGHTS: shared.weights[m] for m in values if m in shared.weights}


def _members_hash(result: Result, name: str) -> str | None:
    mask = members(result, name)
    return None if mask is None else short_hash(np.packbits(mask).tobytes())


def about(result: Result) -> dict[str, Any]:
    task = result.task
    return dict(plain({"items": task.n_items, "rows": task.n_rows, "protocol": task.protocol}))


def read(path: Path) -> Baseline | None:
    if not path.exists():
        return None
    stored = read_versioned(path, "baseline", VERSION)
    try:
        values = _read_values(_values_path(path), stored["per_query"])
        parts = {
            name: Part(
                part.get("queries"),
                {metric: _numbers([value])[0] for metric, value in part["metrics"].items()},
                {metric: _numbers(ends) for metric, ends in part.get("intervals", {}).items()},
                {metric: _numbers(runs) for metric, runs in part.get("seeds", {}).items()},
                part.get("members"),
                values.get(name, {}),
            )
            for name, part in {WHOLE: stored, **stored["slices"]}.items()
        }
        names = (stored["task"], stored["system"], stored["fingerprint"])
        return Baseline(*names, parts, dict(stored.get("about", {})))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"The baseline {path} is damaged ({error!r}).") from error


def write(path: Path, baseline: Baseline) -> None:
    blocks, content = [], b""
    for name, part in sorted(baseline.parts.items()):
        # Older metrics that were kept may have rows of another kind, which are not kept.
        size = len(next(reversed(part.values.values()), b""))
        if metrics := sorted(metric for metric, own in part.values.items() if len(own) == size):
            # A row per query: its metrics follow from the same ranks, so rows repeat and pack well.
            rows = np.array([np.frombuffer(part.values[metric], _VALUES) for metric in metrics]).T
            blocks.append({"slice": name, "metrics": metrics, "rows": len(rows)})
            content += rows.tobytes()
    # The means go last and carry the values' hash, so an interrupted pair is never mismatched.
    if content:
        with atomic(_values_path(path)) as scratch:
            scratch.write_bytes(bz2.compress(content))
    parts = {name: _written(part) for name, part in sorted(baseline.parts.items())}
    stored = {
        "format": "heldout-baseline",
        "version": VERSION,
        "task": baseline.task,
        "system": baseline.system,
        "fingerprint": baseline.fingerprint,
        "about": baseline.about,
        **parts.pop(WHOLE),
        "slices": parts,
        "per_query": {"blocks": blocks, "sha256": short_hash(content)},
    }
    write_text(path, json.dumps(stored, indent=2, ensure_ascii=False) + "\n")


def remove(path: Path) -> None:
    for file in (_values_path(path), path):
        file.unlink(missing_ok=True)


def _written(part: Part) -> dict[str, Any]:
    return {
        key: dict(sorted(value.items())) if isinstance(value, dict) else value
        for key, value in vars(part).items()
        if key != "values" and (value or key == "metrics")
    }


def _numbers(stored: list[Any]) -> list[float]:
    numbers = list(map(float, stored))
    if not np.isfinite(numbers).all():
        raise ValueError("a metric is not a number")
    return numbers


def _values_path(path: Path) -> Path:
    return path.with_suffix(".f32.bz2")


def _read_values(path: Path, listing: dict[str, Any]) -> dict[str, dict[str, bytes]]:
    """Without them the gate still holds the means to the tolerance, and says what it lacks."""
    try:
        content = bz2.decompress(path.read_bytes())
    except (OSError, ValueError):
        return {}
    if short_hash(content) != listing["sha256"]:
        return {}
    numbers, values = np.frombuffer(content, _VALUES), {}
    # Version 1 has one block: the whole task's.
    for block in listing.get("blocks") or [{"slice": WHOLE, "metrics": listing["metrics"]}]:
        width = len(block["metrics"])
        rows, numbers = np.split(numbers, [block.get("rows", len(numbers)) * width])
        columns = map(np.ndarray.tobytes, rows.reshape(-1, width).T)
        values[block["slice"]] = dict(zip(block["metrics"], columns, strict=True))
    return values
