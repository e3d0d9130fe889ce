"""Running jobs on this machine's cores, or on a cluster."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any, TypeVar

import psutil
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from heldout.errors import HeldoutError
from heldout.parallel.distribution import Cluster

Shared = TypeVar("Shared")
Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Within this block, encode and score on the workers of the Dask scheduler at `address`."""
    if not address:
        yield
        return
    with closing(Cluster(address)) as connected:
        previous = _cluster.set(connected)
        try:
            yield
        finally:
            _cluster.reset(previous)


def run(
    function: Callable[[Shared, Job], Outcome],
    shared: Shared,
    jobs: Sequence[Job],
    *,
    threads: bool = True,
    local: bool = False,
) -> Iterator[Outcome]:
    """Yield `function(shared, job)` for each job, in order.

    Without `threads`, the jobs run in the calling thread, where they may use every core themselves.
    Unless `local`, they go to the cluster if there is one, and must not rely on side effects.
    """
    if not local and jobs and (remote := _cluster.get()):
        outcomes = remote.run(function, shared, jobs, threads)
        if outcomes is not None:
            yield from outcomes
            return
    if not threads or len(jobs) < 2 or cores() < 2:
        yield from map(partial(function, shared), jobs)
        return
    # One thread per core, each with a serial BLAS, keeps a block of scores in that core's cache.
    with serial_blas(), ThreadPoolExecutor(cores()) as pool:
        yield from pool.map(partial(function, shared), jobs)


def serial_blas() -> Any:
    """Use it for small products too: once woken, BLAS's threads spin for a tenth of a second."""
    return _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas")


@lru_cache(1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import can add one."""
    return ThreadpoolController()


def cores() -> int:
    process = psutil.Process()
    usable = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    return usable or 1


def progress(label: str, total: int, unit: str) -> Any:
    """A progress bar that appears only on a terminal, and only once the work has proved slow."""
    return tqdm(desc=label, total=total, unit=unit, delay=2, leave=False, disable=None)


def free_memory() -> int:
    return int(psutil.virtual_memory().available)


def ensure_memory(needed: float, purpose: str, advice: str) -> None:
    """Refuse work that needs more bytes than are free, before anything is allocated."""
    free = free_memory()
    if needed > free:
        raise HeldoutError(
            f"{purpose} needs {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            + advice
        )
