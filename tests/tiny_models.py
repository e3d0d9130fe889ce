"""sentence-transformers models that are small enough to build in a test."""

import json

import numpy as np

WORDS = ["query", "passage", ":", "red", "green", "blue", "cat", "dog"]
TEXTS = [" ".join(np.random.default_rng(n).choice(WORDS, n % 23)) for n in range(120)]


def library_model(folder):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(folder), device="cpu")


def save_tiny_model(folder, seed=0, *, architecture="BertModel", length=16, **settings):
    import torch
    import transformers

    torch.manual_seed(seed)
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[unused0]", "[unused1]", *WORDS]
    sizes = {"hidden_size": 16, "intermediate_size": 32, "max_position_embeddings": length}
    kind = getattr(transformers, architecture)
    config = kind.config_class(
        vocab_size=15, num_hidden_layers=2, num_attention_heads=2, initializer_range=0.2, **sizes
    )
    kind(config).save_pretrained(folder)
    transformers.BertTokenizer({w: n for n, w in enumerate(vocabulary)}).save_pretrained(folder)
    if settings:
        library_model(folder).save(str(folder), create_model_card=False)
        file = folder / "config_sentence_transformers.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | settings))
    return folder
