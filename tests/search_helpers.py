"""Small rankers and encoders for the tests of search."""

import zlib

import numpy as np

from heldout import Scorer, Searcher, Task, top_results


class Given(Scorer):
    """Returns the rows of a fixed matrix, for the queries of `grid`."""

    def __init__(self, scores):
        self.scores = np.array(scores, float)

    def score(self, queries):
        return self.scores[queries.ids.astype(int)]


class Listed(Searcher):
    """The first `length` items of a corpus, whatever the query."""

    def __init__(self, length):
        self.length = length

    def fit(self, corpus):
        self.ids = list(corpus.ids[: self.length])

    def search(self, queries, k):
        return [self.ids[:k]] * len(queries)

    def list_length(self, asked):
        return min(asked, self.length)

    def notices(self):
        return ["A remark."]

    def provenance(self):
        return {"length": self.length}

    def measurements(self):
        return {"latency": 2.0}


def grid(n_queries, n_items, qrels=None):
    """A task whose ids are positions."""
    return Task(range(n_items), range(n_queries), qrels or {0: [0]})


def tiers(ranker, n_items):
    """The first query's ranking, as a list of sets of tied items."""
    top = top_results(ranker, grid(1, n_items), n_items)
    return [set(map(int, tied)) for _, tied in top.groupby(-top["score"])["item_id"]]


def hashed_words(texts):
    """An encoder without a model: the sum of a fixed random vector for each word."""
    return np.array([sum(map(_vector, text.lower().split()), np.zeros(64)) for text in texts])


def _vector(word):
    return np.random.default_rng(zlib.crc32(word.strip(".,:").encode())).normal(size=64)


def topic_task(n_items=300, n_queries=40, seed=0):
    """Each query is a few words of one document, and two more documents are partly relevant."""
    random = np.random.default_rng(seed)
    words = [f"w{n}" for n in range(150)]
    items = {f"d{n}": " ".join(random.choice(words, 8 + n % 9)) for n in range(n_items)}
    queries = {f"q{n}": " ".join(items[f"d{n}"].split()[:3]) for n in range(n_queries)}
    qrels = {f"q{n}": {f"d{n}": 2, f"d{n + 1}": 1, f"d{n + 2}": n % 2} for n in range(n_queries)}
    return Task(items, queries, qrels, name="topics")
