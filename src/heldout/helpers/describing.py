"""Text for a value that is the same in every process and on every machine."""

import inspect
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum, IntEnum
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import scipy

from heldout.helpers.files import short_hash

SCALARS = (bool, int, float, type(None))
# A credential or an address can be a number too, and would change the name when it changes.
_WITHHELD = re.compile(
    r"(^|[_-])((api|access|secret|private)[_-]?key|(?<!pad_)(?<!eos_)token|secret|passw(or)?d|pwd|pin"
    r"|credentials?|auth(orization)?|headers|cookies?|url|uri|host|port|endpoint|address|client|dsn)$",
    re.I,
)
_SECRET_IN_ADDRESS = re.compile(r"(\w://)(?:[^/\s]*@)?([^?\s]*)(?:\?\S*)?")
_PARAMETER = re.compile(r"[A-Z]|(?!(u|i|id|user|item|customer)\d)([a-z]{1,20}\d{0,2}(_|$))+")
_LONGEST_LIST, _MOST_KEYWORDS = 12, 20
_DEEPEST = 4
# Enough to tell two models apart, without reading vectors that are larger than memory.
_ROWS_DIGESTED = 1000

_revealing = ContextVar("revealing", default=False)


class Detail(IntEnum):
    #: Numbers, flags, and the names of classes and functions.
    NUMBERS = 0
    #: Also the keys of the outermost mapping.
    KEYS = 1
    #: Also text, and the last part of a path.
    TEXT = 2
    #: All that tells two values apart, which is not for display.
    EXACT = 3


class Described:
    """An object that knows what may be shown of it."""

    def _call(self, *, exact: bool) -> str:
        raise NotImplementedError


def withheld(key: object) -> bool:
    return bool(_WITHHELD.search(str(key)))


def are_parameters(keywords: Collection[str]) -> bool:
    """Whether they are few, and all read like `n_factors`, `l2` or `C`. Others may be ids."""
    plain = (_PARAMETER.fullmatch(key) or withheld(key) for key in keywords)
    return _revealing.get() or (len(keywords) <= _MOST_KEYWORDS and all(plain))


@contextmanager
def revealing() -> Iterator[None]:
    """Within this block, text shows whether it is public or not."""
    previous = _revealing.set(True)
    try:
        yield
    finally:
        _revealing.reset(previous)


def describe(value: Any, detail: Detail = Detail.NUMBERS, depth: int = 0) -> str:
    """Empty if nothing may be shown.

    Data shows only as its type, so that a retrained model keeps its name and meets its baseline.
    """
    detail = max(detail, Detail.TEXT) if _revealing.get() else detail
    exact = detail is Detail.EXACT
    inner = partial(
        describe, detail=Detail.NUMBERS if detail is Detail.KEYS else detail, depth=depth + 1
    )
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, SCALARS):
        return repr(int(value) if isinstance(value, float) and value.is_integer() else value)
    if isinstance(value, str | bytes | PurePath):
        return repr(value) if exact else _text(value) if detail is Detail.TEXT else ""
    if isinstance(value, Described):
        return value._call(exact=True) if exact else str(value)
    if depth > _DEEPEST:
        return type(value).__name__
    if isinstance(value, np.ndarray | pd.DataFrame | pd.Series) or scipy.sparse.issparse(value):
        return _data_digest(value) if exact else type(value).__name__
    if isinstance(value, Mapping | list | tuple | set | frozenset):
        if not exact and (len(value) > _LONGEST_LIST or _holds_data(value)):
            return type(value).__name__
        return _collection(value, detail, inner)
    if isinstance(value, partial):
        shown = max(detail, Detail.KEYS) if are_parameters(value.keywords) else detail
        keywords = describe(value.keywords, shown, depth + 1) or "{}"
        return f"partial({inner(value.func)}, {inner(value.args) or '[]'}, {keywords})"
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__name__ + (inner(_function_state(value)) if exact else "")
    own = {key: inner(v) for key, v in _settings(value).items() if exact or not withheld(key)}
    settings = ", ".join(f"{key}={text}" for key, text in own.items() if text)
    return f"{type(value).__name__}({settings})".removesuffix("()")


def _text(value: str | bytes | PurePath) -> str:
    if isinstance(value, bytes):
        return "bytes"
    if isinstance(value, PurePath) or PurePath(value).is_absolute():
        return repr(PurePath(value).name)
    return repr(_SECRET_IN_ADDRESS.sub(r"\1\2", value))


def _collection(value: Any, detail: Detail, inner: Any) -> str:
    if isinstance(value, Mapping):
        # A key may be a user's id, even one that is a number.
        parts = sorted(
            f"{describe(key, max(detail, Detail.TEXT)) if detail else '...'}: {text}"
            for key in value
            if (detail is Detail.EXACT or not withheld(key)) and (text := inner(value[key]))
        )
    else:
        parts = [text for text in map(inner, value) if text]
        parts = parts if isinstance(value, list | tuple) else sorted(parts)
    if len(value) and not parts and detail < Detail.TEXT:
        return ""
    return ("{%s}" if isinstance(value, Mapping) else "[%s]") % ", ".join(parts)


def _holds_data(value: Any) -> bool:
    """Nested mappings may be keyed by users' ids. Lists of plain values are a tuning grid."""
    rows = value.values() if isinstance(value, Mapping) else ()
    return any(isinstance(row, Mapping) for row in rows)


def _settings(value: Any) -> dict[str, Any]:
    """A foreign object's attributes that carry a constructor argument other than its default."""
    settings = {}
    for cls in type(value).__mro__:
        constructor: Any = vars(cls).get("__init__")
        if not hasattr(constructor, "__code__"):  # true of Cython's functions too
            continue
        for key, parameter in inspect.signature(constructor).parameters.items():
            setting = getattr(value, "__dict__", {}).get(key, parameter.default)
            changed = describe(setting, Detail.TEXT, _DEEPEST) != describe(
                parameter.default, Detail.TEXT
            )
            if changed and setting is not parameter.empty:
                settings[key] = setting
    return settings


def _function_state(function: Any) -> list[Any]:
    if inspect.ismethod(function):
        return [function.__self__]
    if not inspect.isfunction(function):
        return []
    captured = inspect.getclosurevars(function).nonlocals.values()
    plain = [value for value in captured if isinstance(value, (*SCALARS, str))]
    return [function.__code__.co_firstlineno, function.__defaults__, plain]


def _data_digest(data: Any) -> str:
    if isinstance(data, pd.DataFrame | pd.Series):
        step = max(len(data) // _ROWS_DIGESTED, 1)
        parts = (data.index[::step], data.iloc[::step])
        return f"{data.shape}:{[_data_digest(part.to_numpy()) for part in parts]}"
    rows = data.tocsr().data if scipy.sparse.issparse(data) else np.atleast_1d(data)
    sample = rows[:: max(len(rows) // _ROWS_DIGESTED, 1)]
    content = repr(sample.tolist()).encode() if sample.dtype == object else sample.tobytes()
    return f"{data.shape}:{short_hash(content)}"
