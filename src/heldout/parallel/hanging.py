"""Giving up on a call that hangs, but not on one that is busy."""

import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from heldout.errors import HeldoutError

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

#: A call hangs once this process has been all but idle for so long.
IDLE_SECONDS = 300
_BUSY_SHARE = 0.1


class Hung(HeldoutError):
    """A call neither returned nor computed."""


class _Interrupt(BaseException):
    """Not an `Exception`, which a client library would catch, to wait again."""


def started(function: Callable[[Job], Outcome], job: Job) -> Future[Outcome]:
    """On a daemon thread, since a pool would wait for a hung call when the program ends."""
    future: Future[Outcome] = Future()

    def run() -> None:
        try:
            future.set_result(function(job))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def unless_hung(function: Callable[[Job], Outcome], who: object, job: Job) -> Outcome:
    """Where a signal can interrupt it, the call stays on this thread, as a local model may need."""
    if threading.current_thread() is threading.main_thread() and hasattr(signal, "pthread_kill"):
        try:
            return _interruptible(function, job)
        except _Interrupt:
            pass
    elif _ends(call := started(function, job)):
        return call.result()
    raise Hung(
        f"{who} gave no answer for {IDLE_SECONDS} seconds. Run again when the service is back. If "
        "it is only slow, pass FunctionEncoder a smaller batch_size or a longer timeout."
    )


def _ends(call: Future[Outcome]) -> bool:
    while True:
        before = time.process_time()
        if wait([call], IDLE_SECONDS).done:
            return True
        if time.process_time() - before < _BUSY_SHARE * IDLE_SECONDS:
            return False


def _interruptible(function: Callable[[Job], Outcome], job: Job) -> Outcome:
    call: Future[None] = Future()

    def watch(thread: int) -> None:
        if not _ends(call):
            signal.pthread_kill(thread, signal.SIGVTALRM)  # pytest-timeout has SIGALRM

    def interrupt(*_: object) -> None:
        if not call.done():
            raise _Interrupt

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    watching = started(watch, threading.get_ident())
    try:
        return function(job)
    finally:
        call.set_result(None)
        watching.result()
        signal.signal(signal.SIGVTALRM, previous or signal.SIG_DFL)
