"""Splitting a log into training rows and held-out judgments."""

from heldout.qrels.splits.protocols import (
    cold_items,
    given_split,
    k_folds,
    leave_one_out,
    random_holdout,
    temporal,
)
from heldout.qrels.splits.resampling import rating_folds, validation_task

__all__ = [
    "cold_items",
    "given_split",
    "k_folds",
    "leave_one_out",
    "random_holdout",
    "rating_folds",
    "temporal",
    "validation_task",
]
