"""Reading what a model wrote. What has two readings, or none, is not read."""

import re

from heldout.labelling.forms import SCALES, scale_name
from heldout.qrels.pairs.phrases import words

# A grade is named as one, or opens the answer, or ends it on a line of its own.
_STATED = re.compile(
    r"(?:\b(?:grade|score|rating|relevance|answer)(?: is:?| of| ?[:=])\s*|\A(?:grade )?"
    r"|^(?=[\d.]+\s*\Z))(-?\d+(?:\.\d+)?)(?=(?P<rest>.{0,20}))",
    re.I | re.M,
)
# Not `2-3`, `2 or 3`, `2/10` or `3 steps`.
_ENDED = re.compile(r"\s*(?:$|[-\u2013\u2014:=(.,;)](?!\s*\d)|because\b)")
_LIST_ITEM = re.compile(r"^\s*\d+\s*[-:=.)] ", re.M)
_LONGEST_QUERY = 300


def read_grade(answer: str, grades: tuple[float, ...]) -> float | None:
    """The one grade of the scale that an answer states."""
    text = re.sub(r"```\w*|[*`\"'#{}\[\]]", "", answer).strip()
    names = [name.casefold() for name in SCALES.get(scale_name(grades) or "", ())]
    for known in (names, *[("false", "true"), ("no", "yes")] * (len(names) == 2)):
        if (plain := text.casefold().rstrip(".")) in known:
            return float(known.index(plain))
    text = re.sub(rf" ?(?:/|out of) ?{grades[-1]:g}\b", "", text)
    if len(_LIST_ITEM.findall(text)) > 1:
        text = _LIST_ITEM.sub("- ", text)
    stated = {
        float(each[1]) if _ENDED.match(each["rest"]) else None for each in _STATED.finditer(text)
    }
    # An opening number may only begin a list, or be taken back.
    if (last := re.match(r"\d.*\s(\d+)\W*\Z", text, re.S)) and float(last[1]) in grades:
        stated.add(float(last[1]))
    return grade if len(stated) == 1 and (grade := stated.pop()) in grades else None


def read_query(answer: str) -> str:
    """The one line that an answer is, without a lead-in or quotes. Empty if it is anything else."""
    answer = re.sub(r"^\s*<\w+>|</\w+>\s*$", "", answer)
    lines = [x for x in answer.splitlines() if words(x) and not re.search(r":\W*$|^```", x)]
    echo = re.search(r'document"\s*:', answer)  # of the JSON that it was sent
    if len(lines) != 1 or len(lines[0]) > _LONGEST_QUERY or echo or answer == "None":
        return ""
    query = re.sub(r"^\W*(?:1[.)] |(?:search )?query\W*:)", "", lines[0], flags=re.I)
    return " ".join(query.strip(' \t-*`"{}\u201c\u201d').split())
