"""One verdict over several tasks: the windows of a series, and tasks that share their systems."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from heldout.errors import plural
from heldout.reports.boards import Board, lead_of, split_verdicts, tested_on
from heldout.results.comparison import Comparison


@dataclass
class Group:
    boards: list[Board]
    metric: str
    #: The name of the series, if the tasks are its windows, oldest first.
    series: str | None = None

    @property
    def title(self) -> str:
        if self.series:
            return f"{self.series}, over {plural(len(self.boards), 'window')}"
        return f"Over {plural(len(self.boards), 'task')}"

    @property
    def comparison(self) -> Comparison | None:
        """The tests among the systems that have every task, if two do."""
        return self.boards[0].comparison(self.metric, *self.boards[1:])

    @property
    def systems(self) -> list[str]:
        """Those of the verdict, best first, and then those that lack a task."""
        others = (result["system"] for board in self.boards for result in board.results)
        return list(dict.fromkeys([*(self.comparison.systems if self.comparison else ()), *others]))

    @property
    def verdict(self) -> tuple[str, str] | None:
        if not self.comparison:
            return None
        leader, rest = lead_of(self.comparison, f"a mean {self.metric} of")
        if lacking := len(self.systems) - len(self.comparison.systems):
            rest += f" That leaves out {plural(lacking, 'system')} without every task."
        return leader, rest

    @property
    def split_verdicts(self) -> list[str]:
        return split_verdicts(self.comparison) if self.comparison else []

    def mean(self, system: str) -> tuple[float, float, float, str] | None:
        """Its mean over the tasks, the ends of its interval, and its letters."""
        if not self.comparison or system not in self.comparison.systems:
            return None
        value, low, high, letters = self.comparison.table.loc[system]
        return value, low, high, letters


def groups_of(boards: list[Board]) -> list[Group]:
    """Sampled tasks are in none, since their scores would outweigh the others."""
    series: dict[str, list[Board]] = {}
    for board in boards:
        if board.window and not board.task["full"] and board.metric:
            series.setdefault(str(board.window["series"]), []).append(board)
    groups = [
        Group(sorted(windows, key=lambda board: board.window["index"]), windows[0].metric, name)
        for name, windows in series.items()
        if len(windows) > 1
    ]
    left = [board for board in boards if not (board.task["full"] or board.window)]
    while best := max(_candidates(left), key=_coverage, default=None):
        groups.append(best)
        left = [board for board in left if board not in best.boards]
    return groups


def _candidates(boards: list[Board]) -> Iterator[Group]:
    """For each set of systems that two tasks share, all the tasks that have it."""
    for metric in dict.fromkeys(board.metric for board in boards):
        systems = {board: board.tested(metric) for board in boards}
        shared = {frozenset(systems[a] & systems[b]): a for a, b in combinations(boards, 2)}
        for names, first in shared.items():
            alike = (b for b in boards if names and names <= systems[b])
            sign = first.definitions[metric].sign if names else 0
            if len(found := [b for b in alike if b.definitions[metric].sign == sign]) > 1:
                yield Group(found, metric)


def _coverage(group: Group) -> tuple[bool, int, int]:
    shared = len(tested_on(group.boards, group.metric))
    return shared > 1, len(group.boards), shared
