"""The whole loop on a real Label Studio, which the first run installs."""

import json
import re
import shutil
import socket
import subprocess
import sys

import httpx
import label_guide as guide
import psutil
import pytest
from PIL import Image

from heldout import evaluate
from heldout.adapters import Random
from heldout.cli import main
from heldout.labelling import Project, Server
from heldout.labelling.server import login_file
from heldout.qrels import label_studio
from heldout.qrels.labels import read_judgments

pytestmark = pytest.mark.server

PASSWORD = "correct horse battery"
CHECKED = "input[type=radio][name]:checked"
MARKUP = 'if a<b then List<int> x <img src="/fetched"> $query'
SYSTEMS = "from heldout.adapters import Random\nSYSTEMS = [Random(seed=1), Random(seed=2)]\n"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """The process of `heldout label serve`, the server's address, and the invitation."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HELDOUT_LABEL_STUDIO", str(tmp_path_factory.mktemp("server")))
        for name in ("LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY"):
            patch.delenv(name, raising=False)
        command = [sys.executable, "-m", "heldout", "label", "serve", "--port", str(port)]
        with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                invitation = next(line.split()[-1] for line in process.stdout if "sign up" in line)
                children = process.children(recursive=True)
                yield process, f"http://127.0.0.1:{port}", invitation
            finally:
                process.terminate()
        assert not psutil.wait_procs(children, timeout=10)[1]


def sign_up(link, email):
    session = httpx.Client(base_url=link.partition("/user")[0], trust_env=False, timeout=120)
    session.get(link)
    form = {"email": email, "password": PASSWORD}
    reply = session.post(
        link, data={**form, "csrfmiddlewaretoken": session.cookies.get("csrftoken")}
    )
    session.headers["X-CSRFToken"] = session.cookies.get("csrftoken", "")
    return session, reply.status_code


@pytest.fixture(scope="module")
def accounts(running):
    signed_up = [sign_up(running[2], f"account{number}@example.org") for number in range(3)]
    assert [status for _, status in signed_up] == [302] * 3
    yield [session for session, _ in signed_up]
    for session, _ in signed_up:
        session.close()


@pytest.fixture(scope="module")
def pages(running, accounts):
    """A browser window for each of two annotators."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        pages = [browser.new_page(base_url=running[1]) for _ in range(2)]
        for number, page in enumerate(pages):
            page.set_default_timeout(120_000)
            page.route(lambda url: not url.startswith(running[1]), lambda route: route.abort())
            page.goto("/user/login/")
            page.fill("#email", f"account{number}@example.org")
            page.fill("#password", PASSWORD)
            with page.expect_navigation():
                page.press("#password", "Enter")
        yield pages
        browser.close()


@pytest.fixture
def page(pages):
    return pages[0]


@pytest.fixture
def label(tmp_path, capsys):
    """`label("push")` runs that step on `tmp_path` and gives what it printed."""
    (tmp_path / "documents").mkdir()
    (tmp_path / "systems.py").write_text(SYSTEMS)

    def run(step, *options, code=0):
        systems = [str(tmp_path / "systems.py")] if step in ("pool", "check") else []
        assert main(["label", step, str(tmp_path), *systems, *options]) == code
        return "".join(capsys.readouterr())

    return run


def projects_in(output):
    return list(map(int, re.findall(r"/projects/(\d+)/", output)))


def open_queue(page, project):
    page.goto(f"/projects/{project}/data")
    with page.expect_response(re.compile(r"/api/dm/actions\?id=next_task")) as loaded:
        page.get_by_role("button", name="Label All Tasks").click()
    assert shown(page, loaded.value.json()) == []


def open_row(page, project, text):
    page.goto(f"/projects/{project}/data")
    with page.expect_response(re.compile(r"/api/tasks/\d+\?")) as loaded:
        page.get_by_text(text).first.click()
    return shown(page, loaded.value.json())


def shown(page, task):
    """Every grade that the browser was given with the task, once the screen has caught up."""
    grades = [each["result"][0]["value"]["choices"][0] for each in task.get("annotations") or ()]
    page.get_by_text("Not relevant").wait_for()
    for grade in grades:
        page.locator(f"{CHECKED}[name^='{grade}']").wait_for(state="attached")
    assert page.locator(CHECKED).count() == len(grades)
    return grades


def press_grade(page, digit, status=201):
    page.keyboard.press(digit)
    page.locator(f"{CHECKED}[name^='{digit}']").wait_for(state="attached")
    with page.expect_response(re.compile(r"/annotations\b")) as submitted:
        page.keyboard.press("Control+Enter")
    assert submitted.value.status == status


def submit(session, task, grade, **fields):
    value = {"choices": [str(grade)]}
    result = [{"from_name": "relevance", "to_name": "text", "type": "choices", "value": value}]
    reply = session.post(f"/api/tasks/{task}/annotations/", json={"result": result, **fields})
    return reply.raise_for_status().json()["id"]


def test_the_server_is_private(running):
    process, url, _ = running
    sockets = [each for child in process.children(True) for each in child.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    session, status = sign_up(f"{url}/user/signup/", "uninvited@example.org")
    session.close()
    assert status == 403
    login, log = json.loads(login_file().read_text()), login_file().with_name("server.log")
    assert login["token"] not in log.read_text()
    assert login["password"] not in log.read_text()


def test_three_accounts_label_more_than_a_page_of_tasks(tmp_path, label, running, accounts):
    for number in range(8):
        (tmp_path / "documents" / f"00{number}.txt").write_text(f"document {number}")
    (tmp_path / "queries.txt").write_text("\n".join(f"query {number}" for number in range(13)))
    label("pool", "--budget", "6")
    projects = projects_in(label("push", "--annotators", "first", "second", "third"))
    own = dict(zip(accounts, projects, strict=True))

    def next_task(session):
        reply = session.get(f"/api/projects/{own[session]}/next/")
        return None if reply.status_code == 404 else reply.raise_for_status().json()

    def grade(session, task):
        return session, submit(session, task["id"], int(task["data"]["doc_id"]) % 4)

    submit(accounts[2], next_task(accounts[2])["id"], 3, was_cancelled=True)
    assert "Sent 1 new" in label("push")
    given = []
    for session in accounts:
        while task := next_task(session):
            given.append(grade(session, task))
    assert "6 of 6 tasks have 2 judgments" in label("status")

    label("pool")
    assert "Sent 98 new" in label("push")
    assert "Sent 0 new tasks; 104 were there" in label("push")
    # The queue has been shown to work, and is slow, so the rest are answered directly.
    for session, project in own.items():
        tasks = session.get(f"/api/projects/{project}/export?download_all_tasks=true").json()
        for task in (task for task in tasks if not task["annotations"]):
            grade(session, task)
    status = label("status")
    assert "104 of 104 tasks have 2 judgments" in status
    assert status.count("@example.org") == 3
    assert "1 skips" in status
    assert "Several people" not in status

    assert "Added 208 answers" in label("pull")
    session, annotation = given[0]
    session.delete(f"/api/annotations/{annotation}/").raise_for_status()
    assert "Added 0 answers" in label("pull")
    assert len(read_judgments(tmp_path).votes) == 208
    assert "Pooled 0 unjudged" in label("pool")

    built = label_studio(tmp_path)
    assert list(built.qrels["grade"]) == [int(item) % 4 for item in built.qrels["item_id"]]
    assert built.details["agreement"]["check"]["value"] == 1
    assert evaluate(Random(), built, "judged@10")["judged@10"] == 1
    assert label("check", "-m", "recall@10").endswith("under each annotator alone.\n")
    kept = "".join(path.read_text() for path in tmp_path.glob("*.json"))
    assert "@" not in kept
    assert json.loads(login_file().read_text())["token"] not in kept

    personal = accounts[0].post("/api/token/").raise_for_status().json()["token"]
    assert Project(tmp_path, Server(running[1], personal)).status().tasks == 104


@pytest.mark.parametrize("token", ["0" * 40, "a.b.c"])
def test_a_wrong_token(label, running, monkeypatch, token):
    monkeypatch.setenv("LABEL_STUDIO_URL", running[1])
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
    assert "refused the token" in label("status", code=2)


def test_annotators_see_no_answer_but_their_own(tmp_path, label, pages):
    (tmp_path / "documents").rmdir()
    (tmp_path / "documents.csv").write_text("id,title,text\nlock,Locks,Turn it\nbell,Bells,Ring it")
    (tmp_path / "queries.txt").write_text("a query")
    label("pool")
    projects = projects_in(label("push"))
    for page, project, (row, queue) in zip(pages, projects, ("31", "20"), strict=True):
        assert open_row(page, project, "Turn it") == []
        assert re.search(r"Locks\n+Turn it", page.locator(".lsf-htx-richtext").last.inner_text())
        press_grade(page, row)
        open_queue(page, project)
        press_grade(page, queue)
    assert [open_row(*each, "Turn it") for each in zip(pages, projects, strict=True)] == [
        ["3"],
        ["2"],
    ]

    # One who strays into another's project can overwrite an answer, but not as its author.
    label("pull")
    assert open_row(pages[1], projects[0], "Ring it") == ["1"]
    press_grade(pages[1], "0", status=200)
    assert "answers edited by someone else: 1" in label("pull")
    votes = read_judgments(tmp_path).votes
    assert list(votes.groupby("annotator")["grade"].agg(list)) == [[1, 3], [0, 2]]


def test_the_guides_route_for_people_alone(tmp_path, monkeypatch, capsys, accounts):
    monkeypatch.chdir(tmp_path)
    guide.start()
    pushing, pulling = guide.blocks("People alone")
    guide.run(pushing)
    projects = projects_in(capsys.readouterr().out)
    for session, project, grade in zip(accounts[:2], projects, guide.graders(), strict=True):
        for task in session.get(f"/api/projects/{project}/export?download_all_tasks=true").json():
            submit(session, task["id"], grade(task["data"]["query_id"], task["data"]["doc_id"]))
    guide.run(pulling)
    guide.finish()


def test_text_is_shown_as_text_and_graded_by_hotkey(tmp_path, label, page):
    (tmp_path / "documents" / "code.txt").write_text(MARKUP)
    (tmp_path / "queries.txt").write_text("<b>generics</b>")
    label("pool")
    open_queue(page, projects_in(label("push"))[0])
    page.get_by_text(MARKUP).last.wait_for()
    assert page.locator("img[src='/fetched']").count() == 0
    press_grade(page, "2")
    label("pull")
    assert list(read_judgments(tmp_path).votes["grade"]) == [2]


def test_an_image_is_shown_and_graded_by_hotkey(tmp_path, label, page):
    Image.new("RGB", (1536, 400), "red").save(tmp_path / "documents" / "red.png")
    (tmp_path / "queries.txt").write_text("something red")
    label("pool")
    open_queue(page, projects_in(label("push", "--scale", "binary"))[0])
    page.wait_for_function("() => [...document.images].some(image => image.naturalWidth == 768)")
    press_grade(page, "1")
    label("pull")
    built = label_studio(tmp_path, single_annotator=True)
    assert built.qrels[["item_id", "grade"]].to_numpy().tolist() == [["red", 1]]
