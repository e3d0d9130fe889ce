"""Encoding texts in float32, beside sentence-transformers and ONNX Runtime.

By default it times the abstracts. Name `sentences` or `e5` on the command line for those.
"""

import sys
from functools import partial

import numpy as np
import onnxruntime
import torch
from encoder_timing import assert_equal, at_best_batch_size, timed, uncached
from harness import Row, best_of, main
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer

from heldout.adapters import SentenceEncoder
from heldout.qrels import beir

MINILM, E5 = "sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"
ONNX_EXPORTS = {MINILM: "Xenova/all-MiniLM-L6-v2"}
ONNX_BATCH_TOKENS = 1024


def workloads():
    """For each name: a description, the model, its prompt, the texts and the target."""
    abstracts = beir("scifact").corpus.texts
    sentences = list(dict.fromkeys(each for text in abstracts for each in text.split(". ")))
    return {
        "abstracts": ("600 SciFact abstracts", MINILM, "", abstracts[:600], 2),
        "sentences": ("1,000 sentences", MINILM, "", sentences[:1000], None),
        "e5": ("60 abstracts with e5-small-v2", E5, "passage: ", abstracts[:60], None),
    }


def onnx_encoder(model, export):
    """ONNX Runtime with all graph optimizations, on small batches of similar lengths."""
    session = onnxruntime.InferenceSession(hf_hub_download(export, "onnx/model.onnx"))

    def encode(texts):
        tokens = model.tokenizer(texts, truncation=True, padding=True, return_tensors="np")
        lengths = tokens["attention_mask"].sum(axis=1)
        order, vectors = np.argsort(-lengths), np.empty((len(texts), 384), np.float32)
        while len(order):
            longest = lengths[order[0]]
            rows, order = np.split(order, [ONNX_BATCH_TOKENS // longest])
            batch = {name: values[rows, :longest] for name, values in tokens.items()}
            hidden = session.run(None, batch)[0]
            vectors[rows] = np.einsum("btd,bt->bd", hidden, batch["attention_mask"].astype("f4"))
        return vectors

    return encode


def product_seconds(model, texts):
    """What the linear layers alone would take, at the speed of one large float32 product."""
    square = torch.ones(2048, 2048)
    rates = [2 * 2048**3 / best_of(lambda x=x: x @ x)[0] for x in (square, square.numpy())]
    layers = [each for each in model[0].model.encoder.modules() if type(each) is torch.nn.Linear]
    tokens = sum(map(len, model.tokenizer(texts, truncation=True)["input_ids"]))
    return 2 * tokens * sum(layer.weight.numel() for layer in layers) / max(rates)


def measure():
    every = workloads()
    for key in [name for name in every if name in sys.argv] or ["abstracts"]:
        work, name, prompt, texts, target = every[key]
        encoder, model = SentenceEncoder(name), SentenceTransformer(name, device="cpu")
        seconds, ours = timed(uncached(encoder.encode_texts), texts)
        peer_seconds, theirs = timed(
            at_best_batch_size(partial(model.encode, prompt=prompt), texts[:64]), texts
        )
        assert_equal(ours, theirs)
        floor = product_seconds(model, [prompt + text for text in texts])
        note = f"The linear layers alone need {floor:.3g} s at this machine's float32 peak."
        yield Row(f"Encode {work}", "sentence-transformers", peer_seconds, seconds, target, note)
        if name in ONNX_EXPORTS:
            peer_seconds, theirs = timed(onnx_encoder(model, ONNX_EXPORTS[name]), texts)
            assert_equal(ours, theirs)
            yield Row(f"Encode {work}", "ONNX Runtime", peer_seconds, seconds, target and 1)


if __name__ == "__main__":
    main(measure)
