"""Which files outside of git the ref's test reads, apart from those that its task is made from.

Such a file may be a trained model. Both sides then load the same one, and show nothing about it.
"""

import os
import re
import shutil
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Generator, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from heldout.helpers.files import atomic, cache_folder
from heldout.images import SUFFIXES
from heldout.plugin.ref.channel import Offer
from heldout.plugin.ref.checkout import Checkout
from heldout.plugin.ref.lending import CODE, WEIGHTS, is_listed, link_or_copy

_TRAINED = re.compile(r"model|checkpoint|weight|embedding|vector|factor|trained|artifact", re.I)
_TOOLS = re.compile(r"(^|/)(site-packages|dist-packages|[^/]+\.(egg|dist)-info|models--[^/]+)/")
_HIDDEN = re.compile(r"(^|/)\.")
_RANKING = ("heldout.evaluation", "heldout.helpers.naming")
_TASK_MAKING = ("heldout.qrels", "heldout.task")
#: The steps that are not a fixture's.
_START, _COLLECTION, _TEST = "<start>", "<collection>", "<test>"


def opened_file(event: str, arguments: tuple[Any, ...]) -> Path | None:
    """The file that an audit event is about to open, unless it is code."""
    if event != "open" or isinstance(arguments[0], int):
        return None
    file = os.fsdecode(arguments[0])
    return None if file.endswith(CODE) or "__pycache__" in file else Path(file).absolute()


class Reads:
    """A plugin and an audit hook of the ref's process. It looks into a path as late as it can."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout, self._step, self._since = checkout, _START, time.time()
        self._read: dict[str, set[Path]] = defaultdict(set)
        self._needs: dict[str, Iterable[str]] = {}
        #: The files that are known to be a task's, that a ranker opened, and that the ref wrote.
        self._data, self._rankers, self._written = set[Path](), set[Path](), set[Path]()
        homes = (os.environ.get("HF_HOME"), sys.prefix, cache_folder())
        folders = (Path(home).resolve() for home in homes if home)
        self._libraries = [f for f in folders if not Path(checkout.tree).is_relative_to(f)]
        self._name = cache(self._name_if_shared)
        sys.addaudithook(self._watch)

    def pytest_sessionstart(self) -> None:
        self._step = _COLLECTION

    def begin(self) -> None:
        self._step, self._since, self._read[_TEST] = _TEST, time.time(), set()

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, Any]:
        outer, self._step = self._step, fixturedef.argname
        self._read[self._step], self._needs[self._step] = set(), fixturedef.argnames
        try:
            return (yield)
        finally:
            self._read[outer] |= self._read[self._step] if outer != _TEST else set()
            self._step = outer

    def shared(self, item: Any, offers: list[Offer]) -> dict[str, bool]:
        """The test's files, each with whether it was read before today's side began to watch."""
        steps = [_START, _COLLECTION, _TEST, *item.fixturenames]
        makers = [name for offer in offers for name in offer.fixtures]
        self._data |= self._read_in(makers)
        for name in makers:
            makers += {*self._needs.get(name, ())} - {*makers}
        # Where a task may or may not come from a file, the file's name has to tell.
        unclear = [_START, _COLLECTION, *makers] if all(o.fixtures for o in offers) else steps
        for path in self._read_in(unclear) - self._rankers - self._data:
            if (file := self._name(path)) and not (WEIGHTS.search(file) or _TRAINED.search(file)):
                self._data.add(path)
        others = self._read_in(steps) - self._data
        namesakes = {path.name for path in others}
        data = {None, *(self._name(path) for path in self._data if path.name in namesakes)}
        early = set(map(self._name, self._read[_START]))
        return {str(name): name in early for name in set(map(self._name, others)) - data}

    def _read_in(self, steps: Iterable[str]) -> set[Path]:
        return set[Path]().union(*(self._read[step] for step in steps))

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not (path := opened_file(event, arguments)) or path in self._written:
            return
        if writes := arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self._written.add(path)
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
            return
        if writes or not path.stat().st_mtime:
            self._supply(path, arguments[2] if writes else None)
        # A library may have written it where Python cannot see it.
        changed, checkout = path.stat().st_mtime, self._checkout
        own = changed >= checkout.made and path.resolve().is_relative_to(checkout.copy)
        if writes or own or changed >= self._since:
            return
        frames = traceback.walk_stack(sys._getframe())
        modules = (str(frame.f_globals.get("__name__")) for frame, _ in frames)
        self._read[self._step].add(path)
        if caller := next((m for m in modules if m.startswith(_RANKING + _TASK_MAKING)), None):
            (self._rankers if caller.startswith(_RANKING) else self._data).add(path)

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

    def _name_if_shared(self, path: Path) -> str | None:
        """Its name in the working tree, unless it is the ref's own or cannot be a trained model."""
        checkout = self._checkout
        name = checkout.name_of(source := checkout.original(path))
        if source.suffix.lower() in SUFFIXES or is_listed(name, checkout.shared_data):
            return None
        if _TOOLS.search(name) or any(
            map(source.is_relative_to, [Path(checkout.copy), *self._libraries])
        ):
            return None
        weights, shown = bool(WEIGHTS.search(name)), not _HIDDEN.search(name)
        inside = source.is_relative_to(checkout.tree)
        return name if (weights or shown if inside else weights and shown) else None
