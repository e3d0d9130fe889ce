import pandas as pd
from scipy.sparse import csr_array

from heldout import Scorer


class Habits(Scorer):
    """What the customer buys often, weighted by what sells now."""

    def __init__(self, days=14):
        self.days = days

    def fit(self, corpus):
        rows = corpus.interactions  # the training rows: user_id, item_id, timestamp
        since = rows["timestamp"].max() - pd.Timedelta(days=self.days)
        sales = rows.loc[rows["timestamp"] > since, "item_id"].value_counts()
        self.trend = (sales.reindex(corpus.ids, fill_value=0).to_numpy() + 1) ** 0.5

        self.users = corpus.users
        cells = self.users.get_indexer(rows["user_id"]), corpus.ids.get_indexer(rows["item_id"])
        # A new customer's position is -1, so they get the last row, which is empty.
        self.bought = csr_array(([1.0] * len(rows), cells), (len(self.users) + 1, len(corpus)))

    def score(self, queries):
        bought = self.bought[self.users.get_indexer(queries.users)].toarray()
        return (bought + 0.1) * self.trend  # customers x products, higher is better
