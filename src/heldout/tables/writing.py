"""CSV that a spreadsheet can open without running any of it."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from heldout.helpers import pd
from heldout.helpers.files import PathLike, write_text

# Apostrophes before the sign get one more, so that the reader can always take exactly one off.
_FORMULA = re.compile(r"'*\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"-\d+(\.\d+)?")


def csv_text(frame: "pd.DataFrame", separator: str = ",") -> str:
    """The frame without its index. Text that would be a formula gets an apostrophe before it."""
    safe = frame.rename(columns=_as_text)
    for place, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biufmM":
            # Each distinct text is looked at once. Python's own values may not be hashable.
            cells = frame.iloc[:, place].astype(object if dtype == np.dtype(object) else "category")
            safe.isetitem(place, cells.map(_as_text, na_action="ignore"))
    # With CRLF as the line end, a cell that holds either character is quoted.
    return str(safe.to_csv(index=False, sep=separator, lineterminator="\r\n"))


def write_csv(frame: "pd.DataFrame", path: PathLike) -> None:
    """Write `csv_text`, with tabs if the name ends in `.tsv`."""
    path = Path(path)
    write_text(path, csv_text(frame, "\t" if path.suffix.lower() == ".tsv" else ","))


def _as_text(cell: Any) -> Any:
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return "'" + cell if risky else cell
