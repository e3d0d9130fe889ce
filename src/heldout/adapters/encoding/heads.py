"""What a text model was trained to give: one vector, weighted terms, or a vector for each token.

Asked for another kind, sentence-transformers drops the model's head or adds a random one.
"""

import re
from pathlib import Path

from heldout.adapters.encoding.checkpoints import Checkpoint
from heldout.errors import InputError

_SAVED_AS = {
    "SparseEncoder": "sparse",
    "MultiVectorEncoder": "tokens",
    "ColBERT": "tokens",
    "CrossEncoder": "pairs",
}
_USES = {
    "dense": "gives one vector for a text. Use Dense(SentenceEncoder(name))",
    "sparse": "is a sparse model. Use Sparse(SentenceEncoder(name))",
    "tokens": "gives a vector for each token. Use MaxSim(SentenceEncoder(name))",
    "pairs": "scores pairs of texts. Use CrossEncoder(name)",
    "either": "has a masked-language head, as both SPLADE and plain language models do. Use "
    "Sparse(SentenceEncoder(name)) for the first",
}
# The pretrained language models on the hub, which people pool as a baseline.
_LANGUAGE_MODEL = re.compile(r"[\w-]*(bert|roberta|mpnet)-(base|large)(-multilingual|-(un)?cased)*")


def check_head(checkpoint: Checkpoint, wanted: str) -> None:
    """`wanted` is "dense", "sparse" or "tokens"."""
    kind = kind_of(checkpoint)
    if kind == wanted or (kind, wanted) == ("either", "sparse"):
        return
    headless = ", or Dense(SentenceEncoder(name, head=False)) for the mean of its tokens' vectors"
    raise InputError(f"{checkpoint.location} {_USES[kind]}{headless * (kind != 'dense')}.")


def kind_of(checkpoint: Checkpoint) -> str:
    saved_as = checkpoint.settings("config_sentence_transformers.json").get("model_type")
    if saved_as in _SAVED_AS:
        return _SAVED_AS[saved_as]
    config, modules = checkpoint.settings("config.json"), checkpoint.settings("modules.json")
    parts = " ".join(
        [each.get("type", "") for each in modules] or config.get("architectures") or []
    )
    if re.search("ColBERT|pylate|ForRetrieval", parts, re.I):
        return "tokens"
    if re.search("Splade|sparse_encoder", parts, re.I):
        return "sparse"
    if "ForSequenceClassification" in parts and len(config.get("id2label") or ()) == 1:
        return "pairs"
    plain = checkpoint.commit and _LANGUAGE_MODEL.fullmatch(Path(checkpoint.location).name.lower())
    return "either" if "ForMaskedLM" in parts and not plain else "dense"
