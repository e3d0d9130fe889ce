"""A starter benchmark for a recommender.

pytest benchmarks/                          # fails if MyModel is worse than the system to beat
pytest benchmarks/ --heldout-against=main   # also fails if it is worse than on main, as CI does
"""

from pathlib import Path

import pytest
from my_model import MyModel

from heldout.adapters import EASE, Popularity
from heldout.qrels import read_log, temporal
from heldout.testing import check_ranker

# These clicks are GENERATED, so their scores say nothing about the real world.
# Point this at your log: a table with a user, an item and a time in each row.
LOG = Path(__file__).parent / "data" / "generated-clicks.csv"


@pytest.fixture(scope="session")
def clicks():
    """Train on the past and predict the latest fifth of the log, as a release would have to."""
    return temporal(read_log(LOG))


@pytest.mark.parametrize("ranker", [Popularity(days=30), EASE()], ids=str)
def test_stock_models(evaluate, clicks, ranker):
    evaluate(ranker, clicks)  # shown on the leaderboard, and not gated


def test_my_model(evaluate, baseline, clicks):
    to_beat = evaluate(Popularity(), clicks)  # or what you have in production
    # If your log has new users, serve them too: heldout.adapters.Fallback(MyModel(), Popularity())
    baseline.check(evaluate(MyModel(), clicks), against=to_beat)


def test_my_model_keeps_the_contract():
    check_ranker(MyModel())
