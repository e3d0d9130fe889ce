"""A two-stage recommender: cheap rankers propose candidates, and boosted trees order them.

The trees must learn from features as they will be in use: made from the past, for answers that
come later. Features made from the rows that also give the labels would count each answer, so the
trees learn on a validation task, which is cut from the training rows as the real task was cut.
"""

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.ensemble import HistGradientBoostingClassifier

from heldout import Scorer
from heldout.adapters import EASE, BuyAgain, Popularity
from heldout.qrels.splits import validation_task
from heldout.ranking import ScoreReader


class Candidates:
    """The first stage, fitted on one corpus. Each ranker proposes its top `depth` items."""

    def __init__(self, corpus, depth):
        rankers = [EASE(), BuyAgain(), Popularity(), Popularity(days=14)]
        for ranker in rankers:
            ranker.fit(corpus)
        self.readers = [ScoreReader(ranker, corpus) for ranker in rankers]
        self.depth = min(depth, len(corpus) - 1)

    def __call__(self, queries):
        """The rows and items of the candidates, and a row of features for each."""
        scores = np.stack([reader.scores(queries) for reader in self.readers], axis=-1)
        bars = np.partition(scores, -self.depth - 1, axis=1)[:, [-self.depth - 1]]
        rows, items = np.nonzero((scores > bars).any(axis=-1))
        raw, best = scores[rows, items], scores.max(axis=1)[rows]
        raw[np.isinf(raw)] = 0
        # Counts grow with the log, so each score is also given as a share of the query's best.
        shares = np.divide(raw, best, out=np.zeros_like(raw), where=best > 0)
        activity = np.diff(queries.history.indptr)[rows]
        return rows, items, np.column_stack([raw[:, :2], shares, activity])


class TwoStage(Scorer):
    def __init__(self, depth=50, seed=0):
        self.depth, self.seed = depth, seed

    def fit(self, corpus):
        earlier = validation_task(corpus, seed=self.seed)
        propose, judged = Candidates(earlier.corpus, self.depth), earlier.judged
        answers = judged.query * len(corpus) + judged.item
        features, labels = [], []
        for start in range(0, len(earlier.queries), 256):
            rows, items, batch = propose(earlier.queries[start : start + 256])
            features.append(batch)
            labels.append(np.isin((start + rows) * len(corpus) + items, answers))
        self.trees = HistGradientBoostingClassifier(
            max_depth=4, early_stopping=False, random_state=self.seed
        ).fit(np.concatenate(features), np.concatenate(labels))
        self.propose = Candidates(corpus, self.depth)  # now from all the training rows

    def score(self, queries):
        rows, items, features = self.propose(queries)
        chances = self.trees.predict_proba(features)[:, 1] if len(rows) else []
        return csr_matrix((chances, (rows, items)), queries.history.shape)
