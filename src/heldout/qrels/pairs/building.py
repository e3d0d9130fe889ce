"""From (query, item) pairs to a task that a ranker cannot win by copying."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from heldout.errors import InputError, plural
from heldout.helpers.naming import call_name
from heldout.qrels.pairs.phrases import without, words
from heldout.task import Task

MIN_WORDS = 3
#: A query that more different items than this share says nothing about any of them.
MAX_SHARED = 3

# What editors, generators and templates leave behind.
_BOILERPLATE = re.compile(
    r"\W*((?-i:TODO|FIXME|XXX|TBD)|todo(?=:)|_summary_|lorem ipsum|all rights reserved"
    r"|copyright (\(c\) |© )?\d{4}|auto-?generated (by|code)|inherit(ed)? (the )?docstring"
    r"|see (the )?(base|parent|super) ?class|initialize self|docstring for|your docstring"
    r"|no (description|title|summary|documentation)( available| provided| yet)?(?=\W*$)"
    r"|(add|insert|enter) (a |your )?(description|title|summary) here"
    r"|this (project|app) was (bootstrapped|generated) (with|using))\b",
    re.IGNORECASE,
)


class Pair(NamedTuple):
    item_id: str
    #: Empty for an item that is only there to be ranked.
    query: str
    text: str


def pairs_task(
    pairs: Iterable[Pair],
    *,
    kind: str,
    source: str,
    name: str | None,
    min_words: int,
    max_shared: int,
    notices: Iterable[str] = (),
    **arguments: str,
) -> Task:
    """Every pair's item is in the corpus, even where its query is dropped."""
    if min_words < 1 or max_shared < 1:
        raise InputError("min_words and max_shared must be 1 or more.")
    pairs = sorted(Pair(item_id, _tidy(query), _tidy(text)) for item_id, query, text in pairs)
    dropped: Counter[str] = Counter()
    blank = sum(not pair.text for pair in pairs)
    pairs = [pair for pair in pairs if pair.text]
    # Identical items are treated as one, so that no copy keeps the words that another loses.
    identity = cache(_identity)
    originals = [identity(pair.text) for pair in pairs]
    owners: dict[str, list[int]] = defaultdict(list)
    for number, pair in enumerate(pairs):
        if pair.query:
            owners[" ".join(words(pair.query))].append(number)

    phrases: dict[bytes, list[str]] = defaultdict(list)
    for phrase, numbers in list(owners.items()):
        different = {originals[number] for number in numbers}
        if len(phrase.split()) < min_words:
            dropped[f"too short (under {plural(min_words, 'word')})"] += len(owners.pop(phrase))
        elif len(different) > max_shared or _BOILERPLATE.match(pairs[numbers[0]].query):
            dropped["boilerplate"] += len(owners.pop(phrase))
        else:
            for original in different:
                phrases[original].append(phrase)

    items, twins = {}, defaultdict(list)
    for pair, original in zip(pairs, originals, strict=True):
        text = pair.text
        # Longest first, or removing a shorter query would leave the rest of a longer one behind.
        for phrase in sorted(phrases.get(original, ()), key=len, reverse=True):
            text = without(text, phrase.split())
        if text == pair.text or re.search(r"\w", text):
            items[pair.item_id] = text
            twins[identity(text)].append(pair.item_id)

    queries, qrels = {}, {}
    for phrase, numbers in owners.items():
        kept = [pairs[number] for number in numbers if pairs[number].item_id in items]
        dropped["the whole of the item"] += len(numbers) - len(kept)
        if kept:
            query_id = f"q{short_hash(phrase)}"
            queries[query_id] = " ".join(kept[0].query.split())
            texts = dict.fromkeys(identity(items[pair.item_id]) for pair in kept)
            qrels[query_id] = [twin for text in texts for twin in twins[text]]

    notices = [
        *notices,
        *([f"Left out {plural(blank, 'empty item')}."] if blank else []),
        *(f"Dropped {plural(n, 'query')} as {why}." for why, n in sorted(dropped.items()) if n),
    ]
    if not queries:
        asking = sum(bool(pair.query) for pair in pairs)
        found = f"{source} gives no usable query: {asking} of {plural(len(pairs), 'item')} had one."
        raise InputError(" ".join([found, *notices]))
    limits = {"min_words": min_words, "max_shared": max_shared}
    usual = {"min_words": MIN_WORDS, "max_shared": MAX_SHARED}
    changed = {key: value for key, value in limits.items() if value != usual[key]}
    return Task(
        items,
        queries,
        qrels,
        name=name or f"{source} {call_name(kind, **arguments, **changed)}",
        protocol={"name": kind, **arguments, **limits},
        notices=notices,
    )


def short_hash(text: str) -> str:
    return _identity(_tidy(text)).hex()[:16]


def _tidy(text: str) -> str:
    """One spelling of each accent, or a query could hide in its item under the other."""
    return unicodedata.normalize("NFC", text.strip())


def _identity(text: str) -> bytes:
    return hashlib.sha256(" ".join(text.split()).encode()).digest()
