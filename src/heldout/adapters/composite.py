"""What rankers that are made of rankers have in common."""

import copy
from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.ranking import Ranker, Scorer
from heldout.ranking.sources import BlockSource
from heldout.task import Queries


class Composite(Scorer):
    """Passes on what its parts have to say about a run."""

    @property
    @abstractmethod
    def parts(self) -> dict[str, Ranker]:
        """The parts, by a label that tells them apart."""

    def _check_parts(self) -> None:
        for part in self.parts.values():
            if not isinstance(part, Ranker):
                raise InputError(
                    f"{type(self).__name__} takes rankers, and {part!r} is not one. Give each as "
                    "an argument of its own; an encoder becomes a ranker as Dense(encoder)."
                )

    @property
    def uses_queries(self) -> bool:  # type: ignore[override]
        return any(part.uses_queries for part in self.parts.values())

    def provenance(self) -> dict[str, Any]:
        facts = {label: part.provenance() for label, part in self.parts.items()}
        return {label: found for label, found in facts.items() if found}

    def notices(self) -> list[str]:
        return [f"{part}: {notice}" for part in self.parts.values() for notice in part.notices()]

    def measurements(self) -> dict[str, float]:
        measured = {label: found for label, p in self.parts.items() if (found := p.measurements())}
        return {
            name if len(measured) == 1 else f"{label}: {name}": value
            for label, figures in measured.items()
            for name, value in figures.items()
        }


class PartsSource(BlockSource):
    """A source that is made of its parts' sources."""

    def __init__(self, *parts: BlockSource) -> None:
        super().__init__(parts[0].n_items)
        self.parts = parts

    @property
    def threads(self) -> bool:  # type: ignore[override]
        return all(part.threads for part in self.parts)

    def prepare(self, queries: Queries) -> list[Any]:
        return [part.prepare(queries) for part in self.parts]

    def batch_size(self, queries: Queries) -> int:
        return min(part.batch_size(queries) for part in self.parts)

    def for_jobs(self) -> BlockSource:
        bare = copy.copy(self)
        bare.parts = tuple(part.for_jobs() for part in self.parts)
        return bare


def with_candidates(queries: Queries, candidates: csr_matrix) -> Queries:
    """The same queries, for a part that is to score only these items."""
    return Queries(
        queries.table,
        lambda name: candidates if name == "candidates" else getattr(queries, name),
        all_ids=queries.all_ids,
    )


def raised(rows: Array, scores: Array, base: Array) -> Array:
    """New scores for these sorted rows, in the same order and all above their row's base."""
    # Rows differ too much in length to be sorted side by side. Small integers sort in linear time.
    order = np.argsort(scores)
    order = order[np.argsort(rows[order].astype(np.min_scalar_type(len(base))), kind="stable")]
    rises, levels = np.cumsum(scores[order] != np.roll(scores[order], 1)), np.empty(len(rows), int)
    levels[order] = rises - rises[rows.searchsorted(rows)] + 1
    base = np.where(np.isfinite(base), base, 0).astype(float)
    # The step grows with the base, since adding 1 to a huge score would change nothing.
    return np.asarray(base[rows] + np.maximum(abs(base), 1)[rows] * levels)
