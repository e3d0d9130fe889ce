"""The networks and their losses."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor, nn
from torch.nn import functional

from heldout.adapters.neural.base import Neural
from heldout.adapters.neural.histories import Histories, padded
from heldout.adapters.neural.training import Network
from heldout.helpers.arrays import Array, contains, row_numbers
from heldout.task import Corpus


def _table(rows: int, dimensions: int, scale: float = 0.02) -> nn.Embedding:
    table = nn.Embedding(rows, dimensions)
    nn.init.uniform_(table.weight, -scale, scale)
    return table


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class Denoiser(Network):
    def __init__(self, settings: Neural, corpus: Corpus) -> None:
        super().__init__(settings)
        self.seen = corpus.matrix()
        self.encoder = _table(len(corpus), settings.dimensions)
        self.decoder = _table(len(corpus), settings.dimensions)
        self.bias = nn.Parameter(torch.tensor(np.log(corpus.counts() + 0.1), dtype=torch.float32))

    def examples(self) -> Array:
        return np.arange(self.seen.shape[0])

    def encode(self, history: csr_matrix) -> Tensor:
        lengths = np.diff(history.indptr)[row_numbers(history.indptr)]
        weights = self.drop(self.tensor(lengths**-0.5).float())
        items, starts = self.tensor(history.indices), self.tensor(history.indptr[:-1])
        summed = functional.embedding_bag(
            items, self.encoder.weight, starts, mode="sum", per_sample_weights=weights
        )
        return summed.tanh()

    def loss(self, batch: Array) -> Tensor:
        history = self.seen[batch]
        logits = functional.linear(self.encode(history), self.decoder.weight, self.bias)
        wanted = self.tensor(history.toarray())
        return functional.cross_entropy(logits, wanted / wanted.sum(1, keepdim=True))


class PairNetwork(Network):
    def __init__(self, settings: Neural, corpus: Corpus, negatives: int) -> None:
        super().__init__(settings)
        self.seen, self.negatives = corpus.matrix(), negatives
        width = settings.dimensions
        # A row holds the factors to multiply, then the MLP's first layer: applying that layer to
        # two concatenated vectors is the same as adding one learned vector from each.
        self.widths = [width, max(width // 2, 1)]
        self.users = _table(len(corpus.users) + 1, sum(self.widths), 0.1)
        self.items = _table(len(corpus), sum(self.widths), 0.1)
        nn.init.zeros_(self.users.weight[-1])
        self.mlp = _perceptron(self.widths[1], 16, 1)

    def examples(self) -> Array:
        return np.column_stack(self.seen.nonzero())

    def forward(self, users: Array, items: Array) -> Tensor:
        """The logits of two arrays of positions that broadcast against each other."""
        user, left = self.drop(self.users(self.tensor(users))).split(self.widths, -1)  # type: ignore[no-untyped-call]
        item, right = self.items(self.tensor(items)).split(self.widths, -1)
        logits: Tensor = (user * item).sum(-1) + self.mlp(functional.gelu(left + right))[..., 0]
        return logits

    def loss(self, batch: Array) -> Tensor:
        drawn = self.random.integers(self.seen.shape[1], size=(len(batch), self.negatives))
        users, items = batch[:, :1], np.hstack([batch[:, 1:], drawn])
        seen = contains(self.seen, users.repeat(items.shape[1]), items.ravel()).reshape(items.shape)
        return functional.binary_cross_entropy_with_logits(
            self(users, items), self.tensor(seen).float()
        )


class Contrastive(Network):
    """At each place of a window, picks the user's next item out of the batch's items."""

    def __init__(self, settings: Any, corpus: Corpus) -> None:
        super().__init__(settings)
        self.window, self.temperature = settings.window, settings.temperature
        self.histories = Histories(corpus.timelines(corpus.users))
        self.seen, self.counts = corpus.matrix(), corpus.counts()
        self.identities = _table(len(corpus), settings.dimensions)
        self.verdicts = _table(2, settings.dimensions)

    def item_tower(self, items: Array) -> Tensor:
        """Items x dimensions, of length 1 or 0."""
        raise NotImplementedError

    def user_tower(self, items: Tensor, liked: Tensor) -> Tensor:
        """Windows x places x dimensions. Each place may depend only on itself and earlier ones."""
        raise NotImplementedError

    def examples(self) -> Array:
        return self.histories.windows(self.window, self.random)

    def loss(self, batch: Array) -> Tensor:
        rows, real = padded(batch)
        histories = self.histories
        items, places = np.unique(histories.items[[rows, rows + 1]], return_inverse=True)
        vectors = self.item_tower(items)
        inputs = self.drop(functional.embedding(self.tensor(places[0]), vectors))
        users = self.user_tower(inputs, self.tensor(histories.liked[rows]))[self.tensor(real)]
        logits = functional.normalize(users, dim=1) / self.temperature @ vectors.T
        # A batch holds a popular item once, however often it occurs. Making up for that leaves
        # the cosines to learn affinity, free of popularity.
        expected = self.counts[items] * (real.sum() / len(histories.items))
        offsets = np.log(expected / -np.expm1(-expected), dtype=np.float32)
        # The user's other items are no negatives.
        own = self.seen[histories.users[batch[:, 0]]][:, items].toarray()
        offsets_by_row = (offsets - 30 * own)[real.nonzero()[0]]
        targets = places[1][real]
        offsets_by_row[np.arange(len(targets)), targets] = offsets[targets]
        return functional.cross_entropy(logits + self.tensor(offsets_by_row), self.tensor(targets))

    def latest(self, histories: Histories, windows: Array, vectors: Array) -> Tensor:
        """The user's vector at each window's end, given every item's vector."""
        rows, _ = padded(windows)
        inputs = self.tensor(vectors[np.append(histories.items, 0)[rows]])
        users = self.user_tower(inputs, self.tensor(np.append(histories.liked, 0)[rows]))
        lengths = self.tensor(windows[:, 1])
        last = functional.normalize(users[torch.arange(len(users)), lengths - 1], dim=1)
        return last * (lengths > 0)[:, None] / float(self.temperature)


class Recurrent(Contrastive):
    def __init__(self, settings: Neural, corpus: Corpus) -> None:
        super().__init__(settings, corpus)
        self.gru = nn.GRU(settings.dimensions, settings.dimensions, batch_first=True)

    def item_tower(self, items: Array) -> Tensor:
        vectors = functional.normalize(self.identities(self.tensor(items)), dim=1)
        return vectors * self.tensor(self.counts[items, None] > 0)

    def user_tower(self, items: Tensor, liked: Tensor) -> Tensor:
        states: Tensor = self.gru((items + self.verdicts(liked)) * items.shape[2] ** 0.5)[0]
        return states


class Fusion(Contrastive):
    def __init__(self, settings: Any, corpus: Corpus, contents: list[Array]) -> None:
        super().__init__(settings, corpus)
        width = settings.dimensions
        self.contents, self.trust = contents, settings.trust
        self.fuse = _perceptron(sum(part.shape[1] for part in contents) + width, 2 * width, width)
        # The user is a mix of averages of the history that forget at different rates.
        self.decays = [0.5, 0.9, 1.0] if "timestamp" in corpus.interactions else [1.0]
        self.mix = _perceptron(len(self.decays) * width, 2 * width, width)

    def item_tower(self, items: Array) -> Tensor:
        counts = self.counts[items, None]
        parts = [self.tensor(part[items]) for part in self.contents]
        identities = self.identities(self.tensor(items)) * self.tensor(counts > 0)
        if self.training:
            # Hiding inputs, and above all a rare item's identity, teaches it to do without them.
            parts = [part * self.kept(counts.shape, 0.1) for part in parts]
            identities = identities * self.kept(counts.shape, self.trust / (self.trust + counts))
        fused = self.fuse(torch.cat([*parts, identities], 1))
        return functional.normalize(fused + identities, dim=1)

    def user_tower(self, items: Tensor, liked: Tensor) -> Tensor:
        places = np.arange(items.shape[1])
        ages = abs(places[:, None] - places)
        items = items * (1 + self.verdicts(liked))
        averages = [
            functional.normalize(self.tensor(np.tril(decay**ages)).float() @ items, dim=2)
            for decay in self.decays
        ]
        mixed: Tensor = self.mix(torch.cat(averages, 2)) + sum(averages) / len(averages)
        return mixed
