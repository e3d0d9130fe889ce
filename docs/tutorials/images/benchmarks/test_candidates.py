import pytest

from heldout.adapters import ClipEncoder, Dense, Quantized
from heldout.qrels import coco

CLIP = Dense(ClipEncoder("ViT-B-32-quickgelu", "openai"), name="CLIP")
SIGLIP = Dense(ClipEncoder("ViT-B-16-SigLIP", "webli"), name="SigLIP")
SMALL = Quantized(SIGLIP, "binary", rescore=20, name="SigLIP, binary")


@pytest.mark.parametrize("direction", ["text-to-image", "image-to-text"])
def test_candidates(evaluate, direction):
    task = coco("coco-114", direction)
    for ranker in (CLIP, SIGLIP, SMALL):
        evaluate(ranker, task, ["hit@1", "hit@5"])
