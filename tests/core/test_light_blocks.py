"""Shared, sparse and layered scores are placed without being spread out, and placed the same."""

import tracemalloc

import numpy as np
import pytest
from places import assert_places, random_task
from scipy.sparse import csc_matrix, csr_matrix
from scipy.stats import rankdata
from toys import SparseTable, Table, Vectors, rows_of, task_of

from heldout import Corpus, HeldoutError, Scorer, Task, evaluate, top_results
from heldout.adapters import Fallback, Features, Fuse, Rerank
from heldout.ranking import scorers, sources

NO = -np.inf
SHAPE = 24, 400


class Shared(Table):
    def score(self, queries):
        return np.broadcast_to(self.scores[0], (len(queries), self.scores.shape[1]))


class OnDevice(Table):
    def score(self, queries):
        return pytest.importorskip("torch").tensor(super().score(queries))


def plain_ranker(random, kinds):
    """A ranker and its scores, with ties, gaps, and rows that are empty or all alike."""
    kind = kinds[random.integers(len(kinds))]
    if kind is Vectors:
        queries, items = (random.integers(-9, 9, (n, 3)).astype(np.float32) for n in SHAPE)
        queries[random.random(len(queries)) < random.choice([0.3, 1])] = 0
        return Vectors(queries, items), queries @ items.T
    levels = random.choice([1, 3, 10**6], (SHAPE[0], 1))
    scores = (random.random(SHAPE) ** 4 * levels).astype(int) - np.float32(2)
    missing = [0.98, 1] if kind is SparseTable else [0, 0, 0.5, 0.98, 1]
    scores[random.random(SHAPE) < random.choice(missing, (SHAPE[0], 1))] = NO
    scores = np.tile(scores[0], (SHAPE[0], 1)) if kind is Shared else scores
    return kind(scores), scores


def levels_of(scores):
    return np.where(scores > NO, rankdata(scores, "dense", axis=1), NO)


def composed(random, allowed, kinds, depth):
    """A tree of `Fallback` and `Fuse`, and scores in its order, by the plainest arithmetic."""
    if not depth:
        ranker, scores = plain_ranker(random, kinds)
        return ranker, np.where(allowed, scores, NO)
    parts = [composed(random, allowed, kinds, random.integers(depth)) for _ in range(2)]
    (first, a), (second, b) = parts
    if random.random() < 0.6:
        flat = ((a == a.max(axis=1, keepdims=True)) & (a > NO) | ~allowed).all(axis=1)
        served = (a > NO) & ~flat[:, None]
        return Fallback(first, second), np.where(served, 1000 + levels_of(a), levels_of(b))
    sums, total = np.append(0, np.cumsum(1 / np.arange(3, 403, dtype=np.longdouble))), 0
    for scores in (a, b):
        low, high = (rankdata(-scores, end, axis=1).astype(int) for end in ("min", "max"))
        total += np.where(scores > NO, (sums[high] - sums[low - 1]) / (high - low + 1), 0)
    return Fuse(first, second, k=2), np.where(total > 0, total.astype(float).round(13), NO)


@pytest.mark.parametrize("seed", range(24))
def test_rankers_made_of_any_kinds_of_block(monkeypatch, seed):
    random = np.random.default_rng(seed)
    task, allowed = random_task(random, SHAPE, restricted=seed % 8 == 7)
    if seed % 2:
        answers = np.arange(400) == random.integers(400, size=(24, 1))
        task = task.replace(qrels=task_of(np.where(answers, 1, np.nan)).qrels)
    if seed % 3 == 0:
        monkeypatch.setattr(sources, "CELLS", 0)
    kinds = [Table, SparseTable, SparseTable, Shared, Shared, Vectors]
    if seed % 12 == 5:
        monkeypatch.setenv("HELDOUT_DEVICE", "cpu")
        kinds = [OnDevice, OnDevice, Shared]
    ranker, expected = composed(random, allowed, kinds, depth=2)
    ranker.fit(task.corpus)
    scores = ranker.score(task.queries)
    np.testing.assert_array_equal(levels_of(scores), levels_of(expected))
    for k, cutoff in ((0, 10), (3, 20), (30, None)):
        for retrieved in (False, True):
            assert_places(ranker, scores, task, allowed, k, cutoff, retrieved=retrieved)


class Recording(Scorer):
    def __init__(self, scores):
        self.scores, self.batches = scores, []

    def score(self, queries):
        self.batches.append(len(queries))
        return self.scores[rows_of(queries)]


@pytest.mark.parametrize(
    ("form", "share", "batches"),
    [
        (np.array, 0.5, [4] * 22 + [2]),
        (csr_matrix, 1, [4] * 22 + [2]),
        (csr_matrix, 0, [4, 40, 40, 6]),
        (csc_matrix, 1, [4, 64, 22]),  # which SciPy would convert for each batch
    ],
)
def test_batches_grow_only_where_that_pays(monkeypatch, form, share, batches):
    random = np.random.default_rng(0)
    scores = random.integers(1, 4, (90, 40)) * (random.random((90, 40)) < share) * 1.0
    monkeypatch.setattr(scorers, "CELLS", 160)
    monkeypatch.setattr(sources, "CELLS", 160)
    monkeypatch.setattr(scorers.ScorerSource, "plan", lambda *_: (90, 40))
    ranker, (task, allowed) = Recording(form(scores)), random_task(random, scores.shape, False)
    assert_places(
        ranker, scores if form is np.array else np.where(scores, scores, NO), task, allowed
    )
    assert ranker.batches == batches


@pytest.mark.parametrize("combine", [Fallback, Fuse])
def test_light_parts_are_never_spread_out(combine):
    n_queries, n_items = 200, 100_000
    own = csr_matrix((np.ones(n_queries), (range(n_queries), range(n_queries))), (200, n_items))
    pairs = [(f"q{n}", f"d{n}") for n in range(n_queries)]
    task = Task([f"d{n}" for n in range(n_items)], dict(pairs), {q: {d: 1} for q, d in pairs})
    ranker = combine(Recording(own), Shared(np.arange(n_items, dtype=np.float32)[None]))
    assert evaluate(ranker, task)["recall@10"] == 1
    tracemalloc.start()
    evaluate(ranker, task)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sources.CELLS * 4  # one batch's scores


def _listed(ranker):
    return top_results(ranker, task_of([[1, 0, 0, 0]] * 2), 4).query("query_id == 'q0'")


@pytest.mark.parametrize("kind", [Table, SparseTable, Shared])
def test_an_infinite_score_stays_below_the_items_that_are_put_above_it(kind):
    pinned, few = kind([[np.inf, 9, 3, 1]] * 2), Table([[NO, NO, 1, 2]] * 2)
    for ranker in (Fallback(few, pinned), Rerank(pinned, few)):
        top = _listed(ranker)
        assert top["item_id"].tolist() == ["d3", "d2", "d0", "d1"]
        assert top["score"].is_unique


@pytest.mark.parametrize("kind", [Table, SparseTable, Shared])
def test_a_fallbacks_steps_have_the_scale_of_its_second_part(kind):
    # A weighted Fuse reads these scores, and not just their order.
    ranker = Fallback(Table([[NO, NO, 1, 2]] * 2), kind([[-1, -50, NO, -2]] * 2))
    assert _listed(ranker)["score"].tolist() == [150, 100, -1, -50]


@pytest.mark.filterwarnings("ignore:invalid value")
def test_an_infinite_feature_is_refused():
    items = {"a": {"features": [1.0, 0.0]}, "b": {"features": [np.inf, 1.0]}}
    with pytest.raises(HeldoutError, match="finite features"):
        Features().fit(Corpus(items))
