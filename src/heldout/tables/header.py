"""Finding where a table starts and what its fields mean, from its first rows."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from heldout.errors import InputError
from heldout.tables.columns import Layout, Pick, Request, quoted
from heldout.tables.fields import SPACES

#: The header must be among this many rows, not counting comments and blank rows.
SAMPLE_ROWS = 100
NUMBER = "(?i)^\\s*[+\\-\u2212]?([.,]?\\d+([.,]\\d+)*\\.?(e[+-]?\\d+)?|inf(inity)?|nan)\\s*$"

Grid = Sequence[Sequence[Any]]
#: Rows by their number in a grid.
Sample = Mapping[int, Sequence[Any]]


@dataclass(frozen=True)
class Shape:
    separator: str
    #: The first row of data.
    start: int
    #: The number of fields in a usual row.
    width: int
    picks: Sequence[Pick]
    #: The cells of the header, if there is one.
    headers: Sequence[str] = ()
    layout: Layout | None = None
    #: If rows may have trailing fields, the places at which every row has a number.
    open_ended: Sequence[int] | None = None


def find_shape(grids: Mapping[str, Grid], request: Request) -> Shape:
    """Choose among the ways to split the first rows, which are given by separator."""
    samples = {separator: _sample(grid) for separator, grid in grids.items()}
    if not any(samples.values()):
        raise InputError(f"{request.label} is empty.")
    headed = [find_header(grid, separator, request) for separator, grid in grids.items()]
    if any(headed):
        return max(filter(None, headed), key=lambda s: _support(s, samples[s.separator], request))
    fits = {
        (separator, number): [row for row, cells in sample.items() if _fits(cells, layout, request)]
        for separator, sample in samples.items()
        for number, layout in enumerate(request.headerless)
    }
    if any(fits.values()):
        # Between equals: a tab is hardly ever part of a value, and more numbers are more proof.
        proof = [len(_number_places(layout, request)) for layout in request.headerless]
        separator, number = max(fits, key=lambda w: (len(fits[w]), w[0] == "\t", proof[w[1]]))
        return _headerless(
            grids[separator],
            separator,
            request.headerless[number],
            fits[separator, number],
            request,
        )
    raise _no_table(samples, request)


def find_header(grid: Grid, separator: str, request: Request) -> Shape | None:
    """The shape under the row that names the most columns, if any row names all that are needed."""
    sample = _sample(grid)
    first, last = min(sample, default=0), max(sample, default=0)
    numbered = [layout for layout in request.headerless if _number_places(layout, request)]
    shapes = []
    for row, cells in enumerate(grid[: last + 1]):
        if row not in sample:
            # A comment is the header only if it lines up with the data just below it.
            cells = cells[1:] if separator == SPACES and list(cells[:1]) == ["#"] else cells
            if not sample or row > first or len(cells) != len(grid[first]):
                continue
        if request.is_header(cells) and not any(_fits(cells, x, request) for x in numbered):
            headers = [str(cell).strip() for cell in cells]
            shapes.append(Shape(separator, row + 1, len(cells), (), headers))
    if not shapes:
        return None
    best = max(shapes, key=lambda shape: _support(shape, sample, request))
    if separator == SPACES and not _support(best, sample, request)[0]:
        return None  # It is prose that happens to hold the names.
    best = replace(best, picks=request.pick(best.headers))
    return replace(best, start=_first_data_row(best, sample))


def is_number(cell: Any) -> bool:
    return bool(re.match(NUMBER, str(cell)))


def _first_data_row(shape: Shape, sample: Sample) -> int:
    """The row below the header, unless sorting the file has put rows of data above it."""
    numbers = [pick.place for pick in shape.picks if pick.column.kind == "number"]
    above = [
        row
        for row, cells in sample.items()
        if row < shape.start - 1
        and _filled(cells) == shape.width
        and all(is_number(cells[place]) for place in numbers)
    ]
    if shape.start - 2 not in above:
        return shape.start
    first = sample[above[0]][0]
    known = any(first == cells[0] for row, cells in sample.items() if row > above[0])
    sure = known or len(above) > 2 or (numbers and shape.separator != SPACES)
    return above[0] if sure else shape.start


def _support(shape: Shape, sample: Sample, request: Request) -> tuple[int, ...]:
    """Tells a header from a title that mentions the columns, and one separator from another."""
    below = [cells for row, cells in sample.items() if row >= shape.start]
    aligned = sum(_filled(cells) <= shape.width <= len(cells) for cells in below)
    return (
        2 * aligned >= len(below),
        shape.start - 1 in sample,
        len(request.places(shape.headers)),
        shape.separator != SPACES,
        aligned,
    )


def _sample(grid: Grid) -> Sample:
    """The first rows that are neither blank nor comments, by row number."""
    sample: dict[int, Sequence[Any]] = {}
    for row, cells in enumerate(grid):
        first = str(cells[0]).strip() if cells else ""
        if _filled(cells) and not first.startswith("#"):
            sample[row] = cells
            if len(sample) == SAMPLE_ROWS:
                break
    return sample


def _filled(cells: Sequence[Any]) -> int:
    """The number of cells up to the last one that is not blank."""
    return next((n for n in range(len(cells), 0, -1) if str(cells[n - 1]).strip()), 0)


def _number_places(layout: Layout, request: Request) -> list[int]:
    return [
        place
        for place, name in enumerate(layout)
        if isinstance(name, str) and request.named[name].kind == "number"
    ]


def _fits(cells: Sequence[Any], layout: Layout, request: Request) -> bool:
    width = _filled(cells)
    if width < len(layout) - 1 if layout[-1] is ... else width != len(layout):
        return False
    return all(is_number(cells[place]) for place in _number_places(layout, request))


def _headerless(
    grid: Grid, separator: str, layout: Layout, fitting: Sequence[int], request: Request
) -> Shape:
    sample = _sample(grid)
    width = Counter(len(grid[row]) for row in fitting).most_common(1)[0][0]
    first = next(row for row in sample if not _is_title(grid, row, separator, fitting))
    cells = grid[first]
    numbers = _number_places(layout, request)
    if first < fitting[0]:
        is_header = _filled(cells) >= _filled(grid[fitting[0]]) and not (
            any(map(is_number, cells)) or any(cells[0] == grid[row][0] for row in fitting)
        )
    else:
        is_header = not numbers and bool(request.places(cells))
    if is_header or request.names:
        raise request.lacks_column(cells)
    # Whether a row that starts with # is a comment is for the parser to say.
    start = first if not separator or first > min(sample) else 0
    picks = [
        Pick(request.named[name], place, name)
        for place, name in enumerate(layout)
        if isinstance(name, str) and request.named[name].unless not in set(layout) - {None}
    ]
    return Shape(separator, start, width, picks, (), layout, numbers if layout[-1] is ... else None)


def _is_title(grid: Grid, row: int, separator: str, fitting: Sequence[int]) -> bool:
    """Whether a row is above headerless data, and is neither a header nor a damaged row of it."""
    if row >= fitting[0]:
        return False
    words = " ".join(map(str, grid[row])).split()
    if any(words[0] == str(grid[other][0]) for other in fitting):
        return False
    set_apart = not all(map(_filled, grid[row : fitting[0]]))
    prose = words[0].rstrip(":,.").isalpha() or not any(map(str.isdigit, "".join(words)))
    if separator != SPACES:
        return _filled(grid[row]) == 1 and (prose or set_apart)
    could_be_row = len(words) == _filled(grid[fitting[0]]) or any(map(is_number, words))
    return prose and (set_apart or not could_be_row)


def _no_table(samples: Mapping[str, Sample], request: Request) -> InputError:
    """Describe the row that comes closest to being a header."""

    def likeness(way: tuple[str, Sequence[Any]]) -> tuple[int, bool, int]:
        separator, cells = way
        alike = sum(len(other) == len(cells) > 1 for other in samples[separator].values())
        return len(request.places(cells)), separator != SPACES and alike > 1, alike

    rows = [(separator, cells) for separator in samples for cells in samples[separator].values()]
    _, cells = max(rows, key=likeness)
    if request.is_header(cells) and not any(map(is_number, cells)):
        return InputError(
            f"The header of {request.label} has {len(cells)} fields, and most rows below it do "
            "not. Separate the fields with tabs or commas, and name every column."
        )
    if not request.headerless or request.places(cells) or not any(map(is_number, cells)):
        return request.lacks_column(cells)
    layouts = dict.fromkeys(
        " ".join("..." if name is ... else name or "_" for name in layout)
        for layout in request.headerless
    )
    return InputError(
        f"{request.label} has no header, and rows like {quoted(' '.join(map(str, cells)))} fit "
        f"none of these layouts: {'; '.join(layouts)}. Add a header that names the columns."
    )
