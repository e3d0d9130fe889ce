"""From an annotator's answer to a grade."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from heldout.errors import InputError
from heldout.helpers.files import PathLike

#: Where a Ranker keeps the items that nobody moved into a bucket.
UNSORTED = "_"
_WORDS = {"relevant": 1.0, "not relevant": 0.0}
_NUMBERED = re.compile(
    r"(-?\d+(?:[.,]\d+)?(?:[eE][+-]?\d\d?)?)(?:\s*[-\u2013\u2014:=(.)]\s*[^\d\s].*)?", re.S
)
_DEFAULT_STARS = 5


@dataclass(frozen=True)
class Scale:
    """What is known about the grades before any is read."""

    #: The allowed grades, or None for any.
    grades: tuple[float, ...] | None = None
    words: Mapping[str, float] = field(default_factory=lambda: _WORDS)
    #: The name of the control, or of the column, that holds the answers.
    control: str | None = None

    @classmethod
    def of(
        cls,
        config: PathLike | None = None,
        scale: Iterable[float] | None = None,
        grades: Mapping[str, float] | None = None,
        control: str | None = None,
    ) -> "Scale":
        """`config` is a labelling config or its path. The other arguments override it."""
        mapped = {_plain(word): _number(grade) for word, grade in (grades or {}).items()}
        allowed = None if scale is None else [_number(grade) for grade in scale]
        words = _WORDS | mapped
        if config is not None:
            tag = _control_tag(config, control)
            control = tag.get("name")
            offered, shown = _offered(tag, cls(words=words))
            words = words | shown | mapped
            allowed = allowed or offered
        return cls(tuple(sorted(set(allowed))) if allowed else None, words, control)

    def read(self, answer: Any) -> float | None:
        """The grade that a number or a choice's text stands for, if it stands for one."""
        text = str(answer).strip()
        if (grade := self.words.get(_plain(text))) is not None:
            return grade
        numbered = _NUMBERED.fullmatch(text)
        return float(numbered[1].replace(",", ".")) if numbered else None

    def grade(self, answer: Any, where: str) -> float:
        grade = self.read(answer)
        if grade is None:
            raise InputError(
                f"{where} has the unknown grade {str(answer)[:60]!r}. Correct it, or say what it "
                "is worth with grades={'word': 2} (on the command line, --grade 'word=2')."
            )
        if self.grades is not None and grade not in self.grades:
            raise InputError(
                f"{where} has the grade {grade:g}, which is not on the scale "
                f"{', '.join(f'{each:g}' for each in self.grades)}. Correct it, or give the scale."
            )
        return grade


def whole(grade: float) -> float:
    """2 for 2.0, as a grade is written in files."""
    return int(grade) if float(grade).is_integer() else float(grade)


def _plain(word: Any) -> str:
    return " ".join(re.sub(r"(?<=\w)-|_", " ", str(word)).casefold().split())


def _number(grade: Any) -> float:
    try:
        if math.isfinite(number := float(grade)):
            return number
    except (TypeError, ValueError):
        pass
    raise InputError(f"A grade must be a number, not {json.dumps(str(grade))}.")


def _control_tag(config: PathLike, control: str | None) -> ElementTree.Element:
    inline = isinstance(config, str) and config.lstrip().startswith("<")
    name = "The labelling config" if inline else str(config)
    try:
        root = ElementTree.fromstring(str(config) if inline else Path(config).read_bytes())
    except (OSError, ElementTree.ParseError) as error:
        raise InputError(f"{name} cannot be read as XML: {error}.") from error
    tags = {
        tag.get("name", ""): tag
        for tag in root.iter()
        if tag.tag in ("Choices", "Rating", "Ranker")
    }
    if not tags:
        raise InputError(f"{name} has no Choices, Rating or Ranker, so it gives no relevance.")
    return tags[choose_control(list(tags), control, name)]


def choose_control(names: list[str], control: str | None, source: str) -> str:
    """Which of a project's controls, or of a table's columns, holds the relevance answers."""
    if control is not None:
        likely = [name for name in names if name.casefold() == control.casefold()]
    elif len(names) > 1:
        likely = [name for name in names if re.match(r"relevan|grade$", name, re.I)]
    else:
        likely = names
    if len(likely) != 1:
        fault = f"no answers under {control!r}" if control else "several fields that may be grades"
        raise InputError(
            f"{source} has {fault}. Choose among {', '.join(names)} with control= or --control."
        )
    return likely[0]


def _offered(tag: ElementTree.Element, scale: Scale) -> tuple[list[float], dict[str, float]]:
    """The grades that a control offers, and the grade of each text that it shows or stores."""
    if tag.tag == "Rating":
        stars = int(_number(tag.get("maxRating", tag.get("maxrating", _DEFAULT_STARS))))
        return list(map(float, range(stars))), {}
    words: dict[str, float] = {}
    for option in (*tag.iter("Choice"), *tag.iter("Bucket")):
        texts = [text for key in ("alias", "value", "name", "title") if (text := option.get(key))]
        known = [grade for grade in map(scale.read, texts) if grade is not None]
        # A choice such as "Unsure" needs a grade only if someone picked it.
        words |= {_plain(text): grade for text in texts for grade in known[:1]}
    return list(words.values()), words
