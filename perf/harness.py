"""Timing heldout beside a peer. Each workload is a script in this folder with a `measure()`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
#: Generated inputs and the peers' environments, kept between runs.
SCRATCH = Path(os.environ.get("HELDOUT_PERF_SCRATCH", ROOT / ".cache" / "perf"))


class Skipped(Exception):
    """A workload's input is not on this machine. The message says how to get it."""


@dataclass
class Row:
    """One line of the speed table. Make it only after checking that both answers agree."""

    work: str
    peer: str
    peer_seconds: float
    seconds: float
    #: The least ratio of the peer's time to ours that meets the goal, if there is a goal.
    target: float | None = None
    note: str = ""

    @property
    def ratio(self):
        return self.peer_seconds / self.seconds


def best_of(function, repeats=3, warm=True):
    """The function's shortest time in seconds, and its result."""
    if warm:
        function()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - started)
    return min(times), result


def run_process(command, **options):
    """A whole process's seconds, peak resident bytes and standard output."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = psutil.Popen([str(part) for part in command], stdout=output, **options)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
        output.seek(0)
        return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), output.read()


def peer_python(name, *requirements):
    """The Python of an environment of the peer's own, for peers that cannot share ours."""
    folder = SCRATCH / "peers" / name
    python, uv = folder / "bin" / "python", [sys.executable, "-m", "uv", "--quiet"]
    if not (folder / "installed").exists():
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        install = ["pip", "install", "--compile-bytecode", "--python", python, *requirements]
        subprocess.run([*uv, *install], check=True)
        (folder / "installed").touch()
    return python


def named(options):
    """The options that the command line names, or else all."""
    return [name for name in options if name in sys.argv] or list(options)


def parts(**workloads):
    """The rows of the named workloads. One whose input is missing says so, and the rest go on."""
    for name in named(workloads):
        try:
            yield from workloads[name]()
        except Skipped as reason:
            print(f"Skipped {name}. {reason}", file=sys.stderr)


def main(measure):
    """Print the rows that `measure()` yields, as text or, with --json, for `perf/table.py`."""
    for row in measure():
        if "--json" in sys.argv:
            print(json.dumps(asdict(row)), flush=True)
        else:
            goal = f" (target {row.target:.3g}x)" if row.target else ""
            print(
                f"{row.work}: heldout {row.seconds:.3g} s, {row.peer} {row.peer_seconds:.3g} s, "
                f"{row.ratio:.3g}x{goal}. {row.note}",
                flush=True,
            )
