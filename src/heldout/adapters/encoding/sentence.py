"""Any sentence-transformers model as an encoder."""

import threading
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from heldout.adapters.encoding import runtime
from heldout.adapters.encoding.cache import Encoded
from heldout.adapters.encoding.checkpoints import (
    Checkpoint,
    check_vocabulary,
    library_versions,
    loading,
)
from heldout.adapters.encoding.encoder import Encoder
from heldout.adapters.encoding.inputs import Modality, Role
from heldout.adapters.encoding.prompts import default_prompts
from heldout.errors import InputError, require
from heldout.helpers.arrays import Array
from heldout.helpers.files import PathLike

_TOKENS_PER_IMAGE = 128
_CHARACTERS_PER_TOKEN = 4
# A fast tokenizer holds its padding and truncation as state.
_TOKENIZING = threading.Lock()


class SentenceEncoder(Encoder):
    """A sentence-transformers model, by its name on the hub or its folder.

    Args:
        query_prompt: Put before each query's text. By default it is the one stored with the model,
            or else that of its family, such as e5's. "" means none.
        document_prompt: The same for items.
        max_length: The most tokens to read of a text, if not the model's own limit.
        precision: "bfloat16" and "float16" are faster on some hardware, and move the figures.
        revision: A commit, branch or tag on the hub.
        trust_remote_code: Run the Python code that comes with the model.
    """

    portable = identity_is_complete = True
    public_arguments = ("model", "query_prompt", "document_prompt", "precision", "revision")

    def __init__(
        self,
        model: PathLike,
        *,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        max_length: int | None = None,
        precision: runtime.Precision = "float32",
        revision: str | None = None,
        trust_remote_code: bool = False,
    ) -> None:
        if hasattr(model, "encode_query"):
            raise InputError(
                "SentenceEncoder needs a model's name or folder. Save this model and pass the "
                "folder, or use Dense(model.encode), which adds no prompts and is not cached."
            )
        if max_length is not None and max_length < 3:
            raise InputError(f"max_length must be 3 or more tokens, not {max_length}.")
        self.model, self.revision, self.trust_remote_code = model, revision, trust_remote_code
        self.query_prompt, self.document_prompt = query_prompt, document_prompt
        self.max_length, self.precision = max_length, runtime.checked_precision(precision)

    @property
    def modalities(self) -> tuple[Modality, ...]:
        configs = self._checkpoint.module_settings("config.json")
        if any("vision_config" in config for config in configs):
            return ("text", "image")
        text = ("text",) if any("vocab_size" in config for config in configs) else ()
        return (*text, "image") if any("image_size" in config for config in configs) else ("text",)

    @property
    def normalizes(self) -> bool:
        return self._similarity != "dot"

    def identity(self, modality: Modality, role: Role) -> Any:
        return [
            self._checkpoint.identity(),
            library_versions("sentence-transformers", "transformers"),
            [role, self._prompt(modality, role), self.max_length, self.precision],
            self.trust_remote_code,
        ]

    def provenance(self) -> dict[str, Any]:
        return {
            "revision" if self._checkpoint.commit else "weights": self._checkpoint.identity(),
            "query_prompt": self._prompt("text", "query"),
            "document_prompt": self._prompt("text", "document"),
            "similarity": "cosine" if self.normalizes else "dot",
            "precision": self.precision,
        }

    def notices(self) -> list[str]:
        if self._similarity in ("cosine", "dot"):
            return []
        return [f"{self} was made for {self._similarity} distance, but is scored by cosine."]

    def embed(self, inputs: Sequence[Any], modality: Modality, role: Role) -> Encoded:
        settings = (self.precision, self.max_length, self.trust_remote_code)
        model = _load(self._checkpoint, self._checkpoint.identity(), *settings)
        prompt = self._prompt(modality, role)
        if modality == "text":
            lengths, cut = _token_counts(model, [prompt + text for text in inputs], role)
        else:
            lengths, cut = np.full(len(inputs), _TOKENS_PER_IMAGE), np.zeros(len(inputs), bool)
        move = require("sentence_transformers.util", "text").batch_to_device

        def forward(batch: Array) -> Any:
            values = [inputs[row] for row in batch]
            with _TOKENIZING:
                features = model.preprocess(values, prompt=prompt or None, task=role)
            vectors = model(move(features, model.device), task=role)["sentence_embedding"]
            return vectors[:, : model.truncate_dim]

        # A model's own code may keep state between calls.
        threads = not self.trust_remote_code
        return Encoded(runtime.run_batches(forward, lengths, threads=threads), cut)

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint.find(self.model, self.revision)

    @property
    def _similarity(self) -> str:
        settings = self._checkpoint.settings("config_sentence_transformers.json")
        return str(settings.get("similarity_fn_name") or "cosine")

    def _prompt(self, modality: Modality, role: Role) -> str:
        given = self.query_prompt if role == "query" else self.document_prompt
        if given is not None and modality == "text":
            return given
        return default_prompts(self._checkpoint)[role == "document"]


@lru_cache(2)
def _load(
    checkpoint: Checkpoint,
    _identity: str,
    precision: runtime.Precision,
    max_length: int | None,
    trust_remote_code: bool,
) -> Any:
    library = require("sentence_transformers", "text")
    with loading(checkpoint.location):
        model = library.SentenceTransformer(
            str(checkpoint.path),
            device=runtime.device(),
            trust_remote_code=trust_remote_code,
            model_kwargs={"dtype": precision},
        )
    check_vocabulary(getattr(model, "tokenizer", None), checkpoint.location)
    config = getattr(model[0], "config", None)
    if max_length is not None:
        if max_length > (most := getattr(config, "max_position_embeddings", max_length)):
            raise InputError(f"max_length is {max_length}, but this model reads {most} at most.")
        model.max_seq_length = max_length
    if getattr(config, "model_type", "").startswith("siglip"):
        # It pools the last position, so a text's vector would depend on the others in its batch.
        model[0].processing_kwargs.setdefault("text", {})["padding"] = "max_length"
    return runtime.prepare(model, precision)


def _token_counts(model: Any, texts: list[str], role: Role) -> tuple[Array, Array]:
    """How many tokens of each text the model reads, and whether the text has more."""
    tokenizer = getattr(model, "tokenizer", None)
    if not callable(tokenizer):  # static embeddings, which read a text of any length
        guesses = np.array([len(text) // _CHARACTERS_PER_TOKEN for text in texts])
        return guesses, np.zeros(len(texts), bool)
    with _TOKENIZING:
        counts = np.array(list(map(len, tokenizer(texts, verbose=False)["input_ids"])))
    limit = getattr(model[0], f"{role}_length", None) or model.max_seq_length or np.inf
    return np.minimum(counts, float(limit)).astype(int), counts > float(limit)
