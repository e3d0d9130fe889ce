"""A starter benchmark for search.

pytest benchmarks/                          # fails if MySearch is worse than the system to beat
pytest benchmarks/ --heldout-against=main   # also fails if it is worse than on main, as CI does
"""

from pathlib import Path

import pytest
from my_search import MySearch

from heldout import Task
from heldout.adapters import RunFile
from heldout.testing import check_ranker

# These tables are GENERATED, so their scores say nothing about the real world. Replace them with
# yours. If you have no judgments yet, `heldout label --help` shows how to collect some.
DATA = Path(__file__).parent / "data" / "generated-search"


@pytest.fixture(scope="session")
def questions():
    documents, queries = DATA / "documents.csv", DATA / "queries.csv"
    return Task(documents, queries, DATA / "judgments.csv", name=DATA.name)


def test_my_search(evaluate, baseline, questions):
    # The system to beat: a file of what production returns, or any ranker, such as BM25().
    to_beat = evaluate(RunFile(DATA / "production.csv", name="production"), questions)
    baseline.check(evaluate(MySearch(), questions), against=to_beat)


def test_my_search_keeps_the_contract():
    check_ranker(MySearch())
