"""Runs: each query's retrieved items and their scores."""

import gzip
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from heldout.errors import InputError
from heldout.helpers import pd
from heldout.helpers.arrays import Array, lexsorted, places_in_row
from heldout.helpers.files import PathLike, atomic
from heldout.tables.arrow import as_numpy, rows_in, strings
from heldout.tables.columns import Column, quoted
from heldout.tables.judgments import read_pairs
from heldout.tables.keys import Pairs, is_sorted, pairs_of
from heldout.tables.reading import Source
from heldout.tables.table import Table, in_threads
from heldout.tables.writing import write_csv

_SCORE = Column(
    "score",
    "number",
    ("similarity", "sim", "prediction", "predicted_score", "relevance_score", "est", "rsv"),
    required=False,
)
_RANK = Column("rank", "number", ("position", "pos"), required=False, unless="score")
_DISTANCE = Column("distance", "number", ("dist",), required=False, unless="score")
_LAYOUTS = (
    ("query_id", None, "item_id", "rank", "score", ...),
    ("query_id", None, "item_id", None, "score", None),
    ("query_id", "item_id", "rank", "score"),
    ("query_id", "item_id", "score"),
)
_SUFFIXES = re.compile(
    r"(\.(txt|trec|run|res|csv|tsv|jsonl?|parquet|xlsx?|ods))?(\.(gz|bz2|xz|zst|lz4|zip))?$", re.I
)
_DISTANCES = (
    "If lower is better, name that column distance, as in --column distance=score or, for TREC "
    "text, --header FILE=query_id,Q0,item_id,rank,distance,tag (in Python, on a TableFile)."
)
_LINES_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False)
class Run(Pairs):
    label: str
    notices: tuple[str, ...] = ()

    @property
    def scores(self) -> Array:
        return self.values

    @cached_property
    def lists(self) -> tuple[Array, Array | None]:
        return _by_query(self.query, len(self.names))

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.lists[0])

    @property
    def depth(self) -> int:
        return int(self.lengths.max())

    def rows(self, places: Array) -> Array:
        """The entries at these places of the queries' lists, laid end to end."""
        order = self.lists[1]
        return places if order is None else order.take(places, mode="clip")

    def check_shares_queries(self, judged: "pa.Array | pd.Index") -> Array:
        """The run's position of each of these queries, or -1, as long as it has one of them."""
        names = strings(judged)
        if (found := rows_in(self.names, names)).max() < 0:
            raise InputError(
                f"{self.label} has no query id in common with the judgments: it has queries like "
                f"{str(self.names[0])!r}, and they have queries like {str(names[0])!r}. "
                "Use the same ids."
            )
        return found


def read_run(source: Source, *, by_score: bool = False) -> Run:
    """A run from a file, a DataFrame, `{query: {item: score}}` or `{query: [items in order]}`.

    With `by_score`, the scores give the order even if the ranks give the opposite one.
    """
    table = read_pairs(source, "the run", (_SCORE, _RANK, _DISTANCE), _LAYOUTS)
    if not len(table.columns["item_id"]):
        raise InputError(f"{table.label} has no results.")
    pairs = pairs_of(table, np.empty(0))
    for row in pairs.repeats()[0]:
        query, item = pairs.ids(row)
        raise table.error(row, f"query {query!r} lists the item {item!r} twice. Keep one of them.")
    scores, notices = _scores(table, by_score)
    if not (retrieved := scores > -np.inf).any():
        raise InputError(f"{table.label} has no results: every score is -inf.")
    run = Run(pairs.names, pairs.query, pairs.items, pairs.keys, scores, table.label, notices)
    return run.where(retrieved)


def file_stem(source: Source) -> str | None:
    """`runs/bm25.trec.gz` is `bm25`."""
    if isinstance(source, str | os.PathLike):
        return _SUFFIXES.sub("", Path(source).absolute().name)
    return None


def write_run(lists: "pd.DataFrame", path: PathLike, system: str) -> None:
    """Write `query_id`, `item_id`, `rank` and `score` as TREC text, or as the suffix says."""
    path = Path(path)
    lists = lists[["query_id", "item_id", "rank", "score"]].astype({"score": float})
    if path.suffix.lower() in (".csv", ".tsv"):
        write_csv(lists, path)
        return
    with atomic(path) as scratch:
        if path.suffix.lower() == ".parquet":
            lists.to_parquet(scratch, index=False)
            return
        if path.suffix.lower() in (".json", ".jsonl", ".xlsx"):
            raise InputError(f"A run is written as TREC text, .csv, .tsv or .parquet, not {path}.")
        tag = "_".join(system.replace('"', "'").split()) or "run"
        batches = pa.Table.from_pandas(lists).to_batches(_LINES_AT_ONCE)
        with gzip.open(scratch, "wb", 3) if path.suffix == ".gz" else scratch.open("wb") as file:
            file.writelines(in_threads(lambda batch: _trec_lines(batch, tag), batches))


def _trec_lines(batch: pa.RecordBatch, tag: str) -> bytes:
    query, item, rank, score = (column.cast(pa.string()) for column in batch.columns[:4])
    for ids, pattern in ((query, r'[\s\pZ]|^["#]|^$'), (item, r'[\s\pZ]|^"|^$')):
        distinct = ids.unique()
        for unfit in distinct.filter(pc.match_substring_regex(distinct, pattern))[:1]:
            raise InputError(
                f"TREC text cannot hold the id {quoted(unfit)}. Write a .csv or .parquet file."
            )
    lines = pc.binary_join_element_wise(query, "Q0", item, rank, score, tag + "\n", " ")
    return bytes(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def _by_query(query: Array, n_queries: int) -> tuple[Array, Array | None]:
    """Where each query's list starts, and the entries in query order unless they already are."""
    if is_sorted(query):
        starts = query.searchsorted(np.arange(n_queries, dtype=query.dtype))
        return np.append(starts, len(query)), None
    return np.append(0, np.bincount(query, minlength=n_queries).cumsum()), lexsorted(query)


def _scores(table: Table, by_score: bool) -> tuple[Array, tuple[str, ...]]:
    """Scores, higher first, from whichever column gives the order, and any notice about them."""
    columns = table.columns
    if (scores := columns.get("score")) is not None:
        if table.layout in _LAYOUTS[2:] and _holds_ranks(table, scores):
            return -scores, ("The run's last column counts up for each query, so it is the rank.",)
        return scores, _rising(table, scores, by_score)
    for name in ("distance", "rank"):
        if name in columns:
            return -columns[name], ()
    if table.layout == ("query_id", "item_id"):
        return -np.arange(len(columns["item_id"]), dtype=float), ()
    has = f", but has {', '.join(map(quoted, table.unused[:20]))}" if table.unused else ""
    raise InputError(
        f"{table.label} has no column that orders the results{has}. "
        "Name one score (higher is better), distance or rank."
    )


def _rising(table: Table, scores: Array, by_score: bool) -> tuple[str, ...]:
    """Refuse scores that rise with the ranks in all the first lists. Without ranks, say so."""
    ranked = "rank" in table.glances
    ranks = np.arange(min(len(scores), _LINES_AT_ONCE))
    try:
        ranks = (
            as_numpy(pa.table(table.glances)["rank"].cast("double"), np.nan) if ranked else ranks
        )
    except pa.ArrowException:
        return ()
    query = table.columns["query_id"].codes[: len(ranks)]
    order = np.lexsort((ranks, query))
    follows = (np.diff(query[order]) == 0) & (np.diff(ranks[order]) > 0)
    later, earlier = scores[order[1:][follows]], scores[order[:-1][follows]]
    # A few lines may rise by chance.
    if (later < earlier).any() or (later > earlier).sum() < (1 if ranked else 4):
        return ()
    if ranked and not by_score:
        raise InputError(
            f"The scores of {table.label} rise with its ranks, as distances do, so the two give "
            f"opposite orders. {_DISTANCES} If higher is better, ignore the ranks: --column rank=."
        )
    return (f"The run's scores rise down each list, which was read from its end. {_DISTANCES}",)


def _holds_ranks(table: Table, values: Array) -> bool:
    """Whether an unnamed column is a rank, as in MS MARCO's runs, which a score would reverse."""
    ids = table.columns["query_id"]
    if values.min() < 0 or (values != np.round(values)).any():
        return False
    starts, order = _by_query(ids.codes, len(ids.names))
    listed = values if order is None else values[order]
    counting = places_in_row(starts) + values.min()
    steps = np.diff(listed)[np.diff(counting) > 0]
    if (steps <= 0).all():
        return False
    counts_from = values.min() in (0, 1)
    if counts_from and np.array_equal(listed, counting):
        return True
    if (steps > 0).all() or (
        counts_from and not table.frame.duplicated(["query_id", "score"]).any()
    ):
        raise InputError(
            f"The last column of {table.label} could be a rank or a score. "
            "Add a header with query_id, item_id, and rank or score."
        )
    return False
