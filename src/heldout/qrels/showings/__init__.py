"""Logged impressions: what was shown, and what was clicked."""

from heldout.qrels.showings.building import impressions

__all__ = ["impressions"]
