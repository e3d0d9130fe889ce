"""One name, one thing: otherwise two systems would share a baseline and a leaderboard row."""

from typing import Any, TypedDict

import numpy as np

from heldout.reports.schema import ResultRecord, TaskRecord
from heldout.results.packing import unpack


class Entry(TypedDict):
    """A result on its way to a report, as plain values."""

    result: ResultRecord
    task: TaskRecord
    #: What tells its ranker from another of the same name, and is never written.
    configuration: str | None
    scores: list[float]


class Names:
    def __init__(self) -> None:
        self._tasks: dict[str, str] = {}
        self._systems: dict[tuple[str, str], list[Entry]] = {}

    def claim(self, entry: Entry) -> str | None:
        """Note a result's names, unless either means something else. Then describe the clash."""
        name, system = entry["result"]["task"], entry["result"]["system"]
        fingerprint = entry["task"]["fingerprint"]
        if self._tasks.setdefault(name, fingerprint) != fingerprint:
            return f"Two different tasks have the name {name!r}. Give each its own name=."
        earlier = self._systems.setdefault((name, system), [])
        for other in earlier:
            if configured_apart(entry, other):
                return (
                    f"Two differently configured rankers have the name {system!r} on {name}. Text "
                    "arguments are no part of a name. Give each ranker its own name=."
                )
            if not same_outcome(entry, other):
                return (
                    f"Two rankers have the name {system!r} on {name}, and their results differ. "
                    "Give each its own name= or, if they are one model, a seed."
                )
        earlier.append(entry)
        return None

    def release(self, entry: Entry) -> None:
        self._systems[entry["result"]["task"], entry["result"]["system"]].remove(entry)


def configured_apart(first: Entry, second: Entry) -> bool:
    return len({first["configuration"], second["configuration"]} - {None}) > 1


def same_outcome(first: Entry, second: Entry) -> bool:
    """Arguments cannot show that two models are one, since they hold code and weights. This can."""
    ours, theirs = first["result"], second["result"]
    pairs: list[tuple[Any, Any]] = [
        *(
            (ours["metrics"][m], theirs["metrics"][m])
            for m in ours["metrics"]
            if m in theirs["metrics"]
        ),
        *(
            (unpack(packed), unpack(theirs["values"][metric]))
            for metric, packed in ours["values"].items()
            if theirs["values"].get(metric, packed) != packed
        ),
        *([(first["scores"], second["scores"])] if first["scores"] and second["scores"] else []),
    ]
    return all(
        np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-3, atol=1e-5) for a, b in pairs
    )
