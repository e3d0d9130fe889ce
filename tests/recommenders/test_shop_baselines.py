import numpy as np
import pandas as pd
import pytest
from two_stage import TwoStage

from heldout import HeldoutError, Scorer, evaluate
from heldout.adapters import (
    ALS,
    EASE,
    BuyAgain,
    Embeddings,
    Fallback,
    NextItem,
    Popularity,
    PureSVD,
)
from heldout.qrels import next_item, read_log, temporal
from heldout.ranking import ScoreReader
from heldout.testing import check_ranker

BOUGHT = {"u": "a1 a2 b3 c4 d30", "v": "d1 d2 d3 e24 e25 c29 a30", "new": "e30"}
ROWS = pd.DataFrame(
    {"user_id": user, "item_id": row[0], "timestamp": f"2024-03-{int(row[1:]):02}"}
    for user, rows in BOUGHT.items()
    for row in rows.split()
)
TASK = temporal(read_log(ROWS), "2024-03-30", repeats=True)


def lists(ranker, task=TASK):
    """Each query's retrieved items, best first, with a space between those that do not tie."""
    ranker.fit(task.corpus)
    scores = ScoreReader(ranker, task.corpus).scores(task.queries)
    return {
        query: " ".join(
            "".join(task.corpus.ids[row == s]) for s in np.unique(row)[::-1] if s > -np.inf
        )
        for query, row in zip(task.queries.ids, scores, strict=True)
    }


def test_popularity_counts_the_last_days_of_training():
    assert lists(Popularity())["new"] == "d ace b"
    assert lists(Popularity(days=7))["new"] == "e c abd"
    assert lists(Popularity(days=5))["new"] == "ce abd"
    with pytest.raises(HeldoutError, match="above 0"):
        lists(Popularity(days=0))


def test_buy_again_ranks_by_count_and_then_by_recency():
    assert lists(BuyAgain()) == {"new": "", "u": "a c b", "v": "d e c"}
    without_repeats = temporal(read_log(ROWS), "2024-03-30")
    assert "Split with repeats" in " ".join(evaluate(BuyAgain(), without_repeats).notices)


def test_buy_again_knows_a_sessions_items():
    assert lists(BuyAgain(), next_item(read_log(ROWS[:5]), at="2024-03-03"))["u"] == "a bc"


@pytest.mark.parametrize(
    "ranker",
    [PureSVD(4), ALS(factors=4, l2=1), pytest.param(NextItem(epochs=15), marks=pytest.mark.full)],
    ids=str,
)
def test_stock_models_read_the_session(ranker):
    """Each session stays on one of four shelves, and no session is on both sides of the cut."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"user_id": session, "item_id": session % 4 * 10 + item, "timestamp": 10 * session + step}
        for session in range(200)
        for step, item in enumerate(random.choice(10, 4, replace=False))
    )
    assert evaluate(ranker, next_item(read_log(rows), at=1600))["recall@10"] > 0.9


def test_fallback_fills_short_lists_and_takes_over_new_users():
    recent = Popularity(days=7)
    expected = {"new": "e c abd", "u": "a c b e d", "v": "d e c ab"}
    assert lists(Fallback(BuyAgain(), recent)) == expected
    assert lists(Fallback(EASE(), recent)) == lists(EASE()) | {"new": "e c abd"}
    assert (
        "Popularity(days=7) alone served 1 query."
        in evaluate(Fallback(EASE(), recent), TASK).notices
    )


def test_fallback_serves_users_who_have_no_vector():
    items = pd.DataFrame([1.0, 2, 3, 4, 5], list("abcde"))
    found = lists(Fallback(Embeddings(pd.DataFrame([1.0], ["u"]), items), Popularity()))
    assert found == {"new": "d ace b", "u": "e d c b a", "v": "d ace b"}
    with pytest.raises(HeldoutError, match="no vector"):
        lists(Fallback(Embeddings(pd.DataFrame([1.0], ["U"]), items), Popularity()))


def test_fallback_keeps_the_order_whatever_the_scale():
    class Huge(Scorer):
        def score(self, queries):
            return np.tile([1e30, -1e30, 0, 2e30, -np.inf], (len(queries), 1))

    assert lists(Fallback(BuyAgain(), Huge()))["u"] == "a c b d"
    assert lists(Fallback(Huge(), Popularity()))["u"] == "d a c b e"


@pytest.mark.parametrize(
    "ranker", [BuyAgain(), Popularity(days=2), Fallback(EASE(), Popularity()), TwoStage(10)]
)
def test_contract(ranker):
    check_ranker(ranker)


def test_the_two_stage_example_learns_from_rows_that_its_features_have_not_seen():
    """Purchases at random: a leak would teach the trees that the answers are in the history."""
    random = np.random.default_rng(0)
    rows = {"user_id": random.integers(80, size=2000), "item_id": random.integers(400, size=2000)}
    task = temporal(read_log(pd.DataFrame(rows).assign(timestamp=range(2000))), repeats=True)
    ranker = TwoStage(depth=20)
    ranker.fit(task.corpus)
    own = ranker.score(task.queries).multiply(task.queries.history)
    assert 0 < own.sum() / own.nnz < 0.05
