import hashlib
import json
import shutil
import zipfile

import pytest
from PIL import Image, ImageColor

from heldout import DataUnavailable, HeldoutError, evaluate
from heldout.adapters import Dense
from heldout.qrels import coco, image_classes
from heldout.qrels.published.image_sets import downloads

CAPTIONS = {1: ["red", "#e00", "#d00"], 2: ["blue"], 3: ["lime", "#0e0"]}


def colours(inputs):
    return [ImageColor.getrgb(x) if isinstance(x, str) else x.getpixel((0, 0)) for x in inputs]


def paint(path, colour):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (8, 8), colour).save(path)


def write(root, file, images, content):
    for image, texts in CAPTIONS.items():
        paint(root / images / f"{image:012d}.jpg", texts[0])
    (root / file).parent.mkdir(exist_ok=True)
    (root / file).write_text(json.dumps(content))
    return root


def coco_json():
    pairs = [(image, text) for image, texts in CAPTIONS.items() for text in texts]
    return {
        "images": [{"id": image, "file_name": f"{image:012d}.jpg"} for image in CAPTIONS],
        "annotations": [{"id": n, "image_id": i, "caption": t} for n, (i, t) in enumerate(pairs)],
    }


def karpathy_json(**fields):
    images = [
        {"filename": f"{image:012d}.jpg", "split": "test", "sentences": [{"raw": t} for t in texts]}
        | fields
        for image, texts in CAPTIONS.items()
    ]
    return {"images": [*images, {"filename": "x.jpg", "split": "train", "sentences": []}]}


def blip_json():
    return [{"image": f"val2014/{i:012d}.jpg", "caption": texts} for i, texts in CAPTIONS.items()]


@pytest.mark.parametrize(
    ("file", "images", "content"),
    [
        ("annotations/captions_val2017.json", "val2017", coco_json()),
        ("annotations/captions_val2017.json", "images/val2017", coco_json()),
        ("mine.json", ".", coco_json()),
        ("dataset_coco.json", "val2014", karpathy_json(filepath="val2014")),
        ("dataset_coco.json", "images", karpathy_json(filepath="val2014")),
        ("dataset_flickr30k.json", "flickr30k-images", karpathy_json()),
        ("coco_karpathy_test.json", "val2014", blip_json()),
    ],
)
def test_every_layout_in_both_directions(tmp_path, file, images, content):
    write(tmp_path, file, images, content)
    by_text, by_image = coco(tmp_path), coco(tmp_path / file, "image-to-text")
    assert evaluate(Dense(colours), by_text, "hit@1")["hit@1"] == 1
    assert by_text.groups.value_counts().tolist() == [3, 2, 1]
    result = evaluate(Dense(colours), by_image, ["hit@1", "recall@1"])
    assert result.metrics == pytest.approx({"hit@1": 1, "recall@1": (1 / 3 + 1 + 1 / 2) / 3})


def test_splits_that_number_their_files_alike_are_not_confused(tmp_path):
    write(tmp_path, "annotations/captions_val.json", "val", coco_json())
    shutil.copytree(tmp_path / "val", tmp_path / "train")
    assert "/val/" in coco(tmp_path).corpus.images[0]
    (tmp_path / "annotations/captions_val.json").rename(tmp_path / "captions.json")
    with pytest.raises(HeldoutError, match="Pass the right folder as images="):
        coco(tmp_path)
    assert "/train/" in coco(tmp_path, images=tmp_path / "train").corpus.images[0]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda c: c["annotations"][0].update(image_id=9), "Caption '0' .* the image '9'"),
        (lambda c: c["annotations"][0].pop("caption"), "lacks 'caption'"),
        (lambda c: c["annotations"][1].update(caption=None), "text of caption '1'"),
        (lambda c: c["annotations"][1].update(id=0), "the caption '0' twice"),
        (lambda c: c["annotations"].clear(), "lists no captions"),
        (lambda c: c["images"].clear(), "lists no images"),
        (lambda c: c["images"][1].update(file_name="z.jpg"), r"1 image .* z\.jpg \(image '2'\)"),
        (lambda c: c["images"][1].update(file_name="../z.jpg"), "outside its folder"),
        (lambda c: c.update(images="none"), "another shape"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, spoil, message):
    spoil(content := coco_json())
    with pytest.raises(HeldoutError, match=message):
        coco(write(tmp_path, "captions.json", "images", content))


def test_bad_arguments_are_refused(tmp_path):
    write(tmp_path, "dataset.json", "images", karpathy_json())
    with pytest.raises(HeldoutError, match=r"one of \['test', 'train'\]"):
        coco(tmp_path, split="dev")
    with pytest.raises(HeldoutError, match="direction must be"):
        coco(tmp_path, "t2i")
    with pytest.raises(DataUnavailable, match="coco-114 and val2017"):
        coco(tmp_path / "absent")


def test_a_named_set_is_fetched_image_by_image_and_resumes(
    tmp_path, serve, monkeypatch, downloads_allowed
):
    file = "annotations/captions_val2017.json"
    site = write(tmp_path / "site", file, "val2017", coco_json())
    with zipfile.ZipFile(site / "annotations/annotations_trainval2017.zip", "w") as archive:
        archive.write(site / file, file)
    monkeypatch.setattr(downloads, "SITE", serve(site))
    with pytest.raises(DataUnavailable, match="md5 checksum"):
        coco("val2017")
    published = (site / "annotations/annotations_trainval2017.zip").read_bytes()
    monkeypatch.setattr(downloads, "ANNOTATIONS_MD5", hashlib.md5(published).hexdigest())
    monkeypatch.setitem(downloads.NAMED_SETS, "coco-114", frozenset("13"))
    second = site / "val2017" / f"{2:012d}.jpg"
    content = second.read_bytes()
    second.write_text("<html>Please log in</html>")

    assert list(coco("coco-114").corpus.ids) == ["1", "3"]
    with pytest.raises(DataUnavailable, match=r"not a known image format.*HELDOUT_DATA/coco"):
        coco("val2017")
    second.write_bytes(content)
    assert coco("val2017").fingerprint == coco(site).fingerprint
    monkeypatch.setenv("HELDOUT_OFFLINE", "1")
    assert len(coco("val2017").queries) == 6


def test_coco_114_is_the_same_task_by_name_and_by_folder(data_folder):
    by_folder, by_name = coco(data_folder("coco-114")), coco("coco-114")
    assert (by_name.name, by_name.fingerprint) == (by_folder.name, by_folder.fingerprint)
    assert (len(by_name.corpus), len(by_name.queries)) == (114, 570)


def test_class_folders_give_accuracy(tmp_path):
    files = {
        "red/a.PNG": "red",
        "red/more/a.jpg": "#d00",
        "blue/a.png": "blue",
        "blue/b.png": "red",
    }
    for file, colour in files.items():
        paint(tmp_path / file, colour)
    for clutter in ("red/.DS_Store", "red/._a.PNG", "red/notes.txt"):
        (tmp_path / clutter).touch()
    (tmp_path / "lime").mkdir()
    result = evaluate(Dense(colours), image_classes(tmp_path, template="{}"), "hit@1")
    assert (result["hit@1"], result.slice("blue")["hit@1"]) == (0.75, 0.5)
    assert "Left out 1 file, such as red/notes.txt" in " ".join(result.notices)
    assert "No images in 1 class, such as lime." in result.notices


@pytest.mark.parametrize(
    ("folders", "names", "expected"),
    [
        (["sea_lion", "n02085620-Chihuahua"], None, ["Chihuahua", "sea lion"]),
        (["n01", "n02"], {"n02": "b", "n01": "a", "n03": "c"}, ["a", "b"]),
        (["9", "10"], ["nine", "ten"], ["nine", "ten"]),
        (["n01440764", "n01443537"], None, "mean nothing to a model"),
        (["n01", "n02"], {"n01": "a"}, "no entry for the class folder 'n02'"),
        (["n01", "n02"], ["a"], "1 names for 2"),
        (["train", "val"], None, "directly holds the classes"),
    ],
)
def test_class_names(tmp_path, folders, names, expected):
    for folder in folders:
        paint(tmp_path / folder / "a.png", "red")
    if isinstance(expected, str):
        with pytest.raises(HeldoutError, match=expected):
            image_classes(tmp_path, names=names)
    else:
        texts = image_classes(tmp_path, names=names).corpus.texts
        assert texts == [f"a photo of a {name}." for name in expected]


def test_a_spreadsheet_of_photos_and_captions(tmp_path):
    (tmp_path / "photos").mkdir()
    for colour in ("red", "blue"):
        Image.new("RGB", (4, 4), colour).save(tmp_path / "photos" / f"{colour}.png")
    rows = ["SKU;Photo;Caption", "1;red.png;Boots", "1;red.png;Red, laced", "2;blue.png;Hat"]
    (tmp_path / "shop.csv").write_text("\r\n".join([*rows, rows[1]]))
    task = coco(tmp_path / "shop.csv")
    answers = task.qrels.set_index("query_id")["item_id"]
    assert dict(zip(task.queries.texts, answers[task.queries.ids], strict=True)) == {
        "Boots": "red.png",
        "Red, laced": "red.png",
        "Hat": "blue.png",
    }
    assert (task.name, task.groups.nunique()) == ("shop text-to-image", 2)
