"""What the plugin adds to a pytest run that does not use it."""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from harness import Row, main, run_process

RUNS, ALLOWED_SECONDS = 25, 0.025


def measure():
    # Other plugins stay out of both sides, since their start-up would only add noise.
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "test_other.py").write_text("def test_other():\n    pass\n")

        def seconds(*options):
            command = [sys.executable, "-m", "pytest", "-q", *options]
            taken, _, output = run_process(command, cwd=scratch, env=environment)
            assert "1 passed" in output
            return taken

        pairs = [(seconds(), seconds("-p", "heldout")) for _ in range(RUNS + 1)][1:]
    alone, added = median(a for a, _ in pairs), median(b - a for a, b in pairs)
    yield Row(
        "An unrelated pytest run",
        "pytest alone",
        alone,
        alone + added,
        target=alone / (alone + ALLOWED_SECONDS),
        note=f"The plugin adds {added * 1000:.0f} ms, the median of {RUNS} pairs of runs.",
    )


if __name__ == "__main__":
    main(measure)
