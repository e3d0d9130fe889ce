"""A plain function as an encoder."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from heldout.adapters.encoding.encoder import Encoder, checked_vectors
from heldout.adapters.encoding.inputs import Modality, Role
from heldout.errors import InputError
from heldout.helpers.arrays import Array, spans
from heldout.helpers.naming import call_name, describe

EncodingFunction = Callable[[list[Any]], Any]

_BATCH_SIZES = {"text": 256, "image": 32}


class FunctionEncoder(Encoder):
    """Calls a function with lists of strings or of RGB Pillow images, for one vector each.

    Args:
        version: Switches the cache on. heldout cannot see a function's code or weights, so this
            text alone names the model: it must be unique, and change whenever the vectors would.
        normalize: False scores by dot product instead of cosine.
    """

    def __init__(
        self, function: EncodingFunction, *, version: str | None = None, normalize: bool = True
    ) -> None:
        # A loaded sentence-transformers model is callable, but with tensors.
        if not callable(function) or hasattr(function, "encode_query"):
            raise InputError(
                f"A {type(function).__name__} is not an encoder. Pass SentenceEncoder(name), "
                "ClipEncoder(name, pretrained), or a function from a list to vectors, such as "
                "`model.encode`."
            )
        self.function, self.version, self.normalize = function, version, normalize

    def __str__(self) -> str:
        own = call_name(describe(self.function), normalize=None if self.normalize else False)
        return getattr(self, "name", None) or own

    @property
    def modalities(self) -> tuple[Modality, ...]:
        return ("text", "image")

    @property
    def normalizes(self) -> bool:
        return self.normalize

    def identity(self, modality: Modality, role: Role) -> Any:
        return None if self.version is None else [str(self), str(self.version)]

    def provenance(self) -> dict[str, Any]:
        return {} if self.version is None else {"version": str(self.version)}

    def embed(self, inputs: Sequence[Any], modality: Modality, role: Role) -> Array:
        blocks = [
            checked_vectors(self, self.function(list(inputs[span])), span.stop - span.start)
            for span in spans(len(inputs), _BATCH_SIZES[modality])
        ]
        return checked_vectors(self, list(chain.from_iterable(blocks)), len(inputs))


def as_encoder(encoder: Encoder | EncodingFunction) -> Encoder:
    """An encoder as it is, or a function as an encoder."""
    return encoder if isinstance(encoder, Encoder) else FunctionEncoder(encoder)
