"""Running `parallel.run`'s jobs on the workers of a Dask cluster."""

import threading
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from itertools import islice
from pickle import PicklingError
from typing import Any

from heldout.errors import HeldoutError, require
from heldout.shipping import Tally, pack, unpack

#: How long to wait for the scheduler to answer, or for a worker to join.
PATIENCE_SECONDS = 20
_JOBS_AHEAD_PER_THREAD = 3


class Cluster:
    def __init__(self, address: str) -> None:
        self._distributed = require("distributed", "cluster")
        self._address = address
        try:
            self._client = self._distributed.Client(
                address, timeout=PATIENCE_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise HeldoutError(
                f"Could not reach a Dask scheduler at {address}. Start one with `dask scheduler`, "
                "or leave the address out to run on this machine."
            ) from error

    def close(self) -> None:
        self._client.close()

    def run(
        self, function: Callable[..., Any], shared: Any, jobs: Sequence[Any], threads: bool
    ) -> Iterator[Any] | None:
        """The jobs' outcomes in order, or None if the work cannot be sent to another process."""
        try:
            payload, tallies = pack((function, shared))
        except (PicklingError, TypeError, AttributeError, RuntimeError) as error:
            warnings.warn(f"Running locally what cannot be sent to workers: {error}", stacklevel=1)
            return None
        return self._outcomes(payload, tallies, iter(jobs), threads)

    def _outcomes(
        self, payload: bytes, tallies: list[Tally], jobs: Iterator[Any], threads: bool
    ) -> Iterator[Any]:
        token = uuid.uuid4().hex
        pending: deque[Any] = deque()
        try:
            ahead = _JOBS_AHEAD_PER_THREAD * self._threads()
            with warnings.catch_warnings():
                # The scheduler keeps a task's arguments, so they outlive any worker. Scattered
                # data, which Dask's warning about large graphs advises, would die with them.
                warnings.filterwarnings("ignore", "Sending large graph")
                work = self._client.submit(bytes, payload, key=f"heldout-{token}")
                while True:
                    for job in islice(jobs, ahead - len(pending)):
                        arguments = token, work, pack(job)[0], threads
                        pending.append(self._client.submit(_run_job, *arguments, pure=False))
                    if not pending:
                        return
                    outcome, added = self._result(pending.popleft())
                    for tally, more in zip(tallies, added, strict=True):
                        tally |= more
                    yield outcome
        except (self._distributed.KilledWorker, self._distributed.CancelledError, OSError) as error:
            if isinstance(error, HeldoutError):
                raise
            raise HeldoutError(
                f"The Dask cluster at {self._address} could not finish the work: {error}"
            ) from error

    def _result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=2)
            except TimeoutError:
                if future.status == "error":
                    raise
                self._threads()  # without this check, a cluster with no workers left would hang

    def _threads(self) -> int:
        try:
            self._client.wait_for_workers(1, timeout=PATIENCE_SECONDS)
        except TimeoutError as error:
            raise HeldoutError(
                f"The Dask scheduler at {self._address} has no workers. "
                f"Start some with `dask worker {self._address}`."
            ) from error
        return max(sum(self._client.nthreads().values()), 1)


_loading = threading.Lock()
_loaded: dict[str, tuple[Any, list[Tally], threading.Lock]] = {}


def _run_job(token: str, payload: bytes, job: bytes, threads: bool) -> tuple[Any, list[set[Any]]]:
    """On a worker: unpack the shared work once, and keep it for the run's other jobs."""
    with _loading:
        if token not in _loaded:
            _loaded.clear()
            _loaded[token] = (*unpack(payload), threading.Lock())
        (function, shared), tallies, turn = _loaded[token]
    with nullcontext() if threads else turn:
        outcome = function(shared, unpack(job)[0])
    added = [set(tally) for tally in tallies]
    for tally, sent in zip(tallies, added, strict=True):
        tally -= sent
    return outcome, added
