"""A private Label Studio server, and where to find it or the user's own."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from heldout.errors import HeldoutError, InputError, require
from heldout.helpers.files import atomic, cache_folder, read_versioned

VERSION = "1.23.2"
DEFAULT_PORT = 8080
_LOOPBACK = "127.0.0.1"
_START_SECONDS = 600
_SETTINGS = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
    "CONVERTER_DOWNLOAD_RESOURCES": "false",
    "DISABLE_SIGNUP_WITHOUT_LINK": "true",
    "SSRF_PROTECTION_ENABLED": "true",
}
# The server reads unprefixed variables such as HOST and DEBUG, so it inherits only these.
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "SYSTEMROOT", "USERPROFILE", "TEMP")


@dataclass(frozen=True)
class Server:
    """A Label Studio address, with a legacy or a personal access token."""

    url: str
    token: str = field(repr=False)


@dataclass(frozen=True)
class RunningServer(Server):
    process: "subprocess.Popen[bytes]" = field(repr=False)

    def wait(self) -> None:
        """Block until the server ends."""
        # Polled, as a blocking wait sleeps through a signal that lands on another thread.
        while self.process.poll() is None:
            time.sleep(0.25)


def data_folder() -> Path:
    """Where the private server keeps its database and login. Unlike a cache, it is precious."""
    chosen = os.environ.get("HELDOUT_LABEL_STUDIO")
    return Path(chosen or platformdirs.user_data_path("heldout") / "label-studio").expanduser()


def login_file() -> Path:
    return data_folder() / "login.json"


def server_url() -> str:
    """`LABEL_STUDIO_URL`, or else the address of the private server."""
    url = os.environ.get("LABEL_STUDIO_URL", "").strip() or _login().get("url")
    return (url or f"http://localhost:{DEFAULT_PORT}").rstrip("/")


def find_server() -> Server:
    """The server that the environment names, or else the private one."""
    url, login = server_url(), _login()
    token = os.environ.get("LABEL_STUDIO_API_KEY", "").strip()
    # The private server's token goes to no other address, and no other token goes to it.
    if url == login.get("url") and not (token and os.environ.get("LABEL_STUDIO_URL")):
        return Server(url, login["token"])
    if not token:
        raise InputError(
            f"There is no token for {url}. Run `heldout label serve`, or set LABEL_STUDIO_URL "
            "and LABEL_STUDIO_API_KEY to your own server's address and access token."
        )
    return Server(url, token)


@contextmanager
def serve(port: int = DEFAULT_PORT) -> Iterator[RunningServer]:
    """Run Label Studio on loopback for the length of the block, installing it the first time."""
    folder = data_folder().absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _alone_in(folder), socket.socket() as dead_end:
        _require_free(port)
        program = _installed()
        _require_free(port)  # again, as installing takes a while
        login = _save_login(f"http://{_LOOPBACK}:{port}")
        # One call home has no switch. A proxy port that is bound but not listening refuses it.
        dead_end.bind((_LOOPBACK, 0))
        proxy = f"http://{_LOOPBACK}:{dead_end.getsockname()[1]}"
        environment = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            **_SETTINGS,
            "HTTP_PROXY": proxy,
            "HTTPS_PROXY": proxy,
            "LABEL_STUDIO_BASE_DATA_DIR": str(folder),
            "LABEL_STUDIO_USERNAME": login["email"],
            "LABEL_STUDIO_PASSWORD": login["password"],
            "LABEL_STUDIO_USER_TOKEN": login["token"],
        }
        options = ["--no-browser", "--enable-legacy-api-token", "--internal-host", _LOOPBACK]
        log = folder / "server.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [program, "start", *options, "--port", str(port)],
                env=environment,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            _wait_until_healthy(process, port, log)
            yield RunningServer(login["url"], login["token"], process)
        finally:
            process.terminate()
            process.wait()


def _is_healthy(port: int) -> bool:
    connection = HTTPConnection(_LOOPBACK, port, timeout=60)
    try:
        with suppress(OSError, HTTPException):
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        return False
    finally:
        connection.close()


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    try:
        held = FileLock(folder / "serve.lock").acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"A server is already running on the data in {folder}.") from error
    with held:
        yield


def _require_free(port: int) -> None:
    # Left to itself the server would move to the next port, and our token would go to a stranger.
    if not 0 < port < 2**16:
        raise InputError(f"The port must be from 1 to 65535, not {port}.")
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except OSError as error:
        raise InputError(f"Port {port} is not free. Choose another with --port.") from error


def _installed() -> Path:
    """The server's program, in an environment of its own: its pins conflict with ours."""
    folder = cache_folder("label-studio", VERSION)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "installed").exists():
            uv = [require("uv", "label").find_uv_bin(), "--quiet"]
            for step in (
                ["venv", "--clear", "--no-project", "--python", sys.executable, str(folder)],
                ["pip", "install", "--python", str(folder), f"label-studio=={VERSION}"],
            ):
                # Run outside the user's project, whose uv settings are not meant for the server.
                if subprocess.run([*uv, *step], cwd=folder.parent).returncode:
                    raise HeldoutError(f"Could not install Label Studio {VERSION} into {folder}.")
            (folder / "installed").touch()
    return folder / ("Scripts" if os.name == "nt" else "bin") / "label-studio"


def _login() -> dict[str, str]:
    return read_versioned(login_file(), "login", 1) if login_file().exists() else {}


def _save_login(url: str) -> dict[str, str]:
    login = _login() or {
        "email": "admin@heldout.invalid",
        "password": secrets.token_urlsafe(18),
        "token": secrets.token_hex(20),
    }
    login["url"] = url
    with atomic(login_file()) as scratch:
        scratch.touch(mode=0o600)
        scratch.write_text(json.dumps({"format": "heldout-login", "version": 1, **login}, indent=1))
    return login


def _wait_until_healthy(process: "subprocess.Popen[bytes]", port: int, log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not _is_healthy(port):
        if process.poll() is not None or time.monotonic() > deadline:
            raise HeldoutError(f"Label Studio did not start. Its log is {log}.")
        time.sleep(0.25)
