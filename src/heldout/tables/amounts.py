"""Prices and percentages, as a spreadsheet shows them and saves them."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from heldout.tables.numbers import Numbers
from heldout.tables.opening import RowError

_CODES = (
    "USD EUR GBP JPY CNY RMB INR CAD AUD NZD CHF SEK NOK DKK PLN CZK HUF RON TRY RUB UAH BRL MXN "
    "ARS CLP COP KRW HKD SGD TWD THB IDR MYR PHP VND ZAR NGN EGP AED SAR ILS kr zł Kč Ft lei Rs Rp "
    "円 元 원"
)
_SPACE = r"[\s\pZ]*"
_UNIT = rf"(?:{_SPACE}(?:%|[A-Z]{{0,3}}\p{{Sc}}|(?:{_CODES.replace(' ', '|')})\.?){_SPACE})"
_DIGITS = "[.,]?\\d[\\d.,'\u2019\\pZ]*"
#: A number, with or without a unit. Accountants put a negative one in brackets.
_AMOUNT = f"^{_SPACE}[-+\u2212(]?{_UNIT}?[-(]?{_DIGITS}{_UNIT}?\\)?{_SPACE}$"
#: COP26, CAD-100, PHP 7.4 and 6 Ft are not money. In a column with cents, they would be.
_LIKE_A_NAME = r"[A-Z]{3}-?\d|CAD|COP|PHP|RON|SAR|Ft"
_CENTS = r"[.,]\d\d\D*$"
_LIKE_A_CODE = r"^[^\d.,]*0\d|\d{16}"
#: Nobody writes these with a comma and three decimals.
_COMMA_GROUPS = {"$", "US$", "USD", "$USD", "£", "GBP", "¥", "₹", "INR", "円", "元", "원"}


def amounts(texts: pa.Array, decimal: str | None) -> pa.Array:
    """Prices in one currency, or percentages, as numbers: 15% is 0.15."""
    units = pc.replace_substring_regex(texts, "[-+\u2212()\\d.,'\u2019\\s\\pZ]", "")
    units = set(units.unique().drop_null().to_pylist())
    named = units - {""}
    if not _all(texts, _AMOUNT) or len(named) > 1 or units in ({""}, {"", "%"}):
        raise RowError(0, "the values do not share one unit.")
    if _any(texts, _LIKE_A_CODE) or (_any(texts, _LIKE_A_NAME) and not _any(texts, _CENTS)):
        raise RowError(0, "a value is written like a code.")
    for old, new in {_UNIT: "", r"[+)]": "", r"\(": "-"}.items():
        texts = pc.replace_substring_regex(texts, old, new)
    if named == {"%"}:  # 1.1 / 100 is not 0.011
        return Numbers("", decimal)(pc.replace_substring_regex(texts, rf"{_SPACE}$", "e-2"))
    if not decimal and named <= _COMMA_GROUPS and _all(texts, r"^[^.,]*(,\d{3})*\s*$"):
        decimal = "."
    grouped = _all(texts, r"^\D*(\d+|[1-9]\d{0,2}\.\d{3})\s*$") and _any(texts, r"\.")
    if grouped and not decimal:
        raise RowError(0, "a price such as 1.299 may group thousands.")
    return Numbers("", decimal)(texts)


def are_numeric(texts: pa.Array) -> bool:
    """Whether each is a number, with or without a unit."""
    return _all(texts, rf"{_AMOUNT}|(?i)^[\s\pC]*-?([\d.,]*(e[+-]?\d+)?|inf\w*)[\s\pC]*$")


def has_amounts(texts: Iterable[str]) -> bool:
    return _any(pa.array(texts, pa.string()), _AMOUNT)


def _any(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def _all(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, pattern), min_count=0).as_py())
