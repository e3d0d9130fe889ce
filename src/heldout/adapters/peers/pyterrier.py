"""A PyTerrier pipeline over an index of the task's items."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from heldout.errors import RankerError, require
from heldout.ranking import Searcher
from heldout.task import Corpus, Queries

_COLUMNS = ["qid", "docno", "score"]


@dataclass(eq=False, repr=False)
class PyTerrier(Searcher):
    """As in `PyTerrier(index.bm25() >> reranker)`. Each `docno` must be an item's id."""

    pipeline: Any
    lower_is_better = False

    def fit(self, corpus: Corpus) -> None:
        if not isinstance(self.pipeline, require("pyterrier", "pyterrier").Transformer):
            raise RankerError(f"{self} needs a PyTerrier transformer, such as index.bm25().")

    def search(self, queries: Queries, k: int) -> list[list[tuple[str, float]]]:
        topics = pd.DataFrame({"qid": list(queries.ids), "query": queries.texts})
        found = self.pipeline.transform(topics)
        if len(found) and not set(_COLUMNS) <= set(found):
            raise RankerError(f"{self} must return the columns qid, docno and score.")
        # By score and not by rank, as PyTerrier's own evaluation orders them.
        found = found.reindex(columns=_COLUMNS).sort_values("score", ascending=False, kind="stable")
        best = found.groupby("qid").head(k)
        hits: dict[str, list[tuple[str, float]]] = {query: [] for query in queries.ids}
        for query, item, score in best.itertuples(index=False):
            hits[query].append((item, score))
        return list(hits.values())
