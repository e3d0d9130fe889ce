"""`heldout score QRELS RUN...`"""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from heldout.cli.table_options import add_table_options, named_columns, table_file
from heldout.errors import InputError

if TYPE_CHECKING:
    from heldout.evaluation.scoring import Scored
    from heldout.results.comparison import Comparison

_ROLES = ("query_id", "item_id", "grade", "score", "distance", "rank")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("qrels", help="the judgments: a file, or a BEIR or task folder")
    parser.add_argument("runs", nargs="+", metavar="run", help="a system's results")
    parser.add_argument(
        "-m",
        "--metric",
        action="append",
        dest="metrics",
        help="such as ndcg@10, map or ndcg_exp@10 (exponential gain); repeat it for more "
        "(default: ndcg@10, recall@10, recall@100, mrr@10)",
    )
    parser.add_argument(
        "--convention",
        choices=("heldout", "trec_eval"),
        default="heldout",
        help="trec_eval breaks ties by descending id, and counts queries with nothing relevant",
    )
    parser.add_argument(
        "-l", "--min-grade", type=float, help="the lowest relevant grade (default: any above 0)"
    )
    parser.add_argument("-q", "--per-query", action="store_true", help="show each query's values")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON object")
    form.add_argument("--csv", action="store_true", help="print the table as CSV")
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=HEADER",
        help=f"name the column of a role: {', '.join(_ROLES)}. "
        "FILE=ROLE=HEADER names it in that file alone",
    )
    add_table_options(parser)


def run(arguments: Namespace) -> None:
    from heldout.evaluation.scoring import scorer

    metrics = arguments.metrics and [m for given in arguments.metrics for m in given.split(",")]
    qrels, *runs = (
        table_file(path, arguments, columns=named_columns(arguments, path))
        for path in (arguments.qrels, *arguments.runs)
    )
    for role in {role for file in (qrels, *runs) for role in file.columns} - set(_ROLES):
        raise InputError(f"There is no column {role!r} to name. Use: {', '.join(_ROLES)}.")
    score = scorer(qrels, metrics, arguments.convention, arguments.min_grade, full=False)
    results = list(map(score, runs, _names(arguments.runs)))
    if arguments.json:
        print(json.dumps(_as_json(results, arguments.per_query)))
        return
    if arguments.csv:
        from pandas import DataFrame

        from heldout.tables import csv_text

        sys.stdout.buffer.write(csv_text(DataFrame(_table(results, arguments.per_query))).encode())
    else:
        if arguments.per_query:
            print(_as_text(_table(results, per_query=True)), end="\n\n")
        print(_as_text(_table(results, per_query=False)))
        for comparison in _comparisons(results):
            print(f"\n{comparison}")
    sys.stdout.flush()
    for result in results:
        for notice in result.notices:
            print(f"{result.system}: {notice}", file=sys.stderr)


def _names(paths: Sequence[str]) -> Sequence[str]:
    """The files' own names if they differ, and otherwise the paths as given."""
    from heldout.runs.run import file_stem

    names = [file_stem(path) or path for path in paths]
    return names if len(set(names)) == len(names) else paths


def _comparisons(results: Sequence["Scored"]) -> list["Comparison"]:
    if len(results) < 2:
        return []
    from heldout.results.comparison import compare

    return [compare([scored.result() for scored in results])]


def _table(results: Sequence["Scored"], per_query: bool) -> dict[str, list[Any]]:
    """The columns to print, by header."""
    table: dict[str, list[Any]] = defaultdict(list)
    for scored in results:
        if per_query:
            part = scored.result().per_query.reset_index().to_dict("list")
        else:
            row = {"queries": scored.queries, "depth": scored.depth, **scored.metrics}
            part = {header: [value] for header, value in row.items()}
        table["system"] += [scored.system] * (scored.queries if per_query else 1)
        for header, values in part.items():
            table[header] += values
    return dict(table)


def _as_text(table: dict[str, list[Any]]) -> str:
    columns = []
    for header, values in table.items():
        cells = [header, *(f"{v:.4f}" if isinstance(v, float) else str(v) for v in values)]
        width = max(len(header) + (not isinstance(values[0], str)), *map(len, cells))
        columns.append([cell.rjust(width) for cell in cells])
    return "\n".join(map(" ".join, zip(*columns, strict=True)))


def _as_json(results: Sequence["Scored"], per_query: bool) -> dict[str, Any]:
    content: dict[str, Any] = {
        "results": [
            {field: value for field, value in scored._asdict().items() if field != "result"}
            | ({"per_query": scored.result().per_query.to_dict("index")} if per_query else {})
            for scored in results
        ]
    }
    for comparison in _comparisons(results):
        # An interval needs more than one query, and JSON has no NaN.
        pairs = json.loads(comparison.pairs.to_json(orient="records", double_precision=15))
        content["comparison"] = {
            "metric": comparison.metric,
            "best": comparison.best,
            "pairs": pairs,
        }
    return content
