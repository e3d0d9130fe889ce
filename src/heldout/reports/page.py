"""The report: one HTML file that needs nothing else."""

import re
from collections import Counter
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from heldout.errors import plural
from heldout.metrics import Metric, Needs
from heldout.reports.boards import Board
from heldout.reports.duels import duel_data
from heldout.reports.overview import overview_of, status_label
from heldout.reports.schema import RunRecord

# Examples get this many bytes of the page, shared between the tasks that have them.
_EXAMPLE_BYTES = 7_000_000
_ARGUMENTS = re.compile(r"(\([^()]*=[^()]*\))")


def report_page(run: RunRecord, boards: list[Board], *, home: str | None = None) -> str:
    """`home` is the address of the site that the page is part of, if any."""
    shown = sum(any(result["top"] for result in board.results) for board in boards)
    metrics = {name: metric for board in boards for name, metric in board.definitions.items()}
    return render(
        "report.html",
        overview=overview_of(run),
        boards=boards,
        anchors={board.name: f"task-{n}" for n, board in enumerate(boards, 1)},
        short=short_names([board.name for board in boards]),
        newest={"time": run["time"], "commit": run["commit"]},
        n_results=len(run["results"]),
        definitions={m.measure: _definition(m) for m in metrics.values() if _definition(m)},
        measures={name: metric.measure for name, metric in metrics.items()},
        data=[_board_data(board, _EXAMPLE_BYTES // max(shown, 1)) for board in boards],
        home=home,
    )


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def _definition(metric: Metric) -> str:
    return f"{metric.definition}{' Lower is better.' * metric.lower_is_better}".strip()


def short_names(names: list[str]) -> dict[str, str]:
    """Each name without its arguments, unless only they tell it from another."""
    short = {name: _ARGUMENTS.sub("", name).strip() or name for name in names}
    uses = Counter(short.values())
    return {name: brief if uses[brief] == 1 else name for name, brief in short.items()}


def _board_data(board: Board, budget: int) -> dict[str, Any]:
    """What the scripts draw from. Systems are in the leaderboard's order."""
    full = {r["system"]: r["metrics"] for r in board.full.results} if board.full else {}
    systems = [
        {
            "name": result["system"],
            "rank": board.rank(result),
            "metrics": result["metrics"],
            "intervals": result["intervals"],
            "slices": result["slices"],
            "curves": result["curves"],
            "seconds": sum(result["timings"].values()),
            "full": full.get(result["system"], {}),
        }
        for result in board.results
    ]
    return {
        "metric": board.metric,
        "lower": [name for name, metric in board.definitions.items() if metric.lower_is_better],
        "beyond": [
            name for name, m in board.definitions.items() if m.needs & (Needs.TASK | Needs.TABLE)
        ],
        "measures": {name: metric.measure for name, metric in board.definitions.items()},
        "noun": "User" if board.task["personal"] else "Query",
        "systems": systems,
        **duel_data(board, budget),
    }


def _asset(name: str) -> Markup:
    return Markup(files(__package__).joinpath("assets", name).read_text("utf-8"))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"asset": _asset, "plural": plural, "status_label": status_label}
    environment.filters |= {
        "split_arguments": _ARGUMENTS.split,
        "score": "{:.4f}".format,
        "moment": lambda time: time[:16].replace("T", " ") + " UTC",
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
