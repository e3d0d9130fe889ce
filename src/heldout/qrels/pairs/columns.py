"""Search over a table: one column, such as the title, is the query for another."""

import os
from pathlib import Path

import pandas as pd

from heldout.errors import InputError
from heldout.helpers.text import TEXT
from heldout.qrels.pairs.building import MAX_SHARED, MIN_WORDS, Pair, pairs_task, short_hash
from heldout.tables import Column, Source, Table, read_table
from heldout.task import Task


def column_pairs(
    table: Source,
    query: str,
    item: str,
    *,
    id: str | None = None,
    min_words: int = MIN_WORDS,
    max_shared: int = MAX_SHARED,
    name: str | None = None,
) -> Task:
    """Find each row's `item` column from its `query` column, in a file or a DataFrame.

    Args:
        id: The column of item ids. By default an id is a hash of the two cells.
    """
    if query.casefold() == item.casefold():
        raise InputError(f"The query and the item must be two different columns, not {query!r}.")
    columns = [Column("query", "text", blank=True), Column("item", "text", blank=True)]
    columns += [Column("id", "key")] if id else []
    read = read_table(
        table, columns, what="the table", names={"query": query, "item": item, "id": id}
    )
    queries, texts = (read.frame[column].fillna("").tolist() for column in ("query", "item"))
    return pairs_task(
        map(Pair, _given_ids(read) if id else _hashed_ids(queries, texts), queries, texts),
        kind="column_pairs",
        source=Path(table).stem if isinstance(table, str | os.PathLike) else "table",
        name=name,
        min_words=min_words,
        max_shared=max_shared,
        query=query,
        item=item,
    )


def _given_ids(read: Table) -> list[str]:
    ids = read.frame["id"]
    if (repeated := ids.duplicated()).any():
        row = int(repeated.argmax())
        raise read.error(row, f"the id {ids[row]!r} is listed twice. Give each row its own.")
    return list(ids)


def _hashed_ids(queries: list[str], texts: list[str]) -> list[str]:
    """Ids that do not depend on the order of the rows."""
    cells = map("{} \0 {}".format, queries, texts)
    hashes = pd.Series(list(map(short_hash, cells)), dtype=TEXT)
    copies = hashes.groupby(hashes).cumcount()
    return [f"{code}-{n + 1}" if n else code for code, n in zip(hashes, copies, strict=True)]
