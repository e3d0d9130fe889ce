"""Delimited text. Arrow parses each tidy block, and the `csv` module any other."""

import csv
from dataclasses import replace
from io import BytesIO
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from heldout.errors import InputError
from heldout.tables import header
from heldout.tables.arrow import as_cell
from heldout.tables.columns import Request
from heldout.tables.header import MORE, SPACES, Shape
from heldout.tables.opening import LONGEST_LINE, RowError, Stream, decoded
from heldout.tables.options import say
from heldout.tables.rows import Lines, first_rows, piece_of
from heldout.tables.table import Piece, Table, assemble, unglanced

_MOST_FIELDS = 100_000
_INSIDE_QUOTES = {"double": '[^"{0}]|""', "backslash": r'[^"\\{0}]|\\[^\n]'}
#: Stands in for a separator of several bytes, as the parsers take only one.
_UNIT = "\x1f"


def read_delimited(stream: Stream, request: Request) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    options, first = request.options, b""
    blocks = stream.blocks(options.quoting)
    try:
        for block in islice(blocks, 2):  # A quote in a title can cut the first block short.
            first += block
            if len(first) > 1 << 20:
                break
    except RowError as error:
        raise error.within(request.label, "line", first.count(b"\n") + 1) from error
    ways = [way for way in header.SEPARATORS if way == "\t" or way.encode() in first]
    samples = {}
    for way in [options.separator] if options.separator else ways:
        text, mark = _with_one_byte(first, way)
        quoting = options.quoting or _quoting(text, mark) or "none"
        samples[way] = first_rows(_split(text, mark, quoting, strict=False), request)
    tops = (next(iter(samples[way].values()), ()) for way in samples.keys() - {SPACES})
    if max(map(len, tops), default=0) > _MOST_FIELDS:
        raise InputError(f"{request.label} has more than the limit of {_MOST_FIELDS:,} columns.")
    if not request.needed and len(samples) > 1:
        samples.pop(SPACES, None)  # Any sentence might pass for a header.
    shape = header.find_shape(samples, request)
    title = b"" if shape.line is None else first.split(b"\n", shape.line + 1)[shape.line].strip()
    first = first.split(b"\n", shape.start)[-1]
    later = replace(shape, picks=unglanced(shape.picks))
    parts = chain([(shape, first)], ((later, block) for block in blocks))
    return assemble(request, parts, lambda part: _parse(*part, title, request), "line", shape=shape)


def _with_one_byte(block: bytes, separator: str) -> tuple[bytes, str]:
    """The block with a single byte between its fields, and that byte."""
    if len(separator.encode()) > 1:
        return block.replace(separator.encode(), _UNIT.encode()), _UNIT
    if separator == SPACES:
        block = block.replace(b"\r\n", b"\n") if b"\r" in block else block
        block = block.replace(b"\t", b" ")
        content = np.frombuffer(block, np.uint8)
        narrowest = np.maximum(content[1:], content[:-1]).min(initial=block[0] if block else 0)
        if narrowest <= ord(" ") and block and b'"' not in block:
            after_gap = np.append(True, content[:-1] <= ord(" "))
            block = content[~(after_gap & (content == ord(" ")))].tobytes().replace(b" \n", b"\n")
    return block, separator


def _is_quoted(block: bytes, separator: str, style: str, *, tidy: bool = False) -> bool:
    """Whether each field that opens with a quote closes at its end, or, if `tidy`, on its line."""
    stop, pad = f"\\x{ord(separator):02x}", "" if tidy else " *"
    inside = _INSIDE_QUOTES[style].format("\\n" * tidy)
    field = rf'(?:{pad}"(?:{inside})*"{pad}| *(?:[^ "{stop}\n][^{stop}\n]*)?)'
    return _matches(block, rf"\A(?:{field}(?:{stop}|\r?\n))*\z")


def _matches(block: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(as_cell(block), pattern)[0].as_py())


def _quoting(block: bytes, separator: str) -> str | None:
    """The way of quoting that all the block's quotes keep to, if there is one."""
    if b'"' not in block or separator == _UNIT:
        return "none"
    return next((style for style in _INSIDE_QUOTES if _is_quoted(block, separator, style)), None)


def _split(block: bytes, separator: str, quoting: str, *, strict: bool) -> Lines:
    texts = (line.decode(errors="replace") for line in BytesIO(block))
    if quoting == "none":
        yield from enumerate(text.rstrip("\r\n").split(separator) for text in texts)
        return
    rows = csv.reader(
        texts,
        delimiter=separator,
        escapechar="\\" if quoting == "backslash" else None,
        skipinitialspace=separator == SPACES or _matches(block, rf'\x{ord(separator):02x} +"[^"]'),
        strict=strict,
    )
    line = 0
    try:
        for row in rows:
            yield line, row or [""]
            line = rows.line_num
    except csv.Error as error:
        raise RowError(
            line,
            'a quoted field is not closed, or has more after it. Write a quote inside one as "", '
            f"or if no field is quoted, say so with {say('quoting', 'none')}."
            if "new-line" not in str(error)
            else "a carriage return ends the line too early. Remove it, or quote its field.",
        ) from error


def _parse(shape: Shape, block: bytes, title: bytes, request: Request) -> Piece:
    if not block.isascii():
        decoded(block)
    # Blank lines at the end are only counted, as a small gzip file can hold millions of them.
    end = block.find(b"\n", len(block.rstrip())) + 1 if block[-16:].isspace() else len(block)
    blank, odd = block.count(b"\n", end), bool(title) and title in block
    block, separator = _with_one_byte(block[:end], shape.separator)
    quoting = request.options.quoting
    odd = odd or MORE in shape.headers or (b"#" in block and _matches(block, r"(?m)^[ \t]*#"))
    quotes = quoting != "none" and separator != _UNIT and b'"' in block
    tidy = not quotes or (
        quoting != "backslash" and _is_quoted(block, separator, "double", tidy=True)
    )
    if not odd and tidy and (piece := _by_arrow(shape, block, separator, quotes)):
        return replace(piece, length=piece.length + blank)
    proven = _quoting(block, separator)
    # Text between tabs or spaces is often written with no quoting at all.
    bare = separator in "\t " and not block.startswith(b'"')
    style = quoting or proven or ("none" if bare else "double")
    rows = list(_split(block, separator, style, strict=style != proven))
    if not quoting and len(rows) < block.count(b"\n"):
        _refuse_joined_rows(block, separator, shape.width, rows)
    return piece_of(shape, rows, block.count(b"\n") + blank, request)


def _by_arrow(shape: Shape, block: bytes, separator: str, quotes: bool) -> Piece | None:
    """The block's cells, if each of its lines is one row of the usual width."""
    names = list(map(str, range(shape.width)))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(block),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=separator, quote_char=quotes and '"', ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[pick.place] for pick in shape.picks],
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if b"\r" in block and len(table) != block.count(b"\n"):
        return None  # Arrow took a lone carriage return for the end of a line.
    cells = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    return Piece(shape.picks, cells, range(len(table)), len(table))


def _refuse_joined_rows(block: bytes, separator: str, width: int, rows: Lines) -> None:
    """Two stray quotes look like a field of several lines, but then every line is a whole row."""
    if width > 1 and all(n.count(ord(separator)) == width - 1 for n in BytesIO(block) if n.strip()):
        for line, row in rows:
            if any(separator in cell and "\n" in cell for cell in row):
                raise RowError(
                    line,
                    "a quote here may open a field of several lines, or be part of the text. Say "
                    f"which with --quoting double or {say('quoting', 'none')}.",
                )
