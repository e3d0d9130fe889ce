"""Measures of predicted ratings. A query is one rating."""

from heldout.helpers.arrays import Array
from heldout.metrics.metric import Needs, stock


@stock(Needs.RATINGS, takes_cutoff=False, lower_is_better=True, power=2)
def rmse(errors: Array, k: None) -> Array:
    """The root of the mean squared error of predicted ratings."""
    return abs(errors)


@stock(Needs.RATINGS, takes_cutoff=False, lower_is_better=True)
def mae(errors: Array, k: None) -> Array:
    """The mean absolute error of predicted ratings."""
    return abs(errors)
