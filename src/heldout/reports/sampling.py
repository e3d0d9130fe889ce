"""Whether sampled negatives put the systems in another order than the full catalogue does."""

from itertools import combinations

from heldout.errors import plural
from heldout.reports.boards import Board, badness


def sampling_note(board: Board) -> str:
    """For a sampled task, a warning that says whether sampling changed the order."""
    if not board.task["full"]:
        return ""
    note = "Sampled negatives: these scores are not comparable with full-catalogue ones."
    for metric in board.metrics:
        # Near 1, as recall@100 is among 100 negatives, the order of systems is noise.
        lowest = min(r["metrics"][metric] for r in board.results if metric in r["metrics"])
        if lowest < 0.95 and (swaps := _swaps(board, metric)):
            ahead, behind = swaps[0]
            return (
                f"{note} Sampling changes the order of {plural(len(swaps), 'pair')} by "
                f"{metric}: it puts {ahead} ahead of {behind}, and the full catalogue does not."
            )
    return note


def order_note(board: Board, metric: str) -> str:
    """It speaks only of the systems that have both results, and says who lacks one."""
    sampled, full = _places(board, metric)
    shared = sampled.keys() & full.keys()
    if len(shared) < 2:
        return f"{plural(len(shared), 'system has', 'systems have')} both: no order to compare."
    moved = {name for pair in _swaps(board, metric) for name in pair}
    who = f"the {len(shared)} systems that have both"
    note = (
        f"{len(moved)} of {who} change places." if moved else f"Among {who}, none changes places."
    )
    if (leader := min(full, key=full.__getitem__)) not in shared:
        return f"{leader}, which leads on the full catalogue, has no sampled result. {note}"
    return note


def _places(board: Board, metric: str) -> list[dict[str, float]]:
    return [
        {r["system"]: badness(r, metric) for r in each.results if metric in r["metrics"]}
        for each in (board, board.full or board)
    ]


def _swaps(board: Board, metric: str) -> list[tuple[str, str]]:
    """The pairs in which sampling puts the first ahead, and the full catalogue the second."""
    sampled, full = _places(board, metric)
    shared = sorted(sampled.keys() & full.keys(), key=lambda name: (sampled[name], name))
    pairs = combinations(shared, 2)
    return [(a, b) for a, b in pairs if sampled[a] < sampled[b] and full[a] > full[b]]
