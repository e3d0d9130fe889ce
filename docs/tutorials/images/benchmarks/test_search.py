import pytest
from my_search import my_search

from heldout.qrels import coco


@pytest.fixture(scope="session")
def photos():
    return coco("coco-114")


def test_my_search(evaluate, baseline, photos):
    baseline.check(evaluate(my_search(), photos, ["hit@1", "hit@5"]))
