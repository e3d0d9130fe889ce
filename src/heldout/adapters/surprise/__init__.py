"""Any algorithm of the Surprise library, as a ranker and as a predictor of ratings."""

from heldout.adapters.surprise.ranker import Surprise

__all__ = ["Surprise"]
