"""A plain function as an encoder."""

from collections.abc import Callable, Sequence
from typing import Any

from heldout.adapters.encoding.encoder import Encoder
from heldout.adapters.encoding.inputs import Modality, Role
from heldout.adapters.encoding.layouts import Layout, checked, joined
from heldout.errors import InputError
from heldout.helpers.arrays import spans
from heldout.helpers.describing import describe
from heldout.helpers.naming import call_name
from heldout.parallel.retrying import Calls

EncodingFunction = Callable[[list[Any]], Any]

_TEXTS_AT_ONCE, _IMAGES_AT_ONCE = 256, 32
# Calls wait for each other at the end of a chunk, and a failure loses the chunk.
_ROUNDS_PER_CHUNK = 8
_TIMEOUT_SECONDS = 600


class FunctionEncoder(Encoder):
    """Calls a function with lists of strings or of RGB Pillow images, for one vector each.

    Args:
        version: Switches the cache on. Change it whenever the vectors would change.
        normalize: False makes `Dense` score by dot product instead of cosine.
        together: A row with both a text and an image is passed as `{"text": ..., "image": ...}`.
        batch_size: The most inputs in a call; by default 256 texts or 32 images.
        concurrency: The most calls under way at once.
        retries: How often to repeat a call after a rate limit, a server's error or a time-out.
        timeout: Seconds after which a call counts as failed; by default 600 with `concurrency`.
    """

    public_arguments = ("version",)
    _embeds_by_layout = True

    def __init__(
        self,
        function: EncodingFunction,
        *,
        version: str | None = None,
        normalize: bool = True,
        together: bool = False,
        batch_size: int | None = None,
        concurrency: int = Calls.concurrency,
        retries: int = Calls.retries,
        timeout: float | None = None,
    ) -> None:
        # A loaded sentence-transformers model is callable, but with tensors.
        if not callable(function) or hasattr(function, "encode_query"):
            raise InputError(
                f"A {type(function).__name__} is not an encoder. Pass SentenceEncoder(name), "
                "ClipEncoder(name, pretrained), or a function from a list to vectors, such as "
                "`model.encode`."
            )
        if batch_size is not None and (not isinstance(batch_size, int) or batch_size < 1):
            raise InputError(f"batch_size must be a whole number from 1 up, not {batch_size!r}.")
        self.function, self.version, self.normalize = function, version, normalize
        self.together, self.batch_size = together, batch_size
        # A timed call runs on another thread, where a local model may not work.
        if timeout is None and concurrency != 1:
            timeout = _TIMEOUT_SECONDS
        self._calls = Calls(concurrency, retries, timeout)

    def __str__(self) -> str:
        shown = {"normalize": None if self.normalize else False, "together": self.together or None}
        return getattr(self, "name", None) or call_name(describe(self.function), **shown)

    @property
    def modalities(self) -> tuple[Modality, ...]:
        return ("text", "image", "text+image") if self.together else ("text", "image")

    @property
    def normalizes(self) -> bool:
        return self.normalize

    def identity(self, modality: Modality, role: Role) -> Any:
        return None if self.version is None else [str(self), str(self.version)]

    def provenance(self) -> dict[str, Any]:
        return {} if self.version is None else {"version": str(self.version)}

    def embed(
        self, inputs: Sequence[Any], modality: Modality, role: Role, layout: Layout = "raw"
    ) -> Any:
        def call(span: slice) -> Any:
            return checked(self, self.function(list(inputs[span])), span.stop - span.start, layout)

        batches = spans(len(inputs), self._batch_size(modality))
        done = sorted(self._calls.each(call, batches, self), key=lambda each: each[0].start)
        return joined(self, [vectors for _, vectors in done])

    def _batch_size(self, modality: Modality) -> int:
        return self.batch_size or (_TEXTS_AT_ONCE if modality == "text" else _IMAGES_AT_ONCE)

    def _chunk_size(self, modality: Modality) -> int | None:
        if self.batch_size is None and self._calls.concurrency == 1:
            return None
        return self._batch_size(modality) * self._calls.concurrency * _ROUNDS_PER_CHUNK


def as_encoder(encoder: Encoder | EncodingFunction) -> Encoder:
    """An encoder as it is, or a function as an encoder."""
    return encoder if isinstance(encoder, Encoder) else FunctionEncoder(encoder)
