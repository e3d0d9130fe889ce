"""A loopback embedding service that throttles, caps, fails and hangs."""

import json
import threading
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest
import requests

from heldout import HeldoutError, Task, evaluate
from heldout.adapters import Dense, FunctionEncoder
from heldout.adapters.encoding import function
from heldout.parallel import retrying

VECTORS = np.random.default_rng(0).normal(size=(300, 8))
TASK = Task(
    {f"d{n}": str(n) for n in range(260)},
    {f"q{n}": str(260 + n) for n in range(40)},
    {f"q{n}": [f"d{n}"] for n in range(40)},
)


def local(texts):
    return VECTORS[list(map(int, texts))]


@pytest.fixture
def service(serve, monkeypatch, tmp_path):
    """`service(behave)` gives its client. `behave(call number)` is a status or "hang"."""
    monkeypatch.setenv("HELDOUT_CACHE", str(tmp_path))
    monkeypatch.setattr(retrying, "FIRST_PAUSE_SECONDS", 0.0001)
    ended = threading.Event()

    def start(behave=lambda call: 200, cap=None):
        calls = []

        class Service(BaseHTTPRequestHandler):
            def do_POST(self):
                calls.append(
                    texts := json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                )
                if (status := behave(len(calls))) == "hang":
                    ended.wait()
                    return
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(local(texts[:cap]).tolist()).encode())

            def log_message(self, *args):
                pass

        def embed(texts):
            (response := requests.post(url, json=texts)).raise_for_status()
            return response.json()

        url, embed.calls = serve(Service), calls
        return embed

    yield start
    ended.set()


@pytest.mark.parametrize("concurrency", [1, 4])
def test_trouble_costs_only_time(service, concurrency):
    trouble = {2: 429, 3: 429, 4: 429, 5: "hang", 8: 500, 9: 503, 21: 429}
    embed = service(lambda call: trouble.get(call, 200), cap=16)
    hosted = Dense(FunctionEncoder(embed, batch_size=16, concurrency=concurrency, timeout=0.5))
    found, expected = (evaluate(each, TASK, "mrr").per_query for each in (hosted, Dense(local)))
    assert found.equals(expected)


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [
        ({"cap": 100}, r"shape \(100, 8\) for a list of 256.*batch_size"),
        ({"behave": lambda call: 413}, "1 try, with HTTP 413.*size of a request"),
        ({"behave": lambda call: 503}, "2 tries, with HTTP 503"),
        ({"behave": lambda call: "hang"}, "2 tries, with TimeoutError"),
    ],
)
def test_lasting_trouble_is_a_clear_error(service, behaviour, message):
    timeout = 0.05 if "Timeout" in message else None
    with pytest.raises(HeldoutError, match=message):
        evaluate(Dense(FunctionEncoder(service(**behaviour), retries=1, timeout=timeout)), TASK)


def test_calls_on_threads_have_a_timeout_by_default(service, monkeypatch):
    monkeypatch.setattr(function, "_TIMEOUT_SECONDS", 0.05)
    with pytest.raises(HeldoutError, match="2 tries, with TimeoutError"):
        FunctionEncoder(service(lambda call: "hang"), concurrency=2, retries=1).encode_texts(["1"])


def test_a_run_after_an_outage_pays_only_for_the_rest(service):
    texts, settings = list(map(str, range(300))), {"version": "1", "batch_size": 10}
    with pytest.raises(HeldoutError):
        FunctionEncoder(service(lambda n: 200 if n < 26 else 503), **settings).encode_texts(texts)
    found = FunctionEncoder(embed := service(), **settings).encode_texts(texts)
    assert found == pytest.approx(FunctionEncoder(local).encode_texts(texts))
    assert list(map(len, embed.calls)) == [4, *[10] * 6]
