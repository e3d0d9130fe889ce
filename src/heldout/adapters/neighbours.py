"""Item-to-item nearest neighbours on implicit feedback."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.sparse import csr_matrix

from heldout import parallel
from heldout.adapters.learning import check_counts, training_matrix
from heldout.errors import RankerError, require
from heldout.helpers.arrays import unit_rows
from heldout.ranking import Scorer
from heldout.task import Corpus, Queries


@dataclass(eq=False, repr=False)
class ItemKNN(Scorer):
    """Sums, over the user's history, each item's similarity to its `k` nearest items.

    The `implicit` library finds them, counting the item itself. An item that is near nothing in
    the history is not retrieved.
    """

    k: int = 50
    similarity: Literal["cosine", "tfidf", "bm25"] = "tfidf"
    thread_safe = True

    def fit(self, corpus: Corpus) -> None:
        check_counts(self, "k")
        if self.similarity not in ("cosine", "tfidf", "bm25"):
            raise RankerError(f"{self} needs a similarity of 'cosine', 'tfidf' or 'bm25'.")
        library = require("implicit.nearest_neighbours", "implicit")
        matrix = training_matrix(self, corpus)
        k = min(self.k, len(corpus))
        parallel.ensure_memory(40 * k * len(corpus), str(self), "Lower k.")
        # Where neighbours tie for the last place, a hash of the ids picks, not the catalogue order.
        order = np.argsort(corpus.shuffle)
        items = csr_matrix(matrix.T, dtype=float)[order]
        if self.similarity == "bm25":
            items = library.bm25_weight(items, K1=1.2, B=0.75)
        else:
            items = unit_rows(library.tfidf_weight(items) if self.similarity == "tfidf" else items)
        nearest = library.all_pairs_knn(csr_matrix(items.T), k, show_progress=False)
        cells = order[nearest.row], order[nearest.col]
        self._nearest = csr_matrix((nearest.data, cells), shape=nearest.shape)
        self._nearest.eliminate_zeros()

    def score(self, queries: Queries) -> csr_matrix:
        # Rounding to float32 restores the ties between different sums of the same terms.
        return (queries.history @ self._nearest).astype(np.float32)
