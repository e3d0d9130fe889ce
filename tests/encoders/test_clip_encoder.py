import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from heldout import HeldoutError
from heldout.adapters import ClipEncoder
from heldout.adapters.encoding import runtime
from heldout.adapters.encoding.inputs import Inputs

WORDS = ["a", "photo", "of", "cat", "!"]  # "!" has the id of padding
TEXTS = [" ".join(np.random.default_rng(n).choice(WORDS, n % 9)) for n in range(150)]
TEXTS += ["cat " * count for count in (10, 11, 50)]
NOISE = np.random.default_rng(0).integers(256, size=(5, 40, 50, 3), dtype=np.uint8)
IMAGES = list(map(Image.fromarray, NOISE))


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HELDOUT_CACHE", str(tmp_path / "cache"))


def save_tiny_model(folder, text=(), vision=(), **settings):
    import open_clip
    import torch

    config = {
        "embed_dim": 8,
        "text_cfg": {"context_length": 12, "width": 16, "heads": 2, "layers": 2, **dict(text)},
        "vision_cfg": {"image_size": 32, "width": 16, "head_width": 8, "layers": 2, **dict(vision)},
        **settings,
    }
    folder.mkdir()
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    torch.manual_seed(0)
    model = open_clip.create_model(f"local-dir:{folder}", load_weights=False)
    torch.save(model.state_dict(), folder / "open_clip_pytorch_model.bin")
    return folder


def assert_equals_open_clip(encoder, *name, texts=TEXTS):
    import open_clip
    import torch

    model, _, transform = open_clip.create_model_and_transforms(*name)
    with torch.inference_mode():
        by_text = model.eval().encode_text(open_clip.get_tokenizer(name[0])(texts), normalize=True)
        by_image = model.encode_image(torch.stack(list(map(transform, IMAGES))), normalize=True)
    assert encoder.encode_texts(texts) == pytest.approx(by_text.numpy(), abs=1e-5)
    assert encoder.encode_images(IMAGES) == pytest.approx(by_image.numpy(), abs=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"quick_gelu": True},
        {"text": {"proj_bias": True}, "vision": {"ls_init_value": 0.5, "patch_dropout": 0.5}},
        {"text": {"no_causal_mask": True, "pool_type": "last"}, "vision": {"pool_type": "avg"}},
        {"text": {"no_causal_mask": True}, "vision": {"qk_norm": True}},
        {"custom_text": True},
    ],
    ids=["openai", "scaled", "like siglip", "not causal", "custom text"],
)
def test_vectors_equal_the_librarys(tmp_path, settings):
    folder = save_tiny_model(tmp_path / "m", **settings)
    assert_equals_open_clip(encoder := ClipEncoder(folder), f"local-dir:{folder}")
    assert encoder.encode(Inputs.of(TEXTS[-4:], "text", "query")).cut.tolist() == [0, 0, 1, 1]


def test_the_route_for_avx512_gives_the_same_vectors(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "_onednn_is_faster", lambda: True)
    folder = save_tiny_model(tmp_path / "m")
    assert_equals_open_clip(ClipEncoder(folder), f"local-dir:{folder}")


def test_half_precision_is_close_and_recorded(tmp_path):
    folder = save_tiny_model(tmp_path / "m")
    exact, rough = ClipEncoder(folder), ClipEncoder(folder, precision="bfloat16")
    assert 0 < abs(exact.encode_images(IMAGES) - rough.encode_images(IMAGES)).max() < 0.05
    assert 0 < abs(exact.encode_texts(TEXTS) - rough.encode_texts(TEXTS)).max() < 0.05
    assert rough.provenance()["precision"] == "bfloat16"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ViT-B-32"], "random weights"),
        (["ViT-B-32", ""], "random weights"),
        (["ViT-B-32", "opnai"], "Its tags are: openai"),
        (["ViT-B-32-quickgelu", "laion2b_s34b_b79k"], "neither a file nor a tag"),
        (["ViT-Z", "openai"], "no model 'ViT-Z'"),
    ],
)
def test_a_set_up_without_the_right_weights_is_refused(arguments, message):
    with pytest.raises(HeldoutError, match=message):
        ClipEncoder(*arguments).encode_texts(["a cat"])


def test_a_checkpoint_with_another_activation_or_a_folder_without_weights_is_refused(tmp_path):
    file = save_tiny_model(tmp_path / "m", quick_gelu=True) / "open_clip_pytorch_model.bin"
    with pytest.raises(HeldoutError, match="says quick_gelu=True"):
        ClipEncoder("ViT-B-32", file, quick_gelu=False).encode_texts(["a cat"])
    file.unlink()
    with pytest.raises(HeldoutError, match=r"weights .* could not be loaded"):
        ClipEncoder(file.parent).encode_texts(["a cat"])


def test_a_bare_checkpoints_activation_is_asked_for(tmp_path):
    import open_clip

    folder = save_tiny_model(tmp_path / "m", quick_gelu=True)
    config = json.loads((folder / "open_clip_config.json").read_text())["model_cfg"]
    for name, quick in (("Tiny", False), ("Tiny-quickgelu", True)):
        (tmp_path / f"{name}.json").write_text(json.dumps(config | {"quick_gelu": quick}))
        open_clip.add_model_config(tmp_path / f"{name}.json")
    file = folder / "open_clip_pytorch_model.bin"
    assert_equals_open_clip(ClipEncoder("Tiny", file), "Tiny-quickgelu", str(file))
    (folder / "open_clip_config.json").unlink()
    with pytest.raises(HeldoutError, match="does not record its activation"):
        ClipEncoder("Tiny", file).encode_texts(["a cat"])
    for name, quick in (("Tiny", False), ("Tiny-quickgelu", True)):
        assert_equals_open_clip(ClipEncoder("Tiny", file, quick_gelu=quick), name, str(file))
    assert_equals_open_clip(ClipEncoder("Tiny-quickgelu", file), "Tiny-quickgelu", str(file))


WARM_RUN = """
import sys
from heldout.adapters import ClipEncoder

ClipEncoder("ViT-B-32", "openai").encode_texts([""])
assert not {"torch", "huggingface_hub"} & set(sys.modules)
"""


def test_openai_weights_get_their_activation_and_a_warm_run_needs_no_torch():
    encoder = ClipEncoder("ViT-B-32", "openai")
    assert_equals_open_clip(encoder, "ViT-B-32-quickgelu", "openai", texts=TEXTS[::30])
    subprocess.run([sys.executable, "-c", WARM_RUN], check=True)


@pytest.mark.full
def test_siglip_equals_the_library():
    from huggingface_hub import snapshot_download

    folder = snapshot_download("timm/ViT-B-16-SigLIP", ignore_patterns="*.bin")
    for name in (["ViT-B-16-SigLIP", "webli"], ["hf-hub:timm/ViT-B-16-SigLIP"]):
        assert_equals_open_clip(ClipEncoder(*name), f"local-dir:{folder}", texts=TEXTS[::30])


@pytest.mark.full
def test_a_tag_takes_a_revision():
    encoder = ClipEncoder("ViT-B-32", "openai", revision="main")
    assert_equals_open_clip(encoder, "ViT-B-32-quickgelu", "openai", texts=TEXTS[::30])
    assert len(encoder.provenance()["weights"]) == 40
