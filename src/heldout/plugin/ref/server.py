"""The pytest that runs at the ref. It runs one test whenever it is asked to, and writes nothing."""

import os
import pickle
import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from heldout.plugin.ref.channel import Channel, Collected, Reply, Test
from heldout.plugin.ref.checkout import Checkout
from heldout.plugin.ref.isolation import Isolation
from heldout.plugin.ref.reading import Reads
from heldout.plugin.settings import STAND_IN

if TYPE_CHECKING:
    from heldout.plugin.ref.stand_in import StandIn

_ALL_IN_ONE_PROCESS = {"numprocesses": 0, "dist": "no", "keyword": "", "markexpr": "", "maxfail": 0}


class Server:
    def __init__(
        self, channel: Channel, isolation: Isolation, checkout: Checkout, options: dict[str, bytes]
    ) -> None:
        self._channel, self._isolation, self._checkout = channel, isolation, checkout
        self._options, self.reads = options, Reads(checkout)
        self._errors: dict[str, str] = {}
        self._items: dict[Test, pytest.Item] = {}
        self._stand_in: StandIn

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> None:
        """Today's values go only to the options that the suite's conftests add."""
        for name in vars(early_config.known_args_namespace):
            self._options.pop(name, None)

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        from heldout.plugin.ref.stand_in import StandIn

        own = vars(config.option)
        own |= {name: pickle.loads(v) for name, v in self._options.items() if name in own}
        own |= {name: value for name, value in _ALL_IN_ONE_PROCESS.items() if name in own}
        self._stand_in = StandIn(self._channel, config)
        config.pluginmanager.register(self._stand_in, STAND_IN)
        return (yield)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items[Test.of(item, self._checkout.name_of(item.path))] = item

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        if not report.passed:
            self._errors[self._checkout.name_of(collector.path)] = report.longreprtext
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        request = self._channel.ask(Collected(list(self._items), self._errors))
        while request is not None:
            item, reply = self._items[request.test], Reply()
            self._stand_in.begin(request.offers, reply)
            # The next test is not known in advance, so what it may share is torn down only now.
            session._setupstate.teardown_exact(item)
            self.reads.begin()
            item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
            reply.shared = self.reads.shared(item, request.offers)
            if breach := self._isolation.breach:
                reply = Reply(trouble="it cannot be kept to its own code", details=breach)
            request = self._channel.ask(reply)
        return True


def main() -> None:
    # The pipes move out of the way of whatever the tests print or read.
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    checkout: Checkout
    checkout, shared_code, arguments, options = channel.receive()
    isolation = Isolation(checkout, shared_code)
    isolation.begin()
    server = Server(channel, isolation, checkout, options)
    sys.exit(pytest.main(arguments, plugins=[server, server.reads]))


if __name__ == "__main__":
    main()
