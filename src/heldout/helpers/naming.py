"""Names and settings of rankers and encoders, taken from how they were constructed.

They reach baselines and published reports. So numbers and flags show, and text shows only in the
arguments that a class declares public.
"""

import dis
import inspect
import re
import sys
from abc import ABCMeta
from collections.abc import Collection, Iterator
from dataclasses import is_dataclass
from itertools import pairwise
from types import FrameType
from typing import Any, ClassVar, TypeVar

from heldout.helpers.describing import (
    SCALARS,
    Described,
    Detail,
    describe,
    is_revealing,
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
        if kwargs.keys() - declared:
            vars(instance)["_keywords_in_code"] = _written_keywords(sys._getframe(1))
        vars(instance).update((key, value) for key, value in taken.items() if value is not None)
        return instance


class Named(Described, metaclass=_RecordsArguments):
    """Prints as its constructor call, such as `EASE(l2=500)`, unless given a `name=`."""

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]
    #: The keywords that stand in the caller's code. One that came by `**` may be a user's id.
    _keywords_in_code: Collection[str] = ()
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


def _written_keywords(caller: FrameType) -> set[str]:
    """Those of the call that the frame is making. Python compiles them to one constant."""
    code = caller.f_code
    steps = [step for step in dis.get_instructions(code) if step.offset <= caller.f_lasti]
    for step, following in pairwise(steps[-3:]):
        if step.opname == "KW_NAMES" or following.opname == "CALL_KW":  # before and from 3.13
            return set(code.co_consts[step.arg or 0])
    return set()


def _public_keywords(named: Named) -> set[str]:
    """Those that are written in the call, or that the class or a base of it names."""
    inherited = (inspect.signature(cls.__init__).parameters for cls in type(named).__mro__)  # type: ignore[misc]
    return set(named._keywords_in_code).union(named.public_arguments, *inherited)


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
            extra, known = arguments.pop(key, {}), _public_keywords(named)
            hidden = {
                k: v for k, v in extra.items() if not (exact or is_revealing.get() or k in known)
            }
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
