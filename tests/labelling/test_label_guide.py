"""The guide's routes. test_label_server.py follows the one that needs Label Studio."""

import json
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import label_guide as guide
import pytest


class Careless(BaseHTTPRequestHandler):
    """A model whose grades have nothing to do with relevance."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        size = len(body["messages"][1]["content"])
        answer = f"query {size}" if "search for" in str(body) else str(size // 20 % 4)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": answer}}]}).encode())

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def started(tmp_path, monkeypatch):
    pytest.importorskip("bm25s")
    monkeypatch.chdir(tmp_path)
    guide.start()


@pytest.mark.full
def test_a_spreadsheet():
    pooling, pulling = guide.blocks("A spreadsheet")
    guide.run(pooling)
    guide.fill_in_sheets()
    guide.run(pulling)
    assert "refund" in Path("qrels/help-centre/adjudicated.csv").read_text()
    guide.finish()


def test_a_model_with_a_spot_check(serve, capsys):
    local = {"http://localhost:11434/v1": serve(Careless), "300": "60"}
    judging, drawing, pulling = guide.blocks("A model with a spot check")
    guide.run(judging + drawing, **local)
    guide.fill_in_sheets()
    guide.run(pulling)
    assert "dcg@10 as people would have graded it" in capsys.readouterr().out
    guide.finish()
    (page,) = Path().rglob("index.html")
    assert "Corrected by people" in page.read_text()
    assert "ranks differently" not in page.read_text()
    guide.run(*guide.blocks("Queries from a model"), **local)
    assert Path("qrels/help-centre/written.json").exists()
