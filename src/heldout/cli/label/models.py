"""The steps that call a language model: judge and queries."""

import json
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from heldout import labelling
from heldout.cli.label.systems import defined_in
from heldout.errors import InputError, plural
from heldout.qrels.labels import read_judgments
from heldout.qrels.labels.pools import read_pool
from heldout.qrels.labels.written import FLATTERY


def add_model_arguments(parser: ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True).add_argument
    which("--url", help="a chat endpoint in the OpenAI format, as http://localhost:11434/v1")
    which("--function", metavar="FILE.py:NAME", help="a Python function, in a file or a module")
    add = parser.add_argument
    add("--model", metavar="NAME", help="the endpoint's model, or a name for the function")
    add("--key-variable", metavar="NAME", help="the environment variable with the endpoint's key")
    field = "a field of each request, as max_tokens=5; may be repeated"
    add("--option", type=_field, action="append", default=[], metavar="KEY=JSON", help=field)
    add("--guidance", type=Path, metavar="FILE", help="your own opening of the prompt")
    add("--concurrency", type=int, metavar="N", help="calls at once (4; to a function, 1)")
    add("--retries", type=int, default=labelling.Model.retries, metavar="N")
    add("--again", action="store_true", help="ask anew where an answer could not be read")
    add("--dry-run", action="store_true", help="show a prompt and the count of calls, and stop")


def judge(arguments: Namespace) -> int:
    folder, pairs = arguments.folder, None
    if arguments.graded:
        pairs = pd.concat([read_pool(folder, required=False), read_judgments(folder).votes])
    options = _options(arguments)
    judged = labelling.judge(folder, _model(arguments), pairs, scale=arguments.scale, **options)
    if arguments.dry_run:
        return 0
    print(judged)
    return int(bool(judged.unanswered or (judged.unreadable and not judged.graded)))


def queries(arguments: Namespace) -> int:
    folder, options = arguments.folder, _options(arguments)
    outcomes = labelling.write_queries(folder, _model(arguments), arguments.count, **options)
    if not arguments.dry_run:
        print(f"Added {plural(outcomes.pop('written', 0), 'model-written query')} to {folder}.")
        print(*(f"Left out as {why}: {n:,}" for why, n in outcomes.items()), FLATTERY, sep="\n")
    return int(bool(outcomes["unanswered"]))


def _options(arguments: Namespace) -> dict[str, Any]:
    try:
        guidance = arguments.guidance and arguments.guidance.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{arguments.guidance} is not UTF-8. Save it as UTF-8.") from error
    return {"guidance": guidance, "again": arguments.again, "dry_run": arguments.dry_run}


def _model(arguments: Namespace) -> labelling.Model:
    function = _chat(arguments) if arguments.url else _function(arguments.function)
    return labelling.Model(function, arguments.model, arguments.concurrency, arguments.retries)


def _chat(arguments: Namespace) -> labelling.Chat:
    if not arguments.model:
        raise InputError("Name the endpoint's model with --model.")
    # No variable is read unless it is named, or one service's key would go to another.
    key = arguments.key_variable and os.environ.get(arguments.key_variable, "").strip()
    if key == "":
        raise InputError("--key-variable takes the name of a variable, and this one is not set.")
    return labelling.Chat(arguments.url, arguments.model, key, dict(arguments.option))


def _function(given: str) -> Any:
    source, _, name = given.rpartition(":")
    advice = f"{given} is no function. Write a file or a module and a name, as in judge.py:grade."
    try:
        found = defined_in(Path(source)) if source.endswith(".py") else vars(import_module(source))
    except (ModuleNotFoundError, ValueError) as error:
        if source.endswith(".py"):
            raise
        raise InputError(advice) from error
    if not callable(found.get(name)):
        raise InputError(advice)
    return found[name]


def _field(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"write it as max_tokens=5, not {text!r}")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
