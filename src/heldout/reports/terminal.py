"""A plain-text leaderboard for each task, with what fell, and the verdicts over tasks."""

from heldout.reports.boards import Board, Cell
from heldout.reports.falls import falls_of, where_it_fell
from heldout.reports.overall import Group, groups_of
from heldout.reports.overview import status_label
from heldout.reports.sampling import sampling_note

# A longer name gets a line of its own, so that it does not push every row's numbers away.
_LONGEST_NAME = 44


def leaderboards(boards: list[Board]) -> list[str]:
    tables = [*map(_leaderboard, boards), *map(_over_tasks, groups_of(boards))]
    return [printable(line) for table in tables for line in table]


def printable(text: str) -> str:
    """The text on one line, and without the codes that would steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _leaderboard(board: Board) -> list[str]:
    rows = [["system", *board.metrics[:1], "95% interval", "tie", *board.metrics[1:]]]
    rows[0] += [*board.measurements, "gate"]
    for result in board.results:
        cells = [_cell(board.cell(result, metric)) for metric in board.metrics]
        interval = result["intervals"].get(board.metric)
        spread = "{:.4f} to {:.4f}".format(*interval) if interval else ""
        figures = result["measurements"]
        measured = [
            f"{figures[name]:.4g}" if name in figures else "" for name in board.measurements
        ]
        row = [result["system"], *cells[:1], spread, board.letters(result), *cells[1:], *measured]
        rows.append([*row, status_label(result)])
    lines = [f"{board.name}: {board.size}" if board.size else board.name, *_aligned(rows)]
    lines += [f"  {sentence}" for sentence in board.split_verdicts]
    for result in board.fallen:
        lines.append(f"  {result['system']}: {falls_of(result)[0]}")
        lines += [f"    {where}"] if (where := where_it_fell(result)) else []
    said = board.full.notices if board.full else []
    new = [entry for entry in board.notices if entry not in said]
    notes = [sampling_note(board), *(notice for system, notice in new if not system)]
    return [*lines, *(f"  Note: {note}" for note in notes if note), ""]


def _over_tasks(group: Group) -> list[str]:
    if not group.verdict:
        return []
    rows = [["system", f"mean {group.metric}", "95% interval", "tie"]]
    for system in group.systems:
        if mean := group.mean(system):
            rows.append([system, f"{mean[0]:.4f}", f"{mean[1]:.4f} to {mean[2]:.4f}", mean[3]])
    tasks = "" if group.series else ": " + "; ".join(board.name for board in group.boards)
    sentences = [" ".join(group.verdict), *group.split_verdicts]
    return [group.title + tasks, *_aligned(rows), *(f"  {each}" for each in sentences), ""]


def _aligned(rows: list[list[str]]) -> list[str]:
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(len(cell) for cell in column) for column in columns]
    widths[0] = max(len(row[0]) for row in rows if len(row[0]) <= _LONGEST_NAME)
    lines = []
    for name, *others in zip(*columns, strict=True):
        if len(name) > widths[0]:
            lines.append(f"  {name}")
            name = ""
        lines.append("  " + "  ".join(map(str.ljust, [name, *others], widths)).rstrip())
    return lines


def _cell(cell: Cell | None) -> str:
    if cell is None:
        return ""
    remarks = [cell.change, f"top {cell.depth}" if cell.depth else ""]
    return f"{cell.value:.4f}" + "".join(f" ({remark})" for remark in remarks if remark)
