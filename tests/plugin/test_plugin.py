"""The plugin, through whole pytest runs in a folder of their own."""

import json
import shlex

import pytest

# pytester unloads what a run imports, and NumPy and its kin cannot be loaded twice.
import heldout.adapters.simple
import heldout.plugin.finishing
import heldout.plugin.gate
import heldout.ratings  # noqa: F401
from heldout.cli import main

PRELUDE = """
import os

import numpy as np
import pandas as pd
import pytest

from heldout import Corpus, Scorer, Task

def make_task(n_items=30):
    users = [f"secret-{n}" for n in range(24)]
    rows = pd.DataFrame({"user_id": users, "item_id": "i0"})
    return Task(
        Corpus({f"i{n}": f"Title {n}" for n in range(n_items)}, rows),
        pd.DataFrame({"user": users}, users),
        {user: [f"i{1 + n % 8}"] for n, user in enumerate(users)},
        name="shop",
        slices={"cold": users[:6]},
    )

class Model(Scorer):
    def __init__(self, depth=1):
        self.depth = depth

    def score(self, queries):
        sign = 1 if os.environ.get("BROKEN") else -1
        return np.tile(sign * np.arange(queries.history.shape[1]), (len(queries), 1))

@pytest.fixture(scope="session")
def task():
    return make_task(int(os.environ.get("ITEMS", 30)))
"""
GATED = """
def test_gate(evaluate, baseline, task):
    baseline.check(evaluate(Model(), task))
"""
BASELINE = "benchmarks/baselines/shop/Model.json"


class Suite:
    def __init__(self, pytester):
        self.pytester, self.path = pytester, pytester.path
        pytester.makeini("[pytest]")
        self.write(GATED)

    def write(self, tests):
        imports = "from heldout.adapters import Popularity, Random\n"
        self.pytester.makepyfile(**{"benchmarks/test_shop": PRELUDE + imports + tests})

    def run(self, *options, **settings):
        return self.pytester.runpytest("-p", "heldout", "-q", *options, **settings)

    def spawn(self, *options):
        return self.pytester.runpytest_subprocess("-p", "heldout", "-p", "xdist", *options)

    def results(self, folder="reports"):
        return json.loads((self.path / folder / "results.json").read_text())

    def files(self, folder):
        found = (path for path in (self.path / folder).rglob("*") if path.is_file())
        return {str(path.relative_to(self.path / folder)): path.read_bytes() for path in found}


@pytest.fixture
def suite(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return Suite(pytester)


def test_the_life_of_a_baseline(suite, monkeypatch):
    missing = suite.run()
    missing.assert_outcomes(failed=1)
    missing.stdout.fnmatch_lines(["*It has no baseline.", "*--heldout-update"])
    assert not (suite.path / "benchmarks/baselines").exists()

    suite.run("--heldout-update").stdout.fnmatch_lines(["Wrote 1 baseline."])
    accepted = suite.files("benchmarks/baselines")
    passing = suite.run()
    passing.assert_outcomes(passed=1)
    passing.stdout.fnmatch_lines(["shop: 24 queries, 30 items", "  Model * passed", "Report: *"])

    monkeypatch.setenv("BROKEN", "1")
    failing = suite.run()
    failing.assert_outcomes(failed=1)
    failing.stdout.fnmatch_lines(
        ["*ndcg@10 fell from * to 0.0000 *24 lost*", "*Worst*1.000 to 0.000*"]
    )
    assert "secret-" not in failing.stdout.str()
    assert suite.results()["results"][0]["gate"]["status"] == "regressed"
    assert "1 result regressed." in (suite.path / "reports/index.html").read_text("utf-8")
    assert not any(b"secret-" in content for content in suite.files("reports").values())
    assert suite.files("benchmarks/baselines") == accepted

    monkeypatch.delenv("BROKEN")
    monkeypatch.setenv("ITEMS", "31")
    suite.run().stdout.fnmatch_lines(["*The task's fingerprint changed*", "1 failed*"])


@pytest.mark.parametrize("folder", [".", "benchmarks"])
def test_the_printed_command_accepts_the_result(suite, monkeypatch, folder):
    suite.pytester.makeini("[pytest]\naddopts = -m 'not slow'\nmarkers = slow")
    marks = "@pytest.mark.slow\n@pytest.mark.parametrize('n', [\"it's (a, b) $HOME\"])"
    suite.write(marks + GATED.replace("task):", "task, n):"))
    monkeypatch.chdir(suite.path / folder)
    [command] = {
        line.partition("To accept this result: ")[2]
        for line in suite.run("-m", "slow").outlines
        if "To accept" in line
    }
    program, *options = shlex.split(command)
    assert program == "pytest"
    suite.run(*options).assert_outcomes(passed=1)
    suite.run("-m", "slow").assert_outcomes(passed=1)


def test_an_update_mends_a_damaged_baseline_and_spares_a_newer_one(suite):
    path = suite.path / BASELINE
    path.parent.mkdir(parents=True)
    path.write_text("<<<<<<< HEAD")
    suite.run().stdout.fnmatch_lines(["*Model.json is damaged*", "*--heldout-update", "1 failed*"])
    assert str(suite.path) not in json.dumps(suite.results())
    suite.run("--heldout-update").assert_outcomes(passed=1)

    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"version": 99}))
    suite.run("--heldout-update").stdout.fnmatch_lines(["*version 99*Upgrade*", "1 failed*"])
    assert path.read_text() == newer


@pytest.mark.parametrize(
    "ending",
    [
        "    assert False",
        "@pytest.fixture(autouse=True)\ndef untidy():\n    yield\n    assert False",
        "def test_stop():\n    raise KeyboardInterrupt",
    ],
)
def test_a_failed_test_or_an_interrupted_run_writes_no_baseline(suite, ending):
    suite.write(GATED + ending)
    run = suite.run("--heldout-update", no_reraise_ctrlc=True)
    run.stdout.fnmatch_lines(["Did not write 1 baseline*"])
    assert not (suite.path / "benchmarks/baselines").exists()
    assert sorted(suite.files("reports")) == [".gitignore", "index.html", "results.json"]
    assert suite.results()["complete"] == ("assert" in ending)
    assert suite.results()["results"][0]["gate"] is None


def test_workers_write_the_same_files_as_one_process(suite):
    suite.write("""
@pytest.mark.parametrize("ranker", [Model(), Popularity(), Random(), Random(seed=1)], ids=str)
def test_gate(evaluate, baseline, task, ranker):
    baseline.check(evaluate(ranker, task))
    baseline.check(evaluate(ranker, task, ["mrr", "coverage@5"]))
    baseline.check(evaluate(ranker, task.sampled(5)))

def test_skipped(evaluate):
    pytest.skip("not today")
""")
    outputs = []
    for run, options in ((suite.run, []), (suite.spawn, ["-n", "2"])):
        run("--heldout-update", *options).assert_outcomes(passed=4, skipped=1)
        results = suite.results()
        del results["time"]
        for result in results["results"]:
            del result["time"], result["timings"], result["provenance"]["versions"]
        outputs.append((json.dumps(results), suite.files("benchmarks/baselines")))
        (suite.path / "benchmarks/baselines").rename(suite.path / f"old{len(outputs)}")
    assert outputs[0] == outputs[1]
    assert len(outputs[0][1]) == 16
    assert {"ndcg@10", "coverage@5"} <= results["results"][0]["metrics"].keys()


CLASH = """
@pytest.mark.parametrize("depth", [1, 2])
def test_gate(evaluate, baseline, task, depth):
    baseline.check(evaluate(Model(depth, name="mine"), task))
"""


def test_one_name_for_two_rankers_or_tasks_is_an_error(suite):
    tasks = "def test_tasks(evaluate):\n    evaluate(Random(), make_task(40))"
    suite.write(CLASH + tasks)
    run = suite.run("--heldout-update")
    run.assert_outcomes(passed=1, failed=2)
    run.stdout.fnmatch_lines(["*rankers have the name 'mine'*", "*tasks have the name 'shop'*"])


def test_a_clash_between_workers_is_an_error(suite):
    suite.write(CLASH)
    run = suite.spawn("--heldout-update", "-n", "2")
    assert run.ret == 1
    run.stdout.fnmatch_lines(["ERROR: *rankers have the name 'mine'*"])
    assert not (suite.path / "benchmarks/baselines").exists()


def test_a_test_that_kills_its_worker_counts_as_failed(suite):
    suite.write(GATED + "def test_crash(evaluate):\n    os._exit(1)")
    suite.spawn("--heldout-update", "-n", "1").stdout.fnmatch_lines(["1 test failed."])


def test_unavailable_data_is_an_error_unless_the_suite_skips_it(suite):
    suite.write("""
from heldout import DataUnavailable

@pytest.fixture
def absent(tmp_path):
    raise DataUnavailable(f"Put the files in {tmp_path}/big.")

def test_absent(evaluate, absent): ...

def test_present(evaluate, task):
    evaluate(Model(), task)
""")
    suite.run().assert_outcomes(passed=1, errors=1)
    suite.pytester.makeini("[pytest]\nheldout_skip_unavailable = true")
    run = suite.run()
    run.assert_outcomes(passed=1, skipped=1)
    run.stdout.fnmatch_lines(["Skipped *test_absent: Put the files in *test_absent0/big."])
    assert "Put the files in …/big." in (suite.path / "reports/index.html").read_text("utf-8")
    suite.run("--heldout-require-data").assert_outcomes(passed=1, errors=1)


def test_part_of_the_suite_reports_only_itself(suite):
    suite.write("""
@pytest.mark.parametrize("ranker", [Model(), Random()], ids=str)
def test_all(evaluate, task, ranker):
    evaluate(ranker, task)
""")
    suite.run()
    suite.run("-k", "Random")
    assert [result["system"] for result in suite.results()["results"]] == ["Random"]
    assert "This is part of the suite" in (suite.path / "reports/index.html").read_text("utf-8")


def test_settings_seeds_and_slices(suite):
    settings = "heldout_report = out\nheldout_metrics = hit@3 mrr\nheldout_show_ids = true"
    suite.pytester.makeini(f"[pytest]\n{settings}")
    suite.write("""
def test_seeds(evaluate, baseline, task):
    runs = [evaluate(Random(seed=seed), task) for seed in range(3)]
    baseline.check(runs, slices=["cold"], significant=True)
    named = [evaluate(Random(seed=seed, name="named"), task) for seed in range(3)]
    baseline.check(named, against=runs)
""")
    suite.run("--heldout-update", "--heldout-report=elsewhere").assert_outcomes(passed=1)
    suite.run().assert_outcomes(passed=1)
    gated = {
        result["system"]: result for result in suite.results("out")["results"] if result["gate"]
    }
    mean = gated["Random, mean of 3 seeds"]
    assert gated["named, mean of 3 seeds"]["gate"]["status"] == "passed"
    assert list(mean["metrics"]) == ["hit@3", "mrr"]
    assert b"secret-0" in suite.files("elsewhere")["index.html"]


def test_a_report_that_cannot_be_written_fails_the_run(suite):
    (suite.path / "reports").write_text("a file")
    run = suite.run("--heldout-update")
    assert run.ret == 1
    run.stdout.fnmatch_lines(["ERROR: Could not write *"])


def test_no_rating_is_said_to_have_had_the_error_of_its_pool(suite, monkeypatch):
    suite.write("""
from heldout.qrels import read_log
from heldout.ratings import RatingTask

class Constant(Scorer):
    def score(self, queries):
        return np.full(queries.history.shape, 5.0 if os.environ.get("BROKEN") else 3.0)

def test_gate(evaluate, baseline):
    rows = [(f"u{u}", f"i{i}", 1 + (u + i) % 5) for u in range(20) for i in range(10)]
    log = read_log(pd.DataFrame(rows, columns=["user_id", "item_id", "rating"]))
    baseline.check(evaluate(Constant(), RatingTask(log, k=3)))
""")
    suite.run("--heldout-update").assert_outcomes(passed=1)
    monkeypatch.setenv("BROKEN", "1")
    output = suite.run().stdout.str()
    assert "rmse rose from" in output
    assert "Worst queries" not in output


def test_a_run_that_evaluates_nothing_loads_prints_and_writes_nothing(suite):
    suite.pytester.makepyfile(
        test_other="""
        import sys

        def test_other():
            assert not {"numpy", "pandas", "jinja2"} & set(sys.modules)
            assert not {"heldout.plugin.privacy", "heldout.plugin.scope"} & set(sys.modules)

        def test_only_the_contract_tests_are_rewritten():
            import heldout.testing

            assert "@pytest_ar" in vars(heldout.testing)
            assert "@pytest_ar" not in vars(heldout.metrics.metric)
        """
    )
    run = suite.spawn("-q", "test_other.py")
    run.assert_outcomes(passed=2)
    assert not any("heldout" in line for line in run.outlines[1:])
    assert not (suite.path / "reports").exists()


def test_a_run_whose_benchmarks_all_fail_does_not_leave_the_last_report_standing(suite):
    suite.run("--heldout-update")
    suite.write("def test_gate(evaluate):\n    evaluate(Model(), Task([], []))")
    output = suite.run().stdout.str()
    assert "The corpus is empty" in output
    assert "corpus.py" not in output
    assert suite.results()["results"] == []
    assert "1 test failed" in (suite.path / "reports" / "index.html").read_text()
    assert main(["report", "--format", "markdown", "--out", "summary.md"]) == 0
    assert "1 test failed" in (suite.path / "summary.md").read_text("utf-8")
    assert main(["publish", "--site", "site"]) == 0


TWO_MODELS = """
class Weights:
    def __init__(self, sign):
        self.sign = sign

    def scores(self, n):
        return self.__dict__["si" + "gn"] * np.arange(n)

class Wrapped(Scorer):
    def __init__(self, function, key=None):
        self.function = function

    def score(self, queries):
        return np.tile(self.function(queries.history.shape[1]), (len(queries), 1))

def opaque(sign):
    model = Weights(0)
    model.__dict__ = {"sign": sign}
    return lambda n: model.scores(n)

@pytest.mark.parametrize("ranker", RANKERS)
def test_gate(evaluate, baseline, task, ranker):
    baseline.check(evaluate(ranker, task))
"""


@pytest.mark.parametrize(
    ("rankers", "error"),
    [
        ("Wrapped(opaque(1)), Wrapped(opaque(-1))", "their results differ"),
        ("Wrapped(opaque(1)), Wrapped(opaque(2))", "their results differ"),
        ("Wrapped(opaque(1), 'a'), Wrapped(opaque(1), 'b')", "differently configured"),
        ("Wrapped(opaque(1)), Wrapped(opaque(1))", None),
    ],
)
def test_two_models_never_share_a_baseline(suite, rankers, error):
    suite.write(TWO_MODELS.replace("RANKERS", f"[{rankers}]"))
    run = suite.run("--heldout-update")
    run.assert_outcomes(passed=1 if error else 2, failed=1 if error else 0)
    assert (error or "Wrote 1 baseline") in run.stdout.str()


def test_a_model_that_changes_within_a_test_gets_a_second_baseline(suite):
    suite.write("""
def test_gate(evaluate, baseline, task, monkeypatch):
    baseline.check(evaluate(Model(), task))
    monkeypatch.setenv("BROKEN", "1")
    baseline.check(evaluate(Model(), task))
""")
    suite.run("--heldout-update").stdout.fnmatch_lines(["Wrote 2 baselines."])
    assert [result["system"] for result in suite.results()["results"]] == ["Model", "Model #2"]


def test_a_result_is_held_to_a_stored_one_of_the_same_name(suite, monkeypatch):
    suite.run("--heldout-update", "--heldout-report=yesterday")
    suite.write("""
from heldout import load_results

def test_gate(evaluate, baseline, task):
    baseline.check(evaluate(Model(), task), against=load_results("yesterday"), slices="cold")
""")
    suite.run().assert_outcomes(passed=1)
    monkeypatch.setenv("BROKEN", "1")
    suite.run().stdout.fnmatch_lines(["*against Model #2:", "*ndcg@10 fell*24 lost*"])


OWN_METRIC = '''
from heldout import Metric

def cost(top, task):
    """What the listed items cost to ship."""
    return top["item_id"].str[1:].astype(float).groupby(top["query_id"]).mean()

def test_gate(evaluate, baseline, task):
    metric = Metric("Cost@3", cost, lower_is_better=True)
    baseline.check(evaluate(Model(), task, [metric]), slices="cold", significant=True)
    evaluate(Random(), task, [metric])
'''


def test_a_users_metric_is_gated_in_its_own_direction_under_xdist(suite, monkeypatch):
    suite.write(OWN_METRIC)
    monkeypatch.setenv("BROKEN", "1")
    suite.run("--heldout-update").assert_outcomes(passed=1)
    monkeypatch.delenv("BROKEN")
    suite.run().assert_outcomes(passed=1)
    suite.run("--heldout-update")
    monkeypatch.setenv("BROKEN", "1")
    run = suite.spawn("-n", "1")
    run.stdout.fnmatch_lines(["*Cost@3 rose from 2.0000 to 28.0000*", "*on the slice 'cold' rose*"])
    (suite.path / "reports/index.html").unlink()
    assert main(["report"]) == 0
    page = (suite.path / "reports/index.html").read_text("utf-8")
    assert "What the listed items cost to ship." in page


def test_a_task_whose_name_has_a_later_date_is_a_changed_task(suite, monkeypatch):
    suite.write(GATED.replace("task))", "task.replace(name=os.environ['NAME'])))"))
    monkeypatch.setenv("NAME", "shop(at='2024-01-01')")
    suite.run("--heldout-update").assert_outcomes(passed=1)
    monkeypatch.setenv("NAME", "shop(at='2024-01-02')")
    monkeypatch.setenv("ITEMS", "31")
    monkeypatch.setenv("BROKEN", "1")
    suite.run("--heldout-update").stdout.fnmatch_lines(["*items 30 -> 31*", "1 failed*"])
    monkeypatch.delenv("BROKEN")
    suite.run("--heldout-update").assert_outcomes(passed=1)


def test_a_baseline_that_no_test_checks_is_named(suite):
    suite.write(GATED + GATED.replace("gate", "other").replace("Model", "Popularity"))
    suite.run("--heldout-update")
    suite.write(GATED)
    suite.run().stdout.fnmatch_lines(["No test checked the baseline of Popularity on shop."])
    assert "baseline of Popularity" in (suite.path / "reports/index.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "selection"),
    [
        (["-m", "not slow"], "-m"),
        (["-m", "not absent"], ""),
        (["--deselect", "benchmarks/test_shop.py::test_other"], "--deselect"),
        (["benchmarks/test_shop.py::test_gate"], "their ids"),
        (["benchmarks/test_shop.py"], ""),
    ],
)
def test_a_part_of_the_suite_is_marked_as_one(suite, options, selection):
    suite.write(GATED + "@pytest.mark.slow" + GATED.replace("gate", "other"))
    run = suite.run("--heldout-update", *options)
    assert suite.results()["selection"] == selection
    assert ("This is part of the suite" in run.stdout.str()) == bool(selection)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("test_shop", "import absent"),
        ("test_shop", "import pytest; pytest.skip('no', allow_module_level=True)"),
        ("test_shop", "import pytest\ndef test_gate(evaluate): pytest.skip('no')"),
        ("test_shop", "raise KeyboardInterrupt"),
        ("test_shop", "def test_gate(evaluate): raise KeyboardInterrupt"),
        ("test_shop", ""),
        ("conftest", "import absent"),
    ],
)
def test_a_run_without_results_replaces_a_green_page(suite, file, text):
    suite.run("--heldout-update")
    suite.run().stdout.fnmatch_lines(["No regressions*"])
    suite.pytester.makepyfile(**{"unit/test_unit": "import absent", f"benchmarks/{file}": text})
    suite.run("unit")
    suite.run("benchmarks", "--collect-only", no_reraise_ctrlc=True)
    assert suite.results()["results"]
    suite.run("benchmarks", no_reraise_ctrlc=True)
    assert not suite.results()["results"]
    assert "No regressions" not in (suite.path / "reports/index.html").read_text("utf-8")


def test_a_test_that_passes_on_its_second_try_has_passed(suite):
    suite.run("--heldout-update")
    suite.write("""
TRIES = iter(["1", ""])

def test_gate(evaluate, baseline, task, monkeypatch):
    monkeypatch.setenv("BROKEN", next(TRIES))
    baseline.check(evaluate(Model(), task))
""")
    run = suite.spawn("-p", "pytest_rerunfailures", "--reruns=1")
    run.stdout.fnmatch_lines(["No regressions in 1 gated result.", "*1 passed, 1 rerun*"])
    [result] = suite.results()["results"]
    assert (result["system"], result["gate"]["status"]) == ("Model", "passed")
    assert suite.results()["tasks"]["shop"]["preview"]["examples"]
