"""One name, one thing: otherwise two systems would share a baseline and a leaderboard row."""

from heldout.reports.schema import ResultRecord, TaskRecord


class Names:
    def __init__(self) -> None:
        self._tasks: dict[str, str] = {}
        self._systems: dict[tuple[str, str], str] = {}

    def claim(self, result: ResultRecord, task: TaskRecord) -> str | None:
        """Note a result's names, and describe the clash if either already means something else."""
        name, system = result["task"], result["system"]
        if self._tasks.setdefault(name, task["fingerprint"]) != task["fingerprint"]:
            return f"Two different tasks have the name {name!r}. Give each its own name=."
        configuration = result["provenance"].get("configuration")
        if (
            configuration
            and self._systems.setdefault((name, system), configuration) != configuration
        ):
            return (
                f"Two differently configured rankers have the name {system!r} on {name}. "
                "Give each its own name=."
            )
        return None
