"""Where a table starts and what its fields mean, if its first rows leave one answer."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from heldout.errors import InputError
from heldout.tables.columns import Layout, Pick, Request, quoted
from heldout.tables.options import say

#: Stands for any run of spaces and tabs.
SPACES = " "
SEPARATORS = ("\t", "::", ",", ";", "|", SPACES)
#: As the last name in a header: each further field is one more value of the column before it.
MORE = "..."
_NUMBER = re.compile(
    r"(?i)\s*[+\-\u2212]?([.,]?\d[\d.,]*(e[+-]?\d+)?|inf(inity)?|nan|true|false)\s*"
)

Row = Sequence[str]
#: Rows by their line, counted from 0.
Rows = Mapping[int, Row]


@dataclass(frozen=True)
class Shape:
    separator: str
    #: The first line of data.
    start: int
    #: The number of fields in a usual row.
    width: int
    picks: Sequence[Pick]
    headers: Row = ()
    layout: Layout | None = None
    #: The header's line, if the file has one.
    line: int | None = None


def find_shape(samples: Mapping[str, Rows], request: Request) -> Shape:
    """The shape, from the first rows that are not blank as each possible separator splits them."""
    given = request.options.header
    if not any(_data(rows, request) for rows in samples.values()):
        notes = (
            f" apart from lines that start with #. If those are rows, say {say('comments', False)}"
        )
        raise InputError(f"{request.label} is empty{notes * any(samples.values())}.")
    lines = {way: find_header(rows, way, request) for way, rows in samples.items()}
    if headed := {way: line for way, line in lines.items() if line is not None}:
        named = {way: len(request.places(samples[way][line])) for way, line in headed.items()}
        separator = max(headed, key=lambda way: (way != SPACES, named[way]))
        return _headed(samples[separator], headed[separator], separator, request)
    data = {way: _data(rows, request) for way, rows in samples.items()}
    rows = data[separator := _separator(data, request)]
    if isinstance(given, Sequence):
        return Shape(separator, 0, len(given), request.pick([n for n in given if n != MORE]), given)
    if given:
        raise request.lacks_column(samples[separator].get(given - 1, ()))
    return _headerless(rows, separator, request)


def find_header(rows: Rows, separator: str, request: Request) -> int | None:
    """The line of the first row that names most columns, if any names all that are needed."""
    if (given := request.options.header) is not None:
        named = isinstance(given, int) and request.is_header(rows.get(given - 1, ()))
        return given - 1 if named and isinstance(given, int) else None
    data = _data(rows, request)
    found = {}
    for line, row in rows.items():
        cells = _names(row, separator)
        # Prose may hold the names too, so a comment or spaced words must line up with the data.
        if (line not in data or separator == SPACES) and len(cells) != _width(data):
            continue
        if separator != "\t" and any("\t" in cell for cell in cells):
            continue
        if request.is_header(cells) and (line in data or line < min(data, default=0)):
            has_digit = re.search(r"\d", "".join(cells))
            below = {n: row for n, row in data.items() if n > line}
            if len(cells) > 1 == _width(below) and line > min(data, default=line):
                continue
            if not (has_digit and any(fits(cells, way, request) for way in request.headerless)):
                found[line] = line in data, len(request.places(cells))
    return max(found, key=found.__getitem__, default=None)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_note(row: Row, request: Request) -> bool:
    return row[0].lstrip().startswith("#") and request.options.comments is not False


def filled(row: Row) -> int:
    """The number of cells up to the last one that is not blank."""
    return next((n for n in range(len(row), 0, -1) if row[n - 1].strip()), 0)


def has_numbers(row: Row, picks: Sequence[Pick]) -> bool:
    return all(is_number(row[pick.place]) for pick in picks if pick.column.kind == "number")


def fits(row: Row, layout: Layout, request: Request) -> bool:
    wide = filled(row) >= len(layout) - 1 if layout[-1] is ... else filled(row) == len(layout)
    return wide and has_numbers(row, _picks(layout, request))


def _picks(layout: Layout, request: Request) -> list[Pick]:
    return [
        Pick(request.named[n], place, n) for place, n in enumerate(layout) if n in request.named
    ]


def _data(rows: Rows, request: Request) -> Rows:
    return {line: row for line, row in rows.items() if filled(row) and not is_note(row, request)}


def _names(row: Row, separator: str) -> Row:
    return [cell.strip() for cell in row[separator == SPACES and row[0] == "#" :]]


def _width(rows: Rows) -> int:
    """The commonest number of fields, below any titles."""
    counts = Counter(map(len, [*rows.values()][len(rows) // 3 :]))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _separator(samples: Mapping[str, Rows], request: Request) -> str:
    """Of those that split most rows, a tab is hardly ever part of a value, and a space often."""

    def claim(way: str) -> tuple[int, ...]:
        rows = samples[way]
        trec = any(row[1:2] == ["Q0"] for row in rows.values())
        width = _width(rows)
        usual = sum(len(row) == width for row in rows.values())
        return width > 1, trec, way in ("\t", "::"), way != SPACES, width, usual

    first, *rest = sorted(samples, key=claim, reverse=True)
    rivals = [way for way in rest if claim(way) == claim(first) and claim(way)[0]]
    spaced, width = samples.get(SPACES, {}), _width(samples[first])
    if first == "\t" and width == 2 and _are_lists(spaced):
        return SPACES
    marked = [cell for row in spaced.values() for cell in row if first in cell]
    even = {*map(len, spaced.values())} == {_width(spaced)} and _width(spaced) >= width
    if first in ",;|" and even and not any(cell.endswith(first) for cell in marked):
        if _width(spaced) > width and all(map(is_number, marked)):
            return SPACES  # The commas are decimal marks.
        rivals.append(SPACES)
    if rivals:
        raise InputError(
            f"The fields of {request.label} may be separated by {first!r} or by {rivals[0]!r}. "
            f"Say which, as in {say('separator', first)}."
        )
    return first


def _headed(rows: Rows, line: int, separator: str, request: Request) -> Shape:
    names = _names(rows[line], separator)
    # Markdown and database clients draw a line under the header.
    ruled = re.fullmatch(r"[\s:+|]*-{3}[-\s:+|]*", "".join(rows.get(line + 1, ())))
    picks, start = request.pick(names), line + 1 + bool(ruled)
    above = [
        other
        for other, row in _data(rows, request).items()
        if other < line and filled(row) == filled(names) and has_numbers(row, picks)
    ]
    set_apart = len(above) < 3 and not all(n in rows for n in range(max(above, default=line), line))
    if above and not set_apart and request.options.header is None:
        # Sorting a file moves its header in among the rows.
        numbered = len(above) > 2 and any(pick.column.kind == "number" for pick in picks)
        if not (numbered or any(rows[above[0]][0] == rows[n][0] for n in rows if n > line)):
            raise InputError(
                f"{request.label}, line {above[0] + 1}: {quoted(separator.join(rows[above[0]]))} "
                f"may be a title or a row of the table. If it is a row, move it below the header. "
                f"If the table starts at line {line + 1}, say so with {say('header', line + 1)}."
            )
        start = above[0]
    return Shape(separator, start, len(names), picks, names, line=line)


def _headerless(rows: Rows, separator: str, request: Request) -> Shape:
    firsts = Counter(row[0].strip() for row in rows.values())
    # Prose has commas and spaces of its own, so they part an id from its text only after a number.
    numbered = separator != SPACES and all(re.fullmatch(r"\S*\d\S*", key) for key in firsts)
    plain = numbered or separator in ("\t", "::", request.options.separator)
    layouts = [
        way for way in request.headerless if not request.names and (plain or "text" not in way)
    ]
    ids = [column.name for column in request.columns[:2] if column.is_id and layouts]
    if ids[1:] and _are_lists(rows):
        return Shape(separator, 0, 3, request.pick(ids), [*ids, MORE], ids)
    fitting = [[n for n, row in rows.items() if fits(row, way, request)] for way in layouts]
    lines = max(fitting, key=len, default=[])
    if 2 * len(lines) < sum(n >= min(lines, default=0) for n in rows):
        raise _no_table(rows, ids, request)
    layout = layouts[fitting.index(lines)]
    picks, start, width = _picks(layout, request), 0, _width({n: rows[n] for n in lines})
    for line, row in rows.items():
        wordy = not any(map(is_number, row))
        alone = firsts[row[0].strip()] == 1 and request.options.header is None
        if line == lines[0]:
            unsure = alone and all(pick.column.kind != "number" for pick in picks)
            if unsure and not _is_like_the_rest(row, [rows[n] for n in lines[1:]]):
                raise request.lacks_column(row, f"If it has no header, {say('header', False)}.")
            break
        if alone and wordy and filled(row) >= width and (separator != SPACES or len(row) == width):
            raise request.lacks_column(row)
        set_apart = not all(n in rows for n in range(line, lines[0]))
        if not (alone and re.match(r"\W*[^\W\d]+\b", row[0]) and (wordy or set_apart)):
            break  # It is no title but a damaged row, which parsing will report.
        start = line + 1
    return Shape(separator, start, width, picks, layout=layout)


def _are_lists(rows: Rows) -> bool:
    """Whether they each have an id of their own, and then as many whole numbers as it has."""
    widths = set(map(filled, rows.values()))
    whole = all("".join(row).replace(" ", "").isdecimal() for row in rows.values())
    distinct = len({row[0] for row in rows.values()}) == len(rows)
    return whole and distinct and len(widths) > 1 and max(widths) > 4


def _is_like_the_rest(first: Row, rest: Sequence[Row]) -> bool:
    """Whether a first row is no header: it has a number, a sentence, or an id like those below."""

    def form(cell: str) -> str | int:
        return len(cell) if len(cell) > 7 and re.search(r"\d", cell) else re.sub(r"\d+", "0", cell)

    return any(
        cell.count(" ") > 3 or is_number(cell) or any(form(cell) == form(row[n]) for row in rest)
        for n, cell in enumerate(first[: filled(first)])
    )


def _no_table(rows: Rows, ids: Sequence[str], request: Request) -> InputError:
    line = max(rows, key=lambda n: (len(request.places(rows[n])), len(rows[n]) == _width(rows)))
    row, naming = rows[line], say("header", [*(ids or ["id"]), "other"])
    if request.is_header(row) and not any(map(is_number, row)):
        return InputError(
            f"{request.label}, line {line + 1}: the header has {len(row)} fields, and most rows "
            f"have {_width(rows)}. Separate the fields with tabs or commas, and name every column."
        )
    if not request.headerless or request.places(row) or not re.search(r"\d", "".join(row)):
        return request.lacks_column(row, f"If it has no header, name its columns: {naming}.")
    layouts = (", ".join(n for n in way if isinstance(n, str)) for way in request.headerless)
    return InputError(
        f"{request.label}, line {line + 1}: there is no header, and rows like "
        f"{quoted(' '.join(row))} fit none of these layouts: {'; '.join(dict.fromkeys(layouts))}. "
        f"Add a header, or name the columns, as in {naming}."
        + f" A last name of {MORE} reads each line as a list."
        * bool(ids[1:])
    )
