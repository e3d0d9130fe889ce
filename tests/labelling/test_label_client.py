"""Failures that a healthy server does not show. test_label_server.py has the real one."""

import json
import socket
import traceback
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import pandas as pd
import pytest

from heldout import HeldoutError, Task
from heldout.labelling import Project, Server, server

TOKEN = "f00d" * 10
TASK = Task({"007": "a<b", "7": "$text"}, {"q": "query"})
PAIRS = pd.DataFrame({"query_id": "q", "item_id": ["007", "7"]})


@pytest.fixture(autouse=True)
def private_folders(monkeypatch, tmp_path):
    monkeypatch.setenv("HELDOUT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HELDOUT_LABEL_STUDIO", str(tmp_path / "server"))
    for name in ("LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def flaky(serve):
    """A server that stores every POST and then answers 502, as a gateway that timed out does."""
    projects, tasks = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != f"Token {TOKEN}":
                return self.reply(401, {"detail": f"Invalid {self.headers['Authorization']}"})
            listed = [] if "page=2" in self.path else projects
            pages = {
                "/api/projects": {"count": len(projects), "results": listed},
                "/api/projects/1": projects and projects[0],
                "/api/projects/1/export": tasks,
                "/api/version": {"edition": "Community"},
            }
            return self.reply(200, pages[urlsplit(self.path).path.rstrip("/")])

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            tasks.extend(body) if "import" in self.path else projects.append({"id": 1, **body})
            self.reply(502, {})

        def reply(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *args):
            pass

    return serve(Handler), projects, tasks


def test_pushing_again_after_a_lost_reply_makes_no_duplicates(tmp_path, flaky):
    url, projects, tasks = flaky
    for _ in ("the project", "the tasks"):
        with pytest.raises(HeldoutError, match="safe to run the command again"):
            Project(tmp_path, Server(url, TOKEN)).push(TASK, PAIRS)
    assert Project(tmp_path, Server(url, TOKEN)).push(TASK, PAIRS) == 0
    assert len(projects) == 1
    assert sorted(each["data"]["text"] for each in tasks) == ["$text", "a<b"]
    assert set(tasks[0]["data"]) == {"query_id", "doc_id", "query", "text"}
    with pytest.raises(HeldoutError, match="not binary"):
        Project(tmp_path, Server(url, TOKEN)).push(TASK, PAIRS, scale="binary")


def test_a_wrong_token_is_named_but_never_shown(tmp_path, flaky):
    wrong = Server(flaky[0], "0bad" * 10)
    with pytest.raises(HeldoutError, match="refused the token") as caught:
        Project(tmp_path, wrong).status()
    assert wrong.token not in "".join(traceback.format_exception(caught.value)) + repr(wrong)


def test_a_stopped_server_and_a_site_that_is_not_label_studio(tmp_path, serve):
    with socket.socket() as stopped:
        stopped.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{stopped.getsockname()[1]}"
        with pytest.raises(HeldoutError, match="does not answer at"):
            Project(tmp_path, Server(url, TOKEN)).pull()
    with pytest.raises(HeldoutError, match="does not answer as Label Studio"):
        Project(tmp_path, Server(serve(tmp_path), TOKEN)).pull()
    assert not (tmp_path / "judgments.json").exists()


def test_the_private_token_goes_only_to_the_private_server(monkeypatch):
    login = server._save_login("http://127.0.0.1:1")
    assert server.login_file().stat().st_mode & 0o077 == 0
    assert server.find_server() == Server(login["url"], login["token"])
    monkeypatch.setenv("LABEL_STUDIO_URL", "http://127.0.0.1:2/")
    with pytest.raises(HeldoutError, match="LABEL_STUDIO_API_KEY"):
        server.find_server()
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", TOKEN)
    assert server.find_server() == Server("http://127.0.0.1:2", TOKEN)


def test_a_busy_port_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(HeldoutError, match="free"):
        server.serve(busy.getsockname()[1]).__enter__()
