"""Any Faiss index over an encoder's vectors, such as FaissIndex(encoder, "IVF256,PQ32")."""

import faiss
import numpy as np

from heldout import Searcher
from heldout.adapters import Dense


class FaissIndex(Searcher):
    public_arguments = ("index", "metric", "settings")

    def __init__(self, encoder, index="HNSW32", metric="ip", settings=""):
        self.dense, self.description, self.settings = Dense(encoder), index, settings
        self.metric = {"ip": faiss.METRIC_INNER_PRODUCT, "l2": faiss.METRIC_L2}[metric]

    def fit(self, corpus):
        self.dense.fit(corpus)
        vectors = np.ascontiguousarray(self.dense.item_vectors(corpus), np.float32)
        self.ids = corpus.ids.to_numpy()
        self.index = faiss.index_factory(vectors.shape[1], self.description, self.metric)
        self.index.train(vectors)
        self.index.add(vectors)
        faiss.ParameterSpace().set_index_parameters(self.index, self.settings)  # "nprobe=8"

    def search(self, queries, k):
        values, positions = self.index.search(self.dense.query_vectors(queries), k)
        # Some indexes, such as LSH, give distances whatever metric they were asked for.
        scores = values if self.index.metric_type == faiss.METRIC_INNER_PRODUCT else -values
        for row, found in zip(scores, positions, strict=True):
            # Faiss pads a short list with -1, which as a position would be the last item.
            yield list(zip(self.ids[found[found >= 0]], row[found >= 0], strict=True))

    def notices(self):
        return [*super().notices(), *self.dense.notices()]
