"""A user's suite. Everything beside it was written by the release a6b0c82, from generated data."""

from pathlib import Path

from heldout import Scorer
from heldout.adapters import BM25, Popularity
from heldout.qrels import label_studio, load_task, read_log
from heldout.ratings import RatingTask

ROOT = Path(__file__).parent.parent


class Service(Scorer):
    def __init__(self, key, depth=1):
        pass

    def fit(self, corpus):
        self.counts = corpus.counts()

    def score(self, queries):
        return [3 + self.counts / 100] * len(queries)


def test_saved_task(evaluate, baseline):
    task = load_task(ROOT / "qrels/shop")
    baseline.check(evaluate(Popularity(), task, ["ndcg@10", "gini@5"]), slices=["warm"])
    baseline.check(evaluate(Service("old-key", depth=2), task, ["ndcg@10"]))


def test_ratings(evaluate, baseline):
    task = RatingTask(read_log(ROOT / "ratings.csv"), k=2)
    baseline.check(evaluate(Service("old-key"), task), significant=True)


def test_labelled(evaluate, baseline):
    task = label_studio(ROOT / "qrels/help", single_annotator=True)
    baseline.check(evaluate(BM25(), task))
