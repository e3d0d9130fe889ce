"""Any sentence-transformers model as an encoder."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from heldout.adapters.encoding.cache import Encoded
from heldout.adapters.encoding.checkpoints import Checkpoint, library_versions
from heldout.adapters.encoding.encoder import Encoder
from heldout.adapters.encoding.inputs import Modality, Role
from heldout.adapters.encoding.prompts import default_prompts
from heldout.errors import require
from heldout.files import PathLike


class SentenceEncoder(Encoder):
    """A sentence-transformers model, by its name on the hub or its folder."""

    portable = True

    def __init__(self, model: PathLike) -> None:
        self.model = model

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint.find(self.model)

    def _prompt(self, role: Role) -> str:
        return default_prompts(self._checkpoint)[role == "document"]

    def identity(self, modality: Modality, role: Role) -> Any:
        versions = library_versions("sentence-transformers", "transformers")
        return ["draft", self._checkpoint.identity(), role, self._prompt(role), versions]

    def embed(self, inputs: list[Any], modality: Modality, role: Role) -> Encoded:
        model = _load(self._checkpoint, self._checkpoint.identity())
        vectors = model.encode(inputs, prompt=self._prompt(role), task=role)
        return Encoded(vectors, np.zeros(len(inputs), bool))


@lru_cache(2)
def _load(checkpoint: Checkpoint, _identity: str) -> Any:
    library = require("sentence_transformers", "text")
    return library.SentenceTransformer(str(checkpoint.path))
