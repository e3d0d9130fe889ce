"""An example adapter. Replace its insides with your own model."""

from heldout import TwoTower


class MyModel(TwoTower):
    """Recommends what is often clicked together with the user's items.

    A score is the dot product of two vectors, dense or sparse. For any other kind of model,
    subclass Scorer and write `fit(corpus)` and `score(queries)`.
    """

    def fit(self, corpus):
        seen = corpus.matrix()  # users x items, sparse; item j is corpus.ids[j]
        self.together = seen.T @ seen

    def item_vectors(self, corpus):
        return self.together  # items x items

    def query_vectors(self, queries):
        return queries.history  # queries x items
