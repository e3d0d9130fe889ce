"""Zero-shot classification from a folder of class folders."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from heldout.errors import DataUnavailable, InputError, plural
from heldout.helpers.files import PathLike
from heldout.images import SUFFIXES
from heldout.task import Task

_CODE = re.compile(r"[nc]?\d+")
_CODE_BEFORE_NAME = re.compile(r"^(n\d{8}-|\d{3}\.)(?=\D)")
_SPLITS = {"train", "val", "valid", "validation", "test"}
_CLUTTER = (".", "__MACOSX", "Thumbs.db", "desktop.ini")
_MOST_SLICES = 20


def image_classes(
    folder: PathLike,
    *,
    template: str = "a photo of a {}.",
    names: Mapping[str, str] | Sequence[str] | None = None,
    name: str | None = None,
) -> Task:
    """Each image must find the text of its class, so `hit@1` is top-1 accuracy.

    Args:
        folder: Holds a folder of images for each class, as ImageNet does.
        template: A class's text, with `{}` for its name.
        names: The classes' names, by folder or in the folders' sorted order. By default a folder's
            own name, with spaces for underscores.
    """
    root = Path(folder).expanduser().absolute()
    if not root.is_dir():
        raise DataUnavailable(f"{folder} is not a folder. Pass one with a folder for each class.")
    if "{}" not in template:
        raise InputError(f"The template {template!r} needs a {{}} for the class's name.")
    classes = sorted(path.name for path in root.glob("*/") if not path.name.startswith(_CLUTTER))
    if len(classes) < 2 or {each.lower() for each in classes} <= _SPLITS:
        raise InputError(
            f"{folder} needs a folder for each of two or more classes, but has: "
            f"{', '.join(classes) or 'none'}. Pass the folder that directly holds the classes."
        )
    texts = {key: template.replace("{}", label) for key, label in _labels(classes, names).items()}
    files = sorted(_files(root))
    ids = [file for file in files if "/" in file and Path(file).suffix.lower() in SUFFIXES]
    if not ids:
        raise InputError(f"The class folders of {folder} hold no images.")
    answers = pd.Series([image.partition("/")[0] for image in ids], ids)

    notices = []
    if skipped := sorted(set(files) - set(ids)):
        notices.append(
            f"Left out {plural(len(skipped), 'file')}, such as {skipped[0]}: outside the "
            "class folders, or not of a known image type."
        )
    if empty := sorted(set(classes) - set(answers)):
        notices.append(
            f"No images in {plural(len(empty), 'class', 'classes')}, such as {empty[0]}."
        )
    return Task(
        texts,
        pd.DataFrame({"image": [str(root / image) for image in ids]}, ids),
        pd.DataFrame({"query_id": ids, "item_id": answers.array, "grade": 1.0}),
        name=name or f"{root.resolve().name} zero-shot({template!r})",
        slices=answers.groupby(answers).groups if len(classes) <= _MOST_SLICES else None,
        protocol={"name": "zero-shot", "template": template},
        notices=notices,
    )


def _files(root: Path) -> Iterator[str]:
    for folder, subfolders, files in os.walk(root, followlinks=True):
        subfolders[:] = (each for each in subfolders if not each.startswith(_CLUTTER))
        inside = Path(folder).relative_to(root)
        yield from ((inside / file).as_posix() for file in files if not file.startswith(_CLUTTER))


def _labels(classes: list[str], names: Mapping[str, str] | Sequence[str] | None) -> dict[str, str]:
    if names is None:
        if all(map(_CODE.fullmatch, classes)):
            raise InputError(
                f"The class folders are codes such as {classes[0]}, which mean nothing to a model. "
                "Pass names={folder: name}, or for ImageNet names=open_clip.IMAGENET_CLASSNAMES."
            )
        return {each: _CODE_BEFORE_NAME.sub("", each).replace("_", " ") for each in classes}
    if isinstance(names, str | os.PathLike):
        raise InputError("names must be a dict from folder to name, or a list of names.")
    if not isinstance(names, Mapping | pd.Series):
        if len(names) != len(classes):
            raise InputError(f"There are {len(names):,} names for {len(classes):,} class folders.")
        if all(map(str.isdecimal, classes)):  # 10 comes after 9
            classes = sorted(classes, key=int)
        return dict(zip(classes, map(str, names), strict=True))
    given = {str(key): str(label) for key, label in names.items()}
    if missing := [each for each in classes if each not in given]:
        raise InputError(f"names has no entry for the class folder {missing[0]!r}.")
    return {each: given[each] for each in classes}
