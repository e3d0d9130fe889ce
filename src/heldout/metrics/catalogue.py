"""Beyond accuracy: what the top lists do with the catalogue."""

import numpy as np

from heldout.errors import InputError
from heldout.helpers.arrays import Array, binary_matrix, unit_rows
from heldout.metrics.accuracy import chance_within, ratio
from heldout.metrics.metric import Metric
from heldout.metrics.positions import Positions
from heldout.task import Corpus

_HEAD_SHARE = 0.2


def of_lists(
    metric: Metric, corpus: Corpus, n_queries: int, query: Array, item: Array
) -> Array | float:
    """A metric of the top lists, given as (query, item) positions: per query, or one for all."""
    if metric.measure == "coverage":
        return np.count_nonzero(np.bincount(item)) / len(corpus)
    if metric.measure == "gini":
        return _gini(np.bincount(item, minlength=len(corpus)))
    if metric.measure == "diversity":
        return _diversity(corpus, n_queries, query, item)
    counts = _popularity(metric, corpus)
    if metric.measure == "novelty":
        # An item that nobody has counts as had by one user, to stay finite.
        users = np.bincount(corpus.matrix().indices, minlength=len(corpus))
        worth = np.log2(len(corpus.users) / np.maximum(users, 1))
    else:
        # Items as popular as the head's last one are in the head too.
        worth = counts < max(np.sort(counts)[-max(int(_HEAD_SHARE * len(counts)), 1)], 1)
    return ratio(np.bincount(query, worth[item], n_queries), np.bincount(query, None, n_queries))


def debiased_recall(metric: Metric, corpus: Corpus, positions: Positions, item: Array) -> Array:
    """Self-normalised inverse propensity recall. `item` is each judged pair's catalogue position.

    Weights are normalised over the whole task. Within a query they would cancel whenever it has
    one relevant item, as in leave-one-out.
    """
    counts = np.where(item >= 0, _popularity(metric, corpus)[item], 0)
    weights = positions.relevant / np.sqrt(counts + 1)
    found = positions.total(positions.query, weights * chance_within(positions, metric.k))
    possible = ratio(positions.total(positions.query, weights), positions.n_relevant)
    return ratio(found, positions.n_relevant) / float(possible.mean())


def _popularity(metric: Metric, corpus: Corpus) -> Array:
    if not len(corpus.users):
        raise InputError(f"{metric} needs training interactions, and this task has none.")
    return corpus.counts()


def _gini(exposure: Array) -> float:
    if not exposure.any():
        return 1.0
    n = len(exposure)
    return float((2 * np.arange(1, n + 1) - n - 1) @ np.sort(exposure) / (n * exposure.sum()))


def _diversity(corpus: Corpus, n_queries: int, query: Array, item: Array) -> Array:
    features = unit_rows(corpus.features())
    described = np.diff(features.indptr)[item] > 0
    lists = binary_matrix(query[described], item[described], (n_queries, len(corpus)))
    summed = lists @ features
    # The squared length of a sum of n unit vectors is n plus the cosines of all ordered pairs.
    n = np.diff(lists.indptr)
    cosines = np.asarray(summed.power(2).sum(axis=1)).ravel() - n
    return ratio(n * (n - 1) - cosines, n * (n - 1))
