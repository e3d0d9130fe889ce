"""What installing heldout adds to a pytest run that does not use it."""

import os
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from harness import ROOT, Row, main, peer_python, run_process

RUNS, ALLOWED_SECONDS = 20, 0.025
# Timed from within, after pytest's own import, whose noise is larger than what is measured.
TIMED = """
import time, pytest
started = time.perf_counter()
assert pytest.main(["-q"]) == 0
print(time.perf_counter() - started)
"""


def measure():
    # Two environments with no other plugin. They differ in heldout's wheel alone.
    pinned = [f"{name}=={version(name)}" for name in ("pytest", "lazy-loader")]
    pythons = [peer_python(name, *pinned) for name in ("pytest-alone", "pytest-with-heldout")]
    install = ["pip", "install", "-q", "--compile-bytecode", "--reinstall", "--no-deps", ROOT]
    subprocess.run([sys.executable, "-m", "uv", *install, "--python", pythons[1]], check=True)
    # The hardest case, as in many containers: pytest cannot keep bytecode of its own.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPATH": ""}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "test_other.py").write_text("def test_other():\n    pass\n")

        def seconds(python):
            whole, _, output = run_process([python, "-c", TIMED], cwd=scratch, env=environment)
            return whole, float(output.split()[-1])

        runs = [(*seconds(pythons[0]), *seconds(pythons[1])) for _ in range(RUNS)]
    # Noise only ever adds time, so the fastest runs are the steadiest.
    alone, without, _, within = map(min, zip(*runs, strict=True))
    yield Row(
        "An unrelated pytest run",
        "pytest alone",
        alone,
        alone + within - without,
        target=alone / (alone + ALLOWED_SECONDS),
        note=f"The plugin adds {(within - without) * 1000:.0f} ms, in the best of {RUNS} runs.",
    )


if __name__ == "__main__":
    main(measure)
