"""Numbers as people write them. A column has one decimal mark, which its values must prove."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from heldout.tables.columns import quoted
from heldout.tables.opening import RowError
from heldout.tables.options import say

_GROUPERS = " '\u00a0\u202f\u2019"
_OTHER = {".": ",", ",": "."}
_SAY = f"Use one decimal mark and no grouping, or say which it is, as in {say('decimal', '.')}."


class Numbers:
    """Reads the parts of one column. `usual` is the mark to assume where a comma may be either."""

    def __init__(self, name: str, decimal: str | None, usual: str = ".") -> None:
        self.name, self._decimal, self._usual = name, decimal, usual
        self._marks: set[str] = set()

    def __call__(self, texts: pa.Array) -> pa.Array:
        values, mark, content = None, ".", bytes(texts.buffers()[2] or b"")
        texts = pc.ascii_trim(texts, " ") if b" " in content else texts
        with suppress(pa.ArrowInvalid):
            if self._decimal != ",":
                texts[:64].cast(pa.float64())  # A long cast is slow to fail.
                values = texts.cast(pa.float64())
        if values is None:
            values, mark = self._read(pc.utf8_lower(pc.utf8_trim(texts, _GROUPERS + "\t\u200b")))
        if mark.encode() in content:
            self._marks.add(mark)
        if len(self._marks) > 1:
            raise RowError(0, f"from here on the {self.name} has another decimal mark. {_SAY}")
        return values

    def _read(self, texts: pa.Array) -> tuple[pa.Array, str]:
        texts = pc.if_else(pc.equal(texts, ""), None, texts)
        fit = {mark: _fit(texts, mark) for mark in self._decimal or ".,"}
        misfits = {mark: first_row(pc.invert(rows)) for mark, rows in fit.items()}
        if not (marks := [mark for mark, row in misfits.items() if row < 0]):
            row, earlier = max(misfits.values()), min(misfits.values())
            problem = "is not a number."
            if any(rows[row].as_py() for rows in fit.values()):
                problem = f"and the earlier {quoted(texts[earlier])} differ in decimal mark. {_SAY}"
            raise RowError(row, f"the {self.name} {quoted(texts[row])} {problem}")
        commas = first_row(pc.match_substring(texts, ",")) >= 0
        mark = marks[0] if len(marks) == 1 else self._usual if commas else "."
        # Only a value such as 1,234.5 or 1,234,567 proves that the other mark groups thousands.
        grouped = pc.match_substring(texts, _OTHER[mark])
        row = -1 if self._decimal else first_row(grouped)
        if row >= 0 and first_row(pc.and_not(grouped, fit[_OTHER[mark]])) < 0:
            beside = f", beside {quoted(texts[max(misfits.values())])}," * (len(marks) == 1)
            problem = f"may have a decimal mark or may group thousands. {_SAY}"
            raise RowError(row, f"the {self.name} {quoted(texts[row])}{beside} {problem}")
        changes = {f"[{_OTHER[mark]}{_GROUPERS}]": "", ",": ".", "\u2212": "-", "true": "1"}
        for old, new in (changes | {"false": "0"}).items():
            texts = pc.replace_substring_regex(texts, old, new)
        return texts.cast(pa.float64()), mark


def _fit(texts: pa.Array, mark: str) -> pa.Array:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{_OTHER[mark]}{_GROUPERS}]\d{{3}})+"
    digits = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"
    return pc.match_substring_regex(
        texts, f"^(?:[+\\-\u2212]?(?:{digits}|inf|infinity|nan)|true|false)$"
    )


def first_row(flags: pa.Array) -> int:
    return int(pc.index(flags, True).as_py())
