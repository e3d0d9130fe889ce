"""An example adapter. Replace its insides with your own model."""

from heldout import Scorer


class MyModel(Scorer):
    """Recommends what is often clicked together with the user's items."""

    def fit(self, corpus):
        seen = corpus.matrix()  # users x items, sparse; item j is corpus.ids[j]
        self.together = seen.T @ seen

    def score(self, queries):
        return queries.history @ self.together  # queries x items, higher first
