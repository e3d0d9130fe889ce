import numpy as np
import pandas as pd

from heldout import Corpus, Task
from heldout.ranking import ScoreReader


def task_of(seen):
    """A task without judgments, from a users x items array, with a query for every row."""
    users, items = np.nonzero(seen)
    corpus = Corpus(range(seen.shape[1]), pd.DataFrame({"user_id": users, "item_id": items}))
    return Task(corpus, pd.DataFrame({"user": range(len(seen))}), repeats=True)


def random_seen(n_users, n_items, share=0.2):
    """The last user and the last item have no rows, and items 0, 3 and -2 have the same users."""
    seen = np.random.default_rng(0).random((n_users, n_items)) < share
    seen[:, [3, -2]] = seen[:, :1]
    seen[-1], seen[:, -1] = False, False
    return seen.astype(float)


def scores_of(ranker, task):
    ranker.fit(task.corpus)
    return ScoreReader(ranker, task.corpus).scores(task.queries)
