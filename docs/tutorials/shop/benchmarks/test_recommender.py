from pathlib import Path

import pytest
from my_model import Habits

from heldout.adapters import EASE, BuyAgain, Fallback, Popularity
from heldout.qrels import read_log, temporal

LOG = Path(__file__).parents[1] / "data" / "orders.csv"


@pytest.fixture(scope="session")
def orders():
    return temporal(read_log(LOG, drop_missing_ids=True), repeats=True)


@pytest.mark.parametrize("ranker", [Popularity(), Popularity(days=14), EASE()], ids=str)
def test_stock_models(evaluate, orders, ranker):
    evaluate(ranker, orders)


def test_habits(evaluate, baseline, orders):
    production = Fallback(BuyAgain(), Popularity(days=14), name="production")
    baseline.check(evaluate(Habits(), orders), against=evaluate(production, orders))
