"""The options that say how a command's tables are written, where the files leave doubt."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from heldout.errors import InputError

if TYPE_CHECKING:
    from heldout.tables import TableFile

_HELP = {
    "separator": "the text between fields, or tab, or space",
    "header": "the header's line number, no, or the columns' names with commas between them",
    "quoting": "double, backslash or none",
    "decimal": "the decimal mark: . or ,",
    "comments": "yes or no: whether lines that start with # are comments",
    "encoding": "such as cp1252 or utf-16",
}
_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "yes": True, "no": False}


def add_table_options(parser: ArgumentParser) -> None:
    about = "Each applies to all the command's tables or, written FILE=VALUE, to that one."
    group = parser.add_argument_group("how a table is written", about)
    for option, meaning in _HELP.items():
        group.add_argument(
            f"--{option}", action="append", default=[], metavar="VALUE", help=meaning
        )


def table_file(path: str | Path, arguments: Namespace, **options: Any) -> "TableFile":
    from heldout.tables import TableFile

    for option in _HELP:
        for given in getattr(arguments, option):
            file, _, value = given.rpartition("=") if given != "=" else ("", "", given)
            if file in ("", str(path), Path(path).name):
                options[option] = _WORDS.get(value, value)
    if isinstance(header := options.get("header"), str):
        options["header"] = int(header) if header.isdecimal() else header.split(",")
    if isinstance(options.get("comments"), str):
        raise InputError("--comments takes yes or no.")
    return TableFile(path, **options)


def named_columns(arguments: Namespace, path: str) -> dict[str, Any]:
    """What `--column ROLE=HEADER` says: a header, several, or None to ignore the role."""
    headers: dict[str, list[str]] = {}
    for option in arguments.column:
        role, equals, header = option.partition("=")
        if not equals:
            raise InputError(f"Write --column {option} as ROLE=HEADER, such as user_id=Customer.")
        if role in (path, Path(path).name):
            role, _, header = header.partition("=")
        elif "=" in header and not role.isidentifier():
            continue  # It is for another file.
        headers.setdefault(role, []).append(header)
    return {role: named if named[1:] else named[0] or None for role, named in headers.items()}
