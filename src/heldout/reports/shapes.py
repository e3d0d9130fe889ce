"""Holding JSON values to the types that describe them."""

import math
from collections.abc import Callable, Iterable
from functools import cache
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints, is_typeddict

Checker = Callable[[Any], None]


class _Misfit(Exception):
    """Its arguments are the path to the value, and what is wrong with it."""


def check(value: Any, kind: Any) -> None:
    """Raise ValueError unless the value has this type."""
    try:
        _checker(kind)(value)
    except _Misfit as error:
        raise ValueError("{} is {}".format(*error.args)) from None


@cache
def _checker(kind: Any) -> Checker:
    """Built once for each type, since a file has millions of values."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return lambda value: None
    if origin is UnionType:
        inner = _checker(arguments[0])
        return lambda value: None if value is None else inner(value)
    if is_typeddict(kind):
        fields = {key: _checker(part) for key, part in get_type_hints(kind).items()}
        keys = [(key, key in kind.__required_keys__) for key in fields]
        return _each(
            dict, lambda v: ((k, v.get(k, ...), fields[k]) for k, r in keys if r or k in v)
        )
    if origin in (dict, list):
        inner, entries = _checker(arguments[-1]), dict.items if origin is dict else enumerate
        return _each(origin, lambda v: ((key, part, inner) for key, part in entries(v)))
    if origin is tuple:
        each = list(map(_checker, arguments))
        return _each(list, lambda v: zip(range(len(v)), v, each, strict=True), len(each))
    if origin is Literal:
        return lambda value: _require(value in arguments, value)
    if kind is float:
        return lambda value: _require(type(value) in (int, float) and math.isfinite(value), value)
    return lambda value: _require(type(value) is kind, value)


def _each(
    container: Any, parts: Callable[[Any], Iterable[tuple[Any, Any, Checker]]], size: int = 0
) -> Checker:
    def check_parts(value: Any) -> None:
        _require(isinstance(value, container) and (not size or len(value) == size), value)
        for key, part, checker in parts(value):
            try:
                checker(part)
            except _Misfit as error:
                raise _Misfit(f"/{key}{error.args[0]}", error.args[1]) from None

    return check_parts


def _require(fits: bool, value: Any) -> None:
    if not fits:
        raise _Misfit("", "missing" if value is ... else "not what it should be")
