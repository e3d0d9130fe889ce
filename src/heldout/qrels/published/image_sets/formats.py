"""Reading captions from COCO's or Karpathy's JSON or from a table, and finding their images."""

import hashlib
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.files import PathLike
from heldout.images import as_source
from heldout.tables import Column, read_json, read_table
from heldout.tables.cells import leaves
from heldout.tables.columns import quoted
from heldout.tables.spellings import IMAGES
from heldout.task.content import parsed_list
from heldout.task.ids import as_ids

# In order of preference.
_CAPTION_FILES = ("captions_val*.json*", "dataset*.json*", "*karpathy*.json*", "caption*.json*")
_COLUMNS = (
    Column("image", "raw", (*IMAGES, "filename", "filepath", "file", "path", "jpg", "png")),
    Column(
        "caption",
        "raw",
        (
            "captions",
            "sentences_raw",
            "sentences",
            "text",
            "txt",
            "description",
            "alt_text",
            "title",
        ),
    ),
    Column("split", "text", required=False, blank=True),
)


class Captioned(NamedTuple):
    #: Each image's file name, or its content, by image id.
    files: pd.Series
    #: `text` and `image_id`, by caption id.
    captions: pd.DataFrame
    #: Which of Karpathy's splits these are, if the file has splits.
    split: str | None = None

    def only(self, images: frozenset[str]) -> "Captioned":
        files, captions = self.files, self.captions
        return Captioned(files[files.index.isin(images)], captions[captions.image_id.isin(images)])


def find_captions(folder: Path) -> Path:
    for pattern in (*_CAPTION_FILES, "*.json", "metadata.*"):
        found = sorted([*folder.glob(pattern), *folder.glob(f"annotations/{pattern}")])
        found = [path for path in found if not path.name.startswith(".")]
        if len(found) > 1:
            names = ", ".join(path.name for path in found)
            raise InputError(f"{folder} has several caption files ({names}). Pass the path of one.")
        if found:
            return found[0]
    raise InputError(f"{folder} has no caption file, such as annotations/captions_val2017.json.")


def read_captions(source: PathLike, split: str | None) -> Captioned:
    file = Path(source).expanduser()
    content = read_json(file) if ".json" in file.name.lower() else []
    try:
        if isinstance(content, list) or not {"images", "annotations"} & set(content):
            images, captions, used = _from_table(source, split)
        elif "annotations" in content:
            images, captions, used = *_from_coco(content), None
        else:
            images, captions, used = _from_karpathy(content["images"], split, file)
    except (KeyError, TypeError, AttributeError) as error:
        lack = f"an entry lacks {error}" if isinstance(error, KeyError) else "it has another shape"
        raise InputError(
            f"{file} is neither COCO captions nor Karpathy-split JSON: {lack}. "
            "COCO's caption files are named like captions_val2017.json."
        ) from error
    if split and not used:
        raise InputError(f"{file} has no splits. Leave out split={split!r}.")
    if not images or not captions:
        raise InputError(f"{file} lists no {'captions' if images else 'images'}.")
    return _tables(images, captions, file)._replace(split=used)


def find_images(files: pd.Series, captions: Path, folder: PathLike | None) -> list[Any]:
    """The paths of the files, which lie in `folder` or else near the caption file."""
    if (held := files.map(lambda file: isinstance(file, bytes))).any():
        paths_of = iter([] if held.all() else find_images(files[~held], captions, folder))
        return [file if isinstance(file, bytes) else next(paths_of) for file in files]
    home = captions.absolute().parent
    roots = [Path(folder).expanduser().absolute()] if folder else [home]
    if not folder and home.name == "annotations":
        roots.append(home.parent)
    places = [*roots]
    for root in filter(Path.is_dir, roots):
        places += sorted([*root.glob("*/"), *root.glob("images/*/")])
    names = [PurePosixPath(name.replace("\\", "/")) for name in files]
    # open_clip's tables have whole paths.
    names = [next((n.relative_to(r) for r in roots if n.is_relative_to(r)), n) for n in names]
    if outside := [name for name in names if name.is_absolute() or ".." in name.parts]:
        raise InputError(
            f"{captions} names the image {outside[0]}, outside its folder. "
            "Pass the folder that holds the images as images=."
        )
    paths: list[Path | None] = []
    for tails in (names, [PurePosixPath(name.name) for name in names]):
        sample = tails[:: max(len(tails) // 20, 1)]
        counts = {place: sum((place / tail).is_file() for tail in sample) for place in places}
        best = [place for place, count in counts.items() if count == max(counts.values()) > 0]
        # Splits often number their files alike, and captions_val2017.json belongs to val2017/.
        best = [place for place in best if place.name in captions.stem.split("_")] or best
        if len({place.resolve() for place in best}) > 1 and best[0] not in roots:
            raise InputError(
                f"Both {best[0]} and {best[1]} hold images that {captions.name} names. "
                "Pass the right folder as images=."
            )
        if best:
            paths = [path if (path := best[0] / tail).is_file() else None for tail in tails]
            break
    if not paths or None in paths:
        first, count = (paths.index(None), paths.count(None)) if paths else (0, len(names))
        raise InputError(
            f"Could not find {plural(count, 'image')} of {captions}, such as {names[first]} "
            f"(image {files.index[first]!r}), in {roots[-1]}. Pass their folder as images=."
        )
    return list(map(str, paths))


_Rows = list[tuple[Any, ...]]


def _from_coco(content: Any) -> tuple[_Rows, _Rows]:
    images = [(image["id"], image["file_name"]) for image in content["images"]]
    rows = content["annotations"]
    return images, [(row.get("id"), row["image_id"], row["caption"]) for row in rows]


def _from_karpathy(entries: Any, split: str | None, file: Path) -> tuple[_Rows, _Rows, str | None]:
    splits = {str(entry["split"]) for entry in entries if "split" in entry}
    split = (split or "test") if splits else None
    if split and split not in splits:
        raise InputError(f"{file} has no split {split!r}. Pass split= one of {sorted(splits)}.")
    images: _Rows = []
    captions: _Rows = []
    for entry in entries:
        if entry.get("split") == split:
            image = entry.get("cocoid", entry.get("imgid", entry["filename"]))
            images.append((image, str(PurePosixPath(entry.get("filepath", ""), entry["filename"]))))
            captions += ((each.get("sentid"), image, each["raw"]) for each in entry["sentences"])
    return images, captions, split


def _from_table(source: PathLike, split: str | None) -> tuple[_Rows, _Rows, str | None]:
    """A row for each caption or, as ALBEF and Hugging Face have it, a list for each image."""
    table = read_table(source, _COLUMNS)
    rows = table.frame
    splits = sorted(rows["split"].dropna().unique()) if "split" in rows else []
    if splits and split not in splits and (split or splits[1:]):
        raise InputError(f"{table.label} holds the splits {splits}. Pass split= one of them.")
    rows = rows[rows["split"] == split] if split and splits else rows
    images: dict[str, str | bytes] = {}
    captions: dict[tuple[Any, ...], tuple[None, str, str]] = {}
    for row, image, texts in rows[["image", "caption"]].itertuples():
        content = as_source(image)
        if isinstance(content, bytes):
            key = hashlib.sha256(content).hexdigest()[:16]
        elif isinstance(content, str):
            key = content = content.strip()
        else:
            raise table.error(
                row, f"the image {quoted(image)} is neither a path nor a file's bytes."
            )
        images[key] = content
        # A repeated row counts once, but two people may have written the same caption in a list.
        for place, text in enumerate(leaves(parsed_list(texts))):
            captions[key, place, text] = None, key, str(text)
    return list(images.items()), list(captions.values()), split if splits else None


def _tables(images: _Rows, captions: _Rows, file: Path) -> Captioned:
    image_ids, names = zip(*images, strict=True)
    ids, owners, texts = zip(*captions, strict=True)
    files = pd.Series(names, as_ids(list(image_ids), f"An image's id in {file}"))
    owner_ids = as_ids(list(owners), f"A caption's image_id in {file}")
    if None in ids:
        numbers = pd.Series(owner_ids).groupby(owner_ids).cumcount()
        ids = tuple(f"{owner}#{number}" for owner, number in zip(owner_ids, numbers, strict=True))
    table = pd.DataFrame({"text": texts, "image_id": owner_ids}, as_ids(list(ids), "A caption id"))
    for kind, field, column in (("image", "file name", files), ("caption", "text", table["text"])):
        for key, value in column.items():
            if not isinstance(value, str | bytes):
                raise InputError(f"The {field} of {kind} {key!r} in {file} is not a string.")
        if not column.index.is_unique:
            twice = Counter(column.index).most_common(1)[0][0]
            raise InputError(f"{file} lists the {kind} {twice!r} twice.")
    if (unknown := files.index.get_indexer(owner_ids) < 0).any():
        raise InputError(
            f"Caption {table.index[unknown.argmax()]!r} of {file} is for the image "
            f"{owner_ids[unknown.argmax()]!r}, which the file does not list."
        )
    return Captioned(files, table.assign(text=table["text"].str.strip()))
