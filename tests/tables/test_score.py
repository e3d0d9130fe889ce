import csv
import io
import itertools
import json
import subprocess
import sys
from math import log2

import numpy as np
import pandas as pd
import pytest
import pytrec_eval

from heldout import Task, compare, score
from heldout.cli import main
from heldout.errors import InputError
from heldout.qrels import save_task
from heldout.runs import placing
from heldout.tables import keys, nested, read_qrels

QRELS = {"a": {"x": 2, "y": 0, "z": 1}, "b": {"w": 1}}
RUN = {"a": {"y": 0.9, "x": 0.5, "v": 0.25}, "b": {"w": 3.0, "x": 1.0}}
METRICS = ["mrr", "recall@2", "ndcg@10"]
EXPECTED = [0.75, 0.75, (2 / log2(3) / (2 + 1 / log2(3)) + 1) / 2]


def entries(pairs):
    return [
        {"q": query, "d": item, "v": value, "r": rank}
        for query, items in pairs.items()
        for rank, (item, value) in enumerate(items.items(), 1)
    ]


def text(pairs, line, header=""):
    return header + "".join(line.format(**entry) + "\n" for entry in entries(pairs))


TREC_QRELS, TREC_RUN = text(QRELS, "{q} 0 {d} {v}"), text(RUN, "{q} Q0 {d} {r} {v} tag")


@pytest.fixture
def files(tmp_path):
    def save(qrels=TREC_QRELS, run=TREC_RUN):
        for name, content in (("qrels.txt", qrels), ("run.txt", run)):
            (tmp_path / name).write_bytes(content.encode())
        return str(tmp_path / "qrels.txt"), str(tmp_path / "run.txt")

    return save


def means(*sources, metrics=METRICS, **options):
    return pytest.approx(list(score(*sources, metrics, **options).metrics.values()))


@pytest.mark.parametrize(
    "run",
    [
        TREC_RUN,
        "\ufeff" + TREC_RUN.replace("\n", "\r\n"),
        "# made by hand\n#a Q0 z 1 9 tag\n" + TREC_RUN.replace("tag\n", "tag and more\n", 2),
        "".join(sorted(TREC_RUN.splitlines(True), key=lambda line: line[5])),
        TREC_RUN + "a Q0 z 4 -inf tag\n",
        "Results of May 2024\n\n" + TREC_RUN,
        text(RUN, "{q}\tQ0\t{d}\t{r}\t  {v}\ttag"),
        text(RUN, "  {q}   Q0 {d}\t{r} {v} tag "),
        text(RUN, "{q} Q0 {d} 0 {v}"),
        text(RUN, "{q} Q0 {d} - {v} tag"),
        text(RUN, "{q};Q0;{d};{r};{v};tag").replace(".", ","),
        text(RUN, "{q}\t{d}\t{r}\t{v}"),
        text(RUN, "{q}\t{d}\t{v}"),
        text(RUN, "{q}\t{d}\t{r}"),
        text(RUN, "{v},text,{d},{q},9", "Score,Query,docno,qid,rank\n"),
        text(RUN, "{q} {d} {v} {r}"),
        text(RUN, "{q} Q0 {d} {r} {v} bm25,0.9,0.4"),
        text(RUN, "{q},{r},{d},{v}", "qid,docid,docno,score\n"),
        text(RUN, "{q},{d},{r}", "user_id,item_id,rank\n"),
        text(RUN, "{q},{d},-{v}", "query,doc,distance\n"),
        text(RUN, '{{"qid": "{q}", "pid": "{d}", "score": {v}}}'),
        json.dumps(RUN),
        json.dumps(RUN, indent=2),
        json.dumps(RUN).replace('"x"', r'"\u0078"'),
        json.dumps({query: list(items) for query, items in RUN.items()}),
        json.dumps({query: list(items.items()) for query, items in RUN.items()}),
        json.dumps({q: [{"id": d, "score": v} for d, v in RUN[q].items()][::-1] for q in RUN}),
        pd.DataFrame(entries(RUN)).set_axis(["qid", "doc", "score", "rank"], axis=1).to_json(),
    ],
    ids=itertools.count(),
)
def test_every_form_of_run(files, run):
    assert means(*files(run=run)) == EXPECTED


@pytest.mark.parametrize(
    "qrels",
    [
        TREC_QRELS * 2,
        TREC_QRELS.replace("2\n", "2 # sure\n"),
        text(QRELS, "{q}\t{d}\t{v}"),
        text(QRELS, "{q}\t{d}\t{v}\r", "query-id\tcorpus-id\tscore\r\n"),
        text(QRELS, "{q},{d},9,{v}", "query_id,doc_id,score,grade\n"),
        json.dumps(QRELS | {"c": {}}),
    ],
    ids=itertools.count(),
)
def test_every_form_of_qrels(files, qrels):
    assert means(*files(qrels=qrels)) == EXPECTED


def test_dicts_frames_folders_and_tasks(tmp_path):
    frame = pd.DataFrame(entries(RUN)).set_axis(["qid", "docno", "score", "rank"], axis=1)
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels" / "test.tsv").write_text(text(QRELS, "{q}\t{d}\t{v}"))
    task = Task(list("vwxyz"), ["a", "b"], read_qrels(tmp_path), slices={"first": ["a"]})
    for qrels in (QRELS, tmp_path, task):
        assert means(qrels, RUN) == EXPECTED
        assert means(qrels, frame) == EXPECTED
    assert score(task, RUN, "mrr").slice("first")["mrr"] == 0.5
    assert score({1: [7]}, {"1": ["8", "7"]}, "mrr")["mrr"] == 0.5


@pytest.mark.parametrize(
    ("qrels", "run", "message"),
    [
        (TREC_QRELS + "a 0 x 1\n", TREC_RUN, "line 5: query 'a' has conflicting grades .* 'x'"),
        ('{"a": {"x": 1, "x": 0}}', TREC_RUN, "query 'a' has conflicting grades .* 'x'"),
        (TREC_QRELS, TREC_RUN + "a Q0 x 9 0.1 tag\n", "line 6: query 'a' lists .* 'x' twice"),
        (TREC_QRELS, '{"a": {"x": 1, "x": 0}}', "query 'a' lists .* 'x' twice"),
        (TREC_QRELS, TREC_RUN + "b Q0 y 9 NaN tag\n", "line 6: the score is NaN.*'b'"),
        (TREC_QRELS, '{"a": {"x": NaN}}', "the score is NaN.*'a'"),
        (TREC_QRELS, text(RUN, "Q{q} Q0 {d} {r} {v} t"), "no query id in common.*'Qa'.*'a'"),
        (TREC_RUN, TREC_QRELS, "is a run, not qrels"),
        (TREC_QRELS, TREC_RUN + "b Q0 two words 3 0.5 tag\n", "line 6: expected 6 fields"),
        (TREC_QRELS, TREC_RUN + "b Q0 y 0.5 tag\n", "line 6: expected 6 fields"),
        (TREC_QRELS, TREC_RUN + "b Q0 y\n", "line 6: expected 6 fields"),
        (TREC_QRELS, "a x 2\na y 1\na z 3\n", "could be a rank or a score"),
        (TREC_QRELS, "query,doc,weight\na,x,1\n", "no column that orders the results.*'weight'"),
        (TREC_QRELS, "query,doc,score\n", "has no results"),
        ("query,doc,verdict\na,x,0\n", TREC_RUN, "no grade column, but has 'verdict'"),
        (TREC_QRELS, "a Q0 x 1 -inf t\n", "every score is -inf"),
        ("a 0 x 0\n", TREC_RUN, "No query of qrels has a relevant item"),
        ("a 0 x inf\n", TREC_RUN, "line 1: the grade is infinite"),
    ],
    ids=itertools.count(),
)
def test_a_mistake_exits_2_with_one_message(files, capsys, qrels, run, message):
    with pytest.raises(InputError, match=message):
        score(*files(qrels, run))
    assert main(["score", *files(qrels, run)]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)


def test_a_task_folder_keeps_its_rules(files, tmp_path, capsys):
    barred = pd.DataFrame({"query_id": ["a"], "item_id": ["y"]})
    save_task(Task(list("vwxyz"), ["a", "b"], QRELS, excluded=barred, min_grade=2), tmp_path / "t")
    assert main(["score", str(tmp_path / "t"), files()[1], "-m", "recall@1", "--json"]) == 0
    [result] = json.loads(capsys.readouterr().out)["results"]
    assert (result["metrics"], result["queries"]) == ({"recall@1": 1}, 1)


def test_ids_are_opaque(files):
    qrels = 'query,doc,grade\n01,007,1\n1,1e5,1\nred boots,"a, b #2",1\n'
    run = '{"01": ["7", "007"], "1": ["100000", "NA", "1e5"], "red boots": ["a", "a, b #2"]}'
    assert score(*files(qrels, run), "mrr").per_query["mrr"].tolist() == [1 / 2, 1 / 3, 1 / 2]


def test_an_id_may_look_like_a_header_or_hold_spaces(files):
    assert score(*files("query 0 doc 1\n", "query Q0 doc 1 1 score\n"), "mrr")["mrr"] == 1
    assert score(*files("red boots\t12\t1\n", "red boots, 12, 0.5\n"), "mrr")["mrr"] == 1


def test_scores_compare_as_float64(files):
    run = "b Q0 x 1 0.100000001 t\nb Q0 w 2 0.100000002 t\n"
    assert score(*files("b 0 w 1\n", run), "mrr", convention="trec_eval")["mrr"] == 1


def test_which_queries_count():
    qrels = {"hit": {"x": 1}, "omitted": {"x": 1}, "none relevant": {"x": 0, "y": -1}}
    run = {"hit": {"x": 1}, "none relevant": {"x": 1}, "unjudged": {"x": 1}}
    result = score(qrels, run, "hit@1")
    assert result.per_query["hit@1"].to_dict() == {"hit": 1, "omitted": 0}
    assert result.notices == (
        "Left out 1 query with no relevant item.",
        "Left out 1 query of the run with no judgments.",
        "Counted 0 for 1 query with no results in the run.",
    )
    assert score(qrels, run, "hit@1", convention="trec_eval")["hit@1"] == 1 / 3


def test_grades_thresholds_and_gains():
    qrels, run = {"q": {"a": -1, "b": 0.5, "c": 2, "d": 2}}, {"q": ["a", "b", "c"]}
    linear = (0.5 / log2(3) + 1) / (2 + 2 / log2(3) + 0.25)
    exponential = ((2**0.5 - 1) / log2(3) + 1.5) / (3 + 3 / log2(3) + (2**0.5 - 1) / 2)
    metrics = ["ndcg", "ndcg_exp", "mrr", "map@2"]
    assert means(qrels, run, metrics=metrics) == [linear, exponential, 1 / 2, 1 / 6]
    assert means(qrels, run, metrics=metrics, min_grade=2) == [linear, exponential, 1 / 3, 0]


def test_ties_score_their_mean_over_every_order():
    qrels = {"q": {"b": 1, "c": 0, "d": 2}}
    metrics = ["ndcg@2", "mrr", "map", "recall@3", "bpref", "rprec", "judged@2"]
    orders = [["a", *order, "f"] for order in itertools.permutations("bcde")]
    untied = score(
        dict.fromkeys(range(len(orders)), qrels["q"]), dict(enumerate(orders)), metrics
    ).per_query
    result = score(qrels, {"q": {"a": 2, **dict.fromkeys("bcde", 1), "f": 0}}, metrics)
    assert result.metrics == pytest.approx(untied.mean().to_dict())
    assert result.tie_ranges["mrr"] == (untied["mrr"].min(), untied["mrr"].max())


TREC_NAMES = {"map": "map", "Rprec": "rprec", "bpref": "bpref", "recip_rank": "mrr", "ndcg": "ndcg"}
TREC_NAMES |= {"set_P": "precision", "set_recall": "recall"}
TREC_NAMES |= {f"success_{k}": f"hit@{k}" for k in (1, 5, 10)}
TREC_NAMES |= {
    f"{theirs}_{k}": f"{ours}@{k}"
    for theirs, ours in {"P": "precision", "recall": "recall", "ndcg_cut": "ndcg"}.items()
    | {("map_cut", "map")}
    for k in (5, 10, 15, 20, 30, 100, 200, 500, 1000)
}


@pytest.mark.parametrize("seed", range(4))
def test_random_runs_agree_with_pytrec_eval(files, monkeypatch, seed):
    monkeypatch.setattr(placing, "_CELLS", 2000)
    monkeypatch.setattr(nested, "BLOCK", 500)
    monkeypatch.setattr(nested, "_ENTRIES_AT_ONCE", 500)
    if seed == 0:
        # Keys that collide may cost time, and must change nothing.
        monkeypatch.setattr(keys, "_LONGEST_HASHED", 8)
    random = np.random.default_rng(seed)
    items = [f"{'é' * (n % 7)}doc{n}" for n in range(1200)]

    def draw(most, values):
        sizes = random.integers(1, most, 25)
        chosen = (random.choice(items, size, replace=False).tolist() for size in sizes)
        return {
            f"q{n}": {d: int(random.integers(*values)) for d in ds} for n, ds in enumerate(chosen)
        }

    qrels, run = draw(300, (0, 4)), draw(1200, (-5, 5 * 10**seed))
    lines = random.permutation(text(run, "{q} Q0 {d} {r} {v} tag").splitlines(True))
    paths = files(json.dumps(qrels), "".join(lines) if seed % 2 else json.dumps(run))
    expected = pd.DataFrame(pytrec_eval.RelevanceEvaluator(qrels, TREC_NAMES).evaluate(run)).T
    expected = expected.rename(columns=TREC_NAMES).sort_index()
    for sources, metrics in ((paths, list(expected)), ((qrels, run), ["ndcg@10", "map@20"])):
        found = score(*sources, metrics, convention="trec_eval").per_query
        np.testing.assert_allclose(found, expected[metrics], atol=1e-12)


@pytest.mark.parametrize(
    ("output", "qrels", "run", "flags"),
    [
        ("out.test.aq", "qrels.test", "results.test", []),
        ("out.test.aq", "qrels.test.with-comments", "results.test", []),
        ("out.test.aqc", "qrels.test", "results.trunc", []),
        ("out.test.aql", "qrels.rel_level", "results.test", ["-l", "2"]),
    ],
)
def test_nist_outputs(data_folder, capsys, output, qrels, run, flags):
    folder = data_folder("trec_eval")
    names = TREC_NAMES | {f"unj_{k}": f"judged@{k}" for k in (5, 10, 20)}
    command = ["score", str(folder / qrels), str(folder / run), "-m", ",".join(names.values())]
    assert main([*command, "--convention", "trec_eval", "-q", "--json", *flags]) == 0
    [result] = json.loads(capsys.readouterr().out)["results"]
    found = {"all": result["metrics"], **result["per_query"]}
    lines = [line.split() for line in (folder / output).read_text().splitlines()]
    expected = {(name, query): value for name, query, value in lines if name in names}
    assert len(expected) >= 3 * len(names)
    for (name, query), value in expected.items():
        ours = found[query][names[name]]
        if name.startswith("unj_"):
            # trec_eval gives the unjudged share, and both shares are 0 for an empty list.
            lists = [row for row in result["per_query"].values() if row["judged@20"]]
            rows = result["per_query"].values() if query == "all" else [found[query]]
            ours = np.mean([row in lists for row in rows]) - ours
        assert f"{abs(ours):.4f}" == value, (name, query)


def test_several_runs_are_compared(files, tmp_path, capsys):
    qrels, run = files()
    (better := tmp_path / "better.json").write_text('{"a": ["x", "z"], "b": ["w"]}')
    assert main(["score", qrels, run, str(better), "-m", "mrr", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert [(r["system"], r["metrics"]) for r in printed["results"]] == [
        ("run", {"mrr": 0.75}),
        ("better", {"mrr": 1}),
    ]
    [pair] = printed["comparison"]["pairs"]
    assert (pair["a"], pair["difference"], pair["significant"]) == ("better", 0.25, False)
    assert main(["score", qrels, run, str(better)]) == 0
    assert "better against run" in capsys.readouterr().out


def test_results_compare_only_under_the_same_judgments_and_rules(files):
    result = score(*files())
    assert compare(result, score(dict(reversed(QRELS.items())), RUN)).pairs["ties"][0] == 2
    for other in (score(QRELS, RUN, min_grade=0.5), score(QRELS | {"b": {"w": 2}}, RUN)):
        with pytest.raises(InputError):
            compare(result, other)


def test_per_query_csv_holds_no_formula(files, capsys):
    paths = files("=1+1 0 x 1\n", "=1+1 Q0 x 1 1 t\n")
    assert main(["score", *paths, "-m", "mrr", "-q", "--csv"]) == 0
    rows = list(csv.reader(io.StringIO(capsys.readouterr().out)))
    assert rows == [["system", "query_id", "mrr"], ["run", "'=1+1", "1.0"]]


def test_examples_carry_their_grades():
    top = score(QRELS, RUN).top.sort_values(["query_id", "rank"])
    assert top["item_id"].tolist() == list("yxvwx")
    assert top["grade"].fillna(-1).tolist() == [0, 2, -1, 1, -1]


@pytest.mark.parametrize("options", [[], ["--json", "--convention", "trec_eval"]])
def test_the_command_loads_no_heavy_library(files, options):
    code = "import sys; from heldout.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "score", *files(), *options]
    done = subprocess.run(command, capture_output=True)
    assert b"0.75" in done.stdout
    heavy = {"pandas", "torch", "scipy.stats", "scipy.sparse", "jinja2", "pytest", "dask", "pooch"}
    assert not heavy & set(done.stdout.decode().split())


def test_the_fingerprint_of_qrels_is_the_one_that_baselines_hold():
    qrels = {"q": {"é" * n + "x": n for n in range(40)}}
    assert score(qrels, {"q": ["x"]}).task.fingerprint == "c2ee12bc9935b01e"
