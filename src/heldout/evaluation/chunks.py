"""Each query's top chunks, for the span metrics and the examples."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from heldout.adapters.chunking import Chunked
from heldout.errors import InputError
from heldout.evaluation.exporting import with_whole_ties
from heldout.evaluation.measuring import EXAMPLE_DEPTH
from heldout.helpers.arrays import Array
from heldout.metrics import Metric, Needs
from heldout.ranking import Ranker, Wrapper
from heldout.ranking.top import Top
from heldout.task import Queries, Task


def watch_chunks(
    ranker: Ranker, task: Task, queries: Queries, metrics: Sequence[Metric]
) -> Callable[[], pd.DataFrame | None]:
    """Call this before ranking, and what it returns afterwards, for `Ranked.chunks`."""
    k = max((metric.k or 0 for metric in metrics if Needs.CHUNKS in metric.needs), default=0)
    if isinstance(chunked := _unwrapped(ranker), Chunked):
        chunked.keep(max(k, EXAMPLE_DEPTH))
        return lambda: _table(chunked.kept(queries), chunked.chunks)
    if not k:
        return lambda: None
    if _holds_chunked(ranker):
        raise InputError(
            f"{ranker} ranks whole documents, so it has no chunks for a span metric. Put Chunked "
            "outermost, as in Chunked(Fuse(a, b), size=800)."
        )
    lengths = list(map(len, task.corpus.texts))
    whole = pd.DataFrame({"item": np.arange(len(lengths)), "start": 0, "end": lengths})
    table = _table(with_whole_ties(ranker, task.corpus, queries, k), whole)
    return lambda: table


def example_chunks(
    chunks: pd.DataFrame | None, task: Task, queries: Queries, examples: Array
) -> pd.DataFrame:
    """`Result.chunks`."""
    if chunks is None:
        return pd.DataFrame()
    shown = chunks[examples[chunks["query"]] & (chunks["rank"] <= EXAMPLE_DEPTH)]
    ids = {"query_id": queries.ids[shown["query"]], "item_id": task.corpus.ids[shown["item"]]}
    columns = ["query_id", "rank", "item_id", "start", "end", "score"]
    return shown.reset_index(drop=True).assign(**ids)[columns]


def _table(top: Top, chunks: pd.DataFrame) -> pd.DataFrame:
    return chunks.iloc[top.item].assign(query=top.query, rank=top.rank, score=top.score)


def _unwrapped(ranker: Ranker) -> Ranker:
    return _unwrapped(ranker.chosen) if isinstance(ranker, Wrapper) else ranker


def _holds_chunked(ranker: Ranker) -> bool:
    parts = getattr(ranker := _unwrapped(ranker), "parts", None)
    inner = parts.values() if isinstance(parts, dict) else ()
    return isinstance(ranker, Chunked) or any(map(_holds_chunked, inner))
