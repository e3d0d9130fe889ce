"""`TableFile`: a path, and what its owner says about how it is written."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from heldout.errors import InputError
from heldout.helpers.files import PathLike

CHOICES = {"quoting": ("double", "backslash", "none"), "decimal": (".", ",")}


@dataclass(frozen=True, eq=False)
class TableFile(os.PathLike[str]):
    """Stands wherever the path of a table does. What is left unsaid, the file itself must prove.

    Args:
        separator: The text between fields. A space stands for any run of spaces and tabs.
        header: The header's line number, False if there is none, or names for the columns of a
            file without one. A last name of "..." means more values of the column before it.
        quoting: How a quoted field holds a quote: "double" or "backslash". With "none", quotes
            are ordinary characters.
        decimal: The decimal mark. The other of "." and "," may group thousands.
        comments: Whether the lines that start with # are comments.
        columns: The header for a role, as in `{"grade": "clicked"}`. None ignores the role.
    """

    path: PathLike
    _: KW_ONLY
    separator: str | None = None
    header: int | Sequence[str] | None = None
    quoting: Literal["double", "backslash", "none"] | None = None
    decimal: Literal[".", ","] | None = None
    comments: bool | None = None
    encoding: str | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for option, choices in CHOICES.items():
            if (value := getattr(self, option)) not in (None, *choices):
                raise InputError(f"The {option} must be one of {choices}, not {value!r}.")
        if self.separator == "" or set(self.separator or "") & set('"\r\n'):
            raise InputError(f"{self.separator!r} cannot separate fields.")
        if isinstance(self.header, str):
            raise InputError("The header must be a line number, False, or a list of names.")

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    __str__ = __fspath__


def options_of(source: Any) -> TableFile:
    return source if isinstance(source, TableFile) else TableFile("")


def say(option: str, value: Any) -> str:
    """How to give an option, for the end of a message."""
    typed = {False: "no", "\t": "tab"}.get(value, value) if not isinstance(value, list) else None
    flag = shlex.quote(",".join(value) if typed is None else str(typed))
    return f"--{option} {flag} (in Python, TableFile(path, {option}={value!r}))"
