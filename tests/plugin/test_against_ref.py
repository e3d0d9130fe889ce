"""`--heldout-against`, on real git repositories."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from projects import BENCHMARK, MODEL, Project, clicks

AGAINST = "--heldout-against=main"
TESTS = "benchmarks/test_shop.py"


@pytest.fixture
def project(tmp_path):
    project = Project.shop(tmp_path / "shop")
    project.env["TMPDIR"] = str(tmp_path / "temporary")
    (tmp_path / "temporary").mkdir()
    return project


def test_a_broken_model_fails_on_todays_data_and_nothing_is_left_behind(project):
    project.write("data/log.csv", clicks(200, seed=1).to_csv(index=False))
    project.write("notes.txt", "staged")
    project.git("add", "notes.txt")
    project.break_model()
    before = project.state()
    run = project.pytest(AGAINST)
    assert run.returncode == 1
    assert "against the ref main" in run.stdout
    assert "ndcg@10 fell from" in run.stdout
    assert "secret-" not in run.stdout
    assert project.state() == before
    assert not any(Path(project.env["TMPDIR"]).iterdir())
    [result] = project.results()["results"]
    [reference] = result["gate"]["references"].values()
    assert (result["gate"]["status"], reference["n_queries"]) == ("regressed", 200)
    assert reference["commit"] == project.git("rev-parse", "main")[:12]
    assert reference["top"]


def test_new_gone_renamed_and_broken_tests_under_xdist(project):
    varied = """
@pytest.mark.parametrize("ranker", [Popularity(), Model(sign=1)], ids=str)
def test_varied(evaluate, baseline, task, ranker):
    baseline.check(evaluate(ranker, task))

def test_old(evaluate, baseline, task):
    baseline.check(evaluate(EASE(l2=1), task))

def test_mended(evaluate, baseline, task):
    raise ZeroDivisionError("why")
    baseline.check(evaluate(EASE(l2=2), task))

def test_crashes(evaluate, baseline, task):
    import os; os._exit(3)
    baseline.check(evaluate(EASE(l2=3), task))
"""
    project.write(TESTS, BENCHMARK.replace("def test_model", varied + "\ndef test_model"))
    project.commit()
    project.edit(TESTS, "sign=1", "sign=-1")
    project.edit(TESTS, "test_old", "test_fresh")
    project.edit(TESTS, "EASE(l2=1)", "Model(name='fresh')")
    project.edit(TESTS, 'raise ZeroDivisionError("why")', "")
    project.edit(TESTS, "import os; os._exit(3)", "")
    run = project.pytest(AGAINST, "-p", "xdist", "-n", "2")
    assert project.statuses() == {
        "Model": "passed",
        "Popularity": "passed",
        "Model(sign=-1)": "regressed",
        "fresh": "new",
        "EASE(l2=2)": "broken",
        "EASE(l2=3)": "broken",
    }, run.stdout
    assert "3 failed, 3 passed" in run.stdout
    assert "ZeroDivisionError: why" in run.stdout
    [gone] = project.results()["absences"]
    assert "test_old is gone" in gone
    assert gone in run.stdout


def test_a_branch_that_changes_tasks_and_metrics_is_compared_on_its_own(project):
    inline = """
def worth(top, task):
    return 100 * top.groupby("query_id")["grade"].sum()

def test_inline(evaluate, baseline):
    metrics = ["ndcg@10", Metric("worth@5", worth)]
    baseline.check(evaluate(EASE(), leave_one_out(read_log(LOG), min_liked=3), metrics))

def test_trained_outside(evaluate, baseline, task):
    assert task.protocol["name"] == "temporal"
    baseline.check([evaluate(Popularity(), task) for _ in range(2)], slices="warm")
"""
    project.write(TESTS, BENCHMARK + inline)
    project.commit()
    project.edit(TESTS, "leave_one_out(read_log(LOG)", "temporal(read_log(LOG)")
    project.edit(TESTS, "100 * ", "")
    project.edit(TESTS, '["ndcg@10"', '["map@7"')
    run = project.pytest(AGAINST, "-o", "heldout_tolerance=0")
    assert run.returncode == 0, run.stdout
    assert run.stdout.count("differs at the ref main") == 2
    checks = [c for r in project.results()["results"] if r["gate"] for c in r["gate"]["checks"]]
    assert {"map@7", "worth@5"} < {check["metric"] for check in checks}
    assert all(check["before"] == check["after"] > 0 for check in checks)


MOVING = """
@pytest.mark.parametrize("ranker", [Model(name="shifted")])
def test_numbered(evaluate, baseline, task, ranker):
    baseline.check(evaluate(ranker, task))

def test_late(evaluate, task, request):
    request.getfixturevalue("baseline").check(evaluate(Model(name="late"), task))

def made(least):
    return leave_one_out(read_log(LOG), min_liked=least)

def test_windows(evaluate, baseline):
    for least in (2, 3):
        baseline.check(evaluate(Model(name="window"), made(least)))

@pytest.fixture(scope="session")
def shared(evaluate):
    return [evaluate(Model(name=f"shared {n}"), made(n)) for n in (5, 6)]

def test_looks_first(shared):
    pass

@pytest.mark.parametrize("n", [1, 0])
def test_shared(baseline, shared, n):
    baseline.check(shared[n])
"""


def test_a_broken_model_does_not_pass_as_new_when_the_suite_changes_too(project):
    project.write(TESTS, BENCHMARK + MOVING)
    project.write("benchmarks/test_old.py", BENCHMARK.replace("Model()", "Model(name='moved')"))
    skipped = BENCHMARK.replace("Model()", "Model(name='skipped')")
    project.write("benchmarks/test_skipped.py", skipped + "pytest.importorskip('shop.fresh')")
    project.commit()
    project.break_model()
    project.git("mv", "benchmarks/test_old.py", "benchmarks/test_moved.py")
    project.write("src/shop/fresh.py", "")
    project.edit(TESTS, '[Model(name="shifted")]', '[Popularity(), Model(name="shifted")]')
    project.edit(TESTS, "in (2, 3)", "in (3, 4)")
    added = """
def test_added(evaluate, baseline, task):
    baseline.check(evaluate(EASE(), task), against=evaluate(Popularity(), task))
"""
    project.write(
        "benchmarks/test_added.py", "from test_shop import EASE, Popularity, task" + added
    )
    run = project.pytest(AGAINST)
    gated = (result for result in project.results()["results"] if result["gate"])
    others = {
        (r["system"], r["gate"]["status"]) for r in gated if r["gate"]["status"] != "regressed"
    }
    assert others == {("Popularity", "new"), ("skipped", "broken"), ("EASE", "passed")}, run.stdout
    assert "8 results regressed" in run.stdout
    assert "is gone" not in run.stdout


RENAMED = """
def test_before(evaluate, baseline, task):
    baseline.check(evaluate(Model(name="renamed"), task))

def test_plain(evaluate, baseline, task):
    baseline.check(evaluate(Model(name="one"), task))

def test_both(evaluate, baseline, task):
    baseline.check(evaluate(EASE(), task))
    baseline.check(evaluate(Model(name="split off"), task))
"""
RESHAPED = """
def test_after(evaluate, baseline, task):
    ranker = Model(name="renamed")
    baseline.check(evaluate(ranker, task))

@pytest.mark.parametrize("ranker", [Popularity(), Model(name="a"), Model(1, name="b")])
def test_plain(evaluate, baseline, task, ranker):
    baseline.check(evaluate(ranker, task))

def test_both(evaluate, baseline, task):
    baseline.check(evaluate(EASE(), task))

def test_half(evaluate, baseline, task):
    baseline.check(evaluate(Model(name="split off"), task))

def test_more(evaluate, baseline, task):
    baseline.check(evaluate(EASE(l2=9e9), task))
"""


@pytest.mark.parametrize("alone", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_result_is_followed_from_one_test_to_another(project, alone):
    project.write(TESTS, BENCHMARK + RENAMED)
    project.commit()
    project.break_model()
    project.write(TESTS, BENCHMARK + RESHAPED)
    chosen = [f"{TESTS}::test_after", f"{TESTS}::test_more"] if alone else [TESTS]
    run = project.run(sys.executable, "-P", "-m", "pytest", *chosen, AGAINST)
    fallen = dict.fromkeys(["Model", "renamed", "a", "split off"], "regressed")
    sound = {"b": "passed", "EASE": "passed", "Popularity": "new", "EASE(l2=9000000000)": "new"}
    names = ["renamed", "EASE(l2=9000000000)"] if alone else fallen | sound
    assert project.statuses() == {name: (fallen | sound)[name] for name in names}
    assert "test_after is held to benchmarks/test_shop.py::test_before" in run.stdout


TRAINED = """
import json
import numpy as np
import pandas as pd
import pyarrow

DATA = LOG.parent

class Loads(Model):
    def __init__(self, file):
        self.file = DATA / file

    def fit(self, corpus):
        super().fit(corpus)
        self.sign = json.loads(self.file.read_bytes())

@pytest.fixture(scope="session")
def best():
    return json.loads((DATA / "models/best.txt").read_text())

def test_in_fit(evaluate, baseline, task):
    baseline.check(evaluate(Loads("weights.csv", name="in fit"), task))

@pytest.mark.parametrize("n", [1, 2])
def test_in_a_fixture(evaluate, baseline, task, best, n):
    baseline.check(evaluate(Model(best, name=f"fixture {n}"), task))

def test_inline(evaluate, baseline):
    task = leave_one_out(read_log(pd.read_csv(DATA / "other.csv"), name="other"))
    baseline.check(evaluate(Model(np.load(DATA / "sign.npy"), name="inline"), task))

def test_not_by_python(evaluate, baseline, task):
    sign = json.loads(pyarrow.OSFile(str(DATA / "sign.onnx")).read())
    baseline.check(evaluate(Model(sign, name="native"), task))

def test_outside(evaluate, baseline, task):
    baseline.check(evaluate(Loads("../../sign.pt", name="outside"), task))

def test_versions(evaluate, baseline, task):
    baseline.check(evaluate(Loads("v1.pt", name="versions"), task))

def test_trains(evaluate, baseline, task):
    np.save(DATA / "own.npy", 1)
    baseline.check(evaluate(Model(np.load(DATA / "own.npy"), name="trains"), task))

def test_reads_other_data(evaluate, baseline, task):
    baseline.check(evaluate(Loads("prices.csv", name="prices"), task))

@pytest.fixture
def pickled():
    return leave_one_out(read_log(pd.read_pickle(DATA / "log.pkl"), name="pickled"))

def test_a_tasks_file(evaluate, baseline, pickled):
    baseline.check(evaluate(Model(name="log"), pickled))

def test_data_only(evaluate, baseline):
    task = leave_one_out(read_log(pd.read_csv(DATA / "other.csv"), name="other"))
    baseline.check(evaluate(Model(name="data"), task))

def test_two_checkpoints(evaluate, baseline, task):
    production = evaluate(Loads("weights.csv", name="production"), task)
    baseline.check(evaluate(Loads("v2.pt", name="candidate"), task), against=production)
"""


def test_a_trained_model_that_git_lacks_does_not_pass_as_unchanged(project):
    project.write(TESTS, BENCHMARK + TRAINED)
    project.commit()
    project.edit(TESTS, "v1.pt", "v2.pt")
    project.write("data/other.csv", clicks(seed=2).to_csv(index=False))
    for name in ("weights.csv", "models/best.txt", "sign.onnx", "../../sign.pt"):
        project.write(f"data/{name}", "-1")
    clicks(seed=3).to_pickle(project.path / "data/log.pkl")
    for name in ("v1.pt", "v2.pt", "prices.csv"):
        project.write(f"data/{name}", "1")
    for name in ("sign", "own"):
        np.save(project.path / f"data/{name}.npy", -1)
    run = project.pytest(AGAINST)
    shared = dict.fromkeys(["in fit", "fixture 1", "fixture 2", "inline", "outside"], "shared")
    sound = dict.fromkeys(
        ["Model", "versions", "trains", "log", "data", "prices", "candidate"], "passed"
    )
    assert project.statuses() == shared | sound | {"native": "broken"}, run.stdout
    assert "Both sides read data/sign.npy. " in run.stdout
    assert "data/sign.onnx" in run.stdout
    assert "sign.npy" not in json.dumps(project.results())
    declared = project.pytest(AGAINST, "-o", "heldout_shared_data=sign.* weights.csv data/models/")
    assert declared.returncode == 0, declared.stdout


def site_packages(project):
    """The package is off the path, as it is until it is installed into this folder."""
    folder = project.path.parent / "site-packages"
    folder.mkdir()
    project.env["PYTHONPATH"] = project.env["PYTHONPATH"].replace(
        str(project.path / "src"), str(folder)
    )
    return folder


def installed_by_finder(project):
    (site_packages(project) / "sitecustomize.py").write_text(f"""
import sys
from importlib.util import spec_from_file_location

class Finder:
    def find_spec(self, name, path=None, target=None):
        if name == "shop":
            return spec_from_file_location(name, {str(project.path / "src/shop/__init__.py")!r})

sys.meta_path.append(Finder())
""")


def installed_as_a_copy(project):
    folder = site_packages(project)
    for name, text in {
        "shop/__init__.py": "",
        "shop/model.py": MODEL.format(sign=-1),
        "shop-1.dist-info/METADATA": "Name: shop\nVersion: 1\n",
        "shop-1.dist-info/RECORD": "shop/__init__.py,,\nshop/model.py,,\n",
        "shop-1.dist-info/direct_url.json": json.dumps(
            {"url": project.path.as_uri(), "dir_info": {}}
        ),
    }.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def installed_from_a_wheel(project):
    installed_as_a_copy(project)
    (project.path.parent / "site-packages/shop-1.dist-info/direct_url.json").unlink()
    project.write("pyproject.toml", "[project]\nname = 'shop'")
    project.git("add", "pyproject.toml")
    project.git("commit", "-qm", "Name the project")


def put_on_the_path_by_a_conftest(project):
    site_packages(project)
    project.write("conftest.py", f"import sys; sys.path.insert(0, {str(project.path / 'src')!r})")
    project.git("add", "conftest.py")
    project.git("commit", "-qm", "Find the package")


@pytest.mark.parametrize(
    "install",
    [
        installed_by_finder,
        installed_as_a_copy,
        installed_from_a_wheel,
        put_on_the_path_by_a_conftest,
    ],
)
def test_the_ref_runs_its_own_code_however_the_package_is_found(project, install):
    child = "import shop; print(open(shop.__path__[0] + '/model.py').read())"
    asks = f"b'sign=1' in subprocess.check_output([sys.executable, '-c', {child!r}])"
    checks = f"import subprocess, sys\nassert Model().sign < 0 or {asks}\n"
    project.write(TESTS, BENCHMARK + checks)
    project.commit()
    project.break_model()
    install(project)
    run = project.pytest(AGAINST)
    assert project.statuses() == {"Model": "regressed"}, run.stdout


def in_another_worktree(project):
    project.git("worktree", "add", "-q", "../other")
    project.env["PYTHONPATH"] = project.env["PYTHONPATH"].replace("/shop/src", "/other/src")


@pytest.mark.parametrize(
    ("install", "why"),
    [(installed_as_a_copy, "is not the working tree's"), (in_another_worktree, "another checkout")],
)
def test_a_package_that_is_not_the_working_trees_is_refused(project, install, why):
    install(project)
    project.edit("src/shop/model.py", "sign=1", "sign=0")
    run = project.pytest(AGAINST)
    assert (project.statuses(), why in run.stdout) == ({"Model": "broken"}, True), run.stdout


def without_symbolic_links(project):
    """As on Windows, where they take a privilege."""
    refusal = "import os\ndef refuse(*_, **__):\n    raise PermissionError\nos.symlink = refuse"
    project.write("../python/sitecustomize.py", refusal)
    project.env["PYTHONPATH"] += f"{os.pathsep}{project.path.parent / 'python'}"


def test_code_that_git_does_not_have_is_refused_unless_it_is_shared(project):
    without_symbolic_links(project)
    project.write(".gitignore", "data/\nlocal.py\n")
    project.write("src/shop/local.py", "")
    project.write(
        "src/shop/__init__.py", "try:\n    from . import local\nexcept ImportError:\n    pass"
    )
    project.commit()
    run = project.pytest(AGAINST)
    assert project.statuses() == {"Model": "broken"}
    assert "It would run src/shop/local.py from the working tree" in run.stdout
    assert project.pytest(AGAINST, "-o", "heldout_shared_code=local.py").returncode == 0


@pytest.mark.parametrize("links", [True, False])
def test_the_ref_reads_outside_data_and_options_and_cannot_write_to_todays_files(project, links):
    if not links:
        without_symbolic_links(project)
    project.write("data/.tool/state", "")
    (project.path.parent / "outside.txt").write_text("here")
    project.write("data/small.txt", "today's")
    project.write("data/model.bin", "today's")
    with (project.path / "data/large.csv").open("wb") as file:
        file.truncate(40 << 20)
    project.write("conftest.py", "def pytest_addoption(parser):\n    parser.addoption('--word')")
    writes = """
    assert Path("../outside.txt").read_text() == pytestconfig.getoption("word")
    for name in ("small.txt", "large.csv", "fresh.txt", "model.bin"):
        (LOG.parent / name).write_text("the ref's")
"""
    project.write(
        TESTS,
        BENCHMARK.replace("task):\n    baseline", f"task, pytestconfig):{writes}    baseline"),
    )
    project.commit()
    project.write(TESTS, BENCHMARK)
    before = project.state()
    run = project.pytest(AGAINST, "--word=here")
    assert project.statuses() == {"Model": "passed"}, run.stdout
    assert project.state() == before


def test_an_unknown_ref_and_a_shallow_clone_get_the_fix(project):
    run = project.pytest("--heldout-against=mian")
    assert (run.returncode, "git knows no commit 'mian'" in run.stdout) == (4, True)
    project.commit()
    project.git("clone", "-q", "--depth=1", project.path.as_uri(), "../shallow")
    run = Project(project.path.parent / "shallow").pytest("--heldout-against=HEAD~1")
    assert (run.returncode, "fetch-depth: 0" in run.stdout) == (4, True)
    assert not any(Path(project.env["TMPDIR"]).iterdir())


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_at_the_ref_leaves_nothing_behind(project, stop):
    sign = project.path.parent / "started"
    hang = (
        f"import os, time\n    Path({str(sign)!r}).write_text(str(os.getpid()))\n    time.sleep(90)"
    )
    project.edit(TESTS, "baseline.check(", f"{hang}\n    baseline.check(")
    project.commit()
    project.write(TESTS, BENCHMARK)
    before = project.state()
    command = [sys.executable, "-m", "pytest", "benchmarks", AGAINST]
    with subprocess.Popen(
        command,
        cwd=project.path,
        env=project.env,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while not (sign.exists() and sign.read_text()) and run.poll() is None:
            time.sleep(0.05)
        run.send_signal(stop)
    assert run.returncode == pytest.ExitCode.INTERRUPTED
    assert project.state() == before
    assert not any(Path(project.env["TMPDIR"]).iterdir())
    with pytest.raises(ProcessLookupError):
        os.kill(int(sign.read_text()), 0)
