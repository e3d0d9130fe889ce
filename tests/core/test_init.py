import pytest
from projects import Project

from heldout.cli import main

OWN_SETTINGS = '[tool.pytest.ini_options]\naddopts = "-q"\n'


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def init(folder, *flags):
    project = Project(folder)
    project.write("pyproject.toml", OWN_SETTINGS)
    assert main(["init", str(folder), *flags]) == 0
    return project


def test_the_starters_pass_without_a_note_on_the_split_then_catch_broken_models(tmp_path):
    init(tmp_path)
    project = init(tmp_path, "--search")
    assert "6 passed" in project.shell("pytest benchmarks/ -W error").stdout
    on_clicks = [result for result in project.results()["results"] if "temporal" in result["task"]]
    assert len(on_clicks) == 4
    assert all(n.startswith("Tied scores") for result in on_clicks for n in result["notices"])

    project.edit("adapters/my_model.py", "return queries", "return -queries")
    project.edit("adapters/my_search.py", "scores.most_common(k)", "scores.most_common()[::-1][:k]")
    broken = project.shell("pytest")  # at the root, without the suite's own settings
    assert broken.returncode == 1
    assert "ndcg@10 fell" in broken.stdout
    assert (project.statuses()["MyModel"], project.statuses()["MySearch"]) == ("regressed",) * 2


def test_a_ref_catches_a_fall_that_still_beats_popularity(tmp_path):
    project = init(tmp_path)
    project.git("init", "-q")
    project.commit()
    project.edit("adapters/my_model.py", "corpus.matrix()", "corpus.matrix()[::4]")
    done = project.shell("pytest benchmarks/ --heldout-against=HEAD")
    assert "1 failed, 3 passed" in done.stdout
    assert "HEAD" in done.stdout


@pytest.mark.parametrize("flags", [[], ["--search"]])
def test_nothing_is_overwritten(tmp_path, flags):
    init(tmp_path, *flags)
    for path in contents(tmp_path):
        path.write_text("mine")
    before = contents(tmp_path)
    assert main(["init", str(tmp_path), *flags]) == 0
    assert contents(tmp_path) == before
