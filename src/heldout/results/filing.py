"""Where baselines stand. Their paths are short, and distinct on file systems that ignore case."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from heldout.errors import InputError
from heldout.helpers.files import short_hash, slug
from heldout.results import baselines
from heldout.results.baselines import Baseline
from heldout.results.result import Result

_LONGEST = 40
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.I)
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ T][\d:.]+)?")
_TEXT = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


def place(folder: Path, task: str, system: str) -> Path:
    """Where a baseline is written."""
    inner = folder / _free_name(folder, task)
    return inner / _free_name(inner, system, ".json")


def found(folder: Path, result: Result) -> list[Path]:
    """The files of a result's baseline: in its place, or where version 1 put it."""
    task, system, former = result.task.name, result.system, result.origin.former_name
    old = folder / slug(task)
    paths = [place(folder, task, system), *(old / f"{slug(s)}.json" for s in (system, former) if s)]
    paths = [
        p
        for p in dict.fromkeys(paths)
        if p.name in _names(p.parent) and p.parent.name in _names(folder)
    ]
    if not paths and former and former != system:
        # Version 1 had text in its names, such as a key that has been rotated since.
        outline = _TEXT.split(former)
        alike = [
            p
            for p, b in _readable(old, "*.json")
            if not b.about and _TEXT.split(b.system) == outline
        ]
        return alike if len(alike) == 1 else []
    return paths


def predecessor(folder: Path, result: Result) -> Baseline | None:
    """The system's baseline on the nearest task whose name differs only in dates, earlier first."""
    name, systems = result.task.name, (result.system, result.origin.former_name)
    start = re.split(r"[^A-Za-z0-9]", result.system)[0][: _LONGEST // 2]
    others = _readable(folder, f"*/{start}*.json") if _DATE.search(name) else ()
    alike = {
        other.task: other
        for _, other in others
        if other.system in systems and _DATE.split(other.task) == _DATE.split(name)
    }
    earlier = [task for task in alike if task < name]
    return alike.get(max(earlier) if earlier else min(alike, default=""))


def file(folder: Path, baseline: Baseline, former: list[Path]) -> Path:
    """Write a baseline over its `former` files, which are moved if they stood elsewhere."""
    path = place(folder, baseline.task, baseline.system)
    # Updating is how a damaged baseline is mended. The test has already refused a newer one.
    with suppress(InputError):
        baseline = baseline.over(
            baselines.read(next((p for p in former if not path.exists()), path))
        )
    baselines.write(path, baseline)
    for other in (other for other in former if other != path):
        baselines.remove(other)
        with suppress(OSError):
            other.parent.rmdir()
    return path


def _free_name(folder: Path, name: str, suffix: str = "") -> str:
    """The name itself where that is safe. Otherwise its start, and a hash that keeps it apart."""
    taken, plain = _names(folder), slug(name)
    start = plain if plain == name else plain[:-7]
    start = "_" * bool(_RESERVED.match(start)) + start[:_LONGEST].rstrip(".-")
    hashed = f"{start}-{short_hash(name.encode())[:6]}{suffix}".lstrip("-")
    own = name + suffix
    twin = own not in taken and own.casefold() in map(str.casefold, taken)
    return hashed if start != name or twin or hashed in taken else own


def _names(folder: Path) -> set[str]:
    """Unlike `exists`, a listing tells letter case apart on every system."""
    return {path.name for path in folder.iterdir()} if folder.is_dir() else set()


def _readable(folder: Path, pattern: str) -> Iterator[tuple[Path, Baseline]]:
    for path in sorted(folder.glob(pattern)):
        with suppress(InputError):
            if baseline := baselines.read(path):
                yield path, baseline
