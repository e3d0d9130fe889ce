"""`read_table`: tell the format from the content, and hand the source to its reader."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, Union

import pyarrow as pa

from heldout.errors import InputError
from heldout.helpers import pd
from heldout.helpers.files import PathLike
from heldout.tables.columnar import read_arrow, read_frame, read_parquet
from heldout.tables.columns import Column, Layout, Request
from heldout.tables.delimited import read_delimited
from heldout.tables.opening import opened
from heldout.tables.options import options_of, say
from heldout.tables.records import read_json_table, read_values
from heldout.tables.rows import read_workbook
from heldout.tables.table import Table

Source: TypeAlias = Union[PathLike, "pd.DataFrame", Mapping[Any, Any], Iterable[Any]]

_JSON = re.compile(rb'\s*(\{\s*["\'}]|\[\s*([{\[\]]|("[^"\n]*"|\d+)\s*,))')
MARKUP = re.compile(rb"(?i)\s*<(\?xml|!doctype|(top|topics?|doc|queries|html|table)[\s>])")


def read_table(
    source: Source,
    columns: Sequence[Column],
    *,
    what: str = "the table",
    names: Mapping[str, str | None] | None = None,
    others: bool = False,
    headerless: Sequence[Layout] = (),
    nested: Sequence[str] = (),
) -> Table:
    """Read some columns of a file, a DataFrame, an Arrow table, a dict or a list of records.

    Args:
        what: What messages call a source that is not a file.
        names: For some columns, the header that the user says they have.
        others: Whether to keep the remaining columns too, raw, under their own headers.
        headerless: The layouts that a table without a header may have, the likeliest first.
        nested: The three columns that a mapping `{a: {b: c}}` holds.
    """
    options = options_of(source)
    given = {n: h for n, h in {**options.columns, **(names or {})}.items() if h is not None}
    given = {column.name: given[column.name] for column in columns if column.name in given}
    label = os.fspath(source) if isinstance(source, str | os.PathLike) else what
    request = Request(label, columns, given, others, headerless, nested, options)
    if isinstance(source, str | os.PathLike):
        return _read_file(Path(source).expanduser(), request)
    if isinstance(source, pd.DataFrame | pd.Series):
        frame = source.explode().to_frame() if isinstance(source, pd.Series) else source
        return read_frame(frame, request)
    if hasattr(source, "__arrow_c_stream__"):
        table = pa.table(source)
        return read_arrow(table.schema, lambda _: table.to_batches(1 << 18), request)
    return read_values(source, request)


def _read_file(path: Path, request: Request) -> Table:
    if path.is_dir():
        return read_parquet(path, request)
    with opened(path, request.options.encoding) as stream:
        if stream.head.startswith(b"PAR1\x15"):
            return read_parquet(stream, request)
        if stream.head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return read_workbook(stream, request)
        if MARKUP.match(stream.head) or stream.head[257:262] == b"ustar":
            raise InputError(f"{path} is XML, HTML or a tar archive. Give a table, such as CSV.")
        if stream.head.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise InputError(
                f"{path} is not UTF-8. Save it so, or say {say('encoding', 'utf-16')}."
            )
        if b"\0" in stream.head[:1024]:
            raise InputError(f"{path} is neither UTF-8 text, Parquet nor Excel. Save it as one.")
        if _JSON.match(stream.head) or path.suffix in (".json", ".jsonl"):
            return read_json_table(stream, request)
        return read_delimited(stream, request)
