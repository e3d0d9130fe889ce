"""A metric is a value: its function, what that needs, its direction, averaging and definition."""

import inspect
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import Flag, auto
from typing import Any, NamedTuple, TypeVar

import numpy as np

from heldout.errors import InputError
from heldout.helpers.arrays import Array

Function = TypeVar("Function", bound=Callable[..., Any])

_LARGEST_CUTOFF = 10**9
_NAME = re.compile(r"(.+?)(?:@([0-9]{1,18}))?", re.S)


class Needs(Flag):
    """What a metric's function is called with, and what must be worked out for it."""

    #: `function(positions, k)`, with nothing but where the judged items landed.
    POSITIONS = auto()
    #: `function(ranked, k)`, with the task and the ranker too.
    TASK = auto()
    #: `function(top, task)`, with a table of every query's first k rows.
    TABLE = auto()
    #: `function(errors, k)`, with the errors of predicted ratings.
    RATINGS = auto()
    #: Every query's top k.
    LISTS = auto()
    #: How many items each query retrieved, and could have.
    LENGTHS = auto()
    #: Where the judged items that are not relevant landed.
    POOL = auto()
    #: A task of logged showings with propensities.
    SHOWINGS = auto()
    #: Every query's top k chunks, and the task's spans.
    CHUNKS = auto()


class Weighted(NamedTuple):
    """Per-query values whose mean is weighted. A query of weight 0 has no part in it."""

    values: Array
    weights: Array


#: What a metric gives: a value for each query, or one number for the task.
Measured = Array | Weighted | float


@dataclass(frozen=True)
class Metric:
    """A number to report and gate: `Metric("revenue@10", revenue, k=10)`.

    Args:
        function: Takes `top` (each query's first `k` rows, as `top_results` gives them) and the
            task. It returns a Series by query id, in which an absent query counts as 0, or one
            number for the task.
        k: The length of the lists. By default, the number after the name's `@`.
        lower_is_better: The direction in which it is ranked and gated.
        definition: What the report says that it is. By default, the function's docstring.
    """

    name: str
    function: Callable[..., Any] | None = field(default=None, compare=False, repr=False)
    k: int | None = None
    _: KW_ONLY
    lower_is_better: bool = False
    definition: str = field(default="", repr=False)
    needs: Needs = field(default=Needs.TABLE | Needs.LISTS, compare=False, repr=False)
    #: The metric is the power mean of this order of its per-query values: 2 for RMSE.
    power: int = field(default=1, repr=False)
    #: In one result: how large a per-query value may be, although none that was seen is.
    reach: float = field(default=0, compare=False, repr=False)
    #: Whether results also hold its mean at a range of cutoffs.
    curve: bool = field(default=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        named = isinstance(self.name, str) and self.name.isprintable()
        if not (parts := named and _NAME.fullmatch(self.name)):
            raise InputError(f"A metric's name is text such as 'revenue@10', not {self.name!r}.")
        if self.k is None and parts[2]:
            object.__setattr__(self, "k", int(parts[2]))
        if self.k is not None:
            if not (isinstance(self.k, int | np.integer) and 1 <= self.k <= _LARGEST_CUTOFF):
                raise InputError(f"The cutoff of the metric {self.name!r} must be from 1 to 10^9.")
            if parts[2] and int(parts[2]) != self.k:
                raise InputError(f"The metric {self.name!r} has k={self.k}. Make the two agree.")
        if not self.definition and inspect.isroutine(self.function):
            opening = (inspect.getdoc(self.function) or "").partition("\n\n")[0]
            object.__setattr__(self, "definition", " ".join(opening.split()))

    def __str__(self) -> str:
        return self.name

    @classmethod
    def parse(cls, given: "str | Metric") -> "Metric":
        """The stock metric of this name, or a user's own once it is checked."""
        if isinstance(given, Metric):
            return given._checked()
        parts = _NAME.fullmatch(str(given).strip().lower())
        if not parts or parts[1] not in _MEASURES:
            raise InputError(
                f"Unknown metric {given!r}. Write a measure and an optional cutoff, as in ndcg@10, "
                f"or pass a Metric of your own. The measures are: {', '.join(_MEASURES)}. "
                "Image-text papers' R@k is hit@k."
            )
        metric, takes_cutoff, uncut_needs = _MEASURES[parts[1]]
        if parts[2] is None:
            if metric.needs & (Needs.LISTS | Needs.CHUNKS):
                raise InputError(f"The metric {given!r} needs a cutoff, as in {metric}@10.")
            return replace(metric, needs=metric.needs | uncut_needs)
        if not takes_cutoff:
            raise InputError(f"The metric {given!r} takes no cutoff. Write {metric}.")
        return replace(metric, name=f"{metric}@{int(parts[2])}")

    @classmethod
    def named(cls, name: str) -> "Metric":
        """What a bare name stands for: a stock metric, or else a mean that should be high."""
        try:
            return replace(cls.parse(name), name=name)
        except InputError:
            return cls(name, needs=Needs(0))

    @property
    def measure(self) -> str:
        """The name without its cutoff."""
        return self.name.removesuffix(f"@{self.k}")

    @property
    def sign(self) -> int:
        """1 or -1, so that `sign * value` rises as the metric gets better."""
        return -1 if self.lower_is_better else 1

    def at(self, k: int) -> "Metric":
        """The same stock measure at another cutoff."""
        return Metric.parse(f"{self.measure}@{k}")

    def mean(self, values: Any, weights: Array | None = None) -> float:
        """The metric over these queries. NaN if no query has any weight."""
        if weights is not None and not weights.any():
            return np.nan
        terms = np.asarray(values, float) ** self.power
        return float(np.average(terms, weights=weights) ** (1 / self.power))

    def __call__(self, evidence: Any) -> Any:
        """Measure `Positions` or a `Ranked`, whichever this metric needs."""
        assert self.function is not None
        return self.function(evidence, self.k)

    def _checked(self) -> "Metric":
        if Needs.TABLE not in self.needs:
            return self if self.function else Metric.parse(self.name)
        if not callable(self.function):
            raise InputError(f"The metric {self} needs a function of the top lists and the task.")
        if self.k is None:
            raise InputError(f"The metric {self} needs the length of its lists, as in k=10.")
        if self.measure.lower() in _MEASURES:
            raise InputError(f"{self.measure} is a stock measure. Give yours another name.")
        return self


class _Measure(NamedTuple):
    metric: Metric
    takes_cutoff: bool
    uncut_needs: Needs


_MEASURES: dict[str, _Measure] = {}


def stock(
    needs: Needs = Needs.POSITIONS,
    *,
    takes_cutoff: bool = True,
    uncut_needs: Needs | None = None,
    **properties: Any,
) -> Callable[[Function], Function]:
    """Make a function a stock measure, named as the function is and defined by its docstring."""

    def add(function: Function) -> Function:
        name = properties.pop("name", function.__name__)
        metric = Metric(name, function, needs=needs, **properties)
        _MEASURES[name] = _Measure(metric, takes_cutoff, uncut_needs or needs)
        return function

    return add
