"""How much of a query's answer its top chunks hold, as an expectation over the orders of ties."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from heldout.helpers import pd
from heldout.helpers.arrays import Array
from heldout.metrics.metric import Measured, Needs, Weighted, stock
from heldout.metrics.ranked import Ranked

# 1/x is the integral of exp(u - x exp(u)) over u. At this step, a sum is within 1e-13 of it.
_STEP = 0.28
_MARGINS = (-32, 3.6)


class _Top(NamedTuple):
    """A top k: the first `sure` chunks, and `slots` of the others drawn at random."""

    lengths: Array
    sure: int
    slots: int
    #: The lengths of the stretches of the answer, and stretches x chunks: which holds which.
    sizes: Array
    holds: Array


@stock(Needs.TASK | Needs.CHUNKS)
def span_recall(ranked: Ranked, k: int) -> Measured:
    """The share of a query's span characters that its top k chunks cover."""
    return _each(lambda top: _covered(top) / top.sizes.sum(), ranked, k)


@stock(Needs.TASK | Needs.CHUNKS)
def span_precision(ranked: Ranked, k: int) -> Measured:
    """The span characters that the top k chunks cover, over those chunks' total length."""
    return _each(_precision, ranked, k)


def _each(measure: Callable[[_Top], float], ranked: Ranked, k: int) -> Measured:
    """A query that has judgments but no span has no part in the mean."""
    values = np.array([measure(top) if len(top.sizes) else np.nan for top in _tops(ranked, k)])
    spanned = ~np.isnan(values)
    return values if spanned.all() else Weighted(np.nan_to_num(values), spanned.astype(float))


def _tops(ranked: Ranked, k: int) -> Iterator[_Top]:
    from heldout.task.ids import locate  # Scoring a run needs no task, nor its imports.

    spans, ids = ranked.task.spans, ranked.queries.ids
    assert spans is not None
    item = locate(ranked.task.corpus.ids, spans["item_id"])
    spans = spans.assign(query=locate(ids, spans["query_id"]), item=item).sort_values("query")
    answers, chunks = (_by_query(table, len(ids)) for table in (spans, ranked.chunks))
    for (answer, _), (found, scores) in zip(answers, chunks, strict=True):
        sure = len(found)
        if len(found) > k:
            found, sure = found[scores >= scores[k - 1]], int(np.sum(scores > scores[k - 1]))
        edges = np.union1d(answer, found[_overlapping(found, answer)])
        stretches = np.column_stack([edges[:-1], edges[1:]])
        stretches = stretches[_overlapping(stretches, answer)]
        holds = (found[:, 0] <= stretches[:, :1]) & (stretches[:, 1:] <= found[:, 1])
        lengths, sizes = (spans[:, 1] - spans[:, 0] for spans in (found, stretches))
        yield _Top(lengths, sure, min(k, len(found)) - sure, sizes, holds)


def _by_query(table: "pd.DataFrame", n_queries: int) -> Iterator[tuple[Array, Array]]:
    """Each query's spans, with all documents laid along one line, and their scores."""
    spans = (table[["item"]].to_numpy(np.int64) << 32) + table[["start", "end"]].to_numpy(np.int64)
    bounds = table["query"].searchsorted(np.arange(1, n_queries))
    scores = table["score"].to_numpy() if "score" in table else spans
    return zip(np.split(spans, bounds), np.split(scores, bounds), strict=True)


def _overlapping(spans: Array, others: Array) -> Array:
    return np.asarray(((spans[:, :1] < others[:, 1]) & (others[:, 0] < spans[:, 1:])).any(axis=1))


def _covered(top: _Top) -> float:
    tied = len(top.lengths) - top.sure
    holders = top.holds[:, top.sure :].sum(axis=1)
    missed = np.prod((1 - holders[:, None] / (tied - np.arange(top.slots))).clip(0), axis=1)
    return float(top.sizes @ np.where(top.holds[:, : top.sure].any(axis=1), 1, 1 - missed))


def _precision(top: _Top) -> float:
    if not (covered := _covered(top)):
        return 0.0
    certain, tied = top.lengths[: top.sure].sum(), top.lengths[top.sure :]
    if top.slots in (0, len(tied)) or tied.min() == tied.max():
        return float(covered / (certain + tied[: top.slots].sum()))
    # The draw decides the total length too. Written as an integral, 1 / length is a product with
    # a factor for each chunk, whose mean over all draws can be built up chunk by chunk.
    shortest, longest = certain + top.slots * np.array([tied.min(), tied.max()])
    rates = np.exp(np.arange(_MARGINS[0] - np.log(longest), _MARGINS[1] - np.log(shortest), _STEP))
    holds = np.vstack([np.zeros(len(tied), bool), top.holds[:, top.sure :]])
    means = _mean_products(tied, holds, top.slots, rates)
    means = means @ (_STEP * rates * np.exp(-certain * rates))
    missed = np.where(top.holds[:, : top.sure].any(axis=1), 0, means[1:])
    return float(top.sizes @ (means[0] - missed))


def _mean_products(lengths: Array, barred: Array, slots: int, rates: Array) -> Array:
    """Rows x rates: the mean of exp(-rate x total length) over all draws of `slots` chunks.

    A draw counts as 0 in a row that bars one of its chunks.
    """
    free = np.asarray(~barred.any(axis=0))
    # Fixed-size chunks are mostly of one length, and those need no steps.
    usual = np.bincount(lengths).argmax()
    alike = free & (lengths == usual)
    drawn = np.arange(slots + 1)[:, None]
    means = np.exp(-rates * usual * drawn)[None] * (drawn <= alike.sum())
    others = [*np.flatnonzero(free & ~alike), *np.flatnonzero(~free)]
    for count, chunk in enumerate(others, int(alike.sum()) + 1):
        factor = np.exp(-rates * lengths[chunk])
        factor = factor if free[chunk] else factor * ~barred[:, chunk, None, None]
        chance = (drawn / count).clip(max=1)
        means = (1 - chance) * means + chance * factor * np.roll(means, 1, axis=1)
    return np.broadcast_to(means[:, slots], (len(barred), len(rates)))
