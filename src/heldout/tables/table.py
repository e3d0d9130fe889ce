"""A table as read, and how one is put together from the pieces of its source."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.tables.cells import Cells, convert
from heldout.tables.columns import Column, Layout, Pick, Request, quoted
from heldout.tables.numbers import join_numbers
from heldout.tables.opening import RowError

Part = TypeVar("Part")
Outcome = TypeVar("Outcome")
_MOST_THREADS = 8


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    #: The file, or what the caller called a table in memory.
    label: str
    #: Each column's header, as the source has it.
    headers: Mapping[str, str]
    #: The source's other headers.
    unused: Sequence[str]
    #: The layout that was taken, if the source has no header.
    layout: Layout | None
    #: What the source's rows are called, if they can be counted, and each piece's row numbers.
    _unit: str | None
    _numbers: Sequence[range | Array]

    def where(self, row: int) -> str:
        """Where a row of the frame came from, as in `log.csv, line 12`."""
        for numbers in self._numbers if self._unit else ():
            if row < len(numbers):
                return f"{self.label}, {self._unit} {numbers[row]}"
            row -= len(numbers)
        return self.label

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.where(row)}: {problem}")


@dataclass(frozen=True)
class Piece:
    """Consecutive rows of a source."""

    picks: Sequence[Pick]
    cells: Sequence[Cells]
    #: How many of the source's lines it covers, and which hold its rows if not all do.
    length: int
    lines: Array | None = None

    def where(self, keep: Array) -> "Piece":
        cells = [c.filter(keep) if isinstance(c, pa.Array) else c[keep] for c in self.cells]
        lines = np.flatnonzero(keep) if self.lines is None else self.lines[keep]
        return replace(self, cells=cells, lines=lines)

    def without_headers(self) -> "Piece":
        """Without repeats of the header, as in files that were joined end to end."""
        repeated = True
        for pick, cells in zip(self.picks, self.cells, strict=True):
            same = pc.is_in(cells, pa.array([pick.header, "\ufeff" + pick.header]))
            if not (repeated := repeated & same.to_numpy(False)).any():
                return self
        return self.where(~np.asarray(repeated))


def assemble(
    request: Request,
    parts: Iterable[Part],
    parse: Callable[[Part], Piece],
    *,
    unit: str | None,
    first: int = 1,
    headers: Sequence[Any],
    layout: Layout | None = None,
    typed: bool = False,
    decimal_comma: bool = False,
) -> Table:
    """Parse and convert the parts on every core, and join them. `first` numbers the first row."""
    picks: dict[str, Pick] = {}
    chunks: list[dict[str, Cells]] = []
    numbers: list[range | Array] = []
    try:
        for piece in in_threads(lambda part: _converted(parse(part), typed), parts):
            picks = picks | {p.column.name: p for p in piece.picks if p.column.name not in picks}
            chunks.append({p.column.name: c for p, c in zip(piece.picks, piece.cells, strict=True)})
            every = range(first, first + piece.length)
            numbers.append(every if piece.lines is None else first + piece.lines)
            first += piece.length
    except RowError as error:
        raise error.within(request.label, unit, first) from error
    used = {name: pick.header for name, pick in picks.items()}
    unused = [name for name in map(str, headers) if name and name.strip() not in used.values()]
    table = Table(pd.DataFrame(), request.label, used, unused, layout, unit, numbers)
    columns: dict[str, Any] = {}
    for name, (column, *_) in sorted(picks.items(), key=lambda item: not item[1].column.is_id):
        cells = [
            chunk.pop(name) if name in chunk else convert(pa.nulls(len(rows)), column, typed=False)
            for chunk, rows in zip(chunks, numbers, strict=True)
        ]
        try:
            columns[name] = _joined(cells, column, decimal_comma)
        except RowError as error:
            row = error.line
            ids = [f"{n} {quoted(c[row])}" for n, c in columns.items() if picks[n].column.is_id]
            suffix = f" The row has {', '.join(ids)}." if ids else ""
            raise table.error(
                row, f"{error.problem}{suffix} {column.cell_advice}".strip()
            ) from error
        del cells
        pa.default_memory_pool().release_unused()
    return replace(table, frame=pd.DataFrame({name: columns[name] for name in picks}, copy=False))


def in_threads(function: Callable[[Part], Outcome], parts: Iterable[Part]) -> Iterator[Outcome]:
    """Results in order, with only a few parts in memory at once."""
    if isinstance(parts, Sized) and len(parts) < 2:
        yield from map(function, parts)
        return
    threads = min(pa.cpu_count(), _MOST_THREADS)
    pending: deque[Future[Outcome]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for part in parts:
                pending.append(pool.submit(function, part))
                if len(pending) > 2 * threads:
                    if pending[0].exception():
                        break
                    yield pending.popleft().result()
        except RowError:
            # A fault in reading comes after the parts that were read before it.
            yield from (future.result() for future in pending)
            raise
        yield from (future.result() for future in pending)


def _converted(piece: Piece, typed: bool) -> Piece:
    """The piece in its columns' kinds, without blank rows."""
    try:
        pairs = zip(piece.cells, piece.picks, strict=True)
        cells = [convert(cells, pick.column, typed=typed) for cells, pick in pairs]
    except RowError as error:
        error.line = error.line if piece.lines is None else int(piece.lines[error.line])
        raise
    piece = replace(piece, cells=cells)
    ids = (c for c, pick in zip(cells, piece.picks, strict=True) if pick.column.is_id)
    if not cells or not all(c.null_count for c in ids):
        return piece
    blank = np.logical_and.reduce([_blank(c, spaces=True) for c in cells])
    return piece.where(~blank) if blank.any() else piece


def _blank(cells: Cells, *, spaces: bool = False) -> Array:
    if isinstance(cells, pd.Series):
        return np.asarray(cells.isna())
    if spaces and cells.type in (pa.string(), pa.large_string()):
        return np.asarray(pc.utf8_is_space(cells).fill_null(True))
    return np.asarray(cells.is_null())


def _joined(chunks: Sequence[Cells], column: Column, decimal_comma: bool) -> Any:
    gaps = not column.blank and any(isinstance(c, pd.Series) or c.null_count for c in chunks)
    if gaps and (blank := np.concatenate(list(map(_blank, chunks)))).any():
        what = "blank or NaN" if column.kind == "number" else "blank"
        problem = f"the {column.name} is {what}. Fill it in, or remove the row."
        raise RowError(int(blank.argmax()), problem)
    if column.kind == "number":
        values = join_numbers(chunks, column.name, decimal_comma=decimal_comma)
        if not column.blank and len(values) and np.isnan(values.max()):
            problem = f"the {column.name} is NaN, not a number. Correct it, or remove the row."
            raise RowError(int(np.isnan(values).argmax()), problem)
        return values
    if column.kind == "id":
        return _categories(chunks)
    if all(isinstance(c, pa.Array) and c.type == chunks[0].type for c in chunks):
        return pa.chunked_array(chunks).to_pandas()
    series = [c if isinstance(c, pd.Series) else c.to_pandas() for c in chunks]
    return pd.concat(series, ignore_index=True)


def _categories(chunks: Sequence[pa.DictionaryArray]) -> pd.Categorical:
    names = pa.chunked_array([chunk.dictionary for chunk in chunks], pa.string())
    merged = names.dictionary_encode().combine_chunks()
    # The narrowest type, which pandas would otherwise copy the codes into.
    kind = np.min_scalar_type(-len(merged.dictionary) - 2)
    renumbered = merged.indices.to_numpy().astype(kind)
    starts = np.cumsum([0, *(len(chunk.dictionary) for chunk in chunks)])
    codes = [
        np.append(renumbered[start:stop], kind.type(-1)).take(chunk.indices.fill_null(-1))
        for chunk, start, stop in zip(chunks, starts, starts[1:], strict=False)
    ]
    ids = pd.Index(merged.dictionary.to_pandas(), dtype="str")
    return pd.Categorical.from_codes(np.concatenate(codes), ids, validate=False)
