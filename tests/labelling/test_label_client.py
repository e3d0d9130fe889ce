"""Failures that a healthy server does not show. test_label_server.py has the real one."""

import json
import socket
import traceback
from collections import defaultdict
from http.server import BaseHTTPRequestHandler
from itertools import combinations
from types import SimpleNamespace
from urllib.parse import urlsplit

import pandas as pd
import pytest
from label_exports import answer, task

from heldout import HeldoutError, Task
from heldout.labelling import Project, Server, importing, server
from heldout.labelling.forms import labelling_config
from heldout.qrels.labels import read_judgments, unlabelled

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
def studio(serve, monkeypatch):
    """A server in miniature. `flaky` stores every POST and then answers 502, as a gateway that
    timed out does. Another `edition` shows an import only after it was asked about thrice."""
    monkeypatch.setattr(importing, "_POLL_SECONDS", 0)
    state = SimpleNamespace(projects=[], tasks=defaultdict(list), queue=[], looks=0)
    state.flaky, state.edition, state.outcome = False, "Community", "completed"

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != f"Token {TOKEN}":
                return self.reply(401, {"detail": f"Invalid {self.headers['Authorization']}"})
            match urlsplit(self.path).path.strip("/").split("/")[1:]:
                case ["projects"]:
                    listed = [] if "page=2" in self.path else state.projects
                    body = {"count": len(state.projects), "results": listed}
                case ["projects", number]:
                    state.looks += 1
                    while state.queue and state.looks > 3:
                        project, tasks = state.queue.pop()
                        state.tasks[project] += tasks if state.outcome == "completed" else []
                    held = len(state.tasks[int(number)])
                    body = {**state.projects[int(number) - 1], "task_number": held}
                case ["projects", number, "export"]:
                    body = state.tasks[int(number)]
                case ["projects", _, "imports", _]:
                    body = {"status": "in_progress" if state.queue else state.outcome}
                case ["users"]:
                    body = []
                case ["version"]:
                    body = {"edition": state.edition}
            return self.reply(200, body)

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if "import" not in self.path:
                state.projects.append(made := {"id": len(state.projects) + 1, **body})
            else:
                project = int(self.path.split("/")[3])
                tasks = [{**each, "project": project, "annotations": []} for each in body]
                later = state.edition != "Community"
                state.queue += [(project, tasks)] if later else []
                state.tasks[project] += [] if later else tasks
                made, state.looks = {"import": 1} if later else {"task_count": len(body)}, 0
            self.reply(*((502, {}) if state.flaky else (201, made)))

        def reply(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *args):
            pass

    state.server = Server(serve(Handler), TOKEN)
    return state


@pytest.mark.parametrize("edition", ["Community", "Starter"])
def test_pushing_again_after_a_lost_reply_makes_no_duplicates(tmp_path, studio, edition):
    studio.flaky, studio.edition = True, edition
    project = Project(tmp_path, studio.server)
    for _ in 2 * ["a project", "its tasks"]:
        with pytest.raises(HeldoutError, match="safe to run the command again"):
            project.push(TASK, PAIRS)
    assert project.push(TASK, PAIRS) == 0
    shown = [sorted(each["data"]["text"] for each in tasks) for tasks in studio.tasks.values()]
    assert shown == 2 * [["$text", "a<b"]]
    assert set(studio.tasks[1][0]["data"]) == {"query_id", "doc_id", "query", "text", "checksum"}
    with pytest.raises(HeldoutError, match="not binary"):
        project.push(TASK, PAIRS, scale="binary")


def test_a_push_waits_for_an_import_that_runs_later(tmp_path, studio):
    studio.edition, studio.outcome = "Starter", "failed"
    project = Project(tmp_path, studio.server)
    with pytest.raises(HeldoutError, match="could not import"):
        project.push(TASK, PAIRS)
    studio.outcome = "completed"
    assert [project.push(TASK, PAIRS) for _ in range(2)] == [2, 0]
    assert (list(map(len, studio.tasks.values())), studio.queue) == ([2, 2], [])


def test_pairs_are_shared_evenly_and_move_on_from_one_who_left(tmp_path, studio):
    built = Task({f"d{n}": f"text {n}" for n in range(30)}, {"q": "query"})
    pairs = pd.DataFrame({"query_id": "q", "item_id": built.corpus.ids})
    project = Project(tmp_path, studio.server)
    with pytest.raises(HeldoutError, match="name 2 or more"):
        project.push(built, pairs, annotators=["first", "First"])
    project.push(built, pairs, annotators=["first", "second", "third"])
    held = [{each["data"]["doc_id"] for each in studio.tasks[n]} for n in (1, 2, 3)]
    assert [len(a & b) for a, b in combinations(held, 2)] == [10, 10, 10]
    assert "first" not in (tmp_path / "project.json").read_text()

    studio.tasks[3][0]["annotations"] = [answer(3, 2)]
    assert project.push(built, pairs) == 0
    assert project.push(built, pairs, annotators=["first", "second"]) == 19
    assert project.push(built, pairs) == 0
    assert [title.split()[0] for title in project.links] == ["first", "second"]


def test_answers_keep_to_the_text_that_was_pushed(tmp_path, studio):
    (tmp_path / "queries.txt").write_text("a query")
    documents = tmp_path / "documents.csv"
    documents.write_text("id,title,text\na,Locks,Turn the key\nb,,Gone soon\nc,,Stays\n")
    before, project = unlabelled(tmp_path), Project(tmp_path, studio.server)
    pairs = pd.DataFrame({"query_id": before.queries.ids[0], "item_id": list("abc")})
    project.push(before, pairs)
    assert "Locks\n\nTurn the key" in [each["data"]["text"] for each in studio.tasks[1]]
    for user in (1, 2):
        for each in studio.tasks[user]:
            each["annotations"] = [answer(user, 3)]
    documents.write_text("id,title,text\na,Locks,Type the code\nc,,Stays\n")
    assert project.pull() == 6
    judgments = read_judgments(tmp_path)
    assert (list(judgments.votes["item_id"]), len(judgments.set_aside)) == (["c", "c"], 4)
    assert project.push(unlabelled(tmp_path), pairs[pairs["item_id"] != "b"]) == 1
    assert (project.status().finished, project.status().tasks) == (3, 4)


def test_the_one_shared_project_of_an_older_folder_is_still_pulled(tmp_path, studio):
    (tmp_path / "project.json").write_text(
        '{"format": "heldout-project", "version": 1, "key": "k"}'
    )
    shared = {"id": 1, "title": "Old", "description": "heldout-k", "maximum_annotations": 2}
    studio.projects.append(shared | {"label_config": labelling_config(TASK, "graded")})
    for item, text, given in (("007", "a<b", [answer(1, 1), answer(2, 2)]), ("7", "$text", [])):
        data = {"query": "query", "text": text}
        studio.tasks[1].append(task(1, *given, doc=item, data=data, project=1))
    project = Project(tmp_path, studio.server)
    assert project.push(TASK, PAIRS) == 1
    assert [len(studio.tasks[number]) for number in (1, 2, 3)] == [2, 1, 1]
    assert project.pull() == 2
    assert "Several people work in 'Old'" in str(project.status())


def test_a_wrong_token_is_named_but_never_shown(tmp_path, studio):
    wrong = Server(studio.server.url, "0bad" * 10)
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
