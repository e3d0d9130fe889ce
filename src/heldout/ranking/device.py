"""The product and the counting on a GPU, through torch."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np

from heldout import parallel
from heldout.errors import InputError, require
from heldout.helpers.arrays import Array, spans
from heldout.ranking.blocks import Block
from heldout.ranking.counting import padded
from heldout.ranking.tensors import is_tensor

# Fewer multiplications than this take a CPU less time than torch takes to start.
_WORTH_A_GPU = 5e11
_MOST_PASSES = 16


def device_for(multiplications: float) -> str | None:
    """The torch device for a product of this size, or None for NumPy."""
    if chosen := os.environ.get("HELDOUT_DEVICE"):
        return None if chosen == "numpy" else chosen
    if multiplications < _WORTH_A_GPU or not (shutil.which("nvidia-smi") and find_spec("torch")):
        return None
    return "cuda" if _torch().cuda.is_available() else None


def free_bytes(device: str) -> int:
    if not device.startswith("cuda"):
        return parallel.free_memory()
    with _using(device):
        return int(_torch().cuda.mem_get_info(device)[0])


def send(array: Array, device: Any) -> Any:
    """A copy of the array on the device."""
    with _using(device):
        return _torch().tensor(np.ascontiguousarray(array), device=device)


def product(left: Any, right: Any) -> "DeviceBlock":
    """`left @ right.T`, at full precision."""
    # A model may have switched on TF32, whose 10 bits would reorder close scores.
    matmul = _torch().backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "ieee"
    try:
        return DeviceBlock(left @ right.T)
    finally:
        matmul.fp32_precision = before


def counts_in_place(scores: Any) -> bool:
    """Whether a ranker's scores are a dense tensor on a device that heldout counts on."""
    if not is_tensor(scores) or "strided" not in str(scores.layout) or scores.is_complex():
        return False
    chosen = os.environ.get("HELDOUT_DEVICE", "cuda")
    return bool(scores.device.type == chosen.partition(":")[0])


class DeviceBlock(Block):
    """A block whose scores are a tensor. Only counts and short lists leave the device."""

    scores: Any

    def scores_of(self, rows: Array, items: Array) -> Array:
        return _fetch(self.scores[self._send(rows), self._send(items)])

    def remove(self, rows: Array, items: Array) -> None:
        self.scores[self._send(rows), self._send(items)] = -np.inf

    def count(
        self, rows: Array, thresholds: Array, cutoff: int | None, margins: Array | int = 0
    ) -> tuple[Array, Array]:
        torch, scores = _torch(), self.scores
        low, high = (
            self._send(padded(rows, limits, len(scores)))
            for limits in (thresholds - margins, thresholds + margins)
        )
        if low.shape[1] <= _MOST_PASSES:
            above = torch.stack([_per_row(scores > x[:, None]) for x in high.T], 1)
            reach = torch.stack([_per_row(scores >= x[:, None]) for x in low.T], 1)
        else:
            ordered = scores.sort().values
            above = scores.shape[1] - torch.searchsorted(ordered, high, right=True)
            reach = scores.shape[1] - torch.searchsorted(ordered, low)
        nth = np.arange(len(rows)) - rows.searchsorted(rows)
        counts = _fetch(torch.stack([above, reach - above]))[:, rows, nth] * (thresholds > -np.inf)
        return counts[0], counts[1]

    def retrieved(self) -> Array:
        return _fetch(_per_row(self.scores > -np.inf))

    def extent(self) -> Array:
        return Block(self.dense()).extent()

    def part(self, rows: Array) -> Block:
        return self if len(rows) == len(self.scores) else DeviceBlock(self.scores[self._send(rows)])

    def floor(self, k: int) -> Array:
        return _fetch(self._best(self.scores, k).amin(1))

    def leaders(self, k: int, margins: Array, earlier: Any) -> Any:
        best = self._best(self.scores, k) - self._send(margins)[:, None]
        return self._best(_torch().cat([best, earlier], 1), k)

    def reaching(self, floor: Array) -> tuple[Array, Array, Array]:
        floor = np.maximum(floor, _torch().finfo(self.scores.dtype).min)
        found = (self.scores >= self._send(floor).to(self.scores.dtype)[:, None]).nonzero()
        rows, columns = _fetch(found).T
        return rows, columns, _fetch(self.scores[found[:, 0], found[:, 1]])

    def between(self, rows: Array, low: Array, high: Array) -> tuple[Array, Array]:
        found = []
        for span in spans(len(rows), len(self.scores)):
            scores = self.scores[self._send(rows[span])]
            least, most = (self._send(limits[span])[:, None] for limits in (low, high))
            found.append(_fetch(((scores >= least) & (scores <= most)).nonzero()))
            found[-1][:, 0] += span.start
        at, columns = np.concatenate(found).T
        return at, columns

    def dense(self) -> Array:
        return _fetch(self.scores)

    def _send(self, array: Array) -> Any:
        return send(array, self.scores.device)

    @staticmethod
    def _best(scores: Any, k: int) -> Any:
        return scores.topk(min(k, scores.shape[1]), sorted=False).values


def _per_row(flags: Any) -> Any:
    return flags.sum(1, dtype=_torch().int32)  # torch would widen each flag to 64 bits


def _fetch(tensor: Any) -> Array:
    array: Array = tensor.cpu().numpy()
    return array


def _torch() -> Any:
    return require("torch", "neural")


@contextmanager
def _using(device: Any) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Could not use the device {str(device)!r}: {error}") from error
