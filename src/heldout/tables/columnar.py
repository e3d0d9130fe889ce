"""Sources that already have typed columns: Parquet, Arrow and DataFrames."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from heldout.errors import InputError
from heldout.helpers.arrays import spans
from heldout.tables.columns import Pick, Request
from heldout.tables.opening import LARGEST_FILE, Stream, check_size
from heldout.tables.table import Piece, Table, assemble

_ROWS_AT_ONCE = 1 << 18


def read_frame(frame: pd.DataFrame, request: Request) -> Table:
    if any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    picks = request.pick(list(frame))

    def piece(rows: slice) -> Piece:
        cells = [frame.iloc[rows, pick.place] for pick in picks]
        return Piece(picks, cells, len(cells[0]))

    parts = list(spans(len(frame), _ROWS_AT_ONCE)) or [slice(0)]
    return assemble(request, parts, piece, unit="row", headers=list(frame))


def read_arrow(table: pa.Table, request: Request) -> Table:
    picks = request.pick(table.column_names)
    chosen = table.select([pick.place for pick in picks])
    return _read_batches(chosen.to_batches(_ROWS_AT_ONCE), picks, table.schema, request)


def read_parquet(stream: Stream, request: Request) -> Table:
    from pyarrow import parquet

    seekable = stream.path.is_file() and not stream.packed
    try:
        file = parquet.ParquetFile(stream.path if seekable else pa.BufferReader(stream.whole()))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        # A constant column packs to almost nothing, so only the size itself is held to a limit.
        size = max(sum(group.total_byte_size for group in groups), 32 * file.metadata.num_rows)
        check_size(stream.path, 0, size, LARGEST_FILE)
        names = file.schema_arrow.names
        picks = request.pick(names)
        chosen = [names[pick.place] for pick in picks]
        batches = (b.select(chosen) for b in file.iter_batches(_ROWS_AT_ONCE, columns=chosen))
        return _read_batches(batches, picks, file.schema_arrow, request)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{request.label} is a damaged Parquet file: {error}") from error


def _read_batches(
    batches: Iterable[pa.RecordBatch], picks: Sequence[Pick], schema: pa.Schema, request: Request
) -> Table:
    def parts() -> Iterable[Any]:
        # An empty first part gives a table without rows its columns.
        yield [pa.nulls(0, schema.field(pick.place).type) for pick in picks]
        yield from (batch.columns for batch in batches)

    headers = [name for name in schema.names if not name.startswith("__index_level_")]
    return assemble(
        request,
        parts(),
        lambda cells: Piece(picks, cells, len(cells[0])),
        unit="row",
        headers=headers,
    )
