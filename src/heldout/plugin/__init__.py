"""The pytest plugin. It loads in every pytest run, so the work is imported only when used."""

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from heldout.plugin import settings
from heldout.plugin.controller import Controller, retire_report
from heldout.plugin.messenger import Messenger

if TYPE_CHECKING:
    from heldout.plugin.evaluator import Evaluator
    from heldout.plugin.gate import Gate


def pytest_addoption(parser: pytest.Parser) -> None:
    settings.add_options(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    try:
        return (yield)
    except Exception:
        retire_report(early_config)
        raise


def pytest_configure(config: pytest.Config) -> None:
    if config.option.heldout_accept_falls and not config.option.heldout_update:
        raise pytest.UsageError("--heldout-accept-falls goes with --heldout-update.")
    config.stash[settings.OUTBOX] = []
    config.pluginmanager.register(Messenger(), "heldout-messenger")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Controller(), "heldout-controller")


@pytest.fixture(scope="session")
def evaluate(pytestconfig: pytest.Config) -> "Evaluator":
    """`evaluate(ranker, task, metrics=None)` gives a Result, and puts it in the report."""
    from heldout.plugin.evaluator import Evaluator

    return Evaluator.of(pytestconfig)


@pytest.fixture
def baseline(request: pytest.FixtureRequest) -> "Gate":
    """`baseline.check(result)` fails if the result is worse than its baseline."""
    from heldout.plugin.gate import Gate

    return Gate(request)
