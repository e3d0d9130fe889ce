import numpy as np
import pytest

from heldout import Corpus, Task
from heldout.evaluation import top_results
from heldout.qrels import leave_one_out, movielens


@pytest.fixture(scope="session")
def movies():
    """A quarter of the rows of 122 users are held out, and all rows of the 7 who are new."""
    corpus = leave_one_out(movielens("latest-small")).corpus
    rows = corpus.interactions.astype({"user_id": object, "item_id": object})
    user = corpus.interactions["user_id"].cat.codes
    held = (user % 100 == 0) | ((user % 5 == 0) & (rows.index % 4 == 0))
    # Few films, since EASE inverts a matrix of them all. Some rare ones stay, to be new.
    items = corpus.items[(corpus.counts() >= 20) | (np.arange(len(corpus)) % 50 == 0)]
    kept = rows["item_id"].isin(items.index)
    answers = rows[kept & held].groupby("user_id")["item_id"].agg(list).to_dict()
    queries = {user: {"user": user} for user in answers}
    return Task(Corpus(items, rows[kept & ~held]), queries, answers)


@pytest.fixture(scope="session")
def training(movies):
    return movies.corpus.interactions.astype({"user_id": object, "item_id": object})


@pytest.fixture(scope="session")
def answers(movies):
    judged = movies.qrels.astype({"query_id": object, "item_id": object})
    return judged.rename(columns={"query_id": "user_id"})[["user_id", "item_id"]]


@pytest.fixture(scope="session")
def same_lists():
    """Holds a ranker's top 10 to a library's `{query: {item: score}}`, which runs on past 10."""

    def check(ranker, task, theirs):
        ours = top_results(ranker, task, 10).groupby("query_id", observed=True)["item_id"]
        ours = {query: list(items) for query, items in ours}
        assert len(theirs) >= 100
        assert set(ours) == set(theirs)
        for query, items in ours.items():
            # Equal scores may come in another order, and nothing else may differ.
            scores = [theirs[query][item] for item in items]
            np.testing.assert_array_equal(scores, list(theirs[query].values())[:10])

    return check
