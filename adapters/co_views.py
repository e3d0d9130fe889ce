"""A custom model: people who saw this also saw that."""

import numpy as np

from heldout import Scorer


class CoViews(Scorer):
    thread_safe = True  # score changes nothing, so every core may run it

    def __init__(self, damping=0.5):
        self.damping = damping

    def fit(self, corpus):
        seen = corpus.matrix()  # users x items, sparse
        self.together = (seen.T @ seen).tocsr()  # or SciPy would convert it for each batch
        self.popularity = np.maximum(corpus.counts(), 1) ** self.damping

    def score(self, queries):
        return (queries.history @ self.together).toarray() / self.popularity  # queries x items
