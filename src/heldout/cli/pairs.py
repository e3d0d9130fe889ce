"""`heldout pairs`: make a task folder without labelling anything."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from heldout.cli.table_options import add_table_options, table_file
from heldout.errors import InputError, plural
from heldout.qrels import column_pairs, docstring_pairs, document_pairs, readme_pairs, save_task
from heldout.qrels.folder import check_vacant
from heldout.qrels.pairs.building import MAX_SHARED, MIN_WORDS
from heldout.qrels.pairs.docstrings import python_files


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, help="a folder of Python code, documents or repositories, or a table")
    add("--out", type=Path, required=True, metavar="DIR", help="the task folder to create")
    kind = parser.add_mutually_exclusive_group().add_argument
    kind("--readmes", action="store_true", help="pair each subfolder's README with its code")
    kind("--documents", action="store_true", help="pair titles with bodies, even beside Python")
    add("--query", metavar="COLUMN", help="the table's column of queries, such as title")
    add("--item", metavar="COLUMN", help="the table's column of items, such as body")
    add("--id", metavar="COLUMN", help="the table's column of ids (default: hashes of the rows)")
    add("--min-words", type=int, default=MIN_WORDS, metavar="N", help="drop shorter queries")
    shared = "drop queries that more different items share"
    add("--max-shared", type=int, default=MAX_SHARED, metavar="N", help=shared)
    add("--overwrite", action="store_true", help="replace a task that is already in DIR")
    add("--json", action="store_true", help="print one JSON object")
    add_table_options(parser)


def run(arguments: Namespace) -> None:
    source = arguments.source
    limits = {"min_words": arguments.min_words, "max_shared": arguments.max_shared}
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    check_vacant(arguments.out, arguments.overwrite)
    if source.is_dir() and not (arguments.query or arguments.item or arguments.id):
        code = not arguments.documents and any(python_files(source))
        build = readme_pairs if arguments.readmes else docstring_pairs if code else document_pairs
        task = build(source, **limits)
    elif arguments.query and arguments.item and not (arguments.readmes or arguments.documents):
        task = column_pairs(
            table_file(source, arguments),
            arguments.query,
            arguments.item,
            id=arguments.id,
            **limits,
        )
    else:
        raise InputError(
            "Give a folder, or a table with both of its columns: --query title --item body."
        )
    save_task(task, arguments.out, overwrite=arguments.overwrite)
    queries, items = len(task.queries), len(task.corpus)
    if arguments.json:
        counts = {"queries": queries, "items": items, "judgments": len(task.qrels)}
        print(json.dumps({"task": task.name, **counts, "notices": task.notices}))
    else:
        wrote = f"Wrote {plural(queries, 'query')} and {plural(items, 'item')} to {arguments.out}."
        print(f"{task.name}: {wrote}", *task.notices, sep="\n")
