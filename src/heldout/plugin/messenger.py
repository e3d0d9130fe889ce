"""Puts what a benchmark did on its report, which xdist carries to the controller."""

from collections.abc import Generator, Sequence
from typing import Any

import pytest

from heldout.errors import DataUnavailable, HeldoutError
from heldout.plugin.settings import OUTBOX, is_benchmark


class Messenger:
    def __init__(self) -> None:
        self._deselected = False

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._deselected |= any(map(is_benchmark, items))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        config, error = item.config, call.excinfo
        if not (error or config.stash[OUTBOX] or is_benchmark(item)):
            return (yield)
        from heldout.plugin.privacy import hide_arguments, hide_ids, own_frames, public_id

        hiding = not config.getini("heldout_show_ids")
        if error and hiding:
            hide_ids(error.value)
        report = yield
        if error and hiding and (is_benchmark(item) or own_frames(error.value)):
            hide_arguments(report)
        ours = error and error.errisinstance(HeldoutError)
        if error and ours and report.failed and config.option.tbstyle == "auto":
            # The message says it all, and the libraries' frames would bury it. --tb=long has them.
            report.longrepr = error.getrepr(style="short", tbfilter=_users_frames)
        skips = config.getini("heldout_skip_unavailable") and not config.option.heldout_require_data
        if error and skips and error.errisinstance(DataUnavailable):
            report.outcome = "skipped"
            report.longrepr = (str(item.path), (item.location[1] or 0) + 1, str(error.value))
        outbox = config.stash[OUTBOX]
        if outbox or is_benchmark(item):
            vars(report)["heldout"] = {
                "messages": outbox.copy(),
                "test": public_id(item),
                "error": error.typename if error else "",
                "deselected": self._deselected,
            }
            outbox.clear()
        return report


def _users_frames(error: pytest.ExceptionInfo[BaseException]) -> Any:
    def is_users(entry: Any) -> bool:
        package = str(entry.frame.f_globals.get("__name__")).partition(".")[0]
        return package not in ("heldout", "_pytest", "pluggy")

    return error.traceback.filter(is_users)
