import socket
import subprocess
import sys
import time
from pathlib import Path

import chromadb
import numpy as np
import pandas as pd
import pytest
from search_helpers import hashed_words, topic_task

from heldout import HeldoutError, Task, evaluate, top_results
from heldout.adapters import BM25, Chroma, Dense, Embeddings, FunctionEncoder, Fuse
from heldout.testing import check_ranker

QUIET = {"anonymized_telemetry": False}


@pytest.fixture
def client(tmp_path):
    with chromadb.PersistentClient(tmp_path, chromadb.Settings(**QUIET)) as opened:
        yield opened


def random_vectors(n_items, n_queries=30):
    random = np.random.default_rng(0)
    queries, items = (pd.DataFrame(random.normal(size=(n, 32))) for n in (n_queries, n_items))
    task = Task(range(n_items), range(n_queries), {n: [n] for n in range(n_queries)})
    return Embeddings(queries, items), task


def test_keeps_the_contract():
    check_ranker(Chroma(hashed_words))


def test_a_wide_search_gives_the_exact_figures():
    task = topic_task()
    result = evaluate(Chroma(Dense(hashed_words), ef_search=300), task)
    assert result.metrics == pytest.approx(evaluate(Dense(hashed_words), task).metrics)
    assert result.measurements["overlap@10"] == result.measurements["overlap@100"] == 1
    assert 0 < result.measurements["latency_p50_ms"] <= result.measurements["latency_p95_ms"]
    assert result.provenance["model"]["index"]["ef_search"] == 300


def test_the_overlap_is_the_share_of_the_exact_top_that_a_poor_index_finds():
    exact, task = random_vectors(1500)
    poor = Chroma(exact, ef_search=2, ef_construction=4, max_neighbors=3)
    found = top_results(poor, task, 10).merge(
        top_results(exact, task, 10), on=["query_id", "item_id"]
    )
    assert poor.measurements()["overlap@10"] == pytest.approx(len(found) / 300)
    assert len(found) < 250
    assert "figures vary" in poor.notices()[0]


@pytest.mark.parametrize("space", ["l2", "cosine", "ip"])
def test_an_existing_collection_is_only_read(client, space):
    exact, task = random_vectors(80)
    own = client.create_collection("own", configuration={"hnsw": {"space": space}})
    own.add([str(n) for n in range(77)], exact.items.to_numpy()[:77])
    before = own.get(include=["embeddings"])["embeddings"]

    ranker = Chroma(exact, client=client, collection="own")
    result = evaluate(ranker, task)
    ranker.close()

    assert result.measurements["overlap@10"] == 1
    assert "The collection lacks 3 items of the corpus." in result.notices
    assert [collection.name for collection in client.list_collections()] == ["own"]
    np.testing.assert_array_equal(own.get(include=["embeddings"])["embeddings"], before)


def test_its_own_collection_is_gone_when_the_evaluation_ends_or_fails(client):
    client.create_collection("heldout-mine")
    exact, task = random_vectors(40)
    ranker = Chroma(exact, client=client)
    result = evaluate(Fuse(ranker, exact), task)
    assert client.count_collections() == 1
    for use in (lambda: top_results(ranker, task, 3), lambda: result.origin.lists(3)):
        use()
        assert client.count_collections() == 1
    with pytest.raises(HeldoutError, match="no 'text' column"):
        evaluate(Fuse(ranker, BM25()), task)
    assert [collection.name for collection in client.list_collections()] == ["heldout-mine"]


def test_bad_input(client):
    exact, task = random_vectors(40)
    client.create_collection("other").add(["stranger"], [[1.0] * 32])
    client.create_collection("narrow").add(["1"], [[1.0] * 3])
    client.create_collection("empty")
    broken = Embeddings(exact.queries, exact.items.drop(index=7).reindex(range(40)))
    for make, message in [
        (lambda: Chroma(exact, client=client, collection="absent"), "does not exist"),
        (lambda: Chroma(exact, client=client, collection="other"), "such as 'stranger'"),
        (lambda: Chroma(exact, client=client, collection="narrow"), "dimension"),
        (lambda: Chroma(exact, client=client, collection="empty"), "is empty"),
        (lambda: Chroma(exact, client=client, collection="other", ef_search=9), "never changes"),
        (lambda: Chroma(exact, client="some/folder"), "PersistentClient"),
        (lambda: Chroma(broken), "NaN or infinite vector for '7'"),
    ]:
        with pytest.raises(HeldoutError, match=message):
            evaluate(make(), task)
    with pytest.raises(HeldoutError, match="BM25 has no vectors"):
        evaluate(Chroma(BM25()), topic_task())


def test_on_a_real_server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    chroma = Path(sys.executable).with_name("chroma")
    command = [chroma, "run", "--path", tmp_path, "--host", "127.0.0.1", "--port", str(port)]
    exact, task = random_vectors(90)
    ranker = Chroma(exact, client=f"http://127.0.0.1:{port}")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.05)
            result = evaluate(ranker, task)
            ranker.close()
            settings = chromadb.Settings(**QUIET)
            assert (
                chromadb.HttpClient("127.0.0.1", port, settings=settings).list_collections() == []
            )
        finally:
            server.kill()
    assert result.metrics == pytest.approx(evaluate(exact, task).metrics)
    assert str(port) not in result.system + str(result.provenance["parameters"])
    with pytest.raises(HeldoutError, match="Could not connect"):
        evaluate(ranker, task)


def test_a_zero_query_ties_every_item_even_those_that_the_index_cannot_reach():
    ranker, task = random_vectors(400, 3)
    items = pd.DataFrame(np.tile(ranker.items.to_numpy()[:4], (100, 1)))
    result = evaluate(Chroma(Embeddings(ranker.queries * 0, items), max_neighbors=2), task)
    assert list(result.per_query["recall@100"]) == [0.25] * 3


def test_an_l2_collection_is_searched_with_the_models_own_vectors(client):
    task = topic_task(60, 20)
    own = client.create_collection("own", embedding_function=None)
    own.add(list(task.corpus.ids), hashed_words(task.corpus.texts))
    top = top_results(Chroma(hashed_words, client=client, collection="own"), task, 10)
    expected = own.query(hashed_words(task.queries.texts), n_results=10)["ids"]
    assert top["item_id"].to_numpy().reshape(20, 10).tolist() == expected

    def other(change):
        encoder = FunctionEncoder(lambda texts: change(hashed_words(texts)))
        return evaluate(Chroma(encoder, client=client, collection="own"), task)

    with pytest.raises(HeldoutError, match=r"L2 distance.*normalised"):
        other(lambda vectors: vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    assert "60 stored vectors compared, 60 differ" in other(np.fliplr).notices[0]


@pytest.fixture
def hosted_limits(monkeypatch):
    """Refuses calls for over 300 records, as Chroma Cloud does, and lists each call's size."""
    sizes = []

    def limited(method):
        def call(self, *args, **options):
            lists = (*args[:1], options.get("ids") or ())
            sizes.append(
                max(*map(len, lists), options.get("limit", 0), options.get("n_results", 0))
            )
            if sizes[-1] > 300:
                raise chromadb.errors.QuotaError("Quota exceeded")
            return method(self, *args, **options)

        return call

    for name in ("add", "get", "query"):
        monkeypatch.setattr(chromadb.Collection, name, limited(getattr(chromadb.Collection, name)))
    return sizes


def test_the_hosted_services_limits(client, hosted_limits):
    exact, task = random_vectors(700, 5)
    own = client.create_collection("own", configuration={"hnsw": {"space": "ip"}})
    for part in np.split(np.arange(700), 7):
        own.add(list(map(str, part)), exact.items.to_numpy()[part])
    for ranker in (Chroma(exact, client=client), Chroma(exact, client=client, collection="own")):
        assert evaluate(ranker, task).measurements["overlap@10"] == 1
    assert max(hosted_limits) == 300
    assert evaluate(ranker, task, "mrr").label("mrr") == "mrr (top 300)"


def test_chroma_applies_each_querys_candidates(hosted_limits):
    exact, task = random_vectors(700, 2)
    pairs = [(0, n) for n in range(0, 700, 2)] + [(1, n) for n in (1, 5, 9)]
    task = task.replace(candidates=pd.DataFrame(pairs, columns=["query_id", "item_id"]))
    ranker = Chroma(exact)
    found, expected = (top_results(each, task, 10)["item_id"] for each in (ranker, exact))
    assert found.equals(expected)
    assert ranker.measurements()["overlap@10"] == 1
