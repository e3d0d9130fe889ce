"""What a caller wants from a table, and which of the table's headers supply it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import EllipsisType
from typing import Any, Literal, NamedTuple

from heldout.errors import InputError

#: The column of each field of a headerless row. None skips a field; a final `...` allows more.
Layout = Sequence[str | EllipsisType | None]
_HEADERS_SHOWN = 20


@dataclass(frozen=True)
class Column:
    """A column to read, under its name or any of its spellings. The earliest one present wins.

    An `id` becomes a category of strings, and a `key` is an id kept as plain strings, which suits
    mostly distinct values. A `number` is float64, `text` is strings, and `raw` is left as it is.
    """

    name: str
    kind: Literal["id", "key", "number", "text", "raw"]
    spellings: Sequence[str] = ()
    required: bool = True
    #: Whether a cell may be empty.
    blank: bool = False
    #: The value of a bare entry, where others in a nested mapping have one.
    default: float | None = None
    #: Read this column only if the table lacks that one.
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
    names: Mapping[str, str]
    others: bool
    headerless: Sequence[Layout]
    nested: Sequence[str]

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
        plain = [plain_header(header) for header in headers]
        found: dict[str, list[int]] = {}
        for name, spellings in self._spellings.items():
            given = self.names.get(name)
            for key in spellings:
                if key in plain:
                    places = [place for place, header in enumerate(plain) if header == key]
                    exact = [place for place in places if headers[place] == given]
                    found[name] = exact or places
                    for place in exact or places:
                        plain[place] = "\0"
                    break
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
        picks = []
        for column in self.columns:
            if column.name not in found or column.unless in found:
                continue
            first, *more = found[column.name]
            if more:
                raise InputError(
                    f"{self.label} has two columns for {column.name}: {titles[first]!r} and "
                    f"{titles[more[0]]!r}. Rename or remove one."
                )
            picks.append(Pick(column, first, titles[first]))
        if self.others:
            taken = {pick.place for pick in picks}
            for place, title in enumerate(titles):
                if title and place not in taken:
                    name = title
                    while any(pick.column.name == name for pick in picks):
                        name += "_"
                    picks.append(Pick(Column(name, "raw", blank=True), place, title))
        return picks

    def lacks_column(self, headers: Sequence[Any]) -> InputError:
        found = self.places(headers)
        column = next((c for c in self.needed if c.name not in found), self.columns[0])
        shown = ", ".join(quoted(header) for header in headers[:_HEADERS_SHOWN] if header != "")
        has = f"Its columns are: {shown or 'none'}."
        if column.name in self.names:
            return InputError(f"{self.label} has no column {self.names[column.name]!r}. {has}")
        spellings = ", ".join([column.name, *column.spellings][:6])
        fix = f"Head the right one with any of: {spellings}. {column.advice}".rstrip()
        return InputError(f"{self.label} has no {column.name} column. {has} {fix}")


def quoted(value: Any) -> str:
    """A cell for a message, cut if it is long."""
    text = str(value)
    return repr(text if len(text) <= 80 else text[:77] + "...")


def plain_header(header: Any) -> str:
    """A header without what people vary: case, spaces and punctuation."""
    text = "" if header is None else str(header).casefold()
    # Atomic files, as RecBole has them, put a type after the name.
    return re.sub(r":(token|float)(_seq)?$|[\W_]+", "", text) or text.strip()
