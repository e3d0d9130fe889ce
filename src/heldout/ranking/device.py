"""The product and the counting on a GPU, through torch."""

import os
import shutil
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy

from heldout.errors import InputError, require
from heldout.helpers.arrays import Array
from heldout.ranking.blocks import Block, ListBlock

# Fewer multiplications than this take a CPU less time than torch takes to start.
_WORTH_A_GPU = 5e11
_MOST_PASSES = 16


def device_for(multiplications: float) -> str | None:
    """The torch device for a product of this size, or None for NumPy."""
    if chosen := os.environ.get("HELDOUT_DEVICE"):
        return None if chosen == "numpy" else chosen
    if multiplications < _WORTH_A_GPU or not (shutil.which("nvidia-smi") and find_spec("torch")):
        return None
    return "cuda" if require("torch", "neural").cuda.is_available() else None


def product_on(device: str, left: Array, right: Array) -> Any:
    """`left @ right.T` as a tensor, at full precision."""
    torch = require("torch", "neural")
    try:
        left_there, right_there = (
            torch.tensor(np.ascontiguousarray(x), device=device) for x in (left, right)
        )
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Could not use the device {device!r}: {error}") from error
    # A model may have switched on TF32, whose 10 bits would reorder close scores.
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "ieee"
    try:
        return left_there @ right_there.T
    finally:
        matmul.fp32_precision = before


class DeviceBlock(Block):
    """A block whose scores are a tensor. Only counts and short lists leave the device."""

    scores: Any

    def scores_of(self, rows: Array, items: Array) -> Array:
        return _to_host(super().scores_of(rows, items))

    def count(self, rows: Array, thresholds: Array, cutoff: int | None) -> tuple[Array, Array]:
        torch = require("torch", "neural")
        nth = np.arange(len(rows)) - rows.searchsorted(rows)
        padded = np.zeros((len(self.scores), nth.max(initial=0) + 1), thresholds.dtype)
        padded[rows, nth] = thresholds
        limits = self.scores.new_tensor(padded)
        if padded.shape[1] <= _MOST_PASSES:
            above = torch.stack([(self.scores > x[:, None]).sum(1) for x in limits.T], 1)
            equal = torch.stack([(self.scores == x[:, None]).sum(1) for x in limits.T], 1)
        else:
            ordered = self.scores.sort().values
            not_above = torch.searchsorted(ordered, limits, right=True)
            above = ordered.shape[1] - not_above
            equal = not_above - torch.searchsorted(ordered, limits)
        retrieved = thresholds > -np.inf
        return _to_host(above)[rows, nth] * retrieved, _to_host(equal)[rows, nth] * retrieved

    def retrieved(self) -> Array:
        return _to_host((self.scores > -np.inf).sum(1))

    def shortlist(self, rows: Array, k: int) -> Block:
        scores = self.scores[rows]
        floor = scores.topk(min(k, scores.shape[1])).values[:, -1:]
        at, columns = (scores >= floor).nonzero(as_tuple=True)
        cells = rows[_to_host(at)], _to_host(columns) + self.first_item
        shape = len(self.scores), self.first_item + scores.shape[1]
        return ListBlock(
            scipy.sparse.csr_matrix((_to_host(scores[at, columns]), cells), shape=shape)
        )


def _to_host(tensor: Any) -> Array:
    array: Array = tensor.cpu().numpy()
    return array
