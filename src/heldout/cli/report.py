"""`heldout report`: rebuild, merge or export reports."""

import argparse
import sys
from pathlib import Path

from heldout.errors import InputError, plural
from heldout.helpers.files import write_text
from heldout.reports import exports
from heldout.reports.boards import boards_of
from heldout.reports.loading import results_file
from heldout.reports.page import report_page
from heldout.reports.records import merge_runs, without_examples
from heldout.reports.schema import RunRecord, read_run
from heldout.reports.writing import write_report

_EXPORTS = {"markdown": exports.markdown, "csv": exports.csv, "latex": exports.latex}
_SUFFIXES = {".md": "markdown", ".csv": "csv", ".tex": "latex"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_results_argument(parser)
    parser.add_argument(
        "--format", choices=["html", *_EXPORTS], help="default: by the suffix of --out, or html"
    )
    parser.add_argument(
        "--out",
        type=Path,
        help="a folder for html (default: the input's), or a file for the others (default: stdout)",
    )
    parser.add_argument(
        "--without-examples",
        action="store_true",
        help="leave out queries, histories, titles and thumbnails, for a copy to share",
    )


def add_results_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results",
        nargs="*",
        type=Path,
        default=[Path("reports")],
        metavar="RESULTS",
        help="results.json files or their folders, to be merged (default: reports/)",
    )


def run(arguments: argparse.Namespace) -> None:
    paths, out = arguments.results, arguments.out
    merged = read_merged(paths)
    if arguments.without_examples:
        merged = without_examples(merged)
    kind = arguments.format or _SUFFIXES.get(out.suffix.lower() if out else "", "html")
    if kind != "html" and out:
        write_text(out, _EXPORTS[kind](merged))
    elif kind != "html":
        sys.stdout.buffer.write(_EXPORTS[kind](merged).encode())
    elif out and out.suffix.lower() in (".html", ".json"):
        raise InputError(f"--out names the folder for index.html and results.json, not {out}.")
    elif out:
        print(write_report(merged, boards_of(merged), out))
    elif len(paths) > 1:
        raise InputError("Name the folder for the merged report with --out.")
    else:
        page = results_file(paths[0]).with_name("index.html")
        write_text(page, report_page(merged, boards_of(merged)))
        print(page)


def read_merged(paths: list[Path]) -> RunRecord:
    runs = [read_run(results_file(path)) for path in paths]
    merged = merge_runs(runs)
    if older := sum(len(each["results"]) for each in runs) - len(merged["results"]):
        print(f"Left out {plural(older, 'result')} that a newer one replaces.", file=sys.stderr)
    return merged
