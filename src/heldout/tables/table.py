"""A table as read, and how one is put together from the pieces of its source."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from heldout.errors import InputError
from heldout.helpers import pd
from heldout.helpers.arrays import Array
from heldout.tables.arrow import Ids, as_index, as_numpy
from heldout.tables.cells import Cells, convert
from heldout.tables.columns import Layout, Pick, Request, quoted
from heldout.tables.header import Shape
from heldout.tables.numbers import Numbers
from heldout.tables.opening import RowError

Part = TypeVar("Part")
Outcome = TypeVar("Outcome")
_MOST_THREADS = 8


@dataclass(frozen=True)
class Table:
    #: `Ids`, NumPy's numbers, Arrow's chunks or a Series for each column. Or a DataFrame.
    columns: Mapping[str, Any]
    #: The file, or what the caller called a table in memory.
    label: str
    #: Each column's header, as the source has it.
    headers: Mapping[str, str] = field(default_factory=dict)
    #: The source's other headers.
    unused: Sequence[str] = ()
    #: The layout that was taken, if the source has no header.
    layout: Layout | None = None
    #: The first rows, raw, of each column that `Column.unless` left out.
    glances: Mapping[str, Cells] = field(default_factory=dict)
    #: What the source's rows are called, if they can be counted, and each piece's row numbers.
    unit: str | None = None
    numbers: Sequence[tuple[int, range | Array]] = ()

    @cached_property
    def frame(self) -> "pd.DataFrame":
        if isinstance(self.columns, pd.DataFrame):
            return self.columns
        return pd.DataFrame({n: _for_pandas(c) for n, c in self.columns.items()}, copy=False)

    def where(self, row: int) -> str:
        """Where a row of the frame came from, as in `log.csv, line 12`."""
        for first, lines in self.numbers if self.unit else ():
            if row < len(lines):
                return f"{self.label}, {self.unit} {first + lines[row]}"
            row -= len(lines)
        return self.label

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.where(row)}: {problem}")


@dataclass(frozen=True)
class Piece:
    """Consecutive rows of a source."""

    picks: Sequence[Pick]
    cells: Sequence[Cells]
    #: The line of each row, counted from the piece's first, and how many lines it covers.
    lines: range | Array
    length: int

    @classmethod
    def of(cls, picks: Sequence[Pick], cells: Sequence[Cells]) -> "Piece":
        length = len(cells[0]) if cells else 0
        return cls(picks, cells, range(length), length)


def unglanced(picks: Sequence[Pick]) -> list[Pick]:
    return [pick for pick in picks if pick.column.unless not in {p.column.name for p in picks}]


def assemble(
    request: Request,
    parts: Iterable[Part],
    parse: Callable[[Part], Piece],
    unit: str | None,
    *,
    headers: Sequence[Any] = (),
    shape: Shape | None = None,
) -> Table:
    """Parse and convert the parts on every core, and join them. Text and sheets have a shape."""
    usual = "," if shape and shape.separator == ";" else "."
    readers = {name: Numbers(name, request.options.decimal, usual) for name in request.named}
    picks: dict[str, Pick] = {}
    chunks: list[dict[str, Cells]] = []
    numbers, first = [], shape.start + 1 if shape else 1
    try:
        for piece in in_threads(lambda part: _converted(parse(part), readers, bool(shape)), parts):
            picks |= {p.column.name: p for p in piece.picks if p.column.name not in picks}
            chunks.append({p.column.name: c for p, c in zip(piece.picks, piece.cells, strict=True)})
            numbers.append((first, piece.lines))
            first += piece.length
    except RowError as error:
        raise error.within(request.label, unit, first) from error
    used = {name: pick.header for name, pick in picks.items()}
    titles = (str(header).strip() for header in (shape.headers if shape else headers))
    unused = [title for title in titles if title and title not in used.values()]
    glanced = [name for name, pick in picks.items() if pick.column.unless in picks]
    glances = {n: _joined([c[n] for c in chunks if n in c][:2], "raw") for n in glanced}
    picks = {name: pick for name, pick in picks.items() if name not in glanced}
    layout = shape.layout if shape else None
    columns: dict[str, Any] = {}
    table = Table(columns, request.label, used, unused, layout, glances, unit, numbers)
    for name, (column, *_) in sorted(picks.items(), key=lambda item: not item[1].column.is_id):
        cells = [
            chunk.pop(name) if name in chunk else convert(pa.nulls(len(rows)), column)
            for chunk, (_, rows) in zip(chunks, numbers, strict=True)
        ]
        columns[name] = _joined(cells, column.kind)
        del cells
        pa.default_memory_pool().release_unused()
        if not column.blank and (gaps := _gaps(columns[name])).any():
            row, what = int(gaps.argmax()), "NaN or blank" if column.kind == "number" else "blank"
            ids = table.frame.iloc[row][[n for n in columns if picks[n].column.is_id]].dropna()
            of = ", ".join(f"{n.removesuffix('_id')} {quoted(key)}" for n, key in ids.items())
            raise table.error(
                row, f"the {name} is {what}{of and f' for {of}'}. Fill it in, or remove the row."
            )
    return replace(table, columns={name: columns[name] for name in picks})


def in_threads(function: Callable[[Part], Outcome], parts: Iterable[Part]) -> Iterator[Outcome]:
    """Results in order, with only a few parts in memory at once."""
    if isinstance(parts, Sized) and len(parts) < 2:
        yield from map(function, parts)
        return
    # One more than the cores, as each thread often waits for Python's lock.
    threads = min(pa.cpu_count() + 1, _MOST_THREADS)
    pending: deque[Future[Outcome]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for part in parts:
                pending.append(pool.submit(copy_context().run, function, part))
                if len(pending) > 2 * threads:
                    if pending[0].exception():
                        break
                    yield pending.popleft().result()
        except RowError:
            # A fault in reading comes after the parts that were read before it.
            yield from (future.result() for future in pending)
            raise
        yield from (future.result() for future in pending)


def _converted(piece: Piece, readers: Mapping[str, Numbers], typed: bool) -> Piece:
    """The piece in its columns' kinds, without blank rows."""
    cells, whole = [], unglanced(piece.picks)
    for pick, raw in zip(piece.picks, piece.cells, strict=True):
        column = pick.column if pick in whole else replace(pick.column, kind="raw")
        try:
            cells.append(convert(raw, column, readers.get(column.name), typed=typed))
        except RowError as error:
            problem = f"{error.problem} {column.cell_advice}".strip()
            raise RowError(int(piece.lines[error.line]), problem) from error
    ids = (c for c, pick in zip(cells, piece.picks, strict=True) if pick.column.is_id)
    if not cells or not all(c.null_count for c in ids):
        return replace(piece, cells=cells)
    keep = ~np.logical_and.reduce(list(map(_blank, cells)))
    cells = [c.filter(keep) if isinstance(c, pa.Array) else c[keep] for c in cells]
    return replace(piece, cells=cells, lines=np.asarray(piece.lines)[keep])


def _blank(cells: Cells) -> Array:
    if getattr(cells, "type", None) in (pa.string(), pa.large_string()):
        return ~as_numpy(pc.invert(pc.utf8_is_space(cells)))
    return _gaps(cells)


def _gaps(cells: Any) -> Array:
    if isinstance(cells, Ids | np.ndarray):
        return np.less(cells.codes, 0) if isinstance(cells, Ids) else np.isnan(cells)
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return as_numpy(cells.is_null(nan_is_null=True))
    return np.asarray(cells.isna())


def _joined(chunks: Sequence[Cells], kind: str) -> Any:
    if kind == "id":
        return _ids(chunks)
    if kind == "number":
        return np.concatenate([as_numpy(chunk, np.nan) for chunk in chunks])
    if all(isinstance(c, pa.Array) and c.type == chunks[0].type for c in chunks):
        return pa.chunked_array(chunks)
    series = [c if isinstance(c, pd.Series) else c.to_pandas() for c in chunks]
    return pd.concat(series, ignore_index=True).infer_objects()


def _ids(chunks: Sequence[pa.DictionaryArray]) -> Ids:
    names = pa.concat_arrays([chunk.dictionary.cast(pa.large_string()) for chunk in chunks])
    merged = names.dictionary_encode()
    # The narrowest type, which pandas would otherwise copy the codes into.
    kind = np.min_scalar_type(-len(merged.dictionary) - 2)
    renumbered = as_numpy(merged.indices).astype(kind)
    starts = np.cumsum([0, *(len(chunk.dictionary) for chunk in chunks)])
    codes = [
        np.append(renumbered[start:stop], kind.type(-1)).take(as_numpy(chunk.indices))
        for chunk, start, stop in zip(chunks, starts, starts[1:], strict=False)
    ]
    return Ids(np.concatenate(codes), merged.dictionary)


def _for_pandas(cells: Any) -> Any:
    if isinstance(cells, Ids):
        return pd.Categorical.from_codes(cells.codes, as_index(cells.names), validate=False)
    return cells.to_pandas() if isinstance(cells, pa.ChunkedArray) else cells
