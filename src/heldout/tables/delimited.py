"""Delimited text. Arrow parses each tidy block; any other is split more slowly, line by line."""

import re
from dataclasses import replace
from functools import partial
from io import BytesIO
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.tables.columns import Request, quoted
from heldout.tables.fields import SEPARATORS, SPACES, Rows, split
from heldout.tables.header import NUMBER, SAMPLE_ROWS, Shape, find_shape
from heldout.tables.opening import RowError, Stream, decoded
from heldout.tables.table import Piece, Table, assemble

_MOST_FIELDS = 100_000
_MOST_LEADING_LINES = 20_000
_FILLER = re.compile(rb"[ \t\r,;]*$|#")


def read_delimited(stream: Stream, request: Request, encoding: str | None) -> Table:
    blocks = stream.blocks(quotes=True)
    if encoding:
        blocks = (block.decode(encoding).encode() for block in blocks)
    first = b""
    try:
        # A quote in a title can cut the first block short.
        for block in islice(blocks, 2):
            first += block
    except RowError as error:
        raise error.within(request.label, "line", first.count(b"\n") + 1) from error
    sample = _sample(first)
    if "\0" in sample:
        raise InputError(
            f"{request.label} is not UTF-8 text, Parquet or Excel. Save it as one of those "
            '(in a spreadsheet, "CSV UTF-8").'
        )
    ways = {
        separator: split(sample, separator, strict=False)
        for separator in SEPARATORS
        if separator in sample or separator in (",", SPACES)
    }
    if max(rows.widths.max() for way, rows in ways.items() if way != SPACES) > _MOST_FIELDS:
        raise InputError(f"{request.label} has more than the limit of {_MOST_FIELDS:,} columns.")
    ways = {way: rows for way, rows in ways.items() if rows.widths.max() <= _MOST_FIELDS}
    shape = find_shape({way: rows.fields.to_pylist() for way, rows in ways.items()}, request)
    skipped = int(np.append(ways[shape.separator].lines, sample.count("\n"))[shape.start])
    return assemble(
        request,
        chain([first.split(b"\n", skipped)[-1]], blocks),
        partial(_parse, shape),
        unit="line",
        first=skipped + 1,
        headers=shape.headers,
        layout=shape.layout,
        typed=True,
        decimal_comma=shape.separator == ";",
    )


def _sample(block: bytes) -> str:
    """Enough lines to hold the rows among which the header is looked for."""
    lines, rows = [], 0
    for line in islice(BytesIO(block or b"\n"), _MOST_LEADING_LINES):
        lines.append(line)
        if (rows := rows + (not _FILLER.match(line))) > 2 * SAMPLE_ROWS:
            break
    # Bytes that are not UTF-8 are refused later, with their line.
    return b"".join(lines).decode(errors="replace")


def _parse(shape: Shape, block: bytes) -> Piece:
    # Blank lines at the end are only counted, as a small gzip file can hold millions of them.
    end = block.find(b"\n", len(block.rstrip())) + 1 if block[-16:].isspace() else len(block)
    piece = _parse_tidy(shape, block[:end]) or _parse_untidy(shape, block[:end])
    if blank := block.count(b"\n", end):
        lines = np.arange(piece.length) if piece.lines is None else piece.lines
        piece = replace(piece, length=piece.length + blank, lines=lines)
    return piece.without_headers() if shape.headers else piece


def _parse_tidy(shape: Shape, block: bytes) -> Piece | None:
    """The block's cells, if each of its lines is one row of the usual width."""
    separator, places = shape.separator, [pick.place for pick in shape.picks]
    if b"#" in block and _matches(block, r"(?m)^[ \t]*#"):
        return None
    quotes = separator != "::" and b'"' in block
    if separator == "::":
        block, separator = block.replace(b"::", b"\x1f"), "\x1f"
    elif separator == SPACES and not _single_spaced(block):
        return None
    if quotes and not _well_quoted(block, separator):
        return None
    if not block.isascii():
        decoded(block)
    names = list(map(str, range(shape.width)))
    try:
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=separator, quote_char=quotes and '"', ignore_empty_lines=False
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[place] for place in places],
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if b"\r" in block and len(table) != block.count(b"\n"):
        return None  # Arrow took a lone carriage return for the end of a line.
    cells = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    return Piece(shape.picks, cells, len(table))


def _single_spaced(block: bytes) -> bool:
    """Whether no field between spaces is empty. Arrow would count one as a field."""
    if b"\t" in block or block.startswith(b" "):
        return False
    gap = np.frombuffer(block.replace(b"\r", b"") if b"\r" in block else block, np.uint8) <= 32
    return not (gap[1:] & gap[:-1]).any()


def _well_quoted(block: bytes, separator: str) -> bool:
    """Whether each quoted field ends on its own line, just before a separator."""
    stop = f"\\x{ord(separator):02x}"
    field = rf'(?:"(?:[^"\n]|"")*"| *(?:[^ "{stop}\n][^{stop}\n]*)?)'
    return _matches(block, rf"\A(?:{field}(?:{stop}|\r?\n))*\z")


def _matches(block: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(pa.scalar(block), pattern).as_py())


def _parse_untidy(shape: Shape, block: bytes) -> Piece:
    rows = split(decoded(block) or "\n", shape.separator)
    if b"#" in block:
        rows = rows.where(~_comments(shape, rows))
    _check_widths(shape, rows.where(rows.widths != shape.width))
    cells = [rows.column(pick.place) for pick in shape.picks]
    return Piece(shape.picks, cells, block.count(b"\n"), rows.lines)


def _comments(shape: Shape, rows: Rows) -> Array:
    """Lines that start with #, except whole rows whose first value does, such as a hashtag."""
    first = pc.ascii_ltrim_whitespace(rows.column(0))
    marked = _true(pc.starts_with(first, "#"))
    if shape.separator == SPACES or shape.open_ended is not None:
        return marked
    comment = rows.widths != shape.width
    if any(pick.place == 0 and pick.column.is_id for pick in shape.picks):
        comment |= _true(pc.match_substring_regex(first, r"^#+(\s|$)"))
    marked &= comment
    return marked


def _check_widths(shape: Shape, odd: Rows) -> None:
    """Refuse rows whose fields may have shifted. A row may lack, or add, blank cells at its end."""
    if not len(odd.lines):
        return
    filled = odd.filled()
    if shape.open_ended is not None:
        sound = np.ones(len(filled), bool)
        for place in shape.open_ended:
            sound &= _true(pc.match_substring_regex(odd.column(place), NUMBER))
    elif shape.separator == SPACES:
        sound = _true(pc.starts_with(odd.column(shape.width), "#"))
    else:
        sound = (filled <= shape.width) & (odd.widths > 1)
    for row in np.flatnonzero(~sound & (filled > 0))[:1]:
        cells = odd.fields[row].as_py()
        fix = "Complete the row, or start the line with # if it is a note."
        if len(cells) > shape.width:
            fix = "Put quotes around a value that holds the separator."
        raise RowError(
            int(odd.lines[row]),
            f"expected {shape.width} fields and found {len(cells)}: "
            f"{quoted(shape.separator.join(cells))}. {fix}",
        )


def _true(flags: pa.Array) -> Array:
    return np.array(flags.fill_null(False))
