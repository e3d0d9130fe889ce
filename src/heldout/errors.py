"""Errors whose message is meant for the user: it names the cause and the fix."""

from importlib import import_module
from typing import Any


class HeldoutError(Exception):
    """The base of every error that heldout raises on purpose."""


class InputError(HeldoutError, ValueError):
    """A file, table or argument cannot be used as given."""


class NewerFormat(InputError):
    """A file was written by a later heldout, so this one may neither read nor replace it."""


class RankerError(HeldoutError, ValueError):
    """A ranker broke its contract, so it has no score."""


class DataUnavailable(HeldoutError, FileNotFoundError):
    """A data set or model is not on disk and could not be downloaded."""


class MissingExtra(HeldoutError, ImportError):
    """An optional library is not installed."""


def require(module: str, extra: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f'This needs {error.name}. Install it with: pip install "heldout[{extra}]"'
        ) from error


def plural(count: int, noun: str, many: str | None = None) -> str:
    """`1 query`, `1,200 queries`: a count for a message."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {many or (noun[:-1] + 'ies' if noun.endswith('ry') else noun + 's')}"
