"""What the encoding workloads share."""

import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from harness import best_of


def uncached(encode):
    """`encode` with an empty embedding cache for each call, so that writing it is timed too."""

    def run(inputs):
        with (
            tempfile.TemporaryDirectory() as cache,
            mock.patch("heldout.adapters.encoding.cache.cache_folder", partial(Path, cache)),
        ):
            return encode(inputs)

    return run


def timed(encode, inputs):
    """The seconds and the vectors of one run, after a few inputs have warmed the model."""
    encode(inputs[:8])
    return best_of(partial(encode, inputs), repeats=1, warm=False)


def at_best_batch_size(encode, sample):
    """A library's `encode`, with the batch size at which it is fastest on the sample."""
    choices = [partial(encode, batch_size=size) for size in (4, 8, 32)]
    return min(choices, key=lambda choice: timed(choice, sample)[0])


def assert_equal(ours, theirs):
    cosines = (ours * theirs).sum(axis=1) / np.linalg.norm(theirs, axis=1)
    assert cosines.min() > 0.99999, cosines.min()
