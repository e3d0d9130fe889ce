"""Starting the ref's pytest, and talking to it."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from heldout.plugin import scope
from heldout.plugin.ref.channel import Channel, Collected, Reply, Request
from heldout.plugin.ref.checkout import Checkout

_LOG_LINES = 30
_PATIENCE_SECONDS = 10


class Client:
    def __init__(self, config: pytest.Config, checkout: Checkout, files: Iterable[str]) -> None:
        """`files` are today's test files, which the ref may keep outside of the run's paths."""
        self._config, self._checkout = config, checkout
        given = list(map(checkout.counterpart, scope.paths(config)))
        former = {new: old for old, new in checkout.moved.items()}
        theirs = (Path(checkout.copy, former.get(file, file)) for file in files)
        given += [file for file in theirs if not any(map(file.is_relative_to, given))]
        self._paths = [path for path in given if path.exists()]
        self._process: subprocess.Popen[bytes] | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._busy = False
        if self._paths:
            self._start()

    @cached_property
    def collected(self) -> Collected:
        try:
            return self._channel.receive() if self._paths else Collected()
        except (EOFError, pickle.UnpicklingError):
            return Collected(errors={".": self._last_words()})

    def run(self, request: Request, answer: Callable[[Any], Any]) -> Reply:
        """`answer` gives the ref what it asks for on the way."""
        try:
            _ = self.collected  # its first message
            if self._busy:  # an earlier test killed the process, or was cut off
                self.close()
                self._start()
                self._channel.receive()
            self._busy = True
            message = self._channel.ask(request)
            while not isinstance(message, Reply):
                message = self._channel.ask(answer(message))
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            return Reply(trouble="its process died", details=self._last_words())
        self._busy = False
        return message

    def close(self) -> None:
        if self._process is None:
            return
        with suppress(OSError), self._process as process:
            # An idle one gets the time to tear its fixtures down.
            with suppress(OSError, subprocess.TimeoutExpired):
                process.communicate(pickle.dumps(None), 0 if self._busy else _PATIENCE_SECONDS)
            process.kill()
        self._process = None

    def _start(self) -> None:
        config, checkout = self._config, self._checkout
        folder = checkout.counterpart(config.invocation_params.dir.resolve())
        folder.mkdir(parents=True, exist_ok=True)
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", "heldout.plugin.ref.server"],
            cwd=folder,
            env=self._environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        assert process.stdin
        assert process.stdout
        self._channel = Channel(process.stdout, process.stdin)
        options = {}
        for name, value in vars(config.option).items():
            with suppress(Exception):
                options[name] = pickle.dumps(value)
        shared_code = config.getini("heldout_shared_code")
        self._channel.send((checkout, shared_code, self._arguments(), options))

    def _arguments(self) -> list[str]:
        option = self._config.option
        arguments = [*map(str, self._paths), "--continue-on-collection-errors", "--tb=short"]
        arguments += [
            f"--import-mode={option.importmode}",
            *(f"-p{name}" for name in option.plugins),
        ]
        arguments += [f"-o{setting}" for setting in option.override_ini or ()]
        if option.heldout_scheduler:
            arguments.append(f"--heldout-scheduler={option.heldout_scheduler}")
        if option.inifilename and self._config.inipath:
            settings = self._checkout.counterpart(self._config.inipath.resolve())
            arguments += [f"-c{settings}"] if settings.exists() else []
        return arguments

    def _environment(self) -> dict[str, str]:
        dropped = ("PYTEST_ADDOPTS", "PYTEST_XDIST", "PYTEST_CURRENT", "COV_CORE", "GIT_")
        environment = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
        here = self._config.invocation_params.dir
        for name in {"HELDOUT_CACHE", "HELDOUT_DATA", "HF_HOME"} & {
            k for k in environment if environment[k]
        }:
            environment[name] = str(here / Path(environment[name]).expanduser())
        # In the environment, so that the processes that the ref starts get its code too.
        given = [
            here / entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry
        ]
        own = [Path(entry).resolve() for entry in sys.path if Path(entry).is_dir()]
        prefix = Path(sys.prefix).resolve()
        entries = [
            self._checkout.counterpart(entry)
            for entry in own
            if entry in map(Path.resolve, given)
            or (entry.is_relative_to(self._checkout.tree) and not entry.is_relative_to(prefix))
        ]
        return environment | {"PYTHONPATH": os.pathsep.join(map(str, dict.fromkeys(entries)))}

    def _last_words(self) -> str:
        self._log.seek(0)
        return "\n".join(self._log.read().decode(errors="replace").splitlines()[-_LOG_LINES:])
