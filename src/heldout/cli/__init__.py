"""The `heldout` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from heldout.errors import HeldoutError

_COMMANDS = {
    "init": "write a starter benchmark suite into this repository",
    "score": "score run files against qrels",
    "split": "split an interaction log into a task folder",
    "audit": "look for leaks and other faults in a task",
    "pairs": "make a task from documents, docstrings, READMEs or two columns of a table",
    "label": "pool, label in Label Studio, and pull the judgments",
    "agree": "measure agreement between annotators",
    "report": "rebuild, merge or export reports",
    "publish": "add a run to a static site",
}


def command() -> None:
    """The installed program."""
    # Collecting garbage while importing and while exiting takes a sixth of a small command's time.
    gc.set_threshold(100_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows gives a pipe an encoding of 256 letters.
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="heldout", description="Tools around `pytest benchmarks/`."
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        # Only the chosen command is imported, which keeps start-up short.
        if argv and argv[0] == name:
            module = import_module(f"heldout.cli.{name}")
            module.add_arguments(subparser)
    arguments = parser.parse_args(argv)
    if arguments.command is None:
        from importlib.metadata import version

        print(version("heldout") if arguments.version else parser.format_help())
        return 0
    try:
        return int(module.run(arguments) or 0)
    except BrokenPipeError:
        return 0
    except (HeldoutError, OSError) as error:
        print(f"heldout {arguments.command}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
