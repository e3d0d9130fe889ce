import pytest

from heldout.adapters import ClipEncoder, Dense, Quantized
from heldout.qrels import coco

CLIP = Dense(ClipEncoder("ViT-B-32-quickgelu", "openai"), name="CLIP")
SIGLIP = Dense(ClipEncoder("ViT-B-16-SigLIP", "webli"), name="SigLIP")
SMALL = Quantized(SIGLIP, "binary", rescore=20, name="SigLIP, binary")


@pytest.mark.parametrize("ranker", [CLIP, SIGLIP, SMALL], ids=str)
def test_candidates(evaluate, ranker):
    evaluate(ranker, coco("coco-114"), ["hit@1", "hit@5"])
