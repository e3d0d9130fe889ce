"""A help centre's search, on a small model-labelled set."""

from pathlib import Path

import pytest

from heldout.adapters import BM25, Dense, SentenceEncoder
from heldout.qrels import label_studio

FOLDER = Path(__file__).parents[1] / "qrels" / "help-centre"
SYSTEMS = [BM25(), Dense(SentenceEncoder("all-MiniLM-L6-v2"))]


@pytest.fixture(scope="session")
def help_centre():
    # No person has checked this example. For a set of your own, copy docs/labelling.md, not this.
    return label_studio(FOLDER, single_annotator=True)


@pytest.mark.parametrize("ranker", SYSTEMS, ids=str)
def test_help_centre(evaluate, baseline, ranker, help_centre):
    result = evaluate(ranker, help_centre, metrics=["ndcg@10", "mrr@10", "judged@10"])
    baseline.check(result)
