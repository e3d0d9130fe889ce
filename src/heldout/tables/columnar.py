"""Sources that already have typed columns: Parquet, Arrow and DataFrames."""

from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

import pyarrow as pa

from heldout.errors import InputError
from heldout.helpers import pd
from heldout.helpers.arrays import spans
from heldout.tables.columns import Request
from heldout.tables.opening import LARGEST_FILE, Stream, check_size
from heldout.tables.table import Piece, Table, assemble

_ROWS_AT_ONCE = 1 << 18


def read_frame(frame: "pd.DataFrame", request: Request) -> Table:
    if any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    picks = request.pick(list(frame))
    parts = list(spans(len(frame), _ROWS_AT_ONCE)) or [slice(0)]
    pieces = [Piece.of(picks, [frame.iloc[rows, pick.place] for pick in picks]) for rows in parts]
    return assemble(request, pieces, lambda piece: piece, "row", headers=list(frame))


def read_arrow(
    schema: pa.Schema, batches: Callable[[list[str]], Iterable[pa.RecordBatch]], request: Request
) -> Table:
    """`batches` reads the columns of these names."""
    headers = ["" if name.startswith("__index_level_") else name for name in schema.names]
    picks = request.pick(headers)
    names = [schema.names[pick.place] for pick in picks]
    # An empty first part gives a table without rows its columns.
    empty = [pa.nulls(0, schema.field(pick.place).type) for pick in picks]
    parts = chain([empty], (batch.select(names).columns for batch in batches(names)))
    return assemble(request, parts, lambda cells: Piece.of(picks, cells), "row", headers=headers)


def read_parquet(source: Stream | Path, request: Request) -> Table:
    """A file, or a folder of parts as Spark and Hive write it."""
    from pyarrow import parquet

    try:
        if isinstance(source, Path):
            return _read_parts(source, request)
        seekable = source.path.is_file() and not source.packed
        file = parquet.ParquetFile(source.path if seekable else pa.BufferReader(source.whole()))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        # A constant column packs to almost nothing, so only the size itself is held to a limit.
        size = max(sum(group.total_byte_size for group in groups), 32 * file.metadata.num_rows)
        check_size(source.path, 0, size, LARGEST_FILE)
        return read_arrow(
            file.schema_arrow, lambda n: file.iter_batches(_ROWS_AT_ONCE, None, n), request
        )
    except (pa.ArrowException, OSError, KeyError) as error:
        if isinstance(source, Path):
            raise InputError(
                f"{source} is a folder, but not one of sound Parquet parts. Give a file."
            ) from error
        raise InputError(f"{request.label} is a damaged Parquet file: {error}") from error


def _read_parts(folder: Path, request: Request) -> Table:
    from pyarrow import dataset

    found = dataset.dataset(folder, partitioning="hive")
    if (
        not found.files or (folder / "_delta_log").exists()
    ):  # Delta keeps deleted rows in its parts.
        raise InputError(f"{folder} is a folder, but not one of plain Parquet parts. Give a file.")
    check_size(folder, 0, 32 * found.count_rows(), LARGEST_FILE)
    stored = pa.unify_schemas(
        [part.physical_schema for part in found.get_fragments()], promote_options="permissive"
    )
    # The values in folders' names stay text, so that user=007 is not user 7.
    keys = pa.schema((name, pa.string()) for name in found.schema.names if name not in stored.names)
    schema = pa.schema([*stored, *keys])
    parts = dataset.dataset(folder, schema, partitioning=dataset.partitioning(keys, flavor="hive"))
    return read_arrow(schema, lambda names: parts.to_batches(names), request)
