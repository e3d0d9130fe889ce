"""The base of all encoders: each distinct input is encoded once, checked, and cached."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd

from heldout import parallel
from heldout.adapters.encoding.cache import Cache, Encoded, distinct
from heldout.adapters.encoding.inputs import Inputs, Modality, Role
from heldout.adapters.encoding.layouts import (
    RAGGED,
    Layout,
    Ragged,
    checked,
    first_not_finite,
    unit_length,
)
from heldout.adapters.encoding.probing import Probe
from heldout.adapters.encoding.prompts import Purpose
from heldout.adapters.encoding.spilling import stack, take
from heldout.errors import InputError, RankerError
from heldout.helpers.arrays import Array
from heldout.helpers.naming import Named

Probed = dict[tuple[str, Role], Cache]

_CHUNKS_AT_ONCE = 256


class Encoder(Named):
    """Turns texts or images into float32 vectors whose dot product is their similarity.

    A subclass writes `embed`, and `identity` if its vectors may be cached.
    """

    #: Whether a cluster's workers may encode. The encoder is then pickled, so holds no model.
    portable: ClassVar[bool] = False
    #: Whether `identity` is made from the weights themselves. Otherwise the model is probed before
    #: its cache is trusted. A subclass may compute anything, so does not inherit this.
    identity_is_complete: ClassVar[bool] = False
    _embeds_by_layout: ClassVar[bool] = False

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

    @property
    def similarity(self) -> str:
        """What the model was trained to compare its vectors by."""
        return "cosine" if self.normalizes else "dot"

    def for_purpose(self, purpose: Purpose | None) -> "Encoder":
        """The encoder to use on one of MTEB's tasks, or with None on any other."""
        return self

    def provenance(self) -> dict[str, Any]:
        """JSON-like facts to record with a result."""
        return {}

    def notices(self) -> list[str]:
        """What a reader of a result should know about the model's set-up."""
        return []

    def encode_texts(self, texts: Sequence[str] | pd.Series, role: Role = "document") -> Array:
        """Texts x dimensions, memory-mapped if large. Errors name a Series' index."""
        return cast(Array, self.encode(Inputs.of(texts, "text", role)).vectors)

    def encode_images(self, images: Sequence[Any] | pd.Series, role: Role = "document") -> Array:
        """The same for images: paths, files' bytes or Pillow images."""
        return cast(Array, self.encode(Inputs.of(images, "image", role)).vectors)

    def encode(
        self, inputs: Inputs, layout: Layout | None = None, probed: Probed | None = None
    ) -> Encoded:
        """By default one vector each, scaled to length 1 if the encoder `normalizes`.

        A run's batches share `probed`, so that those which only read the cache ask no model.
        """
        layout = layout or ("unit" if self.normalizes else "raw")
        self._check_layout(layout)
        if inputs.modality not in self.modalities:
            raise RankerError(f"{self} cannot encode {inputs.modality}s.")
        if not len(inputs):
            return Encoded(np.empty((0, 0), np.float32), np.empty(0, bool))
        keys = inputs.keys()
        firsts, codes = distinct(keys)
        work = _Work(self, self.identity(inputs.modality, inputs.role), layout)
        if work.identity is None:
            known, rows = work.uncached(inputs, firsts), codes
        else:
            known, found = work.cached(
                inputs, firsts, keys[firsts], {} if probed is None else probed
            )
            rows = found[codes]
        vectors = known.vectors[rows] if layout in RAGGED else take(known.vectors, rows)
        return Encoded(vectors, known.cut[rows])

    def _check_layout(self, layout: Layout) -> None:
        """Refuse to be scored as another kind of model than this is."""

    def _chunk_size(self, modality: Modality) -> int | None:
        """How many inputs `embed` needs at once, if their length is not what matters."""
        return None

    def _embed_as(self, chunk: Inputs, layout: Layout) -> Any:
        ragged = {"layout": layout} if self._embeds_by_layout and layout in RAGGED else {}
        return self.embed(chunk.read(), chunk.modality, chunk.role, **ragged)


@dataclass(frozen=True)
class _Work:
    """One call of `encode`."""

    encoder: Encoder
    identity: Any
    layout: Layout

    def uncached(self, inputs: Inputs, rows: Array) -> Encoded:
        cuts = []

        def blocks() -> Iterator[Any]:
            for _, (vectors, cut) in self._computed(inputs, rows):
                cuts.append(cut)
                yield vectors

        vectors = Ragged.joined(blocks()) if self.layout in RAGGED else stack(blocks(), len(rows))
        return Encoded(vectors, np.concatenate(cuts))

    def cached(
        self, inputs: Inputs, rows: Array, keys: Array, probed: Probed
    ) -> tuple[Encoded, Array]:
        """The cache's contents and its row for each key, after encoding what it lacks."""
        kind, ragged = type(self.encoder), self.layout in RAGGED
        stored_as = self.layout if ragged else self.layout == "unit"
        cache = Cache([kind.__name__, self.identity, inputs.modality, stored_as], ragged=ragged)
        trusted = vars(kind).get("identity_is_complete", False)
        known = cache if trusted else probed.get(family := (cache.folder.name, inputs.role))
        if known is not None and (found := known.find(keys)).min() >= 0:
            return known.contents(), found
        with cache.turn(keys):
            if not trusted:
                cache = probed[family] = self._probe(inputs, cache).choose(
                    cache, inputs, rows, keys
                )
            missing = rows[cache.find(keys) < 0]  # another process may have done them meanwhile
            for done, encoded in self._computed(inputs, missing):
                cache.add(done, encoded)
        if (found := cache.find(keys)).min() < 0:
            owner = inputs.owner(rows[found.argmin()])
            raise InputError(f"The {inputs.modality} of {owner} changed during the run. Run again.")
        return cache.contents(), found

    def _probe(self, inputs: Inputs, family: Cache) -> Probe:
        def encode(pairs: list[Any]) -> Any:
            ids, values = zip(*pairs, strict=True)
            few = replace(inputs, values=pd.Series(np.fromiter(values, object), list(ids), object))
            return self.uncached(few, np.arange(len(few))).vectors

        witnesses = vars(self.encoder).setdefault("_witnesses", {})
        return Probe(encode, self.layout, witnesses.setdefault(family.folder.name, {}))

    def _computed(self, inputs: Inputs, rows: Array) -> Iterator[tuple[Array, Encoded]]:
        encoder, widths = self.encoder, set()
        chunks = inputs.chunks(rows, encoder._chunk_size(inputs.modality))
        with parallel.progress(f"Encoding with {encoder}", len(rows), inputs.modality) as bar:
            while jobs := list(islice(chunks, _CHUNKS_AT_ONCE)):
                for keys, encoded in parallel.run(
                    _Work._chunk, self, jobs, threads=False, local=not encoder.portable
                ):
                    widths.add(encoded.vectors.shape[1])
                    if len(widths) > 1:
                        raise RankerError(
                            f"{encoder} gave vectors of the lengths {sorted(widths)}."
                        )
                    yield keys, encoded
                    bar.update(len(keys))

    def _chunk(self, chunk: Inputs) -> tuple[Array, Encoded]:
        """The vectors, and the keys of the inputs as they are here and now."""
        encoder = self.encoder
        given = encoder._embed_as(chunk, self.layout)
        if encoder.identity(chunk.modality, chunk.role) != self.identity:
            raise RankerError(
                f"The model of {encoder} changed while it was encoding. Run again. On a cluster, "
                "every worker needs the same model files and library versions."
            )
        vectors, cut = given if isinstance(given, Encoded) else (given, np.zeros(len(chunk), bool))
        vectors = checked(encoder, vectors, len(chunk), self.layout)
        if (row := first_not_finite(vectors)) is not None:
            raise RankerError(
                f"{encoder} gave a NaN or infinite vector for the {chunk.modality} of "
                f"{chunk.owner(row)}."
            )
        return chunk.keys(), Encoded(
            unit_length(vectors) if self.layout == "unit" else vectors, cut
        )
