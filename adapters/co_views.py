"""A custom model: people who saw this also saw that."""

import numpy as np

from heldout import Scorer


class CoViews(Scorer):
    def __init__(self, damping=0.5):
        self.damping = damping

    def fit(self, corpus):
        self.seen = corpus.matrix()  # users x items, sparse
        self.popularity = np.maximum(corpus.counts(), 1) ** self.damping

    def score(self, queries):
        overlap = queries.history @ self.seen.T  # queries x users
        return (overlap @ self.seen).toarray() / self.popularity  # queries x items
