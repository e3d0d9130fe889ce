import json
import time
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

import pytest
from co_views import CoViews
from faiss_index import FaissIndex
from search_helpers import hashed_words, topic_task
from search_service import SearchService

from heldout import HeldoutError, Task, evaluate, top_results
from heldout.adapters import Dense
from heldout.testing import check_ranker, planted_task

TEXTS = planted_task().corpus.items["text"].to_dict()


class Service(BaseHTTPRequestHandler):
    def do_GET(self):
        asked = parse_qs(urlsplit(self.path).query)
        scores = {id: sum(w in text for w in asked["q"][0].split()) for id, text in TEXTS.items()}
        best = sorted(scores, key=scores.get, reverse=True)[: int(asked["k"][0])]
        self.answer(json.dumps({"hits": [{"id": id, "score": scores[id]} for id in best]}))

    def answer(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


def test_the_custom_model():
    check_ranker(CoViews())


def test_the_service(serve):
    check_ranker(SearchService(serve(Service)))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda self: self.send_error(503), "503"),
        (lambda self: time.sleep(1), "timed out"),
        (lambda self: None, "RemoteDisconnected"),
        (lambda self: self.answer("<html>"), "JSONDecodeError"),
        (lambda self: self.answer('{"error": "overloaded"}'), "KeyError"),
    ],
)
def test_a_failure_is_an_error_and_no_score(serve, fault, message):
    address = serve(type("Faulty", (Service,), {"do_GET": fault}))
    ranker = SearchService(address, timeout=0.05 if message == "timed out" else 10, retries=1)
    with pytest.raises(
        HeldoutError, match=f"SearchService.* failed on query .*{message}"
    ) as raised:
        evaluate(ranker, planted_task())
    assert "q=" not in str(raised.value)


def test_throttling_outages_and_hangs_cost_only_time(serve):
    def throttle(self):
        self.send_response(429)
        self.send_header("Retry-After", "0")
        self.end_headers()

    faults = [throttle, lambda self: self.send_error(503), lambda self: time.sleep(1)]
    turns = [turn for fault in [*faults, lambda self: None] for turn in (fault, Service.do_GET)]

    def answer(self):
        (turns.pop(0) if turns else Service.do_GET)(self)

    flaky = SearchService(serve(type("Flaky", (Service,), {"do_GET": answer})), timeout=0.5)
    result, steady = (evaluate(r, planted_task()) for r in (flaky, SearchService(serve(Service))))
    assert not turns
    assert result.per_query.equals(steady.per_query)


def test_a_service_that_caps_is_reported_at_its_cap(serve):
    def capped(self):
        self.path = self.path.partition("&k=")[0] + "&k=30"
        Service.do_GET(self)

    task = Task(TEXTS, {"a": "music", "b": "goal"}, {"a": "music-song", "b": "football-goal"})
    result = evaluate(SearchService(serve(type("Capped", (Service,), {"do_GET": capped}))), task)
    assert result.depth == 30
    assert "recall@100 saw only the top 30" in result.notices[-1]


@pytest.mark.parametrize("metric", ["ip", "l2"])
def test_a_flat_faiss_index_is_exact_search(metric):
    task = topic_task()
    result = evaluate(FaissIndex(hashed_words, "Flat", metric), task)
    assert result.metrics == pytest.approx(evaluate(Dense(hashed_words), task).metrics)


def test_faiss_padding_is_no_item():
    task = topic_task()
    ranker = FaissIndex(hashed_words, "IVF6,Flat", settings="nprobe=1")
    top = top_results(ranker, task, 300)
    _, positions = ranker.index.search(ranker.dense.query_vectors(task.queries), 300)
    assert len(top) == (positions >= 0).sum() < positions.size / 2
    check_ranker(FaissIndex(hashed_words))
