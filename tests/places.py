"""The places that a plain comparison of scores gives, as an oracle for the engine."""

import numpy as np
from toys import task_of

from heldout.ranking import rank


def assert_places(ranker, scores, task, allowed=True, k=4, cutoff=None, retrieved=True):
    scores = np.where(allowed, scores, -np.inf)
    query, item, _, _ = task.judged
    options = {"k": k, "depth": 10**6, "cutoff": cutoff, "retrieved": retrieved}
    found = rank(ranker, task.corpus, task.queries, (query, item), **options)
    own = scores[query, item][:, None]
    above = ((scores[query] > own) & (own > -np.inf)).sum(1)
    tied = ((scores[query] == own) & (own > -np.inf)).sum(1)
    within = above < (cutoff or np.inf)
    np.testing.assert_array_equal(found.above[within], above[within])
    np.testing.assert_array_equal(found.tied[within], tied[within])
    assert ((found.above >= (cutoff or 0)) | (found.tied == 0))[~within].all()
    np.testing.assert_array_equal(found.retrieved, (scores > -np.inf).sum(1) * retrieved)
    for row, values in enumerate(scores):
        order = np.lexsort((task.corpus.shuffle, -values))[:k]
        order, listed = order[values[order] > -np.inf], found.top.query == row
        assert list(found.top.item[listed]) == list(order)
        assert list(found.top.score[listed]) == list(values[order])


def random_task(random, shape, restricted):
    grades = np.where(random.random(shape) < random.random((shape[0], 1)) ** 3, 1, np.nan)
    grades[:, 0] = 1
    excluded = random.random(shape) < 0.2
    candidates = random.random(shape) < 0.5 if restricted else None
    return task_of(grades, excluded, candidates), ~excluded & (candidates if restricted else True)
