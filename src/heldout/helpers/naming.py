"""Names and settings of rankers and encoders, taken from how they were constructed."""

import inspect
import re
from abc import ABCMeta
from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import partial
from pathlib import PurePath
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
import scipy

from heldout.helpers.files import short_hash

T = TypeVar("T")

# Names and parameters reach baselines and published reports, so credentials are left out.
_SECRET_KEY = re.compile(
    r"(^|[_-])((api|access|secret|private)[_-]?key|(?<!pad_)(?<!eos_)token|secret|passw(or)?d|credentials?"
    r"|auth(orization)?|headers|cookies?)$",
    re.I,
)
# Where a service runs is private too, and differs from one machine to the next.
_ADDRESS_KEY = re.compile(r"(^|_)(url|uri|host|port|endpoint|address|client|dsn)$", re.I)
_SECRET_IN_ADDRESS = re.compile(r"(\w://)(?:[^/\s]*@)?([^?\s]*)(?:\?\S*)?")
_SCALARS = (bool, int, float, type(None))
_LONGEST_LIST = 12
_DEEPEST = 4
# Enough to tell two models apart, without reading vectors that are larger than memory.
_ROWS_DIGESTED = 1000


class _RecordsArguments(ABCMeta):
    def __call__(cls: type[T], *args: Any, **kwargs: Any) -> T:
        signature = inspect.signature(cls.__init__)
        name = None if "name" in signature.parameters else kwargs.pop("name", None)
        instance: T = type.__call__(cls, *args, **kwargs)
        # Through vars(), so that frozen dataclasses work too.
        vars(instance)["_arguments"] = (args, kwargs)
        if name is not None:
            vars(instance)["name"] = name
        return instance


class Named(metaclass=_RecordsArguments):
    """Prints as its constructor call, such as `EASE(l2=500)`, unless given a `name=`."""

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]
    #: Arguments that may hold users' data, of which only a path or the type is ever shown.
    data_arguments: ClassVar[tuple[str, ...]] = ()

    def __init__(self) -> None:
        pass

    def __str__(self) -> str:
        return str(getattr(self, "name", None) or _call(self, exact=False))

    def __repr__(self) -> str:
        return str(self)


def parameters(named: Named) -> dict[str, str]:
    """Every constructor argument as text, defaults included, fit to publish."""
    return {
        key: describe(value)
        if key not in named.data_arguments or isinstance(value, str | PurePath)
        else type(value).__name__
        for key, value in _bound(named, defaults=True).items()
    }


def configuration(named: Named) -> str:
    """A digest that differs between two differently constructed objects."""
    return short_hash(describe(named, exact=True).encode())


def call_name(head: str, **arguments: Any) -> str:
    """`head(a=1, b='x')`, without the arguments that are None."""
    given = [f"{key}={describe(value)}" for key, value in arguments.items() if value is not None]
    return f"{head}({', '.join(given)})" if given else head


def describe(value: Any, *, exact: bool = False, depth: int = 0) -> str:
    """Text for a value that is the same in every process and on every machine.

    Data shows only as its type, so that a retrained model keeps its name and meets its baseline.
    `exact` adds what tells two values apart, and is not for display.
    """
    inner = partial(describe, exact=exact, depth=depth + 1)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, _SCALARS):
        return repr(int(value) if isinstance(value, float) and value.is_integer() else value)
    if isinstance(value, str) and PurePath(value).is_absolute():
        value = PurePath(value)
    if isinstance(value, str):
        return repr(value if exact else _SECRET_IN_ADDRESS.sub(r"\1\2", value))
    if isinstance(value, PurePath):
        return repr(str(value) if exact else value.name)
    if isinstance(value, Named):
        return _call(value, exact=True) if exact else str(value)
    if depth > _DEEPEST:
        return type(value).__name__
    if isinstance(value, np.ndarray | pd.DataFrame | pd.Series) or scipy.sparse.issparse(value):
        return _data_digest(value) if exact else type(value).__name__
    if isinstance(value, Mapping | list | tuple | set | frozenset):
        if not exact and (len(value) > _LONGEST_LIST or _holds_data(value)):
            return type(value).__name__
        if isinstance(value, Mapping):
            shown = (key for key in value if not _private(key, exact=exact))
            return "{" + ", ".join(sorted(f"{inner(k)}: {inner(value[k])}" for k in shown)) + "}"
        parts = list(map(inner, value))
        return "[" + ", ".join(parts if isinstance(value, list | tuple) else sorted(parts)) + "]"
    if isinstance(value, partial):
        return f"partial({inner(value.func)}, {inner(value.args)}, {inner(value.keywords)})"
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__name__ + (inner(_function_state(value)) if exact else "")
    own = _settings(value)
    settings = (f"{key}={inner(own[key])}" for key in own if not _private(key, exact=exact))
    return f"{type(value).__name__}({', '.join(settings)})".removesuffix("()")


def _holds_data(value: Any) -> bool:
    """Nested mappings may be keyed by users' ids. Lists of plain values are a tuning grid."""
    rows = value.values() if isinstance(value, Mapping) else ()
    return any(isinstance(row, Mapping) for row in rows)


def _private(key: object, *, exact: bool) -> bool:
    return bool(_SECRET_KEY.search(str(key)) or (not exact and _ADDRESS_KEY.search(str(key))))


def _bound(named: Named, *, defaults: bool, exact: bool = False) -> dict[str, Any]:
    args, kwargs = named._arguments
    bound = inspect.signature(named.__init__).bind(*args, **kwargs)  # type: ignore[misc]
    if defaults:
        bound.apply_defaults()
    arguments = dict(bound.arguments)
    if defaults and is_dataclass(named):  # a setting may have been assigned since
        own = vars(named)
        arguments |= {
            key: own[key]
            for key, given in arguments.items()
            if isinstance(given, int | float | str) and isinstance(own.get(key), int | float | str)
        }
    for key, parameter in bound.signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments.update(arguments.pop(key, {}))
        elif key == "name" and parameter.default is None:
            arguments.pop(key, None)
    return {key: value for key, value in arguments.items() if not _private(key, exact=exact)}


def _call(named: Named, *, exact: bool) -> str:
    declared = inspect.signature(named.__init__).parameters  # type: ignore[misc]
    parts: list[str] = []
    for key, value in _bound(named, defaults=exact, exact=exact).items():
        parameter = declared.get(key)
        if parameter and parameter.kind is parameter.VAR_POSITIONAL:
            parts += (describe(each, exact=exact) for each in value)
        elif parameter and parameter.default is parameter.empty and not isinstance(value, _SCALARS):
            parts.append(describe(value, exact=exact))
        else:
            parts.append(f"{key}={describe(value, exact=exact)}")
    return type(named).__name__ + (f"({', '.join(parts)})" if parts else "")


def _settings(value: Any) -> dict[str, Any]:
    """A foreign object's attributes that carry a constructor argument other than its default."""
    settings = {}
    for cls in type(value).__mro__:
        constructor: Any = vars(cls).get("__init__")
        if not hasattr(constructor, "__code__"):  # true of Cython's functions too
            continue
        for key, parameter in inspect.signature(constructor).parameters.items():
            setting = getattr(value, "__dict__", {}).get(key, parameter.default)
            changed = describe(setting, depth=_DEEPEST) != describe(parameter.default)
            if changed and setting is not parameter.empty:
                settings[key] = setting
    return settings


def _function_state(function: Any) -> list[Any]:
    if not inspect.isfunction(function):
        return []
    captured = inspect.getclosurevars(function).nonlocals.values()
    plain = [value for value in captured if isinstance(value, (*_SCALARS, str))]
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
