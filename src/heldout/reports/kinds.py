"""Kinds of query and of item, found in the data. Their names hold no text of it, only counts."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldout.errors import plural
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT
from heldout.task import Task
from heldout.task.ids import positions_in

Kinds = Iterator[tuple[str, Array]]

# For Arrow's regular expressions, in which \d, \w and \b know only ASCII.
_WORD, _START, _END = r"[\pL\pN_]", r"(?:^|[^\pL\pN_])", r"(?:$|[^\pL\pN_])"
_WORDINGS = {
    "with a digit": r"\p{Nd}",
    "that are questions": rf"(?i)\?|^\s*(?:wh(?:o|at|en|ere|y|ich)|how|can|do|does|is|are){_END}",
    "with a word in capitals": rf"{_START}[A-Z][A-Z0-9]+{_END}",
    "with a capital letter": r"[A-Z]",
    "with characters outside ASCII": r"[^\x00-\x7f]",
    "with a hyphen": rf"{_WORD}-{_WORD}",
    "with a negation": rf"(?i)(?:{_START}(?:no|not|never|without|cannot)|n't){_END}",
    "with quotes, brackets or symbols": r"""["()\[\]{}/\\_+&#@%*=<>]""",
}
_QUARTILES = (0.25, 0.5, 0.75)


def kinds_of(task: Task, ids: pd.Index) -> dict[str, Array]:
    """For each kind, in words that follow "queries" or "users", a mask of these queries."""
    places = positions_in(task.queries.ids, ids)
    found = (*_of_queries(task), *_of_answers(task))
    return {name: np.asarray(mask)[places] for name, mask in found}


def _of_queries(task: Task) -> Kinds:
    queries = task.queries
    if queries.has("text"):
        texts = pc.utf8_trim_whitespace(pa.array(queries.column("text").astype(TEXT)).fill_null(""))
        words = np.asarray(pc.list_value_length(pc.utf8_split_whitespace(texts)))
        yield from _by_size(words * np.asarray(pc.not_equal(texts, "")), "of {}", "word")
        for name, pattern in _WORDINGS.items():
            has = np.asarray(pc.match_substring_regex(texts, pattern))
            yield name, has
            yield name.replace("with", "without", 1).replace("that are", "that are not"), ~has
    if queries.has("image"):
        yield "with an image", queries.column("image").notna().to_numpy()
    if queries.has("user"):
        yield from _by_size(np.diff(queries.history.indptr), "with a history of {}", "item")


def _of_answers(task: Task) -> Kinds:
    """A query is of its answers' kind if most of them are."""
    query, item, _, relevant = task.judged
    query, item = query[relevant & (item >= 0)], item[relevant & (item >= 0)]
    counts = np.bincount(query, minlength=len(task.queries))
    yield from _by_size(counts, "with {}", "relevant item")
    items, kinds = task.corpus.shared_tables()[0], list[tuple[str, Array]]()
    if len(task.corpus.users):
        kinds += _by_size(task.corpus.counts()[item], "have {}", "training row")
    if "text" in items:
        lengths = items["text"].fillna("").str.len().to_numpy()[item]
        kinds += [("have no text", lengths == 0), *_by_size(lengths, "have {}", "character")]
    if "image" in items:
        kinds.append(("have no image", items["image"].isna().to_numpy()[item]))
    for name, flags in kinds:
        yield f"whose relevant items {name}", 2 * np.bincount(query, flags, len(counts)) > counts


def _by_size(sizes: Array, phrase: str, unit: str) -> Kinds:
    for limit in np.unique(np.quantile(sizes, _QUARTILES, method="lower")).astype(int).tolist():
        yield phrase.format(f"at most {plural(limit, unit)}"), sizes <= limit
        yield phrase.format(f"more than {plural(limit, unit)}"), sizes > limit
