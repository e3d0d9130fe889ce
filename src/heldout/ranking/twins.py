"""Finding identical rows, so that they can be given one score.

A matrix product rounds one vector differently in different positions, which would break a true tie.
"""

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array, spans

_NUMBERS_AT_ONCE = 1 << 18


def row_hashes(rows: Array, seed: int = 0) -> Array:
    """A uint64 for each row, equal for equal rows."""
    # Adding zero turns -0.0 into 0.0.
    words = np.add(rows, 0, dtype=np.result_type(np.float32, rows.dtype), order="C").view(np.uint32)
    weights = np.random.default_rng(seed).integers(2**64, size=words.shape[1], dtype=np.uint64)
    hashes: Array = np.einsum("ij,j->i", words, weights)
    return hashes


def first_twins(vectors: Array, hints: Array) -> Array:
    """For each row, the position of the first row equal to it.

    `hints` are equal for equal rows. They may also be equal for others, which costs only time.
    """
    first = np.arange(len(vectors))
    suspects = np.flatnonzero(pd.Index(hints).duplicated(keep=False))
    step = _NUMBERS_AT_ONCE // vectors.shape[1]
    seed = 0
    while len(suspects):
        chunks = list(spans(len(suspects), step))
        hashes = np.concatenate([row_hashes(vectors[suspects[span]], seed) for span in chunks])
        _, leader, group = np.unique(hashes, return_index=True, return_inverse=True)
        leaders = suspects[leader[group]]
        same = np.concatenate(
            [(vectors[suspects[span]] == vectors[leaders[span]]).all(axis=1) for span in chunks]
        )
        first[suspects[same]] = leaders[same]
        suspects, seed = suspects[~same], seed + 1
    return first
