"""`heldout publish`: add a run to a static site."""

import argparse
from pathlib import Path

from heldout.cli.report import add_results_argument, read_merged
from heldout.reports.site import publish


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_results_argument(parser)
    parser.add_argument(
        "--site", type=Path, default=Path("site"), help="the site's folder (default: site/)"
    )
    parser.add_argument(
        "--with-examples",
        action="store_true",
        help="also publish the example queries, users' histories, titles and thumbnails",
    )


def run(arguments: argparse.Namespace) -> None:
    merged = read_merged(arguments.results)
    print(publish(merged, arguments.site, with_examples=arguments.with_examples))
