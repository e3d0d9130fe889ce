"""The ranking interface, and the engine that turns any ranker's scores into positions."""

from heldout.ranking.engine import ScoreReader, rank
from heldout.ranking.interface import PairScorer, Ranker, Scorer, Searcher, TwoTower, Wrapper
from heldout.ranking.jobs import Ranking

__all__ = [
    "PairScorer",
    "Ranker",
    "Ranking",
    "ScoreReader",
    "Scorer",
    "Searcher",
    "TwoTower",
    "Wrapper",
    "rank",
]
