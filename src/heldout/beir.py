"""The search models of the `beir` package as rankers. For BEIR's data sets, see `heldout.qrels`."""

import copy
from dataclasses import dataclass
from typing import Any

from heldout.errors import InputError
from heldout.ranking import Searcher
from heldout.task import Corpus, Queries

__all__ = ["BeirSearch"]


@dataclass(eq=False, repr=False)
class BeirSearch(Searcher):
    """Any of beir's search classes, such as `DenseRetrievalExactSearch(SentenceBERT(name))`.

    Args:
        score_function: "cos_sim" or "dot", for the dense ones.
    """

    model: Any
    score_function: str = "cos_sim"
    lower_is_better = False

    def __post_init__(self) -> None:
        if not hasattr(self.model, "search"):
            raise InputError(
                f"BeirSearch needs one of beir's search classes, not {type(self.model).__name__}. "
                "Wrap an encoder as DenseRetrievalExactSearch(encoder)."
            )

    def fit(self, corpus: Corpus) -> None:
        titles = corpus.column("title").fillna("") if corpus.has("title") else [""] * len(corpus)
        self._documents = {
            item: _document(title, text)
            for item, title, text in zip(corpus.ids, titles, corpus.texts, strict=True)
        }
        # A copy, since some of these keep the index of the first corpus that they see.
        self._model = copy.copy(self.model)
        if getattr(self._model, "initialize", False) and hasattr(self._model, "initialise"):
            self._model.initialise()  # empties the Elasticsearch index that it is about to fill
        if hasattr(encoder := getattr(self.model, "model", None), "encode_corpus"):
            self._model.model = _EncodesOnce(encoder)

    def search(self, queries: Queries, k: int) -> list[dict[str, float]]:
        # beir always drops the document that has the query's id. Here that is up to the task.
        ids = [self._unlike_any_document(query) for query in queries.ids]
        texts = dict(zip(ids, queries.texts, strict=True))
        if len(texts) == 1:  # its exact search fails on a single query
            texts[self._unlike_any_document(f"{ids[0]}'")] = texts[ids[0]]
        self._model.results = {}  # some of beir's classes add to their last answer
        found = self._model.search(self._documents, texts, k, self.score_function)
        if getattr(self._model, "initialize", False):  # or Elasticsearch indexes on every call
            self._model.initialize = False
        return [found.get(query, {}) for query in ids]

    def _unlike_any_document(self, query: str) -> str:
        while query in self._documents:
            query += "\0"
        return query


def _document(title: str, text: str) -> dict[str, str]:
    """beir joins the title to the text, which heldout has already done."""
    if title and text.startswith(f"{title} "):
        return {"title": title, "text": text[len(title) + 1 :]}
    return {"title": "", "text": text}


class _EncodesOnce:
    """beir encodes the corpus anew for every batch of queries. This remembers the vectors."""

    def __init__(self, encoder: Any) -> None:
        self._encoder = encoder
        self._vectors: dict[tuple[tuple[str, ...], ...], Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_encoder"), name)

    def encode_corpus(self, corpus: list[dict[str, str]], *args: Any, **options: Any) -> Any:
        key = tuple(tuple(document.values()) for document in corpus)
        if key not in self._vectors:
            self._vectors[key] = self._encoder.encode_corpus(corpus, *args, **options)
        return self._vectors[key]
