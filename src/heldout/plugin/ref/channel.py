"""What today's pytest and the ref's say to each other, over a pipe in each direction."""

import inspect
import pickle
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import pytest

from heldout.plugin.privacy import is_named, public_id

if TYPE_CHECKING:
    from heldout.metrics import Metric
    from heldout.results.result import Result


class Channel:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    def send(self, message: Any) -> None:
        self._outgoing.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
        self._outgoing.flush()

    def receive(self) -> Any:
        """Raises EOFError if the other process has ended."""
        return pickle.load(self._incoming)

    def ask(self, message: Any) -> Any:
        self.send(message)
        return self.receive()


class Test(NamedTuple):
    #: From the repository's root, since pytest's own root may differ at the ref.
    file: str
    #: The rest of its id: as pytest has it, and with names where pytest only numbers parameters.
    name: str
    described: str
    public: str
    gated: bool
    #: Its source after its name, if it is gated.
    body: str

    @property
    def function(self) -> str:
        return self.name.partition("[")[0]

    @property
    def parameters(self) -> str:
        return self.described.partition("[")[2]

    @classmethod
    def of(cls, item: pytest.Item, file: str) -> "Test":
        name = item.nodeid.partition("::")[2]
        given = item.callspec.params if hasattr(item, "callspec") else {}
        names = {key: str(value) for key, value in given.items() if is_named(value)}
        described = re.sub(r"(?<=[\[-])(\w+?)\d+(?=[\]-])", lambda m: names.get(m[1], m[0]), name)
        gated = "baseline" in getattr(item, "fixturenames", ())
        body = ""
        with suppress(AttributeError, OSError, TypeError):
            body = _body(item.function) if gated else ""  # type: ignore[attr-defined]
        return cls(file, name, described, public_id(item), gated, body)


@cache
def _body(function: Any) -> str:
    return inspect.getsource(function).partition(f"def {function.__name__}")[2]


@dataclass
class Collected:
    tests: list[Test] = field(default_factory=list)
    #: The error of each file or folder that could not be collected, or was skipped.
    errors: dict[str, str] = field(default_factory=dict)


class Offer(NamedTuple):
    """A task that today's test evaluated on. The ref asks for the task itself when it needs it."""

    name: str
    fingerprint: str
    #: Without their functions. A user's metric is computed by today's process.
    metrics: "list[Metric]"
    #: The names of the fixtures that gave it.
    fixtures: list[str]


class Request(NamedTuple):
    test: Test
    offers: list[Offer]


class WantsTask(NamedTuple):
    offer: int


class WantsMetric(NamedTuple):
    offer: int
    metric: str
    top: Any


@dataclass
class Reply:
    #: Those that the test gated, and then those that it only evaluated.
    gated: "list[Result]" = field(default_factory=list)
    others: "list[Result]" = field(default_factory=list)
    #: The names of the offers that took the place of a different task.
    replaced: set[str] = field(default_factory=set)
    #: The files outside of git that may hold its model, each with whether it was read at start-up.
    shared: dict[str, bool] = field(default_factory=dict)
    #: If it did not pass: a few words fit to publish, and the details.
    trouble: str = ""
    details: str = ""
