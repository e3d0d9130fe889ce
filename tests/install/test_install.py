"""heldout as a stranger gets it: installed outside the checkout, into an empty environment."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
#: Each peer's extra, and what its checks need besides.
PEERS = {"rectools": [], "lenskit": [], "cornac": [], "pyterrier": ["pyterrier-pisa"]}
PROGRAMS = Path("env", "Scripts" if os.name == "nt" else "bin")

pytestmark = pytest.mark.install


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")) / "versions"
    for python in (*pyenv.glob(f"{version}.*/bin/python"), shutil.which(f"python{version}")):
        if python and subprocess.run([python, "-V"], capture_output=True).returncode == 0:
            return python
    pytest.skip(f"Python {version} is not installed")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(*UV, "build", "--out-dir", folder, cwd=ROOT)  # the wheel is built from the sdist
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize(
    ("version", "source"),
    [
        ("3.11", "wheel"),
        ("3.13", "git"),
        pytest.param("3.11", "git", marks=pytest.mark.full),
        pytest.param("3.13", "wheel", marks=pytest.mark.full),
    ],
)
def test_the_base_install_runs_the_starter_without_torch(wheel, tmp_path, version, source):
    run(find_python(version), "-m", "venv", "env", cwd=tmp_path)
    programs, project = tmp_path / PROGRAMS, tmp_path / "project"
    project.mkdir()
    requirement = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(programs / "pip", "install", "--quiet", requirement, cwd=project)
    assert "torch" not in run(programs / "pip", "freeze", cwd=project)
    run(programs / "heldout", "init", cwd=project)
    assert "4 passed" in run(programs / "pytest", "benchmarks/", "-W", "error", cwd=project)
    assert "MyModel" in (project / "reports" / "index.html").read_text()
    run(programs / "heldout", "publish", "--site", "site", cwd=project)
    assert (project / "site" / "index.html").exists()


@pytest.mark.full
@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - PEERS.keys() - {"all"}))
def test_each_extra_works_alone(wheel, tmp_path, extra):
    python = tmp_path / PROGRAMS / "python"
    run(*UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    pinned = ["--constraint", ROOT / "constraints.txt"]
    run(*UV, "pip", "install", "--python", python, *pinned, f"{wheel}[{extra}]", cwd=tmp_path)
    run(python, Path(__file__).with_name("use_extra.py"), extra, cwd=tmp_path)
    shutil.rmtree(tmp_path / "env")


@pytest.mark.parametrize(
    ("peer", "module", "source"),
    [
        ("rectools", "rectools.models", "wheel"),  # which pins NumPy 1
        *(
            pytest.param(*case, marks=pytest.mark.full)
            for case in [
                ("rectools", "rectools.models", "git"),
                ("replay-rec", "replay.metrics", "wheel"),
                ("replay-rec", "replay.metrics", "git"),
                ("lenskit", "lenskit.als", "wheel"),
                ("lenskit", "lenskit.als", "git"),
            ]
        ),
    ],
)
def test_the_starter_runs_beside_a_peer(wheel, tmp_path, peer, module, source):
    """The peer comes first, as on a team's machine, and heldout must leave it working."""
    programs, project = tmp_path / PROGRAMS, tmp_path / "project"
    project.mkdir()
    run(*UV, "venv", "--seed", "--python", sys.executable, "env", cwd=tmp_path)
    install = [*UV, "pip", "install", "--python", "env"]
    run(*install, peer, cwd=tmp_path)
    if source == "wheel":
        run(*install, wheel, cwd=tmp_path)
    else:
        run(programs / "pip", "install", "--quiet", f"git+{ROOT.as_uri()}", cwd=tmp_path)
    run(programs / "pip", "check", cwd=project)
    run(programs / "python", "-c", f"import pyarrow, {module}", cwd=project)
    run(programs / "heldout", "init", cwd=project)
    assert " passed" in run(programs / "pytest", "benchmarks/", cwd=project)
    shutil.rmtree(tmp_path / "env")


@pytest.mark.full
@pytest.mark.parametrize("peer", PEERS)
def test_each_adapter_agrees_with_its_library(wheel, tmp_path, data_folder, peer):
    data_folder("scifact" if peer == "pyterrier" else "ml-latest-small")
    run(*UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(*UV, "pip", "install", "--python", "env", f"{wheel}[{peer}]", *PEERS[peer], cwd=tmp_path)
    checks = shutil.copytree(Path(__file__).with_name("peers"), tmp_path / "checks")
    printed = run(tmp_path / PROGRAMS / "pytest", f"with_{peer}.py", cwd=checks)
    assert "skipped" not in printed
    shutil.rmtree(tmp_path / "env")
