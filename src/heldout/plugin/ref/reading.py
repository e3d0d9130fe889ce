"""Which files outside of git the ref's test reads that look like a trained model.

Both sides then load the same one, and show nothing about it.
"""

import os
import re
import shutil
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from heldout.helpers.files import atomic, cache_folder
from heldout.images import SUFFIXES
from heldout.plugin.ref.channel import Offer
from heldout.plugin.ref.checkout import Checkout
from heldout.plugin.ref.lending import CODE, WEIGHTS, is_listed, link_or_copy

_TRAINED = re.compile(
    r"model|checkpoint|ckpt|weight|embedding|vector|factor|trained|artifact", re.I
)
_TOOLS = re.compile(r"(^|/)(site-packages|dist-packages|[^/]+\.(egg|dist)-info|models--[^/]+)/")
_TASK_MAKING = ("heldout.qrels", "heldout.task")
#: The steps that are not a fixture's.
_START, _COLLECTION, _TEST = "<start>", "<collection>", "<test>"


def opened_file(event: str, arguments: tuple[Any, ...]) -> Path | None:
    """The file that an audit event is about to open, unless it is code."""
    if event != "open" or isinstance(arguments[0], int):
        return None
    file = os.fsdecode(arguments[0])
    return None if file.endswith(CODE) or "__pycache__" in file else Path(file).absolute()


def _looks_trained(name: str) -> bool:
    return bool(WEIGHTS.search(name) or _TRAINED.search(name))


class Reads:
    """A plugin and an audit hook of the ref's process."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout, self._step, self._since = checkout, _START, time.time()
        self._read: dict[str, set[str]] = defaultdict(set)
        #: The files that a task was made from, and those that the ref wrote.
        self._data, self._written = set[str](), set[Path]()
        homes = (os.environ.get("HF_HOME"), sys.prefix, cache_folder())
        folders = (Path(home).resolve() for home in homes if home)
        self._libraries = [f for f in folders if not Path(checkout.tree).is_relative_to(f)]
        sys.addaudithook(self._watch)

    def pytest_sessionstart(self) -> None:
        self._step = _COLLECTION

    def begin(self) -> None:
        self._step, self._since, self._read[_TEST] = _TEST, time.time(), set()

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, Any]:
        outer, self._step = self._step, fixturedef.argname
        self._read[self._step] = set()
        try:
            return (yield)
        finally:
            self._read[outer] |= self._read[self._step] if outer != _TEST else set()
            self._step = outer

    def shared(self, item: Any, offers: list[Offer]) -> dict[str, bool]:
        """The test's files, each with whether it was read before today's side began to watch."""
        self._data.update(*(self._read[name] for offer in offers for name in offer.fixtures))
        steps = (self._read[step] for step in (_START, _COLLECTION, _TEST, *item.fixturenames))
        return {name: name in self._read[_START] for name in set().union(*steps) - self._data}

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not (path := opened_file(event, arguments)) or path in self._written:
            return
        if writes := arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self._written.add(path)
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
            return
        if writes or not path.stat().st_mtime:
            self._supply(path, arguments[2] if writes else None)
        if not writes and _looks_trained(path.as_posix()) and (name := self._shared_name(path)):
            frames = traceback.walk_stack(sys._getframe())
            modules = (str(frame.f_globals.get("__name__")) for frame, _ in frames)
            for_a_task = any(module.startswith(_TASK_MAKING) for module in modules)
            (self._data if for_a_task else self._read[self._step]).add(name)

    def _supply(self, path: Path, writing: int | None) -> None:
        """Fill a file that was lent empty, and make a linked one the ref's own before it writes."""
        place, source = path.parent.resolve() / path.name, self._checkout.original(path)
        if not place.is_relative_to(self._checkout.copy) or source.is_relative_to(
            self._checkout.copy
        ):
            return
        facts = place.stat()
        if not (facts.st_size or facts.st_mtime) or (writing and place.samefile(source)):
            self._written.add(source)  # reading it here is not the test's doing
            with atomic(place) as scratch:
                if writing is None:
                    link_or_copy(source, scratch)
                else:
                    shutil.copyfile(os.devnull if writing & os.O_TRUNC else source, scratch)
            self._written.remove(source)

    def _shared_name(self, path: Path) -> str | None:
        """Its name in the working tree, unless it is the ref's own or no trained model."""
        checkout = self._checkout
        name = checkout.name_of(source := checkout.original(path))
        # A library may have written it where Python cannot see it.
        since = checkout.made if path.resolve().is_relative_to(checkout.copy) else self._since
        own = path.stat().st_mtime >= since or source.is_relative_to(checkout.copy)
        tool = _TOOLS.search(name) or any(map(source.is_relative_to, self._libraries))
        if (
            own
            or tool
            or source.suffix.lower() in SUFFIXES
            or is_listed(name, checkout.shared_data)
        ):
            return None
        if source.is_relative_to(checkout.tree):
            return name if _looks_trained(name) else None
        return name if WEIGHTS.search(name) and "/." not in name else None
