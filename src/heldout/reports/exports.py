"""A run as Markdown for a pull request, as CSV, or as LaTeX tables. Names stay text in each."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from heldout.reports.boards import Board, Cell, boards_of
from heldout.reports.falls import falls_of, other_reasons, where_it_fell
from heldout.reports.overall import Group, groups_of
from heldout.reports.overview import overview_of, status_label
from heldout.reports.sampling import sampling_note
from heldout.reports.schema import ResultRecord, RunRecord
from heldout.reports.terminal import printable
from heldout.results.stored import Scores
from heldout.tables import csv_text

_MARKS = {"good": "✅", "bad": "❌", "neutral": "⚪"}
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {sign: "{" + sign + "}" for sign in "[]*"}
)


def markdown(run: RunRecord) -> str:
    overview = overview_of(run)
    counts = ", ".join(f"{count} {label}" for label, count in overview.counts.items())
    lines = [f"## {_MARKS[overview.tone]} {overview.headline}", "", f"{counts}.", ""]
    lines += [f"> {_prose(caveat)}\n" for caveat in overview.caveats]
    for result in overview.attention:
        lines.append(
            f"- {_code(result['system'])} on {_code(result['task'])}, {status_label(result)}:"
        )
        falls = [f"{fall} {fall.details}".strip() for fall in falls_of(result)]
        sentences = [*other_reasons(result), *falls[:1], where_it_fell(result), *falls[1:]]
        lines += [f"  - {_prose(sentence)}" for sentence in sentences if sentence]
    lines += [f"- Failed {_code(test)}: {_prose(why)}" for test, why in overview.failed.items()]
    lines += [f"- Skipped {_code(test)}" for test in overview.skipped]
    boards = boards_of(run)
    for group in groups_of(boards):
        lines += _markdown_group(group)
    for board in boards:
        lines += ["", f"### {_code(board.name)}", ""]
        lines += [f"{_code(r['system'])}: {_prose(str(falls_of(r)[0]))}\n" for r in board.fallen]
        lines += [_markdown_verdict(board.verdict, board.split_verdicts), ""]
        if note := sampling_note(board):
            lines += [f"> {_prose(note)}", ""]
        rows = [
            ["System", *map(_prose, board.metrics), "Gate"],
            [":--", *("--:" for _ in board.metrics), ":--"],
            *(_markdown_row(board, result) for result in board.results),
        ]
        lines += [f"| {' | '.join(row)} |" for row in rows]
    legend = "Bold is best, and † cannot be told apart from it. 95% intervals are in brackets."
    return "\n".join([*lines, "", f"<sub>{legend}</sub>", ""])


def csv(run: RunRecord) -> str:
    """A row per task, system, slice and metric."""
    return csv_text(pd.DataFrame(row for result in run["results"] for row in _csv_rows(result)))


def latex(run: RunRecord) -> str:
    lines = [r"% Needs \usepackage{booktabs}"]
    for board in boards_of(run):
        caption = f"{board.name}. {sampling_note(board)}".strip().translate(_LATEX)
        lines += [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{printable(caption)} Bold is best, and $\dagger$ cannot be told apart "
            r"from it (paired randomization tests, Holm-corrected, 5\%).}",
            rf"\begin{{tabular}}{{l{'r' * len(board.metrics)}}}",
            r"\toprule",
            _latex_row(["System", *board.metrics], []),
            r"\midrule",
            *(
                _latex_row([result["system"]], (board.cell(result, m) for m in board.metrics))
                for result in board.results
            ),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    return "\n".join(lines)


def _markdown_verdict(verdict: tuple[str, str], split: list[str]) -> str:
    return " ".join([_code(verdict[0]), *map(_prose, (verdict[1], *split))])


def _markdown_group(group: Group) -> list[str]:
    if not group.verdict:
        return []
    names = [board.window_start if group.series else board.name for board in group.boards]
    rows = [["System", "Mean", *map(_prose, names)], [":--", *["--:"] * (1 + len(names))]]
    for system in group.systems:
        if mean := group.mean(system):
            values = (f"{board.loaded[system][group.metric]:.4f}" for board in group.boards)
            shown = r"{:.4f} \[{:.4f}, {:.4f}\]".format(*mean)
            rows.append([_code(system).replace("|", r"\|"), shown, *values])
    verdict = _markdown_verdict(group.verdict, group.split_verdicts)
    return [
        "",
        f"### {_prose(group.title)}",
        "",
        verdict,
        "",
        *(f"| {' | '.join(r)} |" for r in rows),
    ]


def _markdown_row(board: Board, result: ResultRecord) -> list[str]:
    row = [_code(result["system"]).replace("|", r"\|")]
    for metric in board.metrics:
        if (cell := board.cell(result, metric)) is None:
            row.append("")
            continue
        parts = [f"**{cell.value:.4f}**" if cell.best else f"{cell.value:.4f}" + "†" * cell.tied]
        if cell.interval and metric == board.metric:
            parts.append(r"\[{:.4f}, {:.4f}\]".format(*cell.interval))
        parts += [f"(top {cell.depth})" if cell.depth else "", cell.change and f"({cell.change})"]
        row.append(" ".join(filter(None, parts)))
    return [*row, status_label(result)]


def _code(text: str) -> str:
    """A code span, in which GitHub makes no markup, link or mention."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 or not text else ""
    return f"{fence}{padding}{printable(text)}{padding}{fence}"


def _prose(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", printable(text))
    # Backslashes do not stop a mention or a bare address from becoming a link. A comment does.
    return re.sub(r"((?<!\w)@|:(?=//)|\bwww(?=\.))", r"\1<!-- -->", escaped)


def _csv_rows(result: ResultRecord) -> Iterator[dict[str, Any]]:
    parts: dict[str, Scores] = {"": result, **result["slices"]}
    baseline = result["gate"]["baseline"] if result["gate"] else {}
    for name, scores in parts.items():
        for metric, value in (scores["metrics"] | ({} if name else result["measurements"])).items():
            low, high = scores["intervals"].get(metric, (None, None))
            yield {
                "task": result["task"],
                "system": result["system"],
                "slice": name,
                "queries": scores["n_queries"],
                "metric": metric,
                "value": value,
                "low": low,
                "high": high,
                "baseline": None if name else baseline.get(metric),
                "gate": status_label(result),
                "depth": result["depth"] or "",
                "commit": result["commit"],
                "time": result["time"],
            }


def _latex_row(texts: list[str], cells: Iterable[Cell | None]) -> str:
    escaped = [printable(text).translate(_LATEX) for text in texts]
    return " & ".join([*escaped, *map(_latex_cell, cells)]) + r" \\"


def _latex_cell(cell: Cell | None) -> str:
    if cell is None:
        return "--"
    text = rf"\textbf{{{cell.value:.4f}}}" if cell.best else f"{cell.value:.4f}"
    return text + r"$^\dagger$" * cell.tied + (f" (top {cell.depth})" if cell.depth else "")
