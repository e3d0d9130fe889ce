"""Scoring a run from disk, as a whole process, against pytrec_eval.

Name cases to time only those: `python perf/run_files.py trec shuffled`.
"""

import gzip
import json
import sys
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from harness import SCRATCH, Row, best_of, main, named, run_process
from pyarrow import parquet

FOLDER = SCRATCH / "run-files"
METRICS = {"ndcg@10": "ndcg_cut_10", "recall@100": "recall_100", "map": "map", "mrr": "recip_rank"}

#: Each case's description, file suffix and shape. The first is MS MARCO's development set.
CASES = {
    "trec": ("TREC text", ".trec", {}),
    "strings": ("TREC text, string ids", ".trec", {"queries": 6000, "long_ids": True}),
    "shuffled": ("TREC text, lines shuffled", ".trec", {"queries": 2000, "shuffled": True}),
    "long-lists": ("TREC text, top 50,000", ".trec", {"queries": 40, "depth": 50_000}),
    "deep": ("TREC text, 500 judgments a query", ".trec", {"queries": 2000, "judged": 500}),
    "ties": ("TREC text, 10 distinct scores", ".trec", {"queries": 2000, "levels": 10}),
    "short-lists": ("TREC text, top 20", ".trec", {"queries": 100_000, "depth": 20}),
    "aligned": ("TREC text, aligned columns", ".aligned", {"queries": 2000}),
    "gzip": ("gzipped TREC text", ".trec.gz", {"queries": 2000}),
    "csv": ("CSV", ".csv", {"queries": 2000}),
    "json": ("JSON", ".json", {"queries": 2000}),
    "jsonl": ("JSON Lines", ".jsonl", {"queries": 2000}),
    "parquet": ("Parquet", ".parquet", {"queries": 2000}),
    "small": ("TREC text", ".trec", {"queries": 50, "depth": 100}),
}

# The peer reads TREC text itself. For the other formats it gets the quickest plain loader.
PEER = """
import collections, csv, gzip, json, sys, pytrec_eval
qrels_path, path, *measures = sys.argv[1:]
run = collections.defaultdict(dict)
if path.endswith(".json"):
    run = json.load(open(path))
elif path.endswith(".jsonl"):
    for row in map(json.loads, open(path)):
        run[row["query_id"]][row["doc_id"]] = row["score"]
elif path.endswith(".csv"):
    rows = csv.reader(open(path))
    next(rows)
    for query, item, score in rows:
        run[query][item] = float(score)
elif path.endswith(".parquet"):
    from pyarrow import parquet
    for query, item, score in zip(*parquet.read_table(path).to_pydict().values()):
        run[query][item] = score
else:
    run = pytrec_eval.parse_run(gzip.open(path, "rt") if path.endswith(".gz") else open(path))
qrels = pytrec_eval.parse_qrel(open(qrels_path))
values = pytrec_eval.RelevanceEvaluator(qrels, measures).evaluate(run).values()
print(json.dumps([sum(value[name] for value in values) / len(values) for name in measures]))
"""


def generate(queries=6980, depth=1000, judged=2, levels=None, long_ids=False, shuffled=False):
    """The text columns of a run and of its qrels."""
    random = np.random.default_rng(0)
    spacing = 8_800_000 // (2 * depth)
    pool = np.arange(2 * depth) * spacing + random.integers(spacing, size=(queries, 2 * depth))
    pool = random.permuted(pool, axis=1)
    # Multiples of 1/1024 stay distinct in the peer's float32.
    steps = random.integers(1, 20, (queries, depth)).cumsum(axis=1)[:, ::-1] / 1024
    scores = np.floor(steps / steps.max() * levels) if levels else steps.round(6)
    chosen = np.argsort(random.random(pool.shape) * np.arange(1, 2 * depth + 1), axis=1)[:, :judged]
    grades = random.choice(4, chosen.shape, p=[0.7, 0.15, 0.1, 0.05])
    grades[:, 0] = 1
    query_ids = random.choice(1_100_000, queries, replace=False)

    def text(values, prefix=""):
        return pc.binary_join_element_wise(prefix, pa.array(values.ravel()).cast("string"), "")

    prefix = "clueweb12-0000tw-" if long_ids else ""
    run = pa.table(
        {
            "query_id": text(query_ids.repeat(depth)),
            "doc_id": text(pool[:, :depth], prefix),
            "rank": text(np.tile(np.arange(1, depth + 1), queries)),
            "score": text(scores),
        }
    )
    items = text(np.take_along_axis(pool, chosen, 1), prefix)
    qrels = [text(query_ids.repeat(judged)), "0", items, text(grades)]
    return (run.take(random.permutation(len(run))) if shuffled else run), qrels


def lines(*fields, separator=" "):
    joined = pc.binary_join_element_wise(*fields, separator)
    return "\n".join(joined.to_pylist()).encode() + b"\n"


def write_run(run, path):
    query, item, rank, score = run.columns
    if path.suffix == ".parquet":
        parquet.write_table(
            run.drop(["rank", "score"]).append_column("score", score.cast("f8")), path
        )
    elif path.suffix == ".json":
        nested = {}
        for row in zip(query.to_pylist(), item.to_pylist(), score.to_pylist(), strict=True):
            nested.setdefault(row[0], {})[row[1]] = float(row[2])
        path.write_text(json.dumps(nested))
    elif path.suffix == ".jsonl":
        parts = ('{"query_id": "', query, '", "doc_id": "', item, '", "score": ', score, "}")
        path.write_bytes(lines(*parts, separator=""))
    elif path.suffix == ".csv":
        path.write_bytes(b"query_id,doc_id,score\n" + lines(query, item, score, separator=","))
    else:
        if path.suffix == ".aligned":
            item, rank = pc.ascii_rpad(item, 9), pc.ascii_lpad(rank, 4)
        content = lines(query, "Q0", item, rank, score, "system")
        path.write_bytes(gzip.compress(content, 6) if path.suffix == ".gz" else content)


def paths(case):
    return FOLDER / f"{case}.qrels", FOLDER / f"{case}{CASES[case][1]}"


def write_case(case):
    qrels_path, run_path = paths(case)
    FOLDER.mkdir(parents=True, exist_ok=True)
    run, qrels = generate(**CASES[case][2])
    write_run(run, run_path)
    qrels_path.write_bytes(lines(*qrels))


def in_memory(case):
    """`heldout.score` on dicts, which is how pytrec_eval takes its input."""
    import pytrec_eval

    from heldout import score

    qrels_path, run_path = paths(case)
    qrels = pytrec_eval.parse_qrel(qrels_path.read_text().splitlines())
    text = run_path.read_text()
    run = json.loads(text) if case == "json" else pytrec_eval.parse_run(text.splitlines())
    seconds, result = best_of(lambda: score(qrels, run, METRICS))
    evaluator = partial(pytrec_eval.RelevanceEvaluator, qrels, METRICS.values())
    peer_seconds, values = best_of(lambda: evaluator().evaluate(run))
    for ours, theirs in METRICS.items():
        np.testing.assert_allclose(result[ours], np.mean([v[theirs] for v in values.values()]))
    return Row(f"Score {len(run):,} queries' dicts", "pytrec_eval", peer_seconds, seconds)


def measure():
    cases = named(CASES)
    for case in cases:
        description, _, shape = CASES[case]
        qrels, run = paths(case)
        if not qrels.exists():
            # In a process of its own: a child starts with its parent's peak memory.
            run_process([sys.executable, __file__, "--write", case])
        ours = [sys.executable, "-m", "heldout", "score", qrels, run, "--json"]
        ours += ["-m", ",".join(METRICS), *(["--convention", "trec_eval"] * ("levels" in shape))]
        seconds, memory, output = min(run_process(ours) for _ in range(3))
        theirs = [sys.executable, "-c", PEER, qrels, run, *METRICS.values()]
        peer = min(run_process(theirs) for _ in range(2))
        found = json.loads(output)["results"][0]["metrics"]
        np.testing.assert_allclose(list(found.values()), json.loads(peer[2]), rtol=1e-9)
        size = shape.get("queries", 6980) * shape.get("depth", 1000)
        yield Row(
            f"Score a run of {size:,} lines: {description}",
            "pytrec_eval",
            peer[0],
            seconds,
            target=5 if case in ("trec", "strings") else None,
            note=f"Peak memory {memory / 1e9:.2f} GB against {peer[1] / 1e9:.2f} GB.",
        )
    yield from (in_memory(case) for case in cases if case in ("json", "short-lists"))


if __name__ == "__main__":
    write_case(sys.argv[2]) if "--write" in sys.argv else main(measure)
