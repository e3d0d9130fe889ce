"""One fixed draw of negatives, for the seeded form of the sampled protocol."""

import numpy as np
import pandas as pd
import scipy

from heldout.helpers.arrays import Sparse, binary_matrix, row_numbers


def draw_negatives(
    barred: Sparse, queries: pd.Index, items: pd.Index, count: int, seed: int
) -> Sparse:
    """For each query, `count` distinct items, uniform over those that are not barred."""
    # Draw in id order, so that the order of the rows in the user's files changes nothing.
    by_id = items.argsort()
    barred = scipy.sparse.csr_matrix(barred[:, by_id]).sorted_indices()
    random = np.random.default_rng(seed)
    free = len(items) - np.diff(barred.indptr)
    indptr = np.concatenate([[0], np.cumsum(np.minimum(free, count))])
    drawn = np.empty(indptr[-1], np.int64)
    for row in queries.argsort().tolist():
        skipped = barred.indices[barred.indptr[row] : barred.indptr[row + 1]]
        picks = random.choice(free[row], min(free[row], count), replace=False, shuffle=False)
        gaps = skipped - np.arange(len(skipped))
        drawn[indptr[row] : indptr[row + 1]] = picks + gaps.searchsorted(picks, "right")
    return binary_matrix(row_numbers(indptr), by_id[drawn], barred.shape)
