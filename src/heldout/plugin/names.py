"""One name, one thing: otherwise two systems would share a baseline and a leaderboard row."""

from typing import Any


class Names:
    def __init__(self) -> None:
        self._tasks: dict[str, str] = {}
        self._systems: dict[tuple[str, str], str | None] = {}

    def claim(self, record: dict[str, Any]) -> str | None:
        """Note a result's names, and describe the clash if either already means something else."""
        task, system = record["task"]["name"], record["system"]
        fingerprint = record["task"]["fingerprint"]
        if self._tasks.setdefault(task, fingerprint) != fingerprint:
            return f"Two different tasks have the name {task!r}. Give each its own name=."
        configuration = record["provenance"].get("configuration")
        if self._systems.setdefault((task, system), configuration) != configuration:
            return (
                f"Two differently configured rankers have the name {system!r} on {task}. "
                "Give each its own name=."
            )
        return None
