"""Calling a user's function that reaches a service: several calls at once, and again on failure."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import tenacity

from heldout.errors import HeldoutError, InputError, plural

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

#: The first pause is about this long. Each later one doubles, up to `_LONGEST_PAUSE`.
FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE = 60
# An error of no known kind may be a bug, or an error page that the function took for an answer.
_RETRIES_OF_UNKNOWN = 2
_PASSING_STATUSES = (408, 409, 425, 429)
# Each client library has its own classes, with no common base but their names.
_PASSING = re.compile(
    r"Time[dD]?[oO]ut|Connect|RateLimit|Throttl|TooMany|Unavailable|Overload|Exhausted|Transport"
    r"|URLError|IncompleteRead|ChunkedEncoding"
)


class CallFailed(HeldoutError):
    """A service refused a call, or failed it too often. Its own error is the `__cause__`."""


@dataclass(frozen=True)
class Calls:
    """How to call a service.

    Args:
        concurrency: The most calls under way at once.
        retries: How often to repeat a call after a rate limit, a server's error, a lost connection
            or a time-out. The default waits for about two minutes in all.
        timeout: Seconds after which a call counts as failed, and is left behind.
    """

    concurrency: int = 1
    retries: int = 9
    timeout: float | None = None

    def __post_init__(self) -> None:
        for name, least in (("concurrency", 1), ("retries", 0)):
            if not isinstance(value := getattr(self, name), int) or value < least:
                raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
        if self.timeout is not None and not self.timeout > 0:
            raise InputError(f"timeout must be a positive number of seconds, not {self.timeout!r}.")

    def each(
        self, function: Callable[[Job], Outcome], jobs: Iterable[Job], who: object
    ) -> Iterator[tuple[Job, Outcome]]:
        """Yield each job with its outcome, as it ends. `who` names the caller in errors.

        After a failure no call starts, and those under way are yielded before it is raised.
        """
        stopped, jobs = threading.Event(), iter(jobs)
        call = partial(self._persist, function, who=who, stopped=stopped)
        if self.concurrency == 1:  # in the caller's thread, as a local model may need
            yield from ((job, call(job)) for job in jobs)
            return
        running: dict[Future[Outcome], Job] = {}
        failure = None
        try:
            while True:
                room = 0 if failure else self.concurrency - len(running)
                running |= {_started(call, job): job for job in islice(jobs, room)}
                if not running:
                    break
                for done in wait(running, return_when=FIRST_COMPLETED).done:
                    job = running.pop(done)
                    if (error := done.exception()) is None:
                        yield job, done.result()
                    else:
                        failure = failure or error
                        stopped.set()
        finally:
            stopped.set()
        if failure:
            raise failure

    def _persist(
        self, function: Callable[[Job], Outcome], job: Job, who: object, stopped: threading.Event
    ) -> Outcome:
        def attempt() -> Outcome:
            if stopped.is_set():
                raise CallFailed(f"{who} was stopped.")
            if self.timeout is None:
                return function(job)
            return _started(function, job).result(self.timeout)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(),
            stop=lambda state: state.attempt_number > self._retries_after(_error(state)),
            wait=_pause,
            sleep=stopped.wait,  # type: ignore[arg-type]
            reraise=True,
        )
        try:
            return retrying(attempt)
        except Exception as error:
            status = http_status(error)
            if isinstance(error, HeldoutError) or not (status or _passes(error)):
                raise
            # Not the error's own words, which may hold a key or a user's text.
            cause = f"HTTP {status}" if status else type(error).__name__
            tries = plural(retrying.statistics["attempt_number"], "try")
            advice = (
                "Run again when the service is back, or lower concurrency, or raise retries."
                if _passes(error)
                else "Check the key, the model's name and the size of a request."
            )
            raise CallFailed(f"{who} failed after {tries}, with {cause}. {advice}") from error

    def _retries_after(self, error: BaseException) -> int:
        if isinstance(error, HeldoutError):
            return 0
        if _passes(error):
            return self.retries
        return 0 if http_status(error) else min(self.retries, _RETRIES_OF_UNKNOWN)


def _started(function: Callable[[Job], Outcome], job: Job) -> Future[Outcome]:
    """On a daemon thread, since a pool would wait for a hung call when the program ends."""
    future: Future[Outcome] = Future()

    def run() -> None:
        try:
            future.set_result(function(job))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _error(state: Any) -> Any:
    return state.outcome.exception()


def http_status(error: BaseException) -> int | None:
    """The HTTP status, where requests, httpx, urllib, aiohttp and the vendors' clients put it."""
    holders = (error, getattr(error, "response", None))
    found = (getattr(each, name, None) for each in holders for name in ("status_code", "status"))
    codes = (*found, getattr(error, "code", None))
    return next((code for code in codes if isinstance(code, int) and 400 <= code < 600), None)


def _passes(error: BaseException) -> bool:
    """Whether waiting is known to help."""
    if status := http_status(error):
        return status >= 500 or status in _PASSING_STATUSES
    return any(_PASSING.search(kind.__name__) for kind in type(error).__mro__)


def _pause(state: Any) -> float:
    """A doubling pause, spread so that calls do not return together, or what the service asks."""
    first, error = FIRST_PAUSE_SECONDS, _error(state)
    pause = tenacity.wait_exponential(first, _LONGEST_PAUSE) + tenacity.wait_random(0, first)
    asked = 0.0
    for holder in (error, getattr(error, "response", None)):
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            asked = float(holder.headers["Retry-After"])  # type: ignore[union-attr]
    return max(float(pause(state)), min(asked, 10 * _LONGEST_PAUSE))
