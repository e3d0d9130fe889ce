"""Image-text retrieval from captioned images."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import pandas as pd

from heldout.errors import DataUnavailable, InputError
from heldout.helpers.files import PathLike
from heldout.qrels.published.downloads import local_copy
from heldout.qrels.published.image_sets import downloads
from heldout.qrels.published.image_sets.formats import (
    Captioned,
    find_captions,
    find_images,
    read_captions,
)
from heldout.tables.options import options_of
from heldout.task import Task

Direction = Literal["text-to-image", "image-to-text"]


def coco(
    name_or_folder: PathLike,
    direction: Direction = "text-to-image",
    *,
    split: str | None = None,
    images: PathLike | None = None,
    name: str | None = None,
) -> Task:
    """Each caption must find its image, or each image its captions. Papers' R@k is `hit@k`.

    Args:
        name_or_folder: "coco-114" or "val2017", which are downloaded; a JSON file in COCO's or
            Karpathy's format; a folder that holds one, at its top or in `annotations`; or a table
            with an `image` and a `caption` in each row.
        split: One of Karpathy's splits; "test" by default.
        images: The images' folder, if it is not beside the JSON file.
    """
    if direction not in ("text-to-image", "image-to-text"):
        raise InputError(
            f"direction must be 'text-to-image' or 'image-to-text', not {direction!r}."
        )
    path = Path(name_or_folder).expanduser()
    named = isinstance(name_or_folder, str) and name_or_folder in downloads.NAMED_SETS
    if named:
        label, (data, paths) = path.name, _named_set(path.name, split, images)
    else:
        path = _existing(path)
        parts = path.is_dir() and not any(path.glob("*.json")) and any(path.glob("*.parquet"))
        file = find_captions(path) if path.is_dir() and not parts else path
        data = read_captions(replace(options_of(name_or_folder), path=file), split)
        paths = find_images(data.files, file, images)
        label = path.resolve().name if path.is_dir() else path.name.partition(".")[0]

    pictures = pd.DataFrame({"image": paths}, data.files.index)
    texts, owners = data.captions[["text"]], data.captions["image_id"]
    by_text = direction == "text-to-image"
    query, item = (owners.index, owners.array) if by_text else (owners.array, owners.index)
    return Task(
        pictures if by_text else texts,
        texts if by_text else pictures,
        pd.DataFrame({"query_id": query, "item_id": item, "grade": 1.0}),
        name=name or " ".join(filter(None, (label, data.split, direction))),
        # One image's captions succeed or fail together, which intervals and tests must allow for.
        groups=owners if by_text else None,
        protocol={"name": direction} | ({"split": data.split} if data.split else {}),
        notices=[] if by_text else ["The R@k of image-text papers is hit@k, not recall@k."],
        details={"credit": downloads.CREDIT} if label in downloads.NAMED_SETS else {},
    )


def _existing(path: Path) -> Path:
    if found := path if path.exists() else local_copy(str(path)):
        return found
    raise DataUnavailable(
        f"{path} is not a file or a folder, here or in HELDOUT_DATA. "
        f"The sets that can be downloaded are {' and '.join(downloads.NAMED_SETS)}."
    )


def _named_set(
    name: str, split: str | None, images: PathLike | None
) -> tuple[Captioned, list[str]]:
    # In COCO's own layout, a folder named val2017 holds only the images.
    inside = "annotations/captions_val2017.json"
    layouts = [Path(name, inside), local_copy(f"{name}/{inside}", f"coco/{inside}", inside)]
    local = next((path for path in layouts if path and path.is_file()), None)
    file = local or downloads.captions_file()
    data = read_captions(file, split)
    if wanted := downloads.NAMED_SETS[name]:
        data = data.only(wanted)
        if len(data.files) < len(wanted):
            raise InputError(f"{file} has only {len(data.files)} of the images of {name}.")
    if local or images:
        return data, find_images(data.files, file, images)
    return data, downloads.image_files(data.files.index)
