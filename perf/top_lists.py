"""Top-100 lists, `Fuse` and `Rerank`, with ALS factors of a generated log of 1.2M rows."""

from functools import cache

import numpy as np
from harness import Row, best_of, main, parts
from scipy.stats import rankdata
from trained import embeddings, factors, task_on, with_implicit

from heldout import evaluate, top_results
from heldout.adapters import Fuse, Popularity, Rerank

SHAPE = "50,000 x 20,000 x 64"


@cache
def inputs():
    task, (users, items) = task_on("generated"), factors("generated", "ALS")
    return task, users, items, embeddings(task, users, items)


@cache
def recommended():
    task, users, items, _ = inputs()
    history, everyone = task.queries.history, np.arange(len(users))
    return with_implicit(users, items, lambda model: model.recommend(everyone, history, 100))


@cache
def listed():
    task, _, _, ranker = inputs()
    return best_of(lambda: top_results(ranker, task, 100), 2)


def check(result, combine):
    """The first queries' Recall@10 equals that of a plain loop over both parts' scores."""
    task, users, items, _ = inputs()
    counts, history = task.corpus.counts(), task.queries.history
    for row, item in zip(*(column[:300] for column in task.judged[:2]), strict=True):
        unseen = np.setdiff1d(np.arange(len(items)), history[row].indices)
        scores = combine((items @ users[row])[unseen], counts[unseen])
        own = scores[unseen == item]
        expected = np.clip((10 - (scores > own).sum()) / (scores == own).sum(), 0, 1)
        assert np.isclose(result.per_query.loc[task.queries.ids[row], "recall@10"], expected)


def lists():
    (seconds, ours), (peer_seconds, (theirs, _)) = listed(), recommended()
    same = np.mean(inputs()[0].corpus.ids.get_indexer(ours["item_id"]) == theirs.ravel())
    assert same > 0.999, f"implicit agrees on only {same:.2%} of the places"
    work = f"`top_results(k=100)`, {SHAPE}"
    yield Row(work, "implicit's `recommend`", peer_seconds, seconds, 2)


def fuse():
    def shares(scores):
        first, last = (rankdata(-scores, end) for end in ("min", "max"))
        sums = np.append(0, np.cumsum(1 / (60 + np.arange(1, len(scores) + 1))))
        return (sums[last] - sums[first - 1]) / (last - first + 1)

    task, _, _, ranker = inputs()
    seconds, result = best_of(lambda: evaluate(Fuse(ranker, Popularity()), task), 2, warm=False)
    check(result, lambda *both: sum(map(shares, both)).round(12))
    work = "`Fuse(Embeddings, Popularity)` on that task"
    yield Row(work, "implicit's `recommend`", recommended()[0], seconds, 1 / 3)


def rerank():
    def reranked(first, second):
        return np.where(first > np.sort(first)[-101], second, -1)

    task, _, _, ranker = inputs()
    seconds, result = best_of(lambda: evaluate(Rerank(ranker, Popularity()), task), 2)
    check(result, reranked)
    work = "`Rerank` of the same two, depth 100"
    yield Row(work, "the first stage's `top_results`", listed()[0], seconds, 1 / 1.5)


def measure():
    yield from parts(lists=lists, fuse=fuse, rerank=rerank)


if __name__ == "__main__":
    main(measure)
