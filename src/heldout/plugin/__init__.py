"""The pytest plugin. It loads in every pytest run, so the work is imported only when used."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from heldout.plugin import importing, settings  # noqa: F401 (it acts on the imports that follow)
from heldout.plugin.controller import Controller, only_looking, retire_report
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
    options, plugins = config.option, config.pluginmanager
    config.stash[settings.OUTBOX] = []
    plugins.register(Messenger(), "heldout-messenger")
    if plugins.has_plugin(settings.STAND_IN):
        return
    if options.heldout_accept_falls and not options.heldout_update:
        raise pytest.UsageError("--heldout-accept-falls goes with --heldout-update.")
    if options.heldout_against is not None and options.heldout_update:
        raise pytest.UsageError("--heldout-against uses no baselines, so cannot update them.")
    if not hasattr(config, "workerinput"):
        plugins.register(Controller(), "heldout-controller")
    if options.heldout_against is not None and not only_looking(config):
        from heldout.plugin.ref.holding import Holder

        plugins.register(Holder(config), settings.HOLDER)


@pytest.fixture(scope="session")
def evaluate(pytestconfig: pytest.Config) -> "Evaluator":
    """`evaluate(ranker, task, metrics=None)` gives a Result, and puts it in the report."""
    from heldout.plugin.evaluator import Evaluator

    return _stand_in(pytestconfig) or Evaluator.of(pytestconfig)


@pytest.fixture
def baseline(request: pytest.FixtureRequest) -> "Gate":
    """`baseline.check(result)` fails if the result is worse than its baseline."""
    from heldout.plugin.gate import Gate

    return _stand_in(request.config) or Gate(request)


def _stand_in(config: pytest.Config) -> Any:
    return config.pluginmanager.get_plugin(settings.STAND_IN)
