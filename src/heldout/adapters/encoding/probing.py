"""Which cache holds this very model's vectors, where its identity is only the user's word.

Models that claim one identity get a cache each. Before a cache is read or written, the model
encodes a few of its inputs again: real ones, as made-up inputs may mean nothing to a model.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from heldout.adapters.encoding.cache import KEY, Cache
from heldout.adapters.encoding.inputs import Inputs
from heldout.adapters.encoding.layouts import Layout, distance
from heldout.helpers.arrays import Array

_PROBED = 4
# Distances, as shares of a vector's length. Between these two, the model's own noise decides.
_ROUNDING, _MOST_NOISE = 1e-4, 0.1
_NOISE_MARGIN = 3


class Probe:
    """Compares what a model gives now with what caches hold.

    Args:
        encode: From a few (id, input) pairs to their vectors, straight from the model.
        witnesses: Inputs of the encoder's earlier calls, by key. They lead to its cache when no
            input of this call is in there yet.
    """

    def __init__(
        self, encode: Callable[[list[Any]], Any], layout: Layout, witnesses: dict[bytes, Any]
    ) -> None:
        self._layout, self._witnesses = layout, witnesses
        self._values = dict(witnesses)
        self._together = cache(lambda keys: encode([self._values[key] for key in keys]))
        self._alone = cache(lambda key: encode([self._values[key]]))

    def choose(self, family: Cache, inputs: Inputs, rows: Array, keys: Array) -> Cache:
        """The model's cache for the inputs at `rows`: of those that pass, the fullest."""
        members = [(each, each.find(keys) >= 0) for each in family.members()]
        for member, held in sorted(members, key=lambda pair: -pair[1].sum()):
            sample = [*self._sample(inputs, rows[held], keys[held]), *self._witnesses]
            sample = list(dict.fromkeys(sample))
            found = member.find(np.array(sample, KEY))
            places = np.flatnonzero(found >= 0)[:_PROBED]
            # Two models may well agree on a single input, such as an empty text.
            if len(places) >= min(_PROBED, len(member)):
                probed = tuple(sample[place] for place in places)
                if self._agrees(probed, member.contents().vectors[found[places]]):
                    break
        else:
            member, probed = family.new_member(), ()
        kept = [*probed, *self._sample(inputs, rows, keys)]
        self._witnesses.clear()
        self._witnesses.update((key, self._values[key]) for key in [*dict.fromkeys(kept)][:_PROBED])
        return member

    def _sample(self, inputs: Inputs, rows: Array, keys: Array) -> Sequence[bytes]:
        """The longest of these inputs, on which a length limit shows, and others spread out."""
        if not len(rows):
            return []
        spread = np.linspace(len(rows) - 1, 0, _PROBED).astype(int)
        picked = {keys[n].tobytes(): rows[n] for n in (inputs.sizes[rows].argmax(), *spread)}
        for key in picked.keys() - self._values.keys():
            one = inputs.at([picked[key]])
            self._values[key] = (one.values.index[0], one.read()[0])
        return list(picked)

    def _agrees(self, keys: tuple[bytes, ...], stored: Any) -> bool:
        fresh, places = self._together(keys), range(len(keys))
        gap = max(distance(fresh[[n]], stored[[n]], self._layout) for n in places)
        # Alone, since half-precision models round by the batch, and services by the machine.
        noises = (distance(fresh[[n]], self._alone(keys[n]), self._layout) for n in places)
        return gap <= _ROUNDING or (
            gap <= _MOST_NOISE and any(gap <= _NOISE_MARGIN * noise for noise in noises)
        )
