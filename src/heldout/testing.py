"""The contract test for rankers. Call `check_ranker(YourRanker())` in a test of your own."""

import inspect

import numpy as np
import pandas as pd

from heldout.evaluation import evaluate
from heldout.ranking import Ranker, ScoreReader, rank
from heldout.ranking.lifetime import evaluation_scope
from heldout.task import Corpus, Task

_TOPICS = {
    "baking": "bread flour dough oven yeast cake pastry crust",
    "astronomy": "planet star galaxy telescope orbit comet moon nebula",
    "football": "goal striker match league penalty referee stadium keeper",
    "gardening": "soil seed flower compost prune weed shrub blossom",
    "music": "guitar melody chord drum concert piano rhythm song",
}
_USERS_PER_TOPIC = 24
_RATED_PER_USER = 6
_LEAST_RECALL = 0.6


def planted_task() -> Task:
    """A small generated task that any working ranker solves.

    Each user likes items of one topic and holds out another of them. The topic shows in the
    interactions, the items' text and features, and the query's text. One user has no history.
    """
    random = np.random.default_rng(0)
    items, rows, queries, qrels = {}, [], {}, {}
    for topic, vocabulary in _TOPICS.items():
        words = vocabulary.split()
        for word in words:
            text = f"{topic}: {word}, {' and '.join(random.choice(words, 2, replace=False))}"
            items[f"{topic}-{word}"] = {"text": text, "features": [topic]}
        for number in range(_USERS_PER_TOPIC):
            user = f"{topic}-fan-{number}"
            *seen, answer = (f"{topic}-{w}" for w in random.permutation(words)[:_RATED_PER_USER])
            rows += [(user, item, 5.0 - time % 2, time + 1) for time, item in enumerate(seen)]
            other = random.choice([name for name in _TOPICS if name != topic])
            rows.append((user, f"{other}-{random.choice(_TOPICS[other].split())}", 1.0, 0))
            queries[user] = {"user": user, "text": f"{topic} {answer.partition('-')[2]}"}
            qrels[user] = [answer]
    queries["newcomer"] = {"user": "newcomer", "text": "music"}
    qrels["newcomer"] = ["music-song"]
    interactions = pd.DataFrame(rows, columns=["user_id", "item_id", "rating", "timestamp"])
    interactions["timestamp"] = pd.to_datetime(interactions["timestamp"], unit="D")
    # Shuffled, so that no ranker gains from the order of the catalogue.
    shuffled = {str(item): items[item] for item in random.permutation(list(items))}
    return Task(Corpus(shuffled, interactions, min_rating=4), queries, qrels, name="planted")


@evaluation_scope()
def check_ranker(ranker: Ranker, task: Task | None = None, *, learns: bool | None = None) -> None:
    """Raise AssertionError, or the ranker's own error, unless the ranker keeps the contract.

    It must find a planted answer, serve a user with no history, accept a `k` above the catalogue's
    size, and score a query the same in any batch.

    Args:
        task: A small, easy task of your own, for a ranker that is tied to its own data.
        learns: False skips the planted answer, for a ranker that ignores the query.
    """
    task = task or planted_task()
    corpus, queries = task.corpus, task.queries
    deep = f"recall@{len(corpus) + 5}"
    # In this function's scope, so that the ranker stays fitted.
    result = inspect.unwrap(evaluate)(ranker, task, ["recall@10", deep])
    if (ranker.uses_queries if learns is None else learns) and result["recall@10"] < _LEAST_RECALL:
        raise AssertionError(
            f"{ranker} missed the planted answer: recall@10 is {result['recall@10']:.2f}, under "
            f"{_LEAST_RECALL}. Are higher scores better, and do columns follow corpus.ids? "
            "If it is not meant to learn, pass learns=False."
        )
    # The engine checks each of these lists, and raises on any fault in them.
    rank(ranker, corpus, queries, k=len(corpus) + 5)

    reader = ScoreReader(ranker, corpus, depth=len(corpus))
    together = reader.scores(queries)
    scale = np.abs(together[np.isfinite(together)]).max(initial=0)
    last = len(queries) - 1
    for batch in (np.arange(last, -1, -3), np.array([0]), np.array([last // 2]), np.array([last])):
        same = np.isclose(reader.scores(queries[batch]), together[batch], 1e-3, 1e-4 * scale)
        if not same.all():
            raise AssertionError(
                f"{ranker} scores query {queries.ids[batch[same.all(axis=1).argmin()]]!r} "
                "differently in another batch. A query's scores may depend only on that query."
            )
