import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    """`data_folder("scifact")` is that data set's folder in HELDOUT_DATA, or a skip."""
    root = os.environ.get("HELDOUT_DATA")

    def find(name):
        if not root or not Path(root, name).exists():
            pytest.skip(f"{name} is not in HELDOUT_DATA")
        return Path(root, name).resolve()

    return find


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture
def serve():
    """`serve(folder)` or `serve(handler_class)` starts a loopback server and gives its address."""
    servers = []

    def start(what):
        handler = partial(QuietFiles, directory=what) if isinstance(what, Path) else what
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def downloads_allowed(monkeypatch, tmp_path):
    """An empty cache and no local data, for tests that download from `serve`."""
    monkeypatch.delenv("HELDOUT_OFFLINE", raising=False)
    monkeypatch.delenv("HELDOUT_DATA", raising=False)
    monkeypatch.setenv("HELDOUT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def write_file(tmp_path):
    """`write_file(text_or_bytes, name)` gives the path, with line ends as they were typed."""

    def write(text, name):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write
