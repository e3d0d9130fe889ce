"""open_clip's image-text models, CLIP and SigLIP among them, as an encoder."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from heldout.adapters.encoding import runtime
from heldout.adapters.encoding.cache import Encoded
from heldout.adapters.encoding.checkpoints import library_versions, loading
from heldout.adapters.encoding.clip_weights import ClipWeights
from heldout.adapters.encoding.encoder import Encoder
from heldout.adapters.encoding.inputs import Modality, Role
from heldout.errors import require
from heldout.helpers.arrays import Array
from heldout.helpers.files import PathLike


class ClipEncoder(Encoder):
    """An open_clip model, always with trained weights and with the activation of its tag.

    Args:
        model: An architecture such as "ViT-B-32", "hf-hub:owner/name", or a saved model's folder.
        pretrained: For an architecture, a tag such as "openai", or a checkpoint file.
        quick_gelu: Whether a checkpoint file was trained with QuickGELU, if nothing else says.
        revision: A commit, branch or tag of the weights' repository on the hub.
        precision: "bfloat16" and "float16" are faster on some hardware, and move the figures.
    """

    portable = identity_is_complete = True
    public_arguments = ("model", "pretrained", "precision", "revision")

    def __init__(
        self,
        model: PathLike,
        pretrained: PathLike | None = None,
        *,
        quick_gelu: bool | None = None,
        revision: str | None = None,
        precision: runtime.Precision = "float32",
    ) -> None:
        self.quick_gelu, self.revision = quick_gelu, revision
        self.model, self.pretrained = model, pretrained
        self.precision = runtime.checked_precision(precision)

    @property
    def modalities(self) -> tuple[Modality, ...]:
        return ("text", "image")

    def identity(self, modality: Modality, role: Role) -> Any:
        weights, versions = self._weights, library_versions("open-clip-torch", "timm")
        # A file's activation stands where a tag would.
        tag = weights.file_is_quick() if weights.architecture and not weights.tag else weights.tag
        return [weights.architecture, tag, weights.identity(), self.precision, versions]

    def provenance(self) -> dict[str, Any]:
        return {"weights": self._weights.identity(), "precision": self.precision}

    def notices(self) -> list[str]:
        return self._weights.checkpoint.notices() if self._weights.checkpoint else []

    def embed(self, inputs: Sequence[Any], modality: Modality, role: Role) -> Array | Encoded:
        model = _load(self._weights, str(self.identity(modality, role)), self.precision)
        return model.texts(list(inputs)) if modality == "text" else model.images(inputs)

    @cached_property
    def _weights(self) -> ClipWeights:
        return ClipWeights.find(self.model, self.pretrained, self.revision, self.quick_gelu)


class _Model:
    def __init__(self, weights: ClipWeights, precision: runtime.Precision) -> None:
        self._torch = require("torch", "clip")
        self._towers = require("heldout.adapters.encoding.clip_towers", "clip")
        with loading(weights.checkpoint.location if weights.checkpoint else str(weights.tag)):
            model, self._transform, self._tokenizer = weights.load()
        self._towers.fold_quick_gelu(model)
        self._towers.shorten_vision(model.visual)
        self._model = runtime.prepare(model, precision)
        self._dtype = getattr(self._torch, precision)

    def texts(self, texts: list[str]) -> Encoded:
        tokens = self._tokenizer(texts)
        cut = self._cut(texts, tokens)
        if not self._towers.has_causal_text(self._model):
            tokens, lengths = tokens.to(runtime.device()), np.full(len(texts), tokens.shape[1])
            vectors = runtime.run_batches(
                lambda rows: self._model.encode_text(tokens[rows]), lengths
            )
            return Encoded(vectors, cut)
        distinct, codes = np.unique(tokens.numpy(), axis=0, return_inverse=True)
        # One length for all keeps the sorted order, and padding costs this tower next to nothing.
        lengths = np.full(len(distinct), int(distinct.argmax(axis=1).mean()))
        vectors = runtime.run_batches(
            lambda rows: self._towers.encode_causal_text(self._model, distinct[rows]), lengths
        )
        return Encoded(vectors[codes], cut)

    def images(self, images: Sequence[Any]) -> Array:
        def forward(rows: Array) -> Any:
            pixels = self._torch.stack([self._transform(images[row]) for row in rows])
            return self._model.encode_image(pixels.to(runtime.device(), self._dtype))

        patches = np.prod(getattr(self._model.visual, "grid_size", (14, 14)))
        return runtime.run_batches(forward, np.full(len(images), patches))

    def _cut(self, texts: list[str], tokens: Any) -> Array:
        """A text was cut if, given room for one more token, it would change its last place."""
        cut = np.asarray(tokens[:, -1] != tokens[:, -2])  # the others end in padding
        if full := [texts[row] for row in np.flatnonzero(cut)]:
            longer = self._tokenizer(full, context_length=tokens.shape[1] + 1)
            cut[cut.copy()] = (longer[:, :-1] != tokens[cut]).any(dim=1)
        return cut


@lru_cache(2)
def _load(weights: ClipWeights, _identity: str, precision: runtime.Precision) -> _Model:
    return _Model(weights, precision)
