"""Splitting any text into rows of fields, however uneven the rows are."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from heldout.helpers.arrays import Array, places_in_row
from heldout.tables.opening import RowError

#: Stands for any run of spaces and tabs.
SPACES = " "
SEPARATORS = ("\t", "::", ";", ",", "|", SPACES)


class Rows(NamedTuple):
    #: A list of strings for each row.
    fields: pa.Array
    #: The line on which each row starts, from 0.
    lines: Array

    def where(self, keep: Array) -> "Rows":
        return self if keep.all() else Rows(self.fields.filter(keep), self.lines[keep])

    @property
    def widths(self) -> Array:
        widths: Array = np.diff(self.fields.offsets.to_numpy())
        return widths

    def filled(self) -> Array:
        """Each row's number of fields, up to the last one that is not blank."""
        offsets = self.fields.offsets.to_numpy()
        has_text = pc.not_equal(pc.utf8_trim_whitespace(self.fields.flatten()), "").to_numpy(False)
        counts = (places_in_row(offsets) + 1) * has_text
        filled: Array = np.maximum.reduceat(counts, offsets[:-1] - offsets[0])
        return filled

    def column(self, place: int) -> pa.Array:
        """Each row's field at this place, or null if the row is shorter."""
        starts = self.fields.offsets.to_numpy()[:-1]
        return self.fields.values.take(pa.array(starts + place, mask=self.widths <= place))


def split(text: str, separator: str, *, strict: bool = True) -> Rows:
    """The rows of a text that ends with a newline. `strict` refuses a quote left open."""
    if '"' in text and separator != "::":
        return _split_quoted(text, separator, strict)
    lines = pc.split_pattern(pa.array([text[:-1]]), "\n").values
    if separator == SPACES:
        fields = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    else:
        fields = pc.split_pattern(pc.ascii_rtrim(lines, "\r") if "\r" in text else lines, separator)
    return Rows(fields, np.arange(len(fields)))


def _fields(text: str, separator: str, *, multiline: bool) -> list[tuple[str, str, str]]:
    """For each field: its text if it is quoted, its text if not, and the line end after it."""
    stops = " \t" if separator == SPACES else re.escape(separator)
    between = "[ \t]++" if separator == SPACES else stops
    margin = "[ \t]*+" if separator == SPACES else ""
    inside = '[^"]' if multiline else '[^"\n]'
    field = rf' *+"((?:{inside}++|"")*+)" *?|([^{stops}\n]*+)'
    return re.findall(rf"{margin}(?:{field})(?:({margin}\r?\n)|{between})", text)


def _split_quoted(text: str, separator: str, strict: bool) -> Rows:
    fields = _fields(text, separator, multiline=True)
    if separator in ("\t", SPACES):
        strict = False
        # Such text is often written with no quoting at all. Two stray quotes must not join rows.
        if any('"' in bare for _, bare, _ in fields):
            fields = _fields(text, separator, multiline=False)
    cells: list[str] = []
    offsets, lines, line = [0], [0], 0
    for inside, bare, ends_row in fields:
        if strict and bare.startswith('"') and bare.count('"') % 2:
            comment = len(cells) > offsets[-1] and cells[offsets[-1]].startswith("#")
            if not comment:
                raise RowError(
                    line, 'a quoted field is not closed. Write a quote inside one as "".'
                )
        cells.append(inside.replace('""', '"') if inside else bare.rstrip("\r"))
        line += inside.count("\n")
        if ends_row:
            line += 1
            offsets.append(len(cells))
            lines.append(line)
    return Rows(
        pa.ListArray.from_arrays(offsets, pa.array(cells, pa.string())), np.array(lines[:-1])
    )
