"""`heldout report` and `heldout publish`, and what each output may hold."""

import copy
import io
import json
import re
from dataclasses import replace

import pandas as pd
import pytest
from made_up_results import HOSTILE, result_of, run_of, shop, shop_run
from markdown_it import MarkdownIt
from markupsafe import Markup

from heldout import Task, evaluate
from heldout.adapters import Random
from heldout.cli import main
from heldout.reports import exports
from heldout.reports.boards import boards_of
from heldout.reports.overview import overview_of
from heldout.reports.page import report_page
from heldout.reports.sampling import order_note, sampling_note
from heldout.reports.terminal import leaderboards


@pytest.fixture(scope="module")
def run():
    return shop_run()


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(run, name="reports", time=None, commit=None):
        run = copy.deepcopy(run)
        for record in (run, *run["results"]) if time else ():
            record.update(time=time, commit=commit)
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "results.json").write_text(json.dumps(run))
        return name

    return save


def text_of(folder):
    return "".join(path.read_text("utf-8") for path in folder.rglob("*.*"))


def hostile_run():
    results = [result_of(name, [0.5, 1], task=HOSTILE) for name in (HOSTILE, "=1+1\x1b[2J\n# a")]
    return run_of(*results, tests={HOSTILE: {"outcome": "skipped", "reason": HOSTILE}})


def test_the_page_is_built_from_results_json_alone(run, saved, tmp_path):
    saved(run)
    assert main(["report"]) == 0
    assert (tmp_path / "reports/index.html").read_text("utf-8") == report_page(run, boards_of(run))


def test_the_verdict_says_how_sure_the_lead_is(run):
    [board] = boards_of(run)
    assert board.verdict[0] == "Popularity"
    assert board.verdict[1].endswith("significantly ahead of Random.")
    [close] = boards_of(run_of(result_of("a", [1, 1, 0]), result_of("b", [0, 0, 1])))
    assert close.verdict[1] == "leads with ndcg@10 0.6667, but cannot be told apart from b."
    [errors] = boards_of(run_of(result_of("a", [2] * 20, "mae"), result_of("b", [1] * 20, "mae")))
    assert errors.verdict == ("b", "is best with mae 1.0000, significantly ahead of a.")


def test_a_run_cut_short_is_never_called_good(run):
    passed = copy.deepcopy(run)
    passed["results"][0]["gate"] = {"status": "passed", "reasons": [], "checks": []}
    assert overview_of(passed).tone == "good"
    assert overview_of(passed | {"complete": False}).headline == "The run was cut short."


def test_sampling_that_changes_the_order_is_said():
    full = [result_of("a", [1, 1]), result_of("b", [0, 1])]
    sampled = [result_of("a", [0, 1], task="few"), result_of("b", [1, 1], task="few")]
    sampled = [replace(result, task=replace(result.task, full="task")) for result in sampled]
    first, second = boards_of(run_of(*full, *sampled))
    assert not sampling_note(first)
    assert "it puts b ahead of a, and the full catalogue does not" in sampling_note(second)
    assert order_note(second, "ndcg@10") == "2 of the 2 systems that have both change places."
    _, alone = boards_of(run_of(*full, sampled[0]))
    assert order_note(alone, "ndcg@10") == "1 system has both: no order to compare."
    _, without = boards_of(run_of(*full, result_of("c", [2, 2]), *sampled))
    assert order_note(without, "ndcg@10").startswith("c, which leads on the full catalogue, has no")


def test_results_with_foreign_metrics_and_no_queries_show_everywhere(saved):
    bare = replace(result_of("a", [1]), per_query=pd.DataFrame(), slices=pd.DataFrame())
    run = run_of(
        replace(bare, metrics={"v_measure": -0.25, "p-MRR": float("nan")}),
        replace(bare, system="b", metrics={"accuracy": 0.75}, measurements={"latency_ms": 12}),
        result_of("c", [0, 1]),
    )
    assert main(["report", saved(run)]) == 0
    texts = [report_page(run, boards_of(run)), "".join(leaderboards(boards_of(run)))]
    for text in (*texts, exports.markdown(run), exports.csv(run), exports.latex(run)):
        assert all(number in text for number in ("-0.25", "0.75", "0.5"))


def test_markdown_renders_names_as_text():
    html = MarkdownIt("commonmark").enable("table").render(exports.markdown(hostile_run()))
    tags = set(re.findall(r"<(\w+)", html))
    assert not tags & {"a", "em", "h1", "img", "script"}
    assert Markup(html).striptags().count(HOSTILE) == 4
    assert html.count("<td") == 6


def test_latex_csv_html_and_terminal_keep_names_as_text():
    run = hostile_run()
    assert r"\textbackslash{}input\{d\} 50\% \& \$x\textasciicircum{}2\$" in exports.latex(run)
    assert r"\input" not in exports.latex(run)
    table = pd.read_csv(io.StringIO(exports.csv(run)))
    assert [name[:5] for name in table["system"]] == [HOSTILE[:5], "'=1+1"]
    assert "<img src=x" not in report_page(run, boards_of(run))
    assert all(line.isprintable() for line in leaderboards(boards_of(run)))


def test_csv_has_slices_and_intervals(run, saved, tmp_path):
    assert main(["report", saved(run), "--out", "scores.csv"]) == 0
    table = pd.read_csv(tmp_path / "scores.csv").set_index(["system", "slice", "metric"])
    early, row = evaluate(Random(), shop()).slice("early"), table.loc["Random", "early", "mrr@10"]
    assert (row["value"], row["queries"]) == (pytest.approx(early["mrr@10"]), 20)
    assert (row["low"], row["high"]) == pytest.approx(early.interval("mrr@10"))


def test_merging_tests_across_files_and_keeps_the_newer_result(saved, tmp_path, capsys):
    old = saved(run_of(result_of("a", [0] * 30), result_of("b", [0] * 30)), "old", "2020", "c0")
    new = saved(run_of(result_of("a", [1] * 30)), "new", "2021", "c1")
    assert main(["report", new, old, "--out", "both"]) == 0
    assert "Left out 1 result" in capsys.readouterr().err
    page = (tmp_path / "both/index.html").read_text("utf-8")
    assert "is best with ndcg@10 1.0000, significantly ahead of b." in page
    assert "several commits: c0, c1" in page
    assert "from c0" in page


def test_merging_refuses_two_versions_of_a_task(run, saved, capsys):
    other = shop_run(shop("Renamed {}"))
    assert main(["report", saved(run), saved(other, "other"), "--out", "both"]) == 2
    assert "cannot share a report" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: run.update(version=3), "version 3, newer"),
        (lambda run: run.update(format="other"), "not a heldout results file"),
        (lambda run: run.update(results=[]), "no results"),
        (lambda run: run.update(tasks={}), "lacks its task"),
        (lambda run: run["results"][1].pop("system"), "/results/1/system is missing"),
        (lambda run: run["results"][0]["metrics"].update(mrr="high"), "/metrics/mrr is not"),
        (lambda run: run["results"][0]["values"].update({"mrr@10": "AAAA"}), "is damaged"),
        (lambda run: run["results"][0].update(n_queries=3), "lacks a value"),
        (lambda run: run["results"][0]["top"].update(rows="eJwDAAAAAAE="), "unknown query"),
        (lambda run: run["results"][0]["top"].update(items=[]), "unknown item"),
        (
            lambda run: run["tasks"]["shop"]["preview"]["findings"]["Random"]["ranks"][
                "numbers"
            ].pop(),
            "is damaged",
        ),
    ],
)
@pytest.mark.parametrize("command", ["report", "publish"])
def test_a_damaged_or_newer_file_gets_a_clear_error(run, saved, capsys, command, damage, message):
    damage(run := copy.deepcopy(run))
    assert main([command, saved(run)]) == 2
    error = capsys.readouterr().err
    assert "results.json" in error
    assert message in error


def test_what_is_shared_holds_no_ids_titles_or_histories_unless_asked(run, saved, tmp_path):
    saved(run)
    assert main(["report"]) == main(["publish"]) == 0
    assert main(["report", "--without-examples", "--out", "copy"]) == 0
    assert main(["publish", "--with-examples", "--site", "open"]) == 0
    for folder, private in (("reports", True), ("open", True), ("site", False), ("copy", False)):
        text = text_of(tmp_path / folder)
        assert "secret-" not in text
        assert ("Product 1" in text) == private
        assert private or '"i1"' not in text


def test_bare_query_ids_are_not_shown_since_they_may_be_users():
    task = Task(["a", "b"], ["secret-1", "secret-2"], {"secret-1": ["a"], "secret-2": ["b"]})
    run = shop_run(task.replace(corpus=shop().corpus, qrels={"secret-1": ["i1"]}))
    assert run["tasks"]["task"]["preview"]["examples"]
    assert "secret-" not in json.dumps(run)


def test_the_site_keeps_each_run_once(run, saved, tmp_path):
    for day in (2, 1, 2):
        assert main(["publish", saved(run, time=f"2030-01-0{day}T00:00", commit=f"c{day}")]) == 0
    links = re.findall(r'href="(runs/[^"#]+)"', (tmp_path / "site/index.html").read_text("utf-8"))
    assert [link.split("/")[1][-2:] for link in links] == ["c2", "c2", "c1"]
    assert all((tmp_path / "site" / link).exists() for link in links)


def test_publishing_spares_a_page_that_is_not_ours(run, saved, tmp_path, capsys):
    (tmp_path / "index.html").write_text("mine")
    assert main(["publish", saved(run), "--site", "."]) == 2
    assert "not a page of heldout's" in capsys.readouterr().err
    assert (tmp_path / "index.html").read_text() == "mine"
