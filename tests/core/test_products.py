"""A `TwoTower`'s places are the same however early the engine stops, and on any device."""

import numpy as np
import pytest
from places import assert_places, random_task
from scipy.sparse import coo_matrix, csc_matrix, csr_array
from toys import Vectors, rows_of, task_of

from heldout import Scorer, evaluate, top_results
from heldout.errors import RankerError
from heldout.ranking import device, rank, sparse_products, vectors
from heldout.ranking.sweep import planning, screening
from heldout.ranking.sweep.tiles import Tiling


@pytest.fixture(params=["one tile", "tiles", "shards", "screened", "torch"])
def route(request, monkeypatch):
    if request.param != "one tile":
        for name in ("_TILING", "_DEVICE_TILING"):
            monkeypatch.setattr(planning, name, Tiling(first=8, widest=64, cells=512))
        monkeypatch.setattr(vectors, "HEAD_BYTES", 600)
    if request.param == "shards":
        monkeypatch.setattr(planning, "_ITEMS_PER_JOB", 90)
    if request.param in ("shards", "screened"):
        monkeypatch.setattr(screening, "_LEAST_QUERIES", 1)
        monkeypatch.setattr(screening, "_LEAST_CATALOGUE", 1)
        monkeypatch.setattr(screening, "_MUCH_LONGER", 1e99)
        monkeypatch.setattr(screening, "groups_for", lambda depth: 2 * depth)
    if request.param == "torch":
        pytest.importorskip("torch")
        monkeypatch.setenv("HELDOUT_DEVICE", "cpu")


@pytest.mark.parametrize("seed", range(5))
def test_two_towers(route, seed):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 13), random.integers(1, 120)
    dtype = [np.float32, np.float64, np.float16, np.int8][seed % 4]
    queries, items = (random.integers(-2, 3, (n, 3)).astype(dtype) for n in shape)
    task, allowed = random_task(random, shape, restricted=seed % 5 == 4)
    assert_places(Vectors(queries, items), queries.astype(float) @ items.T, task, allowed)


def test_identical_vectors_tie_despite_rounding(route):
    random = np.random.default_rng(0)
    items = np.tile(random.standard_normal(67, np.float32), (203, 1))
    items[:, 5] = np.where(np.arange(203) % 2, 0.0, -0.0)
    grades = np.where(np.arange(203) == random.integers(203, size=(70, 1)), 1, np.nan)
    ranker = Vectors(random.standard_normal((70, 67), np.float32), items)
    assert list(evaluate(ranker, task_of(grades)).per_query["recall@10"]) == [10 / 203] * 70


def awkward(random, n, width, dtype):
    """Vectors with ties, near ties, copies and zeros, whose lengths may span 40 powers of ten."""
    values = [
        random.standard_normal((n, width)),
        random.integers(-2, 3, (n, width)) / 10,
        random.random((n, width)) * (random.random((n, width)) < 0.2),
        random.standard_normal(width) * (1 + 2e-7 * random.standard_normal((n, width))),
    ][random.integers(4)]
    values *= spread(random, n)
    values[random.random(n) < random.choice([0, 0.1])] = 0
    copies = random.random(n) < random.choice([0, 0.3, 0.9])
    values[copies] = values[random.integers(min(n, 5), size=n)[copies]]
    return values.astype(dtype)


def spread(random, n):
    lowest = random.choice([0, 0, -1, -3, -25])
    return 10.0 ** random.uniform(lowest, -lowest / 2, (n, 1))


@pytest.mark.parametrize("seed", range(20))
def test_stopping_early_gives_the_counts_of_the_full_pass(route, seed):
    random = np.random.default_rng(seed)
    n_queries, n_items = random.integers(1, 20), random.choice([3, 150, 700])
    width, dtype = random.choice([1, 5, 40]), [np.float32, np.float32, np.float64][seed % 3]
    queries, items = (awkward(random, n, width, dtype) for n in (n_queries, n_items))
    rows, columns = np.divmod(np.arange(n_queries * n_items), n_items)
    scores = np.einsum("ij,ij->i", queries[rows].astype(float), items[columns].astype(float))
    scores = scores.astype(dtype).reshape(n_queries, n_items)
    task, allowed = random_task(random, scores.shape, restricted=seed % 10 == 9)
    if seed % 2:  # one pair for a query, near its top
        chosen = np.argsort(-scores)[
            np.arange(n_queries), random.integers(min(n_items, 9), size=n_queries)
        ]
        task = task.replace(
            qrels=task_of(np.where(np.arange(n_items) == chosen[:, None], 1, np.nan)).qrels
        )
    for k, cutoff in ((0, None), (0, 1), (3, 10), (40, 100), (5, None)):
        assert_places(Vectors(queries, items), scores, task, allowed, k, cutoff)


def long_tailed(n_queries=600, n_items=9000):
    random = np.random.default_rng(0)
    queries = random.standard_normal((n_queries, 8), np.float32)
    items = random.standard_normal((n_items, 8)) / random.permutation(n_items)[:, None].clip(1)
    answers = np.arange(n_items) == random.integers(n_items, size=(n_queries, 1))
    return Vectors(queries, items.astype(np.float32)), task_of(np.where(answers, 1, np.nan))


@pytest.fixture
def cells(monkeypatch):
    """The size of each block that the sweep multiplies."""
    sizes, matmul = [], np.matmul
    monkeypatch.setattr(np, "matmul", lambda a, b, out: sizes.append(out.size) or matmul(a, b, out))
    return sizes


@pytest.mark.parametrize("work", [evaluate, lambda *given: top_results(*given, 20)])
def test_most_of_the_product_is_spared(cells, work):
    work(*long_tailed())
    assert 0 < sum(cells) < 0.15 * 600 * 9000


def test_vectors_of_equal_length_are_screened_by_taste(cells):
    random = np.random.default_rng(0)
    queries, items = (random.standard_normal((n, 3), np.float32) for n in (1100, 7000))
    items /= np.linalg.norm(items, axis=1, keepdims=True)
    scores = (queries.astype(float) @ items.T.astype(float)).astype(np.float32)
    # Each answer is at about rank 1,500, which a sweep alone needs 500 items to see.
    answers = np.arange(7000) == np.argpartition(-scores, 1500)[:, 1500, None]
    excluded = (random.random(scores.shape) < 0.002) & ~answers
    task = task_of(np.where(answers, 1, np.nan), excluded)
    found = rank(Vectors(queries, items), task.corpus, task.queries, task.judged[:2], cutoff=100)
    assert (found.above >= 100).all()
    assert sum(cells) < 1100 * 150


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_whole_numbers_too_large_to_add_exactly_are_not_trusted(route, dtype):
    random = np.random.default_rng(0)
    most = 127 if dtype is np.int8 else 3000
    queries, items = (random.integers(most - 2, most, (n, 1500)).astype(dtype) for n in (4, 300))
    scores = (queries.astype(float) @ items.T).astype(np.float32)
    task, allowed = random_task(random, scores.shape, restricted=False)
    assert_places(Vectors(*(x.astype(np.float32) for x in (queries, items))), scores, task, allowed)


@pytest.mark.parametrize("fitting", [9000, 2000])
def test_vectors_go_to_a_device_once_if_they_fit(monkeypatch, fitting):
    pytest.importorskip("torch")
    ranker, task = long_tailed()
    ranker.items /= np.linalg.norm(ranker.items, axis=1, keepdims=True)  # so all are visited
    expected = evaluate(ranker, task, "mrr")
    sent, send = [], device.send
    monkeypatch.setenv("HELDOUT_DEVICE", "cpu")
    monkeypatch.setattr(planning, "_MOST_HEIGHT", 200)
    monkeypatch.setattr(planning, "_DEVICE_TILING", Tiling(1024, 1024, 200 * 1024))
    monkeypatch.setattr(device, "free_bytes", lambda _: 2 * fitting * 8 * 4)
    monkeypatch.setattr(device, "send", lambda x, there: sent.append(x.shape) or send(x, there))
    result = evaluate(ranker, task, "mrr")
    assert result.per_query.equals(expected.per_query)
    assert result.top.equals(expected.top)
    rows_sent = sum(shape[0] for shape in sent if shape[1:] == (8,))
    # Items past the last whole tile that fits are sent for each of the three jobs.
    assert rows_sent == 600 + fitting + (0 if fitting == 9000 else 3 * (9000 - 1024))


@pytest.mark.parametrize("seed", range(6))
def test_a_rankers_scores_are_counted_on_their_device(monkeypatch, seed):
    torch = pytest.importorskip("torch")
    random = np.random.default_rng(seed)
    scores = random.integers(-9, 9, (7, 300)).astype(float)
    scores[random.random(scores.shape) < 0.3 * (seed % 3 < 2)] = -np.inf
    kept = torch.tensor(scores).to([torch.float32, torch.bfloat16, torch.int64][seed % 3])

    class OnDevice(Scorer):
        def score(self, queries):
            return kept if len(queries) == len(kept) else kept[rows_of(queries)]

    fetched, fetch = [], device._fetch
    monkeypatch.setenv("HELDOUT_DEVICE", "cpu")
    monkeypatch.setattr(device, "_fetch", lambda x: fetched.append(x.numel()) or fetch(x))
    task, allowed = random_task(random, scores.shape, restricted=seed > 3)
    assert_places(OnDevice(), scores, task, allowed)
    assert kept.tolist() == scores.tolist()
    fetched.clear()
    rank(OnDevice(), task.corpus, task.queries, (np.arange(7), np.arange(7)), k=3)
    assert 0 < sum(fetched) < scores.size * (1 if seed > 3 else 0.25)


@pytest.mark.parametrize("seed", range(12))
def test_sparse_vectors(monkeypatch, seed):
    monkeypatch.setattr(sparse_products, "_STRIP", 64)
    random = np.random.default_rng(seed)
    filled = random.random(30) ** 4 * [1, 0.05][seed % 2]
    queries, items = (
        random.integers(-2, 4, (n, 30)) * (random.random((n, 30)) < share)
        for n, share in ((9, 0.2), (200, filled))
    )
    scores = np.where(queries @ items.T, queries @ items.T, -np.inf)
    task, allowed = random_task(random, scores.shape, restricted=seed % 3 == 2)
    given = (
        queries if seed % 4 else csr_array(queries),
        (csc_matrix if seed < 6 else csr_array)(items),
    )
    assert_places(Vectors(*given), scores, task, allowed)


@pytest.mark.parametrize("seed", range(12))
def test_screening_sparse_vectors_changes_no_place(monkeypatch, seed):
    monkeypatch.setattr(sparse_products, "_STRIP", 64)
    monkeypatch.setattr(sparse_products, "_HEAVIEST", 40)
    monkeypatch.setattr(sparse_products.SparseScreen, "LEAST_ITEMS", 0)
    random = np.random.default_rng(seed)
    queries, items = (
        random.integers(-(seed % 2), 4, (n, 30))
        * (random.random((n, 30)) < share)
        / [1, 10][seed > 5]
        for n, share in ((60, 0.2), (200, random.random(30) ** 4))
    )
    answers = np.arange(200) == random.integers(200, size=(60, 1))
    task = task_of(np.where(answers, 1, np.nan), random.random(answers.shape) < 0.2)
    ranker = Vectors(csr_array(queries), [csc_matrix, csr_array, coo_matrix][seed % 3](items))
    given = ranker, task.corpus, task.queries, task.judged[:2]
    options = {"k": 3, "listed": np.arange(60) % 7 == 0}
    full = rank(*given, retrieved=True, **options)  # which needs every query's scores
    rows, product = [], sparse_products.SparseItems.product
    monkeypatch.setattr(
        sparse_products.SparseItems,
        "product",
        lambda x, y: rows.append(y.shape[0]) or product(x, y),
    )
    for cutoff in (None, 1, 10):
        found, within = rank(*given, cutoff=cutoff, **options), full.above < (cutoff or 200)
        np.testing.assert_array_equal(np.array(found[:2])[:, within], np.array(full[:2])[:, within])
        assert ((found.above >= (cutoff or 0)) | (found.tied == 0))[~within].all()
        np.testing.assert_array_equal(found.top, full.top)
        assert rows[-1] < 50


@pytest.mark.parametrize("restricted", [False, True])
def test_a_sparse_history_stays_sparse_beside_dense_weights(monkeypatch, restricted):
    random = np.random.default_rng(0)
    history, weights = random.random((9, 1100)) < 0.003, random.integers(-2, 3, (1100, 80))
    task, allowed = random_task(random, (9, 80), restricted)
    ranker = Vectors(csr_array(history), weights.T.astype(np.float16))
    monkeypatch.setattr(csr_array, "toarray", None)
    assert_places(ranker, (history @ weights).astype(float), task, allowed)


def test_a_sparse_vector_must_be_finite():
    with pytest.raises(RankerError, match="NaN or infinite vector for item 'd1'"):
        evaluate(Vectors(np.ones((1, 1)), csr_array([[1], [np.nan]])), task_of([[1, 0]]))
