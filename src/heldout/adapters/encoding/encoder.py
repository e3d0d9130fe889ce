"""The base of all encoders: each distinct input is encoded once, checked, and cached."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from heldout import parallel
from heldout.adapters.encoding.cache import Cache, Encoded, distinct
from heldout.adapters.encoding.inputs import Inputs, Modality, Role
from heldout.adapters.encoding.spilling import stack, take
from heldout.errors import InputError, RankerError
from heldout.helpers.arrays import Array
from heldout.helpers.naming import Named

_CHUNKS_AT_ONCE = 256


class Encoder(Named):
    """Turns texts or images into float32 vectors whose dot product is their similarity.

    A subclass writes `embed`, and `identity` if its vectors may be cached.
    """

    #: Whether a cluster's workers may encode. The encoder is then pickled, so holds no model.
    portable: ClassVar[bool] = False

    @abstractmethod
    def embed(self, inputs: Sequence[Any], modality: Modality, role: Role) -> Array | Encoded:
        """A vector for each of a few strings or RGB images, straight from the model."""

    def identity(self, modality: Modality, role: Role) -> Any:
        """JSON-like values that change whenever the vectors would. None switches caching off."""
        return None

    @property
    def modalities(self) -> tuple[Modality, ...]:
        """What the model can read."""
        return ("text",)

    @property
    def normalizes(self) -> bool:
        """Whether vectors are scaled to length 1, which makes the similarity a cosine."""
        return True

    def provenance(self) -> dict[str, Any]:
        """JSON-like facts to record with a result."""
        return {}

    def notices(self) -> list[str]:
        """What a reader of a result should know about the model's set-up."""
        return []

    def encode_texts(self, texts: Sequence[str] | pd.Series, role: Role = "document") -> Array:
        """Texts x dimensions, memory-mapped if large. Errors name a Series' index."""
        return self.encode(Inputs.of(texts, "text", role)).vectors

    def encode_images(self, images: Sequence[Any] | pd.Series, role: Role = "document") -> Array:
        """The same for images: paths, files' bytes or Pillow images."""
        return self.encode(Inputs.of(images, "image", role)).vectors

    def encode(self, inputs: Inputs) -> Encoded:
        if inputs.modality not in self.modalities:
            raise RankerError(f"{self} cannot encode {inputs.modality}s.")
        if not len(inputs):
            return Encoded(np.empty((0, 0), np.float32), np.empty(0, bool))
        keys = inputs.keys()
        firsts, codes = distinct(keys)
        identity = self.identity(inputs.modality, inputs.role)
        if identity is None:
            known, rows = self._uncached(inputs, firsts), codes
        else:
            cache = Cache([type(self).__name__, identity, inputs.modality, self.normalizes])
            rows = self._cached(cache, identity, inputs, firsts, keys[firsts])[codes]
            known = cache.contents()
        return Encoded(take(known.vectors, rows), known.cut[rows])

    def _uncached(self, inputs: Inputs, rows: Array) -> Encoded:
        cuts = []

        def blocks() -> Iterator[Array]:
            for _, (vectors, cut) in self._computed(inputs, rows, None):
                cuts.append(cut)
                yield vectors

        return Encoded(stack(blocks(), len(rows)), np.concatenate(cuts))

    def _cached(
        self, cache: Cache, identity: Any, inputs: Inputs, rows: Array, keys: Array
    ) -> Array:
        """The cache's row for each key, after encoding the inputs that it lacks."""
        if (found := cache.find(keys)).min() >= 0:
            return found
        with cache.turn(keys):
            missing = rows[cache.find(keys) < 0]  # another process may have done them meanwhile
            for done, encoded in self._computed(inputs, missing, identity):
                cache.add(done, encoded)
        if (found := cache.find(keys)).min() < 0:
            owner = inputs.owner(rows[found.argmin()])
            raise InputError(f"The {inputs.modality} of {owner} changed during the run. Run again.")
        return found

    def _computed(
        self, inputs: Inputs, rows: Array, identity: Any
    ) -> Iterator[tuple[Array, Encoded]]:
        chunks, widths = inputs.chunks(rows), set()
        with parallel.progress(f"Encoding with {self}", len(rows), inputs.modality) as bar:
            while jobs := list(islice(chunks, _CHUNKS_AT_ONCE)):
                for keys, encoded in parallel.run(
                    _encode_chunk, (self, identity), jobs, threads=False, local=not self.portable
                ):
                    widths.add(encoded.vectors.shape[1])
                    if len(widths) > 1:
                        raise RankerError(f"{self} gave vectors of the lengths {sorted(widths)}.")
                    yield keys, encoded
                    bar.update(len(keys))


def _encode_chunk(shared: tuple[Encoder, Any], chunk: Inputs) -> tuple[Array, Encoded]:
    """The vectors, and the keys of the inputs as they are here and now."""
    encoder, identity = shared
    given = encoder.embed(chunk.read(), chunk.modality, chunk.role)
    if encoder.identity(chunk.modality, chunk.role) != identity:
        raise RankerError(
            f"The model of {encoder} changed while it was encoding. Run again. On a cluster, "
            "every worker needs the same model files and library versions."
        )
    vectors, cut = given if isinstance(given, Encoded) else (given, np.zeros(len(chunk), bool))
    vectors = checked_vectors(encoder, vectors, len(chunk))
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        raise RankerError(
            f"{encoder} gave a NaN or infinite vector for the {chunk.modality} of "
            f"{chunk.owner(int(finite.argmin()))}."
        )
    return chunk.keys(), Encoded(unit_length(vectors) if encoder.normalizes else vectors, cut)


def checked_vectors(encoder: Encoder, given: Any, count: int) -> Array:
    """What a model returned, as a float32 array with `count` rows."""
    if hasattr(given, "detach"):
        given = given.detach().cpu().float()
    try:
        vectors = np.asarray(given.toarray() if hasattr(given, "toarray") else given, np.float32)
    except (TypeError, ValueError) as error:
        raise RankerError(f"{encoder} did not return rows of numbers: {error}") from error
    if vectors.ndim != 2 or len(vectors) != count or not vectors.size:
        raise RankerError(
            f"{encoder} returned the shape {vectors.shape} for a list of {count}; "
            f"the shape must be ({count}, dimensions)."
        )
    return vectors


def unit_length(vectors: Array) -> Array:
    """Each row scaled to length 1, in float32. Zero rows stay zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=float))[:, None]
    unit: Array = (vectors / np.where(lengths, lengths, 1)).astype(np.float32)
    return unit
