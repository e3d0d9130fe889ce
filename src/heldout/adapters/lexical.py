"""BM25, with the scores of bm25s."""

import string
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix, diags_array, vstack

from heldout import parallel
from heldout.adapters.terms import Analyser, tokens
from heldout.errors import InputError, RankerError, plural
from heldout.helpers.arrays import Array, binary_matrix, spans
from heldout.helpers.text import composed
from heldout.ranking import Scorer
from heldout.ranking.blocks import without
from heldout.shipping import Tally
from heldout.task import Corpus, Queries

_TEXTS_AT_ONCE = 1 << 16
_QUERIES_AT_ONCE = 8
# Never part of a token. Trimming it makes "cell," and "(cell)" one word to look up.
_PUNCTUATION = string.punctuation.replace("_", "")


@dataclass(eq=False, repr=False)
class BM25(Scorer):
    """Lucene's BM25 over the items' text. An item that shares no term is not retrieved.

    A query without text is a user, and its terms are those of the items that the user liked.

    Args:
        language: Picks the stop words and the Snowball stemmer. None uses neither. Text in any
            script is cut into terms, whatever the language.
    """

    k1: float = 1.5
    b: float = 0.75
    language: str | None = "english"
    thread_safe = True
    public_arguments = ("language",)

    def __post_init__(self) -> None:
        if not (0 <= self.k1 < np.inf and 0 <= self.b <= 1):
            raise InputError(f"BM25 needs k1 >= 0 and 0 <= b <= 1, not k1={self.k1}, b={self.b}.")

    def fit(self, corpus: Corpus) -> None:
        self._vocabulary: dict[str, int] = {}
        texts, parts = corpus.column("text"), []
        with parallel.progress(f"Indexing for {self}", len(texts), "text") as bar:
            for span in spans(len(texts), _TEXTS_AT_ONCE):
                parts.append(self._count_terms(texts.iloc[span], learn=True))
                bar.update(span.stop - span.start)
        if not self._vocabulary:
            raise RankerError(f"{self} needs items with text, and no item has a word to index.")
        for part in parts:
            part.resize(part.shape[0], len(self._vocabulary))
        counts = vstack(parts, format="csr")
        self._postings = self._weights(counts)
        # Only users' queries are made of items.
        self._counts = counts if len(corpus.users) else None
        self._blank_items = int(np.count_nonzero(np.diff(counts.indptr) == 0))
        self._unmatched = Tally()

    def score(self, queries: Queries) -> Array:
        terms = self._query_terms(queries)
        self._unmatched.update(queries.ids[np.diff(terms.indptr) == 0])
        scores = np.empty((len(queries), self._postings.shape[1]))
        for rows in spans(len(queries), _QUERIES_AT_ONCE):
            sums = summed(terms[rows], self._postings, scores[rows])
            without(sums, sums == 0)
        return scores

    def notices(self) -> list[str]:
        found = {
            "No word to index (empty, or only stop words)": (self._blank_items, "item"),
            "Nothing retrieved, for want of an indexed word": (len(self._unmatched), "query"),
        }
        return [f"{what}: {plural(*count)}." for what, count in found.items() if count[0]]

    def _weights(self, counts: csr_matrix) -> csr_matrix:
        """Terms x items. bm25s computes the same numbers, but in a loop over the items."""
        lengths = np.asarray(counts.sum(axis=1, dtype=float)).ravel()
        saturation = self.k1 * (1 - self.b + self.b * lengths / lengths.mean())
        postings = counts.T.tocsr()
        items_with = np.diff(postings.indptr)
        idf = np.log1p((len(lengths) - items_with + 0.5) / (items_with + 0.5))
        postings.data /= postings.data + saturation.astype(np.float32)[postings.indices]
        postings.data *= np.repeat(idf.astype(np.float32), items_with)
        return postings

    def _query_terms(self, queries: Queries) -> csr_matrix:
        if self._counts is None or not queries.has("user"):
            return self._count_terms(queries.column("text"))
        liked = queries.liked @ self._counts
        if not queries.has("text"):
            return liked
        texts = queries.column("text")
        textless = (texts.fillna("") == "").to_numpy(np.float32)
        return self._count_terms(texts) + diags_array(textless) @ liked

    def _count_terms(self, texts: pd.Series, *, learn: bool = False) -> csr_matrix:
        """Texts x terms. Arrow finds the distinct words, so Python handles each only once."""
        analyser = Analyser(self.language)
        column = pa.chunked_array(pa.array(texts.astype("string").fillna(""), pa.large_string()))
        if analyser.has_dotless_i:
            column = pc.replace_substring(composed(column), "I", "\u0131")
        split = pc.ascii_split_whitespace(pc.ascii_lower(column.combine_chunks()))
        word_counts, words = _tally(split, pc.ascii_trim(split.flatten(), _PUNCTUATION))
        split = pa.array(map(tokens, words), pa.list_(pa.string()))
        token_counts, found = _tally(split, split.flatten())
        rows, terms = [], []
        for row, (token, term) in enumerate(zip(found, analyser.stem(found), strict=True)):
            if token not in analyser.stop_words and (learn or term in self._vocabulary):
                rows.append(row)
                terms.append(self._vocabulary.setdefault(term, len(self._vocabulary)))
        shape = (len(found), len(self._vocabulary))
        return word_counts @ (token_counts @ binary_matrix(np.array(rows), np.array(terms), shape))


def summed(terms: csr_matrix, postings: csr_matrix, out: Array | None = None) -> Array:
    """`terms @ postings`, twice as fast: each query's postings go into one row, and add up."""
    picked = postings[terms.indices]
    # float64 adds float32 weights exactly, so the order of the terms cannot break a tie.
    weights = picked.data * np.repeat(terms.data.astype(float), np.diff(picked.indptr))
    rows = (weights, picked.indices, picked.indptr[terms.indptr])
    sums: Array = csr_matrix(rows, shape=(terms.shape[0], picked.shape[1])).toarray(out=out)
    return sums


def _tally(lists: Any, strings: Any) -> tuple[csr_matrix, list[str]]:
    """An Arrow array's lists x the distinct `strings` that fill them, and those strings."""
    coded = strings.dictionary_encode()
    parts = (np.ones(len(coded), np.float32), np.array(coded.indices), np.array(lists.offsets))
    distinct = coded.dictionary.to_pylist()
    return csr_matrix(parts, shape=(len(lists), len(distinct))), distinct
