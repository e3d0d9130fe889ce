"""Running `parallel.run`'s jobs on the workers of a Dask cluster."""

import sys
import sysconfig
import threading
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from itertools import islice
from pickle import PicklingError, loads
from typing import Any

from heldout.errors import HeldoutError, require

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
            payload = _pickled((function, shared))
        except (PicklingError, TypeError, AttributeError, RuntimeError) as error:
            warnings.warn(f"Running locally what cannot be sent to workers: {error}", stacklevel=1)
            return None
        return self._outcomes(payload, iter(jobs), threads)

    def _outcomes(self, payload: bytes, jobs: Iterator[Any], threads: bool) -> Iterator[Any]:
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
                        arguments = token, work, _pickled(job), threads
                        pending.append(self._client.submit(_run_job, *arguments, pure=False))
                    if not pending:
                        return
                    yield self._result(pending.popleft())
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


def _pickled(value: Any) -> bytes:
    """The user's own modules travel as code, since workers have only the installed packages."""
    cloudpickle = require("cloudpickle", "cluster")
    installed = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), sys.base_prefix)
    own = [
        module
        for name, module in list(sys.modules.items())
        if (file := str(getattr(module, "__dict__", {}).get("__file__"))).endswith(".py")
        and not file.startswith(installed)
        and "site-packages" not in file
        and name.partition(".")[0] != "heldout"
        and name == module.__name__
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


_loading = threading.Lock()
_loaded: dict[str, tuple[Callable[..., Any], Any, threading.Lock]] = {}


def _run_job(token: str, payload: bytes, job: bytes, threads: bool) -> Any:
    """On a worker: unpickle the shared work once, and keep it for the run's other jobs."""
    with _loading:
        if token not in _loaded:
            _loaded.clear()
            function, shared = loads(payload)
            _loaded[token] = function, shared, threading.Lock()
        function, shared, turn = _loaded[token]
    with nullcontext() if threads else turn:
        return function(shared, loads(job))
