"""Names and settings of rankers and encoders, taken from how they were constructed.

They reach baselines and published reports. So numbers and flags show, and text shows only in the
arguments that a class declares public.
"""

import inspect
import re
from abc import ABCMeta
from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any, ClassVar, TypeVar

from heldout.helpers.describing import (
    SCALARS,
    Described,
    Detail,
    are_parameters,
    describe,
    revealing,
    withheld,
)
from heldout.helpers.files import short_hash

T = TypeVar("T")

SEED_ARGUMENT = re.compile(r"\b(seed|random_state)=\d+(, )?")


class _RecordsArguments(ABCMeta):
    def __call__(cls: type[T], *args: Any, **kwargs: Any) -> T:
        declared = inspect.signature(cls.__init__).parameters
        common = [key for key in getattr(cls, "common_arguments", ()) if key not in declared]
        taken = {key: kwargs.pop(key) for key in common if key in kwargs}
        instance: T = type.__call__(cls, *args, **kwargs)
        # Through vars(), so that frozen dataclasses work too.
        vars(instance)["_arguments"] = (args, kwargs)
        vars(instance).update((key, value) for key, value in taken.items() if value is not None)
        return instance


class Named(Described, metaclass=_RecordsArguments):
    """Prints as its constructor call, such as `EASE(l2=500)`, unless given a `name=`."""

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]
    #: Keywords that every subclass takes and keeps as attributes. They are no part of the call.
    common_arguments: ClassVar[tuple[str, ...]] = ("name",)
    #: Arguments whose text may be published, such as a model's name. Other text never is.
    public_arguments: ClassVar[tuple[str, ...]] = ()
    #: Arguments that map another constructor's keywords to values, so that their keys are public.
    keyword_arguments: ClassVar[tuple[str, ...]] = ()
    #: Arguments that hold users' data, of which only the type is ever shown.
    data_arguments: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Otherwise @dataclass would write one that shows every field.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    def __init__(self) -> None:
        pass

    def __str__(self) -> str:
        return str(getattr(self, "name", None) or self._call(exact=False))

    def __repr__(self) -> str:
        return str(self)

    def _call(self, *, exact: bool) -> str:
        declared = inspect.signature(self.__init__).parameters  # type: ignore[misc]
        parts: list[str] = []
        for key, value, detail in _bound(self, defaults=exact, exact=exact):
            parameter = declared.get(key)
            if parameter and parameter.kind is parameter.VAR_POSITIONAL:
                parts += (describe(each, detail) for each in value)
            elif text := describe(value, detail):
                required = parameter.default is parameter.empty if parameter else "*" in key
                parts.append(
                    text if required and not isinstance(value, SCALARS) else f"{key}={text}"
                )
        listed = ", ".join(filter(None, parts))
        return type(self).__name__ + (f"({listed})" if listed else "")


def parameters(named: Named) -> dict[str, str]:
    """The constructor's arguments as text, defaults included, fit to publish."""
    texts = {
        key: type(value).__name__ if key in named.data_arguments else describe(value, detail)
        for key, value, detail in _bound(named, defaults=True, exact=False)
    }
    return {key: text for key, text in texts.items() if text}


def configuration(named: Named) -> str:
    """A digest that differs between differently constructed objects, seeds apart. Never stored."""
    return short_hash(SEED_ARGUMENT.sub("", describe(named, Detail.EXACT)).encode())


def former_name(named: Named) -> str:
    """The name with all its text, under which a baseline of version 1 is filed."""
    with revealing():
        return str(named)


def call_name(head: str, **arguments: Any) -> str:
    """`head(a=1, b='x')`, without the arguments that are None. The caller vouches for the text."""
    given = [f"{k}={describe(v, Detail.TEXT)}" for k, v in arguments.items() if v is not None]
    return f"{head}({', '.join(given)})" if given else head


def _hidden_keywords(named: Named, extra: dict[str, Any]) -> dict[str, Any]:
    """Those of a `**kwargs` that neither the class nor a base names, if they may be ids."""
    inherited = (inspect.signature(cls.__init__).parameters for cls in type(named).__mro__)  # type: ignore[misc]
    declared = set(named.public_arguments).union(*inherited) if extra else ()
    others = {key: value for key, value in extra.items() if key not in declared}
    return {} if are_parameters(others) else others


def _bound(named: Named, *, defaults: bool, exact: bool) -> Iterator[tuple[str, Any, Detail]]:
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
            extra = arguments.pop(key, {})
            hidden = {} if exact else _hidden_keywords(named, extra)
            arguments |= {k: v for k, v in extra.items() if k not in hidden}
            arguments |= {f"**{key}": hidden} if hidden else {}
        elif key in named.common_arguments and parameter.default is None:
            arguments.pop(key, None)
    for key, value in arguments.items():
        if exact:
            yield key, value, Detail.EXACT
        elif key in named.public_arguments:
            yield key, value, Detail.TEXT
        elif not withheld(key):
            yield key, value, Detail.KEYS if key in named.keyword_arguments else Detail.NUMBERS
