"""What a caller wants from a table, and which of the table's headers supply it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import EllipsisType
from typing import Any, Literal, NamedTuple

from heldout.errors import InputError
from heldout.tables.options import TableFile

#: The column of each field of a headerless row. None skips a field; a final `...` allows more.
Layout = Sequence[str | EllipsisType | None]
NAME_IT = "Or name the column with --column {0}=HEADER (in Python, columns={{{0!r}: HEADER}})."


@dataclass(frozen=True)
class Column:
    """A column to read, under its name or else the earliest of its spellings that is present.

    An `id` becomes a category of strings, and a `key` is an id kept as plain strings, which suits
    mostly distinct values. A `number` is float64, `text` is strings, and `raw` is left as it is.
    """

    name: str
    kind: Literal["id", "key", "number", "text", "raw"]
    spellings: Sequence[str] = ()
    required: bool = True
    #: Whether a cell may be empty.
    blank: bool = False
    #: Headers with an equal claim. Of a table that has two, the user must say which is meant.
    rivals: Sequence[str] = ()
    #: The value of a bare entry in a nested mapping.
    default: float | None = None
    #: If the table has that column, only the first rows of this one are read, as a glance.
    unless: str | None = None
    #: What else to try, for the message that says the column is missing.
    advice: str = ""
    #: What else to try, for the message that says a cell cannot be read.
    cell_advice: str = ""

    @property
    def is_id(self) -> bool:
        return self.kind in ("id", "key")


class Pick(NamedTuple):
    """A column, and its place and header in the source."""

    column: Column
    place: int
    header: str


@dataclass(frozen=True)
class Request:
    """The arguments of `read_table`, with the name that messages give the source."""

    label: str
    columns: Sequence[Column]
    names: Mapping[str, str] = field(default_factory=dict)
    others: bool = False
    headerless: Sequence[Layout] = ()
    nested: Sequence[str] = ()
    options: TableFile = TableFile("")  # noqa: RUF009 (it is frozen)

    @cached_property
    def named(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def needed(self) -> list[Column]:
        return [column for column in self.columns if column.required or column.name in self.names]

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        """The columns that the user named come first, so that they get their headers."""
        usual = {c.name: [c.name, *c.spellings] for c in self.columns if c.name not in self.names}
        given = {name: [header] for name, header in self.names.items() if name in self.named}
        return {name: list(map(plain_header, ways)) for name, ways in (given | usual).items()}

    def places(self, headers: Sequence[Any]) -> dict[str, list[int]]:
        """For each column that these headers name, the places of its best spelling."""
        free = dict(enumerate(map(plain_header, headers)))
        found: dict[str, list[int]] = {}
        for name, spellings in self._spellings.items():
            if key := next(filter(set(free.values()).__contains__, spellings), None):
                places = [place for place, header in free.items() if header == key]
                given = self.names.get(name)
                found[name] = [place for place in places if headers[place] == given] or places
                free = {place: free[place] for place in free if place not in found[name]}
        return found

    def is_header(self, cells: Sequence[Any]) -> bool:
        found = self.places(cells)
        return bool(found) and all(column.name in found for column in self.needed)

    def pick(self, headers: Sequence[Any]) -> list[Pick]:
        """The columns to read from a table with these headers."""
        found = self.places(headers)
        if any(column.name not in found for column in self.needed):
            raise self.lacks_column(headers)
        titles = ["" if header is None else str(header).strip() for header in headers]
        taken = {places[0] for places in found.values()}
        rest = {place: title for place, title in enumerate(titles) if title and place not in taken}
        picks = []
        for column in (column for column in self.columns if column.name in found):
            first, *more = found[column.name]
            rivals = set(map(plain_header, () if column.name in self.names else column.rivals))
            if plain_header(titles[first]) in rivals:
                more += [place for place, title in rest.items() if plain_header(title) in rivals]
            if more:
                raise undecided(self.label, column.name, titles[first], titles[more[0]])
            picks.append(Pick(column, first, titles[first]))
        names = set(found)
        for place, title in rest.items() if self.others else ():
            name = f"{title}_{place}" if title in names else title
            names.add(name)
            picks.append(Pick(Column(name, "raw", blank=True), place, title))
        return picks

    def lacks_column(self, headers: Sequence[Any], otherwise: str = "") -> InputError:
        found = self.places(headers)
        column = next((c for c in self.needed if c.name not in found), self.columns[0])
        shown = ", ".join(quoted(header) for header in headers[:20] if header != "")
        has = f"Its columns are: {shown or 'none'}."
        if column.name in self.names:
            return InputError(f"{self.label} has no column {self.names[column.name]!r}. {has}")
        spellings = ", ".join([column.name, *column.spellings][:6])
        fix = f"Head the right one with any of: {spellings}. {column.advice} {otherwise}".rstrip()
        return InputError(f"{self.label} has no {column.name} column. {has} {fix}")


def undecided(label: str, name: str, *headers: str) -> InputError:
    return InputError(
        f"{label} has two columns for {name}: {' and '.join(map(quoted, headers))}. "
        f"Head the right one {name!r}. {NAME_IT.format(name)}"
    )


def quoted(value: Any) -> str:
    """A cell for a message, cut if it is long."""
    text = str(value)
    return repr(text if len(text) <= 80 else text[:77] + "...")


def plain_header(header: Any) -> str:
    """A header without what people vary: case, spaces and punctuation."""
    text = "" if header is None else str(header).casefold().strip()
    # Atomic files, as RecBole has them, put a type after the name.
    return re.sub(r":(token|float)(_seq)?$|[\W_]+", "", text) or text
