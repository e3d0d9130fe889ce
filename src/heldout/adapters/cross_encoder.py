"""A model that reads the query and the item together."""

import json
import threading
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from heldout.adapters.encoding import runtime
from heldout.adapters.encoding.cache import Encoded
from heldout.adapters.encoding.checkpoints import (
    Checkpoint,
    check_vocabulary,
    library_versions,
    loading,
)
from heldout.adapters.encoding.encoder import Encoder
from heldout.adapters.encoding.inputs import Inputs, Modality, Role
from heldout.errors import InputError, plural, require
from heldout.helpers.arrays import Array
from heldout.helpers.files import PathLike
from heldout.ranking import PairScorer
from heldout.shipping import Tally
from heldout.task import Corpus, Queries

# A fast tokenizer holds its padding and truncation as state.
_TOKENIZING = threading.Lock()


@dataclass(eq=False, repr=False)
class CrossEncoder(PairScorer):
    """A sentence-transformers cross-encoder, by its name on the hub or its folder.

    It runs once for each pair, so use it as `Rerank`'s second stage. Scores are raw logits, as a
    sigmoid would round the best ones into ties. They are cached by the weights and the two texts.

    Args:
        max_length: The most tokens to read of a pair, if not the model's own limit.
        revision: A commit, branch or tag on the hub.
    """

    model: PathLike
    _: KW_ONLY
    max_length: int | None = None
    precision: runtime.Precision = "float32"
    revision: str | None = None
    public_arguments = ("model", "precision", "revision")

    def __post_init__(self) -> None:
        runtime.checked_precision(self.precision)

    def fit(self, corpus: Corpus) -> None:
        self._texts = corpus.column("text").astype("string").fillna("")
        self._checkpoint = Checkpoint.find(self.model, self.revision, owner="cross-encoder")
        self._identity = self._checkpoint.identity()
        self._reader = _PairReader(str(self), self._checkpoint, self.precision, self.max_length)
        self._cut = Tally()
        kinds = self._checkpoint.settings("config.json").get("architectures") or []
        saved_as = self._checkpoint.settings("config_sentence_transformers.json").get("model_type")
        scores = any(kind.endswith(("ForSequenceClassification", "ForCausalLM")) for kind in kinds)
        if not scores and saved_as != "CrossEncoder":
            raise InputError(
                f"{self.model} has no trained layer to score a pair, so it would rank at random. "
                "For an embedding model, use Dense(SentenceEncoder(name))."
            )

    def score_pairs(self, queries: Queries, rows: Array, items: Array) -> Array:
        asked = np.array(queries.texts, object)[rows]
        pairs = zip(asked, self._texts.iloc[items], strict=True)
        texts = pd.Series(list(map(json.dumps, pairs)), queries.ids[rows], object)
        scores, cut = self._reader.encode(Inputs.of(texts, "text", "query"), "raw")
        self._cut.update(zip(texts.index[cut], items[cut].tolist(), strict=True))
        return np.ravel(scores)

    def provenance(self) -> dict[str, Any]:
        kind = "revision" if self._checkpoint.commit else "weights"
        return {kind: self._identity, "precision": self.precision}

    def notices(self) -> list[str]:
        empty = int((self._texts.str.strip() == "").sum())
        found = {
            "had an empty text": (empty, "item"),
            "had to be cut at the model's length limit": (len(self._cut), "pair"),
        }
        counted = (f"{plural(*count)} {what}." for what, count in found.items() if count[0])
        return [*self._checkpoint.notices(), *counted]


class _PairReader(Encoder):
    """A pair, written as JSON, is a text whose vector is its score. So it is computed only once."""

    identity_is_complete = True

    def __init__(self, name: str, checkpoint: Checkpoint, *options: Any) -> None:
        self.name, self._checkpoint, self._options = name, checkpoint, options

    def identity(self, modality: Modality, role: Role) -> Any:
        versions = library_versions("sentence-transformers", "transformers")
        return [self._checkpoint.identity(), versions, self._options]

    def embed(self, inputs: Sequence[Any], modality: Modality, role: Role) -> Encoded:
        model = _load(self._checkpoint, self._checkpoint.identity(), *self._options)
        pairs = [tuple(json.loads(pair)) for pair in inputs]
        move = require("sentence_transformers.util", "text").batch_to_device
        prompt = model.prompts.get(model.default_prompt_name)
        with _TOKENIZING:
            tokens = model.tokenizer(*map(list, zip(*pairs, strict=True)), verbose=False)
        lengths = np.array(list(map(len, tokens["input_ids"])))
        limit = float(model.max_seq_length)

        def forward(batch: Array) -> Any:
            with _TOKENIZING:
                features = model.preprocess([pairs[row] for row in batch], prompt=prompt)
            return model(move(features, model.device))["scores"].reshape(len(batch), 1)

        scores = runtime.run_batches(forward, np.minimum(lengths, limit).astype(int))
        return Encoded(scores, lengths > limit)


@lru_cache(1)
def _load(
    checkpoint: Checkpoint, _identity: str, precision: runtime.Precision, max_length: int | None
) -> Any:
    library = require("sentence_transformers", "text")
    with loading(checkpoint.location):
        model = library.CrossEncoder(
            str(checkpoint.path), device=runtime.device(), model_kwargs={"dtype": precision}
        )
    check_vocabulary(model.tokenizer, checkpoint.location)
    if model.num_labels != 1:
        raise InputError(
            f"{checkpoint.location} gives {model.num_labels} class scores for a pair, and ranking "
            "needs a model that gives one."
        )
    if max_length is not None:
        if not 4 < max_length <= model.max_seq_length:
            raise InputError(f"max_length must be from 5 to {model.max_seq_length} for this model.")
        model.max_seq_length = max_length
    return runtime.prepare(model, precision)
