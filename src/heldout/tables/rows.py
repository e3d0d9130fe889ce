"""Rows of strings, as untidy text and workbooks give them: which are data, and which are sound."""

import re
from collections.abc import Iterable
from contextlib import suppress
from io import BytesIO
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from heldout.errors import InputError, require
from heldout.tables import header
from heldout.tables.columns import Request, quoted
from heldout.tables.header import MORE, SPACES, Row, Rows, Shape, filled, is_note
from heldout.tables.opening import RowError, Stream
from heldout.tables.options import say
from heldout.tables.table import Piece, Table, assemble

#: The header must be among this many rows, and this many lines with comments and blank ones.
_SAMPLE_ROWS, _SAMPLE_LINES = 120, 20_000

Lines = Iterable[tuple[int, Row]]


def read_workbook(stream: Stream, request: Request) -> Table:
    """The one visible sheet that has the columns."""
    calamine = require("python_calamine", "excel")
    try:
        book = calamine.CalamineWorkbook.from_filelike(BytesIO(stream.whole()))
        sheets = {
            sheet.name: book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible
        }
    except calamine.CalamineError as error:
        raise InputError(f"{stream.path} is a damaged or locked workbook: {error}.") from error
    samples = {
        name: first_rows(_sheet_rows(grid), request) for name, grid in sheets.items() if grid
    }
    names = [n for n in samples if header.find_header(samples[n], "\t", request) is not None]
    if len(names) > 1:
        raise InputError(
            f"{request.label} has such a table on several sheets: {', '.join(names)}. Keep one, or "
            "pass the DataFrame that pandas.read_excel gives for the sheet you mean."
        )
    name = next(chain(names, samples), "")
    shape = header.find_shape({"\t": samples.get(name, {})}, request)
    grid = sheets[name][shape.start :]
    rows = _sheet_rows(grid)
    return assemble(
        request, [rows], lambda r: piece_of(shape, r, len(grid), request), "row", shape=shape
    )


def _sheet_rows(grid: list[list[Any]]) -> Lines:
    # A spreadsheet has only floats, and keeps 15 digits of them.
    return enumerate([f"{c:.15g}" if isinstance(c, float) else str(c) for c in row] for row in grid)


def first_rows(lines: Lines, request: Request) -> Rows:
    rows, left = {}, _SAMPLE_ROWS
    with suppress(RowError):  # If this is the right separator, parsing will report it.
        for line, row in islice(lines, _SAMPLE_LINES):
            if filled(row):
                rows[line] = row
                if not (left := left - (not is_note(row, request))):
                    break
    return rows


def piece_of(shape: Shape, rows: Lines, length: int, request: Request) -> Piece:
    lines: list[int] = []
    kept: list[Row] = []
    width, more = shape.width, MORE in shape.headers
    rows = list(rows)
    firsts = {row[0] for _, row in rows}
    for line, row in rows:
        if is_note(row, request) and (more or _is_comment(shape, row, line, firsts, request)):
            continue
        if more:
            values = list(filter(str.strip, row[width - 2 :]))
            lines += [line] * len(values)
            kept += ([*row[: width - 2], value] for value in values)
        elif filled(row) and not (shape.line is not None and _is_header(row, shape.headers)):
            lines.append(line)
            kept.append(row if len(row) == width else _mended(shape, row, line, request))
    cells = [pa.array([row[pick.place] for row in kept], pa.string()) for pick in shape.picks]
    return Piece(shape.picks, cells, np.array(lines, int), length)


def _is_header(row: Row, headers: Row) -> bool:
    """Whether the row repeats the header, as in files that were joined end to end."""
    return all(cell.strip('\ufeff" ') == name for cell, name in zip(row, headers, strict=False))


def _is_comment(shape: Shape, row: Row, line: int, firsts: set[str], request: Request) -> bool:
    """Whether a line that starts with # is a comment, and not a row whose id is a hashtag."""
    key = row[0].strip().lstrip("#")
    trec = ... in (shape.layout or ())
    whole = len(row) == shape.width or (trec and len(row) > shape.width)
    words = key.startswith(" ") and not re.fullmatch(r" \S*\d\S*", key)
    if request.options.comments or (len(row) == 1 < shape.width):
        return True
    # A spreadsheet pads a comment with empty cells, and spaces cut one into words.
    if (words and filled(row) == 1 < shape.width) or (not key and shape.separator == SPACES):
        return True
    if not (whole and header.has_numbers(row, shape.picks)):
        if words or trec or shape.separator == SPACES:
            return True
        if whole:
            return False  # Its numbers are for the column to read or refuse.
    elif trec or shape.separator == SPACES:
        if key in firsts:  # It is a row that someone has commented out.
            return True
    elif (
        not words
        or shape.picks[0].place
        or not shape.picks[0].column.is_id
        or any(map(header.is_number, row))
    ):
        return False
    raise RowError(
        line,
        f"{quoted(shape.separator.join(row))} may be a comment or a row. Say which with "
        f"--comments yes or {say('comments', False)}.",
    )


def _mended(shape: Shape, row: Row, line: int, request: Request) -> Row:
    """A row may lack, or add, blank cells at its end. In any other, fields may have shifted."""
    if shape.layout and ... in shape.layout:
        sound = header.fits(row, shape.layout, request)
    elif shape.separator == SPACES:
        sound = filled(row) == shape.width or "".join(row[shape.width :]).startswith("#")
    else:
        sound = filled(row) <= shape.width and len(row) > 1
    if sound:
        return [*row, *[""] * (shape.width - len(row))]
    fix = "Complete the row, or start the line with # if it is a note."
    if len(row) > shape.width:
        fix = "Name every column, and keep the separator out of the values"
        fix += " or put quotes around them." if shape.separator in ",;" else "."
    if (
        shape.layout
        and ... not in shape.layout
        and all(p.column.is_id for p in shape.picks[:2])
        and header.is_number(row[-1])
    ):
        ids = [pick.column.name for pick in shape.picks if pick.column.is_id]
        fix = f"Correct it or, if each line is a list, say so with {say('header', [*ids, MORE])}."
    found = quoted(shape.separator.join(row))
    raise RowError(line, f"expected {shape.width} fields and found {len(row)}: {found}. {fix}")
