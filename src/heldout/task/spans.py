"""Spans: the characters of a document that answer a query."""

import os
import re
import unicodedata
from bisect import bisect_left
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT
from heldout.tables import Column, Source, read_table
from heldout.tables.columns import quoted
from heldout.task.content import SETTLED
from heldout.task.corpus import Corpus
from heldout.task.ids import locate, pair_table
from heldout.task.indexing import given_texts

_PAIR = ["query_id", "item_id"]
_COLUMNS = (
    *(Column(name, "key") for name in _PAIR),
    *(Column(name, "number", required=False, blank=True) for name in ("start", "end")),
    *(Column(name, "text", required=False, blank=True) for name in ("quote", "text", "answer")),
)

Span = tuple[int, int]


class Document:
    """Finds pieces of a text, whatever became of their spaces and line breaks on the way."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def packed(self) -> str:
        return pack(self.text)

    @cached_property
    def _offsets(self) -> Array:
        characters = np.frombuffer(self.text.encode("utf-32-le", "surrogatepass"), "<u4")
        spaces = [ord(each) for each in set(self.text) if each.isspace()]
        return np.flatnonzero(~np.isin(characters, spaces))

    def span(self, piece: str, at: int) -> Span:
        """The start and end in the text of a piece that is at `at` in the packed text."""
        start, last = map(int, self._offsets[[at, at + len(pack(piece)) - 1]])
        whole = start - (len(piece) - len(piece.lstrip()))
        if whole >= 0 and self.text.startswith(piece, whole):
            return whole, whole + len(piece)
        return start, last + 1

    def places(self, quote: str) -> list[Span]:
        """Where the quote stands: no place, its only one, or its first two."""
        if exact := _first_two(self.text, quote):
            return [(start, start + len(quote)) for start in exact]
        return [
            self.span(form, at)
            for form in _forms(quote)
            for at in _first_two(self.packed, pack(form))
        ]


class Reading(Document):
    """One way to count the characters of a document, whose text as rankers read it is `final`."""

    def __init__(self, text: str, final: str) -> None:
        self.text, self._final = text, final
        plain = text if final.endswith(text.strip()) else as_read(text)
        self._fits = final.endswith(plain.strip())
        # The places of the characters that reading dropped, and where the rest begin.
        lost = () if plain is text else re.finditer("\\A\ufeff|\r(?=\n)", text)
        self._lost = [each.start() for each in lost]
        self._first, self._trimmed = (len(t) - len(plain.strip()) for t in (final, plain.rstrip()))

    def moved(self, span: Span) -> Span:
        """The span in the final text, which is trimmed and comes after any title."""
        if self.text is self._final:
            return span
        kept = (offset - bisect_left(self._lost, offset) - self._trimmed for offset in span)
        start, end = (min(self._first + max(offset, 0), len(self._final)) for offset in kept)
        if start == end or not self._fits:
            raise ValueError("is not in the text that rankers read. Give the items as {id: text}.")
        return start, end


def pack(text: str) -> str:
    return "".join(text.split())


def as_read(text: str) -> str:
    """A file's text without a byte order mark, and with one character for each line end."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def span_table(spans: Source, corpus: Corpus, source: Any, queries: pd.DataFrame) -> pd.DataFrame:
    """`query_id`, `item_id`, `start` and `end`, from a table of offsets, quotes or both.

    Offsets are given in the texts of the corpus's `source`. The corpus may have put titles first.
    """
    table = _read(spans)
    if table.empty:
        raise InputError("The spans have no rows.")
    quotes = _quote_column(table, queries)
    if not quotes and not {"start", "end"} <= set(table):
        raise InputError(f"The spans need start and end, or a quote column; found {list(table)}.")
    items = locate(corpus.ids, table["item_id"])
    if (items < 0).any():
        item = table["item_id"][items.argmin()]
        raise InputError(f"The spans name the item {item!r}, not in the corpus.")
    texts = corpus.column("text").iloc[np.unique(items)].fillna("")
    is_settled = SETTLED.items() <= getattr(spans, "attrs", {}).items()
    if isinstance(source, Corpus):
        source = source.source if "start" in table else None
    own = None if is_settled or source is None else given_texts(source)
    if own is None and not (is_settled or quotes) and corpus.has("title"):
        raise InputError(
            "These items have titles, so offsets may count from the title or from the text after "
            "it. Give the spans a quote column, or give Task your own table of items."
        )
    owns = texts if own is None else own.reindex(texts.index).astype(object).fillna(texts)
    readings = {
        item: _readings(str(given), str(text))
        for item, given, text in zip(texts.index, owns, texts, strict=True)
    }
    given = table.reindex(columns=[*_PAIR, "start", "end", quotes or "quote"]).astype(object)
    offsets = []
    for query, item, start, end, quote in given.where(
        given.notna() & (given != ""), None
    ).to_numpy():
        try:
            quote = "" if quote is None or str(quote).isspace() else str(quote)
            offsets.append(_placed(readings[item], start, end, quote))
        except ValueError as error:
            raise InputError(f"A span of query {query!r} in item {item!r} {error}") from None
    start, end = np.array(offsets, np.int64).reshape(-1, 2).T
    return settled(table[_PAIR].assign(start=start, end=end).drop_duplicates(ignore_index=True))


def settled(spans: pd.DataFrame) -> pd.DataFrame:
    """Marks a table whose offsets count in the corpus's texts, so that they are not moved again."""
    spans.attrs = SETTLED
    return spans


def with_spanned(qrels: pd.DataFrame, spans: pd.DataFrame, min_grade: float | None) -> pd.DataFrame:
    """The judgments, in which a document with a span is relevant."""
    spanned = spans[_PAIR].drop_duplicates().astype(TEXT)
    spanned = spanned.merge(qrels.astype(dict.fromkeys(_PAIR, str)), "left", _PAIR)
    denied = spanned[(spanned["grade"] <= 0) | (spanned["grade"] < (min_grade or 0))]
    for query, item, grade in denied.head(1).itertuples(index=False):
        raise InputError(
            f"Query {query!r} has a span in item {item!r}, whose grade of {grade:g} says that it "
            "is not relevant. Change the grade, or drop the span."
        )
    added = spanned[spanned["grade"].isna()].assign(grade=max(1.0, min_grade or 0))
    parts = [part for part in (qrels, added) if len(part)] or [added]
    return pair_table(pd.concat(parts), "The judgments")


def without_spanned(qrels: pd.DataFrame, old: pd.DataFrame, new: Source) -> pd.DataFrame:
    """The judgments, less those of the documents that have lost their spans."""
    tables = (qrels, old, _read(new))
    judged, before, after = (pd.MultiIndex.from_frame(each[_PAIR].astype(TEXT)) for each in tables)
    return qrels[~judged.isin(before) | judged.isin(after)]


def _read(spans: Source) -> pd.DataFrame:
    if isinstance(spans, str | os.PathLike):
        spans = read_table(spans, _COLUMNS, what="the spans").frame
    return pair_table(pd.DataFrame(spans), "The spans")


def _readings(own: str, text: str) -> list[Reading]:
    """Programs differ on whether a byte order mark counts, and on the length of a line end.

    The last reading is the final text itself.
    """
    forms = [own] if own != text else []
    if forms and not text.endswith(own.strip()):
        forms += [own.removeprefix("\ufeff"), own.replace("\r\n", "\n"), as_read(own)]
    return [Reading(form, text) for form in (*dict.fromkeys(forms), text)]


def _placed(readings: list[Reading], start: Any, end: Any, quote: str) -> Span:
    """The one passage that the row can mean. With a quote, it may count in the final text too."""
    found, errors = [], []
    for reading in readings[:-1] or readings:
        try:
            found.append(reading.moved(_offsets(reading, start, end, quote)))
        except ValueError as error:
            errors.append(error)
    if quote and not found:
        with suppress(ValueError):
            return _offsets(readings[-1], start, end, quote)
    if not found:
        raise errors[0]
    # A quote that fits two readings within its own length differs only in the space around it.
    (low, past), (high, _) = min(found), max(found)
    if len(set(found)) > 1 and not (quote and high < past):
        raise ValueError(
            f"may start at {low} or at {high} of the text, or end in two places: its file has "
            "Windows line ends or a byte order mark, which programs count differently. Give the "
            "spans a quote column, or give Task the texts that you counted in, as {id: text}."
        )
    return found[0]


def _quote_column(table: pd.DataFrame, queries: pd.DataFrame) -> str | None:
    """Beside offsets, `text` may be the question, and `answer` may be in other words."""
    names = ["quote", "text", *([] if "end" in table else ["answer"])]
    if "text" in table and "text" in queries and table["text"].isin(queries["text"]).all():
        names = [name for name in names if name != "text" or "end" not in table]
    return next((name for name in names if name in table), None)


def _offsets(document: Document, start: Any, end: Any, quote: str) -> Span:
    text = document.text
    if not quote and (start is None or end is None):
        raise ValueError("needs a start and an end, or a quote.")
    if start is None:
        if not (places := document.places(quote)):
            raise ValueError(f"quotes {quoted(quote)}, which is not in that document.")
        if len(places) > 1:
            raise ValueError(
                f"quotes {quoted(quote)}, which stands both at {places[0][0]} and at "
                f"{places[1][0]}. Give its start too, or quote more."
            )
        return places[0]
    start = _whole(start)
    end = start + len(quote) if end is None else _whole(end)
    if not 0 <= start < end <= len(text):
        raise ValueError(
            f"runs from {start} to {end}, in a text of {len(text)} characters. Offsets count "
            "characters from 0, and the end is the first one after the span."
        )
    if quote and pack(text[start:end]) not in map(pack, _forms(quote)):
        raise ValueError(
            f"quotes {quoted(quote)}, but from {start} to {end} that document has "
            f"{quoted(text[start:end])}. If the text has changed, give the quote alone."
        )
    return start, end


def _whole(offset: Any) -> int:
    with suppress(TypeError, ValueError):
        if (number := float(offset)).is_integer():
            return int(number)
    raise ValueError(f"has the offset {offset!r}, which is not a whole number.")


def _forms(quote: str) -> dict[str, None]:
    """An accent may be one character or two."""
    return dict.fromkeys([quote, *(unicodedata.normalize(form, quote) for form in ("NFC", "NFD"))])


def _first_two(text: str, piece: str) -> list[int]:
    first = text.find(piece)
    return [at for at in (first, text.find(piece, first + 1)) if at >= 0]
