"""A starter benchmark: your model beside two baselines, with a gate on each."""

from pathlib import Path

import pytest
from my_model import MyModel

from heldout.adapters import EASE, Popularity
from heldout.qrels import leave_one_out, read_log
from heldout.testing import check_ranker

# These clicks are GENERATED, so their scores say nothing about the real world. To use your data:
# 1. Point this at your log: a table with a user, an item and a time in each row.
# 2. Run `pytest benchmarks/ --heldout-update`, and commit benchmarks/baselines/.
LOG = Path(__file__).parent / "data" / "generated-clicks.csv"


@pytest.fixture(scope="session")
def clicks():
    return leave_one_out(read_log(LOG))


@pytest.mark.parametrize("ranker", [Popularity(), EASE(l2=50), MyModel()], ids=str)
def test_clicks(evaluate, baseline, ranker, clicks):
    baseline.check(evaluate(ranker, clicks))


def test_my_model_keeps_the_contract():
    check_ranker(MyModel())
