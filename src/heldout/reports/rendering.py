"""What the report and the site's front page are both made with."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from heldout.errors import plural
from heldout.evaluation.provenance import DIRTY
from heldout.reports.falls import falls_of, link, other_reasons, where_it_fell
from heldout.reports.overview import status_label
from heldout.reports.sampling import sampling_note

_ARGUMENTS = re.compile(r"(\([^()]*=[^()]*\))")
_COLOURS = 10


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def short_names(names: list[str]) -> dict[str, str]:
    """Each name without its arguments, unless only they tell it from another."""
    short = {name: _ARGUMENTS.sub("", name).strip() or name for name in names}
    uses = Counter(short.values())
    return {name: brief if uses[brief] == 1 else name for name, brief in short.items()}


def colours_of(charts: Sequence[Sequence[str]]) -> dict[str, int]:
    """One colour for each system, as far as can be unlike those that it shares a chart with."""
    colours: dict[str, int] = {}
    companies = list(dict.fromkeys(map(tuple, charts)))
    for name in dict.fromkeys(name for chart in companies for name in chart):
        beside = {other for chart in companies if name in chart for other in chart}
        uses = Counter(colours[other] for other in beside if other in colours)
        colours[name] = min(range(_COLOURS), key=uses.__getitem__)
    return colours


def _asset(name: str) -> Markup:
    return Markup(files(__package__).joinpath("assets", name).read_text("utf-8"))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = (plural, status_label, link, falls_of, other_reasons, where_it_fell, sampling_note)
    environment.globals |= {"asset": _asset, "DIRTY": DIRTY} | {f.__name__: f for f in helpers}
    environment.filters |= {
        "split_arguments": _ARGUMENTS.split,
        "score": "{:.4f}".format,
        "moment": lambda time: time[:16].replace("T", " ") + " UTC",
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": True}
    return environment
