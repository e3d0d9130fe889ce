"""What produced a result: the system's settings, the code and the libraries."""

import platform
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from heldout.errors import HeldoutError
from heldout.helpers.git import git
from heldout.helpers.naming import configuration, former_name, parameters
from heldout.metrics import Metric
from heldout.ranking import Ranker
from heldout.results.result import Origin

#: Ends the commit of a run with uncommitted changes.
DIRTY = "-dirty"
_LIBRARIES = (
    *("numpy", "scipy", "pandas", "torch", "transformers", "sentence_transformers", "open_clip"),
    *("mteb", "bm25s", "chromadb", "surprise", "implicit"),
)


def provenance(ranker: Ranker | None = None) -> dict[str, Any]:
    """JSON-like facts for `Result.provenance`."""
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
    facts: dict[str, Any] = {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": (commit := _commit(Path.cwd())),
        "lineage": commit and lineage(commit, Path.cwd()),
        "versions": {"heldout": _own_version(), "python": platform.python_version()}
        | {name: str(found) for name, found in loaded.items() if found},
    }
    if ranker is not None:
        facts["class"] = type(ranker).__name__
        facts["parameters"] = parameters(ranker)
        facts["model"] = ranker.provenance()
        if getattr(ranker, "trained_until", None) is not None:  # an encoder has none
            facts["trained_until"] = str(ranker.trained_until)
    return facts


def origin(ranker: Ranker, task: Any, metrics: Sequence[Metric], lists: Any = None) -> Origin:
    return Origin(
        task=task,
        lists=lists,
        configuration=configuration(ranker),
        former_name=former_name(ranker),
        metrics=metrics,
    )


@cache
def _own_version() -> str:
    return version("heldout")


@cache
def _commit(folder: Path) -> str | None:
    return _git(folder, "describe", "--always", "--dirty", "--exclude=*", "--abbrev=12")


@cache
def lineage(commit: str, folder: Path) -> tuple[str, int] | None:
    """What puts commits in order: when this one was made, and how many lead up to it."""
    name = commit.removesuffix(DIRTY)
    seconds = name.isalnum() and _git(folder, "rev-list", "-1", "--timestamp", name, "--")
    if not seconds:
        return None
    made = datetime.fromtimestamp(int(seconds.split()[0]), UTC).isoformat()
    return made, int(_git(folder, "rev-list", "--count", name, "--") or 0)


def _git(folder: Path, *arguments: str) -> str | None:
    """None without git, or outside a repository."""
    try:
        return git(folder, *arguments)
    except HeldoutError:
        return None
