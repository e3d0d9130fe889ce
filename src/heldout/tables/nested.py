"""Mappings of the form `{outer: {inner: value}}`, in which qrels and runs are often kept."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from operator import iadd, length_hint, methodcaller
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from heldout.errors import InputError
from heldout.helpers import pd
from heldout.tables.arrow import as_arrow, as_cell, as_numpy
from heldout.tables.cells import convert
from heldout.tables.columns import Pick, Request
from heldout.tables.opening import BLOCK
from heldout.tables.table import Piece, Table, assemble

_ENTRIES_AT_ONCE = 1 << 15
_KEY = r'\s*"[^"\\{}\x00-\x1f]*"\s*:\s*'
_ENTRY = rf"{_KEY}-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?\s*"
_LIST = rf"{_KEY}\{{(?:{_ENTRY}(?:,{_ENTRY})*|\s*)\}}\s*"


class Repeats(dict[str, Any]):
    """A JSON object that has a key twice, with the pairs that a dict would lose."""

    pairs: list[tuple[str, Any]]


class _NotPlain(Exception):
    pass


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray | range | pd.Series | pd.Index)


def read_nested(content: Mapping[Any, Any], request: Request) -> Table:
    """Each outer key's entries may also be a list of inner keys, of pairs, or of records."""
    repeats = isinstance(content, Repeats)
    keys, lists = (
        zip(*_items(content), strict=True) if repeats else ([*content], [*content.values()])
    )
    sizes = np.cumsum(np.fromiter(map(length_hint, lists), int, len(lists)))
    # Each Python object is touched several times, so few enough at once stay in the cache.
    cuts = [0, *np.flatnonzero(np.diff(sizes // _ENTRIES_AT_ONCE)) + 1, len(lists)]
    parts = [(list(keys[start:stop]), lists[start:stop]) for start, stop in pairwise(cuts)]
    table = assemble(request, parts, lambda part: _python_lists(request, *part), None)
    if request.nested[2] in table.columns or any(issubclass(x, Set) for x in {*map(type, lists)}):
        return table
    return replace(table, layout=tuple(request.nested[:2]))


def _python_lists(request: Request, keys: list[Any], lists: Sequence[Any]) -> Piece:
    default = list(filter(None, [request.named[request.nested[2]].default]))
    kinds = set(map(type, lists))
    # Plain dicts, and plain lists of ids, need no step of Python for each entry.
    if all(issubclass(kind, dict) and kind is not Repeats for kind in kinds):
        inner, values = _flat(lists), _flat(map(methodcaller("values"), lists))
    elif kinds <= {list, tuple, set} and set(map(type, inner := _flat(lists))) <= {str, int}:
        values = default * len(inner)
    else:
        lists = [list(_entries(entries, request)) for entries in lists]
        inner = [entry[0] for entry in _flat(lists)]
        values = _flat(entry[1:] or default for entry in _flat(lists))
    if values and len(values) != len(inner):
        raise InputError(f"{request.label} must give every entry one {request.nested[2]}, or none.")
    picks = _picks(request)
    owners = np.arange(len(lists)).repeat(np.fromiter(map(len, lists), int, len(lists)))
    cells = [convert(keys, picks[0].column).take(owners), inner, *([values] if values else [])]
    return Piece.of(picks[: len(cells)], cells)


def _flat(lists: Iterable[Iterable[Any]]) -> list[Any]:
    return reduce(iadd, lists, [])


def read_nested_text(text: bytes, request: Request) -> Table | None:
    """The same from JSON text of plain keys and numbers, without a Python object per entry."""
    start, stop = text.find(b"{"), text.rfind(b"}")
    if not request.nested or start < 0 or (text[:start] + text[stop + 1 :]).strip():
        return None

    def parts() -> Iterator[bytes]:
        at = start
        while at < stop:
            end = text.find(b"},", at + BLOCK, stop) + 1 or stop
            yield text[at + 1 : end]
            at = end

    try:
        table = assemble(request, parts(), partial(_plain_lists, request), None)
    except _NotPlain:
        return None
    outer = table.columns[request.nested[0]].names[:99].to_pylist()
    # pandas writes {column: {row: value}}, which has the same form.
    return None if request.is_header(outer) else table


def _plain_lists(request: Request, part: bytes) -> Piece:
    try:
        text = as_cell(part).cast(pa.string())
    except pa.ArrowInvalid as error:
        raise _NotPlain from error
    if not pc.match_substring_regex(text, rf"\A{_LIST}(?:,{_LIST})*\z")[0].as_py():
        raise _NotPlain
    # Between the quotes, keys alternate with what follows them: a brace, or a number.
    pieces = pc.split_pattern(text, '"').values
    at = np.arange(1, len(pieces), 2)
    follows = pc.ascii_trim(pieces.take(as_arrow(at + 1)), ":,} \t\r\n\f")
    is_outer = as_numpy(pc.starts_with(follows, "{"))
    owners = as_arrow((np.cumsum(is_outer, dtype=np.int32) - 1)[~is_outer])
    outer, inner = (pieces.take(as_arrow(at[kept])) for kept in (is_outer, ~is_outer))
    cells = [
        pa.DictionaryArray.from_arrays(owners, outer),
        inner,
        follows.filter(as_arrow(~is_outer)),
    ]
    return Piece.of(_picks(request), cells)


def _picks(request: Request) -> list[Pick]:
    return [Pick(request.named[name], place, name) for place, name in enumerate(request.nested)]


def _items(mapping: Any) -> Iterable[tuple[Any, Any]]:
    return mapping.pairs if isinstance(mapping, Repeats) else mapping.items()


def _entries(entries: Any, request: Request) -> Iterator[Any]:
    """Each entry as its inner key and, if it has one, its value."""
    if isinstance(entries, Mapping | pd.Series):
        yield from _items(entries)
        return
    for entry in entries if isinstance(entries, Set) or is_sequence(entries) else [entries]:
        if isinstance(entry, Mapping):
            fields = [request.nested[0], *entry]
            cells = [None, *entry.values()]
            picks = [
                pick for pick in request.pick(fields) if pick.column.name in request.nested[1:]
            ]
            if len(picks) < min(len(entry), 2):
                raise InputError(f"{request.label} has no {request.nested[2]} among {list(entry)}.")
            yield [cells[pick.place] for pick in picks]
        else:
            yield entry if isinstance(entry, list | tuple) and entry else [entry]
