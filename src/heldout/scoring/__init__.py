"""Scoring run files against qrels, with no ranker and no corpus."""

from heldout.scoring.results import score, scorer

__all__ = ["score", "scorer"]
