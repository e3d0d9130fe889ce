"""Ranking ml-latest-small's catalogue with a fitted Surprise algorithm, beside its `predict` loop.

The loop is timed on every tenth user (every fortieth, for the slowest) and scaled to all of them.
"""

import numpy as np
from harness import Row, best_of, main, named
from surprise import SVD, KNNBasic, SlopeOne

from heldout import evaluate
from heldout.adapters import Surprise
from heldout.adapters.surprise.estimates import reader_for
from heldout.qrels import leave_one_out, movielens
from heldout.ranking import ScoreReader

ALGORITHMS = {
    "SVD": ("SVD", lambda: SVD(n_factors=50), 100, 10),
    "users": ("user k-NN", lambda: KNNBasic(verbose=False), 20, 10),
    "items": (
        "item k-NN",
        lambda: KNNBasic(sim_options={"user_based": False}, verbose=False),
        20,
        40,
    ),
    "slope": ("Slope One", SlopeOne, None, 40),
}


def compared(label, algorithm, target, step, task):
    ranker = Surprise(algorithm)
    ranker.fit(task.corpus)
    # A new reader each time, so that all of heldout's preparation is timed.
    seconds, _ = best_of(lambda: evaluate(reader_for(algorithm, label), task), 2, warm=False)
    # Evenly spaced by the length of the history, which decides the loop's cost.
    some = task.queries[np.argsort(np.diff(task.queries.history.indptr))[step // 2 :: step]]
    rows, items = np.nonzero(some.history.toarray() == 0)
    pairs = list(zip(some.users[rows], task.corpus.ids[items], strict=True))
    loop_seconds, theirs = best_of(
        lambda: [algorithm.predict(*pair, clip=False).est for pair in pairs], 1, warm=False
    )
    ours = ScoreReader(ranker, task.corpus).scores(some)[rows, items]
    np.testing.assert_allclose(ours, theirs, rtol=1e-12)
    scaled = loop_seconds * len(task.queries) / len(some)
    note = f"the loop is scaled up from {len(some)} users"
    return Row(f"Rank the catalogue, Surprise {label}", "predict", scaled, seconds, target, note)


def measure():
    task = leave_one_out(movielens("latest-small"), min_rating=4, min_liked=6)
    for label, make, target, step in map(ALGORITHMS.get, named(ALGORITHMS)):
        yield compared(label, make(), target, step, task)


if __name__ == "__main__":
    main(measure)
