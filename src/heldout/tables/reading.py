"""`read_table`: tell the format from the content, and hand the source to its reader."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa

from heldout.helpers.files import PathLike
from heldout.tables.columnar import read_arrow, read_frame, read_parquet
from heldout.tables.columns import Column, Layout, Request
from heldout.tables.delimited import read_delimited
from heldout.tables.opening import opened
from heldout.tables.records import read_json_table, read_values
from heldout.tables.table import Table
from heldout.tables.workbooks import read_workbook

Source: TypeAlias = PathLike | pd.DataFrame | Mapping[Any, Any] | Iterable[Any]

_JSON = re.compile(rb'\s*(\{\s*["\'}]|\[\s*([{\[\]]|"[^"\n]*"\s*[,\]]))')


def read_table(
    source: Source,
    columns: Sequence[Column],
    *,
    what: str = "the table",
    names: Mapping[str, str | None] | None = None,
    others: bool = False,
    headerless: Sequence[Layout] = (),
    nested: Sequence[str] = (),
    encoding: str | None = None,
) -> Table:
    """Read some columns of a file, a DataFrame, an Arrow table, a dict or a list of records.

    Args:
        what: What messages call a source that is not a file.
        names: For some columns, the header that the user says they have.
        others: Whether to keep the remaining columns too, raw, under their own headers.
        headerless: The layouts that a table without a header may have, the likeliest first.
        nested: The three columns that a mapping `{a: {b: c}}` holds.
        encoding: For a published data set whose delimited text is known not to be UTF-8.
    """
    given = {name: header for name, header in (names or {}).items() if header is not None}
    label = os.fspath(source) if isinstance(source, str | os.PathLike) else what
    request = Request(label, columns, given, others, headerless, nested)
    if isinstance(source, str | os.PathLike):
        return _read_file(Path(source).expanduser(), request, encoding)
    if isinstance(source, pd.DataFrame):
        return read_frame(source, request)
    if isinstance(source, pd.Series):
        return read_frame(source.explode().to_frame(), request)
    if hasattr(source, "__arrow_c_stream__"):
        return read_arrow(pa.table(source), request)
    return read_values(source, request)


def _read_file(path: Path, request: Request, encoding: str | None) -> Table:
    with opened(path) as stream:
        if stream.head.startswith(b"PAR1\x15"):
            return read_parquet(stream, request)
        if stream.head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return read_workbook(stream, request)
        if _JSON.match(stream.head) or {".json", ".jsonl"} & set(path.suffixes[-1:]):
            return read_json_table(stream, request)
        return read_delimited(stream, request, encoding)
