import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from search_helpers import hashed_words

from heldout import HeldoutError, evaluate
from heldout.adapters import ClipEncoder, Dense, FunctionEncoder
from heldout.qrels import mmeb

MARK = "<|image_1|>\n"


def write(folder, rows):
    folder.mkdir(parents=True)
    pd.DataFrame(rows).to_parquet(folder / "test-00000-of-00001.parquet")
    return folder


def sample(coco, kind, n_images):
    """Rows as MMEB lays them out, with the right candidate first."""
    notes = json.loads((coco / "annotations" / "captions_val2017.json").read_text())["annotations"]
    captions = {f"val2017/{note['image_id']:012}.jpg": note["caption"].strip() for note in notes}
    files, random = sorted(captions)[:n_images], np.random.default_rng(0)
    for file in files:
        others = [file, *map(str, random.choice([f for f in files if f != file], 5, replace=False))]
        texts, words = [captions[each] for each in others], captions[file].split()
        yield dict(
            zip(
                ("qry_text", "qry_img_path", "tgt_text", "tgt_img_path"),
                {
                    "i2t": (f"{MARK}Find a caption.", file, texts, [""] * 6),
                    "t2i": (" ".join(words[:2]), "", [f"{MARK}Represent it."] * 6, others),
                    "both": (MARK + " ".join(words[1:]), others[1], texts, others),
                }[kind],
                strict=True,
            )
        )


def plain_loop(rows, root, embed):
    def vector(text, file):
        image = Image.open(root / file).convert("RGB") if file else None
        found = embed(text.replace(MARK, ""), image)
        return found / np.linalg.norm(found)

    def is_right(row):
        targets = map(vector, row["tgt_text"], row["tgt_img_path"])
        return (
            np.argmax(np.stack(list(targets)) @ vector(row["qry_text"], row["qry_img_path"])) == 0
        )

    return list(map(is_right, rows))


def toy_model(text, image):
    pixels = 0 if image is None else np.ravel(image.convert("L").resize((8, 8))) / 30 - 4
    return (hashed_words([text])[0] + 1) * (1 + 0.2 * pixels) + pixels


def toy_batch(inputs):
    inputs = [each if isinstance(each, dict) else {"text": each, "image": None} for each in inputs]
    return [toy_model(**each) for each in inputs]


def hits(ranker, task):
    values = evaluate(ranker, task, "precision@1").per_query["precision@1"]
    return values[task.queries.ids].tolist()


@pytest.mark.parametrize("kind", ["i2t", "t2i", "both"])
def test_a_model_that_reads_text_and_image_together(data_folder, tmp_path, kind):
    coco = data_folder("coco-114")
    rows = list(sample(coco, kind, 12))
    task = mmeb(write(tmp_path / kind, rows), coco)
    expected = plain_loop(rows, coco, toy_model)
    assert hits(Dense(FunctionEncoder(toy_batch, together=True)), task) == expected
    assert 0 < sum(expected) < len(rows)


@pytest.mark.full
@pytest.mark.parametrize("kind", ["i2t", "t2i", "both"])
def test_clip_equals_a_plain_open_clip_loop(data_folder, tmp_path, kind):
    import open_clip
    import torch

    name, coco, known = "ViT-B-32-quickgelu", data_folder("coco-114"), {}
    model, _, prepare = open_clip.create_model_and_transforms(name, "openai")

    @torch.no_grad()
    def embed(text, image):
        key = image and image.tobytes()
        if text not in known:
            known[text] = model.eval().encode_text(open_clip.tokenize([text]), normalize=True)[0]
        if key not in known:
            known[key] = model.encode_image(prepare(image)[None], normalize=True)[0] if key else 0
        return (known[text] + known[key]).numpy()

    rows = list(sample(coco, kind, 16))
    task = mmeb(write(tmp_path / kind, rows), coco)
    assert hits(Dense(ClipEncoder(name, "openai")), task) == plain_loop(rows, coco, embed)


ROW = {
    "qry_text": "cat",
    "qry_img_path": "",
    "tgt_text": "",
    "tgt_img_path": ["a.png", "b.png"] * 2,
}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "eval_images").mkdir()
    for name, colour in (("a", "red"), ("b", "blue")):
        Image.new("RGB", (4, 4), colour).save(tmp_path / "eval_images" / f"{name}.png")
    return tmp_path


def test_instructions_in_columns_of_their_own(root):
    folder = write(root / "WebQA", [ROW | {"qry_inst": "Find: ", "tgt_inst": f"{MARK}An image"}])
    task, bare = mmeb(folder), mmeb(next(folder.iterdir()), instructions=False)
    assert (task.queries.texts, task.corpus.texts) == (["Find: cat"], ["An image"] * 2)
    assert (bare.queries.texts, list(bare.corpus.items)) == (["cat"], ["image"])
    assert (task.name, bare.name) == ("mmeb-WebQA", "mmeb-WebQA-no-instructions")


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ({"query": "cat"}, {}, "needs rows of qry_text"),
        (ROW | {"tgt_text": ["one"]}, {}, "Row 1 .* of one length"),
        (ROW | {"tgt_img_path": ["c.png"]}, {}, "no c.png .* images="),
        (ROW | {"tgt_img_path": ["../a.png"]}, {}, "leads out"),
        (ROW, {"instructions": False}, "part of the texts"),
    ],
)
def test_bad_input(root, row, options, message):
    with pytest.raises(HeldoutError, match=message):
        mmeb(write(root / "task", [row]), **options)


def test_a_missing_or_partial_download(tmp_path):
    with pytest.raises(HeldoutError, match="one task's folder"):
        mmeb(tmp_path)
    (tmp_path / "test.parquet").write_text("version https://git-lfs")
    with pytest.raises(HeldoutError, match="not whole Parquet"):
        mmeb(tmp_path)
