import subprocess
import sys

from heldout.cli import main

OWN_SETTINGS = '[tool.pytest.ini_options]\naddopts = "-q"\n'


def pytest_in(folder, *arguments):
    command = [sys.executable, "-B", "-m", "pytest", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_starter_passes_then_catches_a_broken_model_and_is_never_overwritten(tmp_path):
    (tmp_path / "pyproject.toml").write_text(OWN_SETTINGS)
    assert main(["init", str(tmp_path)]) == 0
    assert (tmp_path / "pyproject.toml").read_text() == OWN_SETTINGS
    assert "4 passed" in pytest_in(tmp_path, "benchmarks/").stdout
    assert "generated-clicks" in (tmp_path / "reports" / "index.html").read_text()

    model = tmp_path / "adapters" / "my_model.py"
    model.write_text(model.read_text().replace("return queries", "return -queries"))
    broken = pytest_in(tmp_path)
    assert broken.returncode == 1
    assert "ndcg@10 fell" in broken.stdout

    before = contents(tmp_path)
    assert main(["init", str(tmp_path)]) == 0
    assert contents(tmp_path) == before
