"""Scoring run files against qrels, with no ranker and no corpus."""

from heldout.scoring.results import CONVENTIONS, Judgments, score

__all__ = ["CONVENTIONS", "Judgments", "score"]
