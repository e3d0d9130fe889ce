"""Image-text retrieval with CLIP. Papers' R@1, R@5 and R@10 are hit@1, hit@5 and hit@10."""

from importlib.metadata import distribution

import pytest

from heldout import Task
from heldout.adapters import ClipEncoder, Dense, Random
from heldout.qrels import coco

CLIP = Dense(ClipEncoder("ViT-B-32-quickgelu", "openai"))
HITS = ["hit@1", "hit@5", "hit@10"]

PHOTO_QUERIES = {
    "astronaut.png": ["an astronaut in an orange suit", "a smiling woman beside a flag"],
    "chelsea.png": ["a cat", "a close-up of a pet with green eyes"],
    "coffee.png": ["a cup of coffee", "a spoon on a saucer"],
    "rocket.jpg": ["a rocket on its launch pad", "steel towers at dusk"],
    "hubble_deep_field.jpg": ["galaxies in deep space", "specks of light on black"],
    "camera.png": ["a man with a camera on a tripod", "a black and white photo of a field"],
}

# What a plain open_clip loop gives on coco-114, to four places.
OPEN_CLIP_LOOP = {
    "text-to-image": [0.7614, 0.9772, 0.9930],
    "image-to-text": [0.8596, 0.9912, 1.0],
}
# Published by open_clip for 5,000 COCO images.
PUBLISHED = {
    "text-to-image": [0.3044, 0.5594, 0.6687],
    "image-to-text": [0.5012, 0.7500, 0.8352],
}


@pytest.fixture(scope="module")
def photos():
    """Six photographs that come with scikit-image, so they need no download."""
    folder = distribution("scikit-image").locate_file("skimage/data")
    answers = {text: [file] for file, texts in PHOTO_QUERIES.items() for text in texts}
    return Task(
        {file: {"image": folder / file} for file in PHOTO_QUERIES},
        {text: text for text in answers},
        answers,
        name="scikit-image photos",
        groups={text: file for text, [file] in answers.items()},
        details={"credit": "Sample photographs of scikit-image, in the public domain or CC0."},
    )


@pytest.mark.parametrize("ranker", [Random(), CLIP], ids=str)
def test_photos(evaluate, baseline, ranker, photos):
    baseline.check(evaluate(ranker, photos, metrics=["hit@1", "mrr"]))


@pytest.mark.parametrize("direction", OPEN_CLIP_LOOP)
def test_coco_114(evaluate, baseline, direction):
    result = evaluate(CLIP, coco("coco-114", direction), metrics=HITS)
    assert [result[hit] for hit in HITS] == pytest.approx(OPEN_CLIP_LOOP[direction], abs=5e-5)
    baseline.check(result)


@pytest.mark.full
@pytest.mark.parametrize("direction", PUBLISHED)
def test_coco_val2017(evaluate, direction):
    result = evaluate(CLIP, coco("val2017", direction), metrics=HITS)
    # COCO has two sets of 5,000, val2017 and Karpathy's. This allows for two standard errors.
    assert [result[hit] for hit in HITS] == pytest.approx(PUBLISHED[direction], abs=0.015)
