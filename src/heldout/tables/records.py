"""JSON, JSON Lines, and Python's own dicts and lists."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from heldout.errors import InputError
from heldout.helpers.files import PathLike
from heldout.tables.columns import Request, quoted
from heldout.tables.nested import Repeats, is_sequence, read_nested, read_nested_text
from heldout.tables.opening import RowError, Stream, decoded, opened
from heldout.tables.table import Piece, Table, assemble

# A mapping with more keys than this has one for each row.
_LIKELY_COLUMNS = 5000
_NEXT = re.compile(r"\S")
_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def read_json(path: PathLike) -> Any:
    """A JSON document, compressed or not. Several, as in JSON Lines, make a list."""
    with opened(Path(path)) as stream:
        return _document(stream.whole(), str(path), json.JSONDecoder())


def read_json_table(stream: Stream, request: Request) -> Table:
    """JSON Lines if the first line is a record, and otherwise one JSON document."""
    line, _, rest = stream.head.lstrip().partition(b"\n")
    with suppress(RowError):
        keys = list(_parse(line)) if line.startswith(b"{") and rest.strip() else []
        if keys:
            blocks = stream.blocks("none")
            return assemble(request, blocks, partial(_lines, request), "line", headers=keys)
    text = stream.whole()
    if not text.strip():
        raise InputError(f"{request.label} is empty.")
    return read_nested_text(text, request) or read_values(_document(text, request.label), request)


def read_values(content: Any, request: Request) -> Table:
    """Records, rows, `{column: values}`, or the caller's nested mapping."""
    if isinstance(content, Mapping):
        values = list(content.values()) if len(content) <= _LIKELY_COLUMNS else []
        if values and request.is_header(list(content)):
            first = values[request.pick(list(content))[0].place]
            if not (isinstance(first, Mapping) or is_sequence(first)):
                return read_values([content], request)
            return _read_columns(content, request)
        match content:
            case {"columns": [*keys], "data": [*rows]} if all(isinstance(r, list) for r in rows):
                # As pandas writes with orient="split".
                named = [dict(zip(map(str, keys), row, strict=False)) for row in rows]
                return read_values(named, request)
        # A table inside a wrapper, as in {"data": [...], "count": 2}.
        lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], Mapping)]
        if len(tables := [v for v in lists[:99] if request.is_header(list(v[0]))]) == 1:
            return read_values(tables[0], request)
        if not content:
            raise InputError(f"{request.label} is empty.")
        if request.nested:
            return read_nested(content, request)
        raise request.lacks_column(list(content))
    if isinstance(content, str | bytes) or not isinstance(content, Iterable):
        raise InputError(f"{request.label} is {quoted(content)}, not a table.")
    records = list(content)
    if not records:
        raise InputError(f"{request.label} is empty.")
    keys = list(records[0]) if isinstance(records[0], Mapping) else []
    return assemble(request, [records], partial(_records, request), "record", headers=keys)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        content = Repeats(content)
        content.pairs = pairs
    return content


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _document(text: bytes, label: str, decoder: json.JSONDecoder = _DECODER) -> Any:
    try:
        return _parse(text, decoder)
    except RowError as error:
        raise error.within(label, "line" if error.line >= 0 else None, 1) from error


def _parse(content: bytes, decoder: json.JSONDecoder = _DECODER) -> Any:
    text, values, end = decoded(content), [], 0
    try:
        while start := _NEXT.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        problem = f"this is not valid JSON ({error.msg}, column {error.colno})."
        if error.msg.startswith("Expecting property") and text[error.pos : error.pos + 1] == "'":
            problem = "these are Python's quotes, not JSON's. Write the file with json.dumps."
        raise RowError(error.lineno - 1, problem) from error
    except (RecursionError, ValueError) as error:
        raise RowError(-1, "the JSON is nested too deeply, or has too long a number.") from error
    return values[0] if len(values) == 1 else values


def _lines(request: Request, block: bytes) -> Piece:
    if piece := _flat_lines(request, block):
        return piece
    lines = {n: line for n, line in enumerate(block.rstrip().split(b"\n")) if line.strip()}
    records = []
    for number, line in lines.items():
        try:
            records.append(_record(_parse(line), request))
        except RowError as error:
            raise RowError(number, error.problem) from error
    piece = _records(request, records)
    return Piece(piece.picks, piece.cells, np.array(list(lines), int), block.count(b"\n"))


def _flat_lines(request: Request, block: bytes) -> Piece | None:
    """The block through Arrow, if every line is a record like the first, of plain values."""
    try:
        first = _parse(block[: block.index(b"\n")])
        keys, picks = list(first), request.pick(list(first))
        # If the first line lacks a column, any field that it does not have may be that column.
        complete = len(request.places(keys)) == len(request.columns) and not request.others
        wanted = [keys[pick.place] for pick in picks] if complete else keys
        types = {key: _ARROW_TYPES[type(first[key])] for key in wanted}
        for pick in picks:
            if pick.column.kind == "number" and types[keys[pick.place]] == pa.int64():
                types[keys[pick.place]] = pa.float64()
        table = arrow_json.read_json(
            pa.BufferReader(block),
            read_options=arrow_json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            parse_options=arrow_json.ParseOptions(
                explicit_schema=pa.schema(types),
                unexpected_field_behavior="ignore" if complete else "error",
            ),
        )
        table.validate(full=True)
    except (RowError, InputError, LookupError, TypeError, UnicodeError, pa.ArrowException):
        return None
    if len(table) != block.count(b"\n"):
        return None
    return Piece.of(picks, [table[keys[pick.place]].combine_chunks() for pick in picks])


def _record(row: Any, request: Request, number: int = 0) -> Mapping[Any, Any]:
    """A named tuple by its names, and a plain row by the headerless layout of its length."""
    row = row._asdict() if hasattr(row, "_asdict") else row
    for layout in request.headerless if isinstance(row, list | tuple) else ():
        if len(row) >= len(layout) - 1 if layout[-1] is ... else len(row) == len(layout):
            return {n: c for n, c in zip(layout, row, strict=False) if isinstance(n, str)}
    if isinstance(row, Repeats):
        raise RowError(number, "the record has a field twice. Keep one of them.")
    if not isinstance(row, Mapping):
        raise RowError(number, f"expected a record with named fields, not a {type(row).__name__}.")
    return row


def _records(request: Request, rows: Sequence[Any]) -> Piece:
    records = [_record(row, request, number) for number, row in enumerate(rows)]
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    picks = request.pick(keys) if records else []
    return Piece.of(picks, [[record.get(keys[p.place]) for record in records] for p in picks])


def _read_columns(content: Mapping[Any, Any], request: Request) -> Table:
    keys = list(content)
    picks = request.pick(keys)
    columns = [content[keys[pick.place]] for pick in picks]
    if all(isinstance(column, Mapping) for column in columns):  # As pandas writes by default.
        rows = list(dict.fromkeys(chain.from_iterable(columns)))
        columns = [[column.get(row) for row in rows] for column in columns]
    if not all(is_sequence(c) and len(c) == len(columns[0]) for c in columns):
        raise InputError(f"The columns of {request.label} are not lists of one length.")
    piece = Piece.of(picks, list(map(list, columns)))
    return assemble(request, [piece], lambda piece: piece, "row", headers=keys)
