"""Cutting a text into chunks, each a start and an end."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any

from heldout.tables.columns import quoted
from heldout.task.spans import Document, pack


def windows(text: str, size: int, overlap: int) -> Iterator[tuple[int, int]]:
    """Runs of `size` characters, up to the first that reaches the end."""
    starts = range(0, max(len(text) - overlap, 1), size - overlap)
    return ((start, start + size) for start in starts)


def offsets(text: str, pieces: Iterable[Any]) -> list[tuple[int, int]]:
    """What a splitter gave, as distinct spans in order. Raises ValueError or TypeError."""
    if isinstance(pieces, str):
        raise ValueError("it gave one string, not a list")
    pieces = [getattr(piece, "page_content", piece) for piece in pieces]
    strings = all(isinstance(piece, str) for piece in pieces)
    found = set()
    for given in _located(Document(text), pieces) if strings else pieces:
        start, end = map(operator.index, given)
        if not 0 <= start <= min(end, len(text)):
            raise ValueError(f"it gave {start} to {end}, in a text of {len(text)} characters")
        found.add((start, min(end, len(text))))
    return sorted((start, end) for start, end in found if start < end)


def _located(document: Document, pieces: list[str]) -> Iterator[tuple[int, int]]:
    """A piece's words may stand in several places. It is where it carries on from the last."""
    text, start, end = document.packed, 0, 0
    for piece in filter(str.strip, pieces):
        words = pack(piece)
        onward = max(start, end - len(words) + 1)
        at = text.rfind(words, onward, end + len(words))
        if at < 0:  # after a gap
            at = text.find(words, onward)
        if at < 0:  # inside the last piece, or before it
            at = text.rfind(words, 0, end)
        if at < 0 and (at := text.find(words)) < 0:
            raise ValueError(
                f"its chunk {quoted(piece)} is not in the text. A splitter that rewrites text "
                "must give (start, end) pairs"
            )
        start, end = at, at + len(words)
        yield document.span(piece, at)
