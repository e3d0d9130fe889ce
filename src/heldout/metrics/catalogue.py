"""Beyond accuracy: what the top lists do with the catalogue."""

import numpy as np

from heldout.errors import InputError
from heldout.helpers.arrays import Array, binary_matrix, unit_rows
from heldout.metrics.accuracy import chance_within, ratio
from heldout.metrics.metric import Needs, stock
from heldout.metrics.ranked import Ranked

_HEAD_SHARE = 0.2
_OF_LISTS = Needs.TASK | Needs.LISTS


@stock(Needs.TASK)
def ips_recall(ranked: Ranked, k: int | None) -> Array:
    """Recall in which each relevant item counts by 1 / sqrt(its training rows + 1), which offsets
    the greater chance that a popular item was seen and rated.

    Weights are normalised over the whole task. Within a query they would cancel whenever it has
    one relevant item, as in leave-one-out.
    """
    positions, item = ranked.positions, ranked.item
    counts = np.where(item >= 0, _popularity(ranked, "ips_recall")[item], 0)
    weights = positions.relevant / np.sqrt(counts + 1)
    found = positions.total(positions.query, weights * chance_within(positions, k))
    possible = ratio(positions.total(positions.query, weights), positions.n_relevant)
    return ratio(found, positions.n_relevant) / float(possible[positions.n_relevant > 0].mean())


@stock(_OF_LISTS)
def coverage(ranked: Ranked, k: int) -> float:
    """The share of the catalogue that is in some query's top k."""
    return float(np.count_nonzero(np.bincount(ranked.lists(k).item)) / len(ranked.task.corpus))


@stock(_OF_LISTS, lower_is_better=True)
def gini(ranked: Ranked, k: int) -> float:
    """How unequally the top-k places are spread over the catalogue: 0 is even, and near 1 is a few
    items taking all."""
    n = len(ranked.task.corpus)
    exposure = np.bincount(ranked.lists(k).item, minlength=n)
    if not exposure.any():
        return 1.0
    return float((2 * np.arange(1, n + 1) - n - 1) @ np.sort(exposure) / (n * exposure.sum()))


@stock(_OF_LISTS)
def novelty(ranked: Ranked, k: int) -> Array:
    """The mean of -log2(the share of users who have the item) over the top k, in bits."""
    corpus = ranked.task.corpus
    users = np.bincount(corpus.matrix().indices, minlength=len(_popularity(ranked, "novelty")))
    # An item that nobody has counts as had by one user, to stay finite.
    return _mean_over_lists(ranked, k, np.log2(len(corpus.users) / np.maximum(users, 1)))


@stock(_OF_LISTS)
def long_tail(ranked: Ranked, k: int) -> Array:
    """The share of the top k that is outside the most popular 20% of the catalogue."""
    counts = _popularity(ranked, "long_tail")
    # Items as popular as the head's last one are in the head too.
    head = max(np.sort(counts)[-max(int(_HEAD_SHARE * len(counts)), 1)], 1)
    return _mean_over_lists(ranked, k, counts < head)


@stock(_OF_LISTS)
def diversity(ranked: Ranked, k: int) -> Array:
    """The mean cosine distance between the features of two items in the top k."""
    corpus, top = ranked.task.corpus, ranked.lists(k)
    features = unit_rows(corpus.features())
    top = top.where(np.diff(features.indptr)[top.item] > 0)
    lists = binary_matrix(top.query, top.item, (len(ranked.queries), len(corpus)))
    summed = lists @ features
    # The squared length of a sum of n unit vectors is n plus the cosines of all ordered pairs.
    n = np.diff(lists.indptr)
    cosines = np.asarray(summed.power(2).sum(axis=1)).ravel() - n
    return ratio(n * (n - 1) - cosines, n * (n - 1))


def _mean_over_lists(ranked: Ranked, k: int, worth: Array) -> Array:
    top, n = ranked.lists(k), len(ranked.queries)
    return ratio(np.bincount(top.query, worth[top.item], n), np.bincount(top.query, None, n))


def _popularity(ranked: Ranked, measure: str) -> Array:
    if not len(ranked.task.corpus.users):
        raise InputError(f"{measure} needs training interactions, and this task has none.")
    return ranked.task.corpus.counts()
