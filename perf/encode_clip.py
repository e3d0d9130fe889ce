"""Encoding COCO's images and captions with CLIP, beside a plain open_clip loop.

By default it times coco-114. Name `long` or `siglip` on the command line for those.
"""

import sys

import open_clip
import torch
from encoder_timing import assert_equal, timed, uncached
from harness import Row, main
from huggingface_hub import snapshot_download
from PIL import Image

from heldout.adapters import ClipEncoder
from heldout.qrels import coco

BATCH_SIZE = 32


def workloads():
    """For each name: a description, the model, the images, the texts and the target."""
    task = coco("coco-114")
    images, captions = task.corpus.images, task.queries.texts
    paragraphs = [" ".join(captions[start : start + 5]) for start in range(0, 320, 5)]
    clip, siglip = ("ViT-B-32-quickgelu", "openai"), ("ViT-B-16-SigLIP", "webli")
    return {
        "coco": ("CLIP on coco-114", clip, images, captions, 4),
        "long": ("CLIP on 16 images and 64 long texts", clip, images[:16], paragraphs, None),
        "siglip": ("SigLIP on 16 images and 64 captions", siglip, images[:16], captions[:64], None),
    }


def open_clip_loops(name, tag):
    model, _, transform = open_clip.create_model_and_transforms(name, tag)
    model.eval()
    repository = open_clip.get_pretrained_cfg(name, tag)["hf_hub"].rstrip("/")
    files = snapshot_download(repository, allow_patterns="*.json")
    tokenizer = open_clip.get_tokenizer(f"local-dir:{files}")

    def loop(encode):
        @torch.inference_mode()
        def run(inputs):
            starts = range(0, len(inputs), BATCH_SIZE)
            return torch.cat([encode(inputs[at : at + BATCH_SIZE]) for at in starts]).numpy()

        return run

    def images(paths):
        return model.encode_image(torch.stack([transform(Image.open(path)) for path in paths]))

    return loop(images), loop(lambda texts: model.encode_text(tokenizer(texts)))


def measure():
    every = workloads()
    for key in [name for name in every if name in sys.argv] or ["coco"]:
        work, model, *inputs, target = every[key]
        encoder, ours, theirs = ClipEncoder(*model), [], []
        methods = (encoder.encode_images, encoder.encode_texts)
        for method, loop, values in zip(methods, open_clip_loops(*model), inputs, strict=True):
            seconds, vectors = timed(uncached(method), values)
            peer_seconds, expected = timed(loop, values)
            assert_equal(vectors, expected)
            ours.append(seconds)
            theirs.append(peer_seconds)
        note = f"Images {theirs[0] / ours[0]:.2g}x, texts {theirs[1] / ours[1]:.2g}x."
        yield Row(work, "an open_clip loop", sum(theirs), sum(ours), target, note)


if __name__ == "__main__":
    main(measure)
