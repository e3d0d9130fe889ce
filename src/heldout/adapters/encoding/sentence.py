"""Any sentence-transformers model as an encoder."""

import copy
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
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
from heldout.adapters.encoding.heads import check_head, kind_of
from heldout.adapters.encoding.inputs import Modality, Role
from heldout.adapters.encoding.layouts import RAGGED, Layout, checked, joined
from heldout.adapters.encoding.prompts import Purpose, prompt_for
from heldout.errors import InputError, require
from heldout.helpers.arrays import Array
from heldout.helpers.files import PathLike

_TOKENS_PER_IMAGE = 128
_CHARACTERS_PER_TOKEN = 4
_CLASSES = {"sparse": "SparseEncoder", "tokens": "MultiVectorEncoder"}
# A fast tokenizer holds its padding and truncation as state.
_TOKENIZING = threading.Lock()


class SentenceEncoder(Encoder):
    """A sentence-transformers model, by its name on the hub or its folder.

    A dense one ranks in `Dense`, a sparse one in `Sparse`, and a multi-vector one in `MaxSim`.

    Args:
        query_prompt: Put before each query's text. By default it is the one stored with the model,
            or else that of its family, such as e5's. "" means none, and "{instruction}" in it
            stands for the instruction of an MTEB task.
        document_prompt: The same for items.
        max_length: The most tokens to read of a text, if not the model's own limit.
        precision: "bfloat16" and "float16" are faster on some hardware, and move the figures.
        revision: A commit, branch or tag on the hub.
        trust_remote_code: Run the Python code that comes with the model.
        head: False runs a sparse, multi-vector or language model as the mean of its tokens.
    """

    public_arguments = ("model", "query_prompt", "document_prompt", "precision", "revision")
    portable = identity_is_complete = _embeds_by_layout = True
    _purpose: Purpose | None = None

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
        head: bool = True,
    ) -> None:
        if hasattr(model, "encode_query"):
            raise InputError(
                "SentenceEncoder needs a model's name or folder. Save this model and pass the "
                "folder, or use Dense(model.encode), which adds no prompts and is not cached."
            )
        if max_length is not None and max_length < 3:
            raise InputError(f"max_length must be 3 or more tokens, not {max_length}.")
        self.model, self.revision, self.trust_remote_code = model, revision, trust_remote_code
        self.query_prompt, self.document_prompt, self.head = query_prompt, document_prompt, head
        self.max_length, self.precision = max_length, runtime.checked_precision(precision)

    @property
    def modalities(self) -> tuple[Modality, ...]:
        configs = self._checkpoint.module_settings("config.json")
        if any("vision_config" in config for config in configs):
            # A language model with a vision tower reads both in one input, and CLIP does not.
            fused = any(
                re.fullmatch(r"image_token_(id|index)", key) for each in configs for key in each
            )
            return ("text", "image", "text+image") if fused else ("text", "image")
        text = ("text",) if any("vocab_size" in config for config in configs) else ()
        return (*text, "image") if any("image_size" in config for config in configs) else ("text",)

    @property
    def normalizes(self) -> bool:
        return self.similarity not in ("dot", "euclidean")

    @property
    def similarity(self) -> str:
        settings = self._checkpoint.settings("config_sentence_transformers.json")
        if (kind := kind_of(self._checkpoint)) != "dense" and not self.head:
            return "cosine"
        usual = {"dense": "cosine", "tokens": "maxsim"}.get(kind, "dot")
        return str(settings.get("similarity_fn_name") or usual)

    def for_purpose(self, purpose: Purpose | None) -> "SentenceEncoder":
        if purpose == self._purpose:
            return self
        other = copy.copy(self)
        other._purpose, other._checkpoint = purpose, self._checkpoint
        return other

    def identity(self, modality: Modality, role: Role) -> Any:
        return [
            self._checkpoint.identity(),
            library_versions("sentence-transformers", "transformers"),
            [self._side(role), self._prompt(modality, role), self.max_length, self.precision],
            self.trust_remote_code,
        ]

    def provenance(self) -> dict[str, Any]:
        return {
            "revision" if self._checkpoint.commit else "weights": self._checkpoint.identity(),
            "query_prompt": self._prompt("text", "query"),
            "document_prompt": self._prompt("text", "document"),
            "similarity": self.similarity.replace("manhattan", "cosine"),
            "precision": self.precision,
        }

    def notices(self) -> list[str]:
        other = f"{self} was made for Manhattan distance, but ranks by cosine."
        return [*self._checkpoint.notices(), *[other] * (self.similarity == "manhattan")]

    def embed(
        self, inputs: Sequence[Any], modality: Modality, role: Role, layout: Layout = "raw"
    ) -> Encoded:
        settings = (self.precision, self.max_length, self.trust_remote_code)
        kind = _CLASSES.get(layout, "SentenceTransformer")
        model = _load(self._checkpoint, self._checkpoint.identity(), kind, *settings)
        prompt, side, similarity = self._prompt(modality, role), self._side(role), self.similarity
        if layout == "tokens":
            prompt = _with_marker(model, prompt, role)
        if modality == "text":
            lengths, cut = _token_counts(model, [prompt + text for text in inputs], side)
        else:
            lengths, cut = np.full(len(inputs), _TOKENS_PER_IMAGE), np.zeros(len(inputs), bool)
        util = require("sentence_transformers.util", "text")

        def forward(batch: Array) -> Any:
            values = [inputs[row] for row in batch]
            with _TOKENIZING:
                features = model.preprocess(values, prompt=prompt or None, task=side)
            features = model(util.batch_to_device(features, model.device), task=side)
            if layout not in RAGGED:
                given = features["sentence_embedding"][:, : model.truncate_dim]
            else:
                finish = _terms if layout == "sparse" else _tokens
                given = finish(model, features, similarity, side)
            return checked(self, given, len(batch), layout)

        # A sparse model gives each token a score for every word, so gets smaller batches.
        lengths = lengths * (4 if layout == "sparse" else 1)
        # A model's own code may keep state between calls.
        outputs, order = runtime.map_batches(forward, lengths, not self.trust_remote_code)
        return Encoded(joined(self, outputs)[order], cut)

    def _check_layout(self, layout: Layout) -> None:
        if self.head:
            check_head(self._checkpoint, layout if layout in RAGGED else "dense")
        elif layout in RAGGED:
            raise InputError("With head=False a model gives one vector for a text. Use Dense.")

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint.find(self.model, self.revision)

    def _side(self, role: Role) -> Role | None:
        return self._purpose.sides[role] if self._purpose else role

    def _prompt(self, modality: Modality, role: Role) -> str:
        both = {"query": self.query_prompt, "document": self.document_prompt}
        given = {key: text for key, text in both.items() if text is not None}
        if modality == "image" and given:  # which are for texts, and settle any question
            with suppress(InputError):
                return prompt_for(self._checkpoint, role, {}, self._purpose)
            return ""
        return prompt_for(self._checkpoint, role, given, self._purpose)


def _with_marker(model: Any, prompt: str, role: Role) -> str:
    """ColBERT's query or document marker, which older checkpoints keep outside their prompts."""
    marker = model.prompts.get(role) or ""
    return marker if marker.endswith(prompt) else prompt


def _terms(model: Any, features: Any, similarity: str, _side: Role | None) -> Any:
    weights = features["sentence_embedding"]
    if model.max_active_dims:
        util = require("sentence_transformers.util", "text")
        weights = util.select_max_active_dims(weights, model.max_active_dims)
    return _unit(weights) if similarity == "cosine" else weights


def _tokens(model: Any, features: Any, similarity: str, side: Role | None) -> Any:
    vectors = features["token_embeddings"]
    if getattr(model, "truncate_dim", None):
        vectors = _unit(vectors[..., : model.truncate_dim])
    each = [row[kept] for row, kept in zip(vectors, features["attention_mask"].bool(), strict=True)]
    by_mean = similarity == "meanmaxsim" and side == "query"
    return [tokens / len(tokens) for tokens in each] if by_mean else each


def _unit(vectors: Any) -> Any:
    return require("torch", "text").nn.functional.normalize(vectors, dim=-1)


@lru_cache(2)
def _load(
    checkpoint: Checkpoint,
    _identity: str,
    kind: str,
    precision: runtime.Precision,
    max_length: int | None,
    trust_remote_code: bool,
) -> Any:
    library = require("sentence_transformers", "text")
    with loading(checkpoint.location):
        model = getattr(library, kind)(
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
        if getattr(model[0], "document_length", None):  # which would otherwise count instead
            model[0].document_length = max_length
    if getattr(config, "model_type", "").startswith("siglip"):
        # It pools the last position, so a text's vector would depend on the others in its batch.
        model[0].processing_kwargs.setdefault("text", {})["padding"] = "max_length"
    return runtime.prepare(model, precision)


def _token_counts(model: Any, texts: list[str], side: Role | None) -> tuple[Array, Array]:
    """How many tokens of each text the model reads, and whether the text has more."""
    tokenizer = getattr(model, "tokenizer", None)
    if not callable(tokenizer):  # static embeddings, which read a text of any length
        guesses = np.array([len(text) // _CHARACTERS_PER_TOKEN for text in texts])
        return guesses, np.zeros(len(texts), bool)
    with _TOKENIZING:
        counts = np.array(list(map(len, tokenizer(texts, verbose=False)["input_ids"])))
    limit = getattr(model[0], f"{side}_length", None) or model.max_seq_length or np.inf
    if side == "query" and (expansion := getattr(model[0], "query_expansion", None)):
        limit = expansion["length"] if expansion.get("strategy") == "fixed" else limit
    return np.minimum(counts, float(limit)).astype(int), counts > float(limit)
