"""A real Dask scheduler and worker processes, on loopback."""

import os
import socket
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from toys import Table, Vectors, task_of

from heldout import HeldoutError, Task, cluster, evaluate
from heldout.adapters import EASE, Features, MaxSim, Popularity, Rerank, Sparse
from heldout.errors import RankerError
from heldout.parallel import distribution
from heldout.shipping import pack, unpack
from heldout.testing import planted_task


def scheduler_alone():
    return LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0")


@pytest.fixture(scope="module")
def address():
    with scheduler_alone() as scheduler, Client(scheduler, set_as_default=False) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            yield scheduler.scheduler_address
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_item_shards_of_a_file_add_up_to_the_local_result(address, tmp_path):
    random = np.random.default_rng(0)
    np.save(tmp_path / "items.npy", random.integers(-9, 9, (300_000, 4)).astype(np.float32))
    items = np.load(tmp_path / "items.npy", mmap_mode="r")
    ranker = Vectors(random.integers(-9, 9, (20, 4)).astype(np.float32), items)
    qrels = {f"q{n}": random.choice(300_000, 3, replace=False) for n in range(20)}
    task = Task(range(300_000), list(qrels), qrels)
    with cluster(address):
        remote = evaluate(ranker, task, ["mrr", "ndcg"])
    local = evaluate(ranker, task, ["mrr", "ndcg"])
    pd.testing.assert_frame_equal(remote.per_query, local.per_query)
    pd.testing.assert_frame_equal(remote.top, local.top)


def test_what_rankers_note_while_scoring_comes_back(address):
    ranker, task = Rerank(Popularity(), EASE(), depth=5), planted_task()
    with cluster(address):
        remote = evaluate(ranker, task)
    assert any("runs past depth" in notice for notice in remote.notices)
    assert remote.notices == evaluate(ranker, task).notices


def test_rankers_with_a_source_of_their_own_travel(address):
    def letters(texts):
        return [np.eye(26)[[ord(letter) % 26 for letter in text[:9]]] for text in texts]

    def counts(texts):
        return [tokens.sum(axis=0) for tokens in letters(texts)]

    task = planted_task()
    for ranker in (Features(), Sparse(counts), MaxSim(letters)):
        with cluster(address):
            remote = evaluate(ranker, task)
        pd.testing.assert_frame_equal(remote.per_query, evaluate(ranker, task).per_query)


def test_a_workers_error_arrives_unchanged(address):
    with cluster(address), pytest.raises(RankerError, match="'q0' a NaN"):
        evaluate(Table([[np.nan]]), task_of([[1]]))


def test_what_cannot_be_sent_runs_locally(address):
    ranker = Table([[1, 0]])
    ranker.lock = threading.Lock()
    with cluster(address), pytest.warns(UserWarning, match="Running locally"):
        assert evaluate(ranker, task_of([[1, 0]]))["mrr@10"] == 1


class KillsItsWorker(Table):
    def __init__(self, scores, folder):
        super().__init__(scores)
        self.folder = folder

    def score(self, queries):
        (self.folder / f"{os.getpid()}.pid").touch()
        if "q3000" in queries.ids and not (self.folder / "killed").exists():
            (self.folder / "killed").touch()
            psutil.Process().kill()
        return super().score(queries)


def test_a_worker_killed_mid_run_costs_no_results(address, tmp_path):
    scores = np.random.default_rng(0).random((8000, 12))
    task = task_of(np.tile([1] + [np.nan] * 11, (8000, 1)))
    with cluster(address):
        remote = evaluate(KillsItsWorker(scores, tmp_path), task)
    assert (tmp_path / "killed").exists()
    assert len({int(path.stem) for path in tmp_path.glob("*.pid")} - {os.getpid()}) == 2
    pd.testing.assert_frame_equal(remote.per_query, evaluate(Table(scores), task).per_query)


def test_an_unreachable_scheduler_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(distribution, "PATIENCE_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with (
            pytest.raises(HeldoutError, match="Could not reach a Dask scheduler"),
            cluster(f"tcp://127.0.0.1:{closed.getsockname()[1]}"),
        ):
            pass


def test_a_scheduler_without_workers_is_a_clear_error(monkeypatch):
    with scheduler_alone() as scheduler, cluster(scheduler.scheduler_address):
        monkeypatch.setattr(distribution, "PATIENCE_SECONDS", 0.3)
        with pytest.raises(HeldoutError, match="no workers"):
            evaluate(Table([[1]]), task_of([[1]]))


def test_mapped_vectors_travel_as_a_path(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(40_000.0).reshape(-1, 4))
    table = pd.DataFrame(np.load(tmp_path / "a.npy", mmap_mode="r")[5:], copy=False)
    sent, _ = pack(table)
    assert len(sent) < 2000
    pd.testing.assert_frame_equal(unpack(sent)[0], table)
    (tmp_path / "a.npy").unlink()
    with pytest.raises(HeldoutError, match="share the storage"):
        unpack(sent)
