"""Small rankers and tasks with known scores."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from heldout import PairScorer, Scorer, Searcher, Task, TwoTower


def rows_of(queries):
    return [int(query[1:]) for query in queries.ids]


def task_of(grades, excluded=None, candidates=None, **options):
    """A task of queries q0... and items d0..., from a matrix in which NaN means unjudged."""
    grades = np.asarray(grades, float)

    def pairs(mask):
        rows, columns = np.nonzero(mask)
        return pd.DataFrame(
            {"query_id": [f"q{n}" for n in rows], "item_id": [f"d{n}" for n in columns]}
        )

    return Task(
        [f"d{n}" for n in range(grades.shape[1])],
        [f"q{n}" for n in range(grades.shape[0])],
        pairs(~np.isnan(grades)).assign(grade=grades[~np.isnan(grades)]),
        excluded=None if excluded is None else pairs(excluded),
        candidates=None if candidates is None else pairs(candidates),
        **options,
    )


class Table(Scorer):
    def __init__(self, scores):
        self.scores = np.asarray(scores)

    def score(self, queries):
        return self.scores[rows_of(queries)]


class SparseTable(Table):
    def score(self, queries):
        dense = super().score(queries)
        present = np.nonzero(dense != -np.inf)
        return csr_matrix((dense[present], present), shape=dense.shape)


class PairTable(PairScorer):
    def __init__(self, scores):
        self.scores = np.asarray(scores)

    def score_pairs(self, queries, rows, items):
        return self.scores[rows_of(queries)][rows, items]


class SearchTable(Searcher):
    def __init__(self, scores):
        self.scores = np.asarray(scores)

    def search(self, queries, k):
        for row in self.scores[rows_of(queries)]:
            best = np.argsort(-row, kind="stable")[:k]
            yield [(f"d{n}", row[n]) for n in best if row[n] > -np.inf]


class Vectors(TwoTower):
    def __init__(self, queries, items):
        self.queries, self.items = queries, items

    def query_vectors(self, queries):
        return self.queries[rows_of(queries)]

    def item_vectors(self, corpus):
        return self.items
