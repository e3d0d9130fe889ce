"""Per-query values as terms that add up, which is what every interval and test works on."""

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array


def group_codes(groups: pd.Series | None) -> Array | None:
    """Groups as 0, 1, 2, ... in order of first appearance, which says nothing of their names."""
    return None if groups is None else np.asarray(pd.factorize(groups)[0])


def independent(terms: Array, groups: Array | None) -> Array:
    """A term for each independent unit, with the same mean and its true standard error."""
    if groups is None:
        return terms
    mean, sizes = terms.mean(), np.bincount(groups)
    units: Array = mean + np.bincount(groups, terms - mean) / sizes.mean()
    return units
