"""Splitting a log into training rows and held-out judgments."""

from heldout.qrels.splits.latest import leave_one_out, next_basket, next_item
from heldout.qrels.splits.protocols import cold_items, given_split, k_folds, random_holdout
from heldout.qrels.splits.resampling import rating_folds, validation_task
from heldout.qrels.splits.windows import rolling, temporal

__all__ = [
    "cold_items",
    "given_split",
    "k_folds",
    "leave_one_out",
    "next_basket",
    "next_item",
    "random_holdout",
    "rating_folds",
    "rolling",
    "temporal",
    "validation_task",
]
