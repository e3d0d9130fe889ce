import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler

import httpx
import pytest
import requests

from heldout import HeldoutError
from heldout.parallel import retrying
from heldout.parallel.retrying import CallFailed, Calls


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_PAUSE_SECONDS", 0.0001)


def by_requests(url):
    (response := requests.get(url)).raise_for_status()
    return response.text


CLIENTS = {
    "requests": by_requests,
    "httpx": lambda url: httpx.get(url, verify=False).raise_for_status().text,
    "urllib": lambda url: urllib.request.urlopen(url).read().decode(),
}


def scripted(steps):
    class Service(BaseHTTPRequestHandler):
        def do_GET(self):
            if (step := steps.pop(0)) == "drop":
                return
            self.send_response(step)
            self.send_header("Retry-After", "0.02")
            self.end_headers()
            self.wfile.write(b"fine")

        def log_message(self, *args):
            pass

    return Service


@pytest.mark.parametrize("client", CLIENTS)
def test_limits_errors_and_lost_connections_cost_only_time(serve, client):
    url = serve(scripted([429, 503, 500, "drop", "drop", 200]))
    assert list(Calls().each(CLIENTS[client], [url], "The model")) == [(url, "fine")]


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(("status", "tries"), [(401, "1 try"), (429, "4 tries")])
def test_giving_up_names_the_status_and_not_the_address(serve, client, status, tries):
    url = serve(scripted([status] * 4)) + "/?key=sk-1"
    with pytest.raises(CallFailed, match=f"model failed after {tries}, with HTTP {status}") as seen:
        list(Calls(retries=3).each(CLIENTS[client], [url], "The model"))
    assert "sk-1" not in str(seen.value)


def test_the_pause_that_a_service_asks_for_is_kept(serve, monkeypatch):
    pauses, pause = [], retrying._pause
    monkeypatch.setattr(retrying, "_pause", lambda state: pauses.append(pause(state)) or 0)
    list(Calls().each(by_requests, [serve(scripted([429, 200]))], ""))
    assert pauses[0] == 0.02


def test_a_hung_call_is_left_behind():
    release, calls = threading.Event(), []

    def hangs_once(job):
        calls.append(job)
        return job if calls.count(job) > 1 else release.wait()

    assert dict(Calls(2, timeout=0.2).each(hangs_once, "ab", "")) == {"a": "a", "b": "b"}
    with pytest.raises(CallFailed, match="TimeoutError"):
        list(Calls(retries=1, timeout=0.01).each(lambda job: release.wait(), "a", ""))
    release.set()


def test_a_bug_is_raised_as_it_is_after_few_tries():
    calls = []
    with pytest.raises(ZeroDivisionError):
        list(Calls().each(lambda job: calls.append(job) or 1 / 0, "a", ""))
    assert len(calls) == 3


def test_calls_run_together_and_what_was_paid_for_outlives_a_failure():
    together, done = threading.Barrier(3, timeout=30), []

    def call(job):
        together.wait()
        if job == 0:
            raise HeldoutError("refused")
        time.sleep(0.3)

    with pytest.raises(HeldoutError, match="refused"):
        done.extend(job for job, _ in Calls(3).each(call, range(9), ""))
    assert sorted(done) == [1, 2]


@pytest.mark.parametrize("bad", [{"concurrency": 0}, {"retries": -1}, {"timeout": 0}])
def test_impossible_settings_are_refused(bad):
    with pytest.raises(HeldoutError, match=next(iter(bad))):
        Calls(**bad)
