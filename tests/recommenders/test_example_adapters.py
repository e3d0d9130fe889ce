import json
import time
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

import pytest
from co_views import CoViews
from search_service import SearchService

from heldout import HeldoutError, evaluate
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
    ranker = SearchService(address, timeout=0.05 if message == "timed out" else 10)
    with pytest.raises(HeldoutError, match=f"SearchService.* failed on query .*{message}"):
        evaluate(ranker, planted_task())
