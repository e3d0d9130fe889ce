"""The one training loop."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from heldout import parallel
from heldout.adapters.learning import diverged
from heldout.adapters.neural.base import Neural
from heldout.errors import RankerError
from heldout.helpers.arrays import Array

# A small log gets smaller batches, so that it still gets enough steps.
_LEAST_BATCHES = 10


class Network(nn.Module):
    def __init__(self, settings: Neural) -> None:
        super().__init__()
        self.device = settings.device
        self.dropout = settings.dropout
        self.random = np.random.default_rng(settings.seed)

    def examples(self) -> Array:
        """One epoch's training examples, a row each."""
        raise NotImplementedError

    def loss(self, batch: Array) -> Tensor:
        raise NotImplementedError

    def tensor(self, array: Any) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def kept(self, shape: tuple[int, ...], dropped: float | Array) -> Tensor:
        """A random mask, drawn by NumPy, since PyTorch's draws differ between devices."""
        return self.tensor((self.random.random(shape, np.float32) >= dropped).astype(np.float32))

    def drop(self, values: Tensor) -> Tensor:
        if not self.training or not self.dropout:
            return values
        return values * (self.kept(values.shape, self.dropout) / (1 - self.dropout))


@contextmanager
def seeded(settings: Neural) -> Iterator[None]:
    """Seed the initial weights, which are drawn on the CPU, and then restore the caller's state."""
    try:
        torch.zeros(1, device=settings.device)
    except (RuntimeError, AssertionError) as error:
        raise RankerError(f"{settings} cannot use that device here. Pass device='cpu'.") from error
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(settings.seed)
        yield


def train(network: Network, settings: Neural) -> list[float]:
    """Train in place, freeze the network, and give each epoch's mean loss."""
    network.to(settings.device).train()
    optimizer = torch.optim.AdamW(
        network.parameters(), weight_decay=settings.weight_decay, fused=True
    )
    epochs: list[list[float]] = []
    with parallel.progress(f"Training {settings}", settings.epochs, "epoch") as bar:
        for epoch in range(settings.epochs):
            examples = network.examples()
            count = max(math.ceil(len(examples) / settings.batch_size), _LEAST_BATCHES)
            order = network.random.permutation(len(examples))
            batches = np.array_split(order, min(count, len(examples)))
            epochs.append([])
            for step, batch in enumerate(batches):
                done = (epoch + step / len(batches)) / settings.epochs
                optimizer.param_groups[0]["lr"] = settings.learning_rate * (1 - done)
                optimizer.zero_grad()
                loss = network.loss(examples[batch])
                epochs[-1].append(loss.item())
                if not math.isfinite(epochs[-1][-1]):
                    raise diverged(settings)
                loss.backward()  # type: ignore[no-untyped-call]
                optimizer.step()
            bar.update()
    losses = [float(np.mean(steps)) for steps in epochs]
    # Adam bounds each step, so a run can blow up and still stay finite.
    if losses[-1] > 2 * epochs[0][0] + 1:
        raise diverged(settings)
    optimizer.zero_grad()
    network.eval().requires_grad_(False)
    return losses
