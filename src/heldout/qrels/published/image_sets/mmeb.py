"""MMEB's image tasks, from their published Parquet files (Jiang et al. 2024)."""

from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from heldout.errors import DataUnavailable, InputError
from heldout.helpers.files import PathLike
from heldout.task import Task

_COLUMNS = ("qry_text", "qry_img_path", "tgt_text", "tgt_img_path")
# Where one model family puts the image. Each encoder has its own way.
_IMAGE_MARK = "<|image_1|>"


def mmeb(
    path: PathLike,
    images: PathLike | None = None,
    *,
    instructions: bool = True,
    name: str | None = None,
) -> Task:
    """Each query ranks its own candidates, of which the first is right. MMEB reports precision@1.

    Args:
        path: One task's folder, such as `MMEB-eval/CIRR`, or its Parquet file.
        images: The folder into which `images.zip` was unpacked; by default the task's parent.
        instructions: False leaves out the columns `qry_inst` and `tgt_inst`.
    """
    path = Path(path).expanduser().absolute()
    rows, folder = _read(path), path if path.is_dir() else path.parent
    if not instructions and "qry_inst" not in rows:
        raise InputError(
            f"In {path} the instructions are part of the texts. To leave them out, use the "
            "edition with a qry_inst column, ziyjiang/MMEB_Test_Instruct."
        )
    given = rows if instructions else rows[list(_COLUMNS)]
    given = given.reindex(columns=["qry_inst", "tgt_inst"]).astype(object).fillna("")
    asked = rows[["qry_text", "qry_img_path"]].astype(object).fillna("").itertuples(index=False)
    queries = [_entry(lead, *row) for lead, row in zip(given["qry_inst"], asked, strict=True)]

    numbers: dict[tuple[str, str, str], int] = {}
    lists = []
    offered = zip(given["tgt_inst"], rows["tgt_text"], rows["tgt_img_path"], strict=True)
    for row, (lead, texts, paths) in enumerate(offered, 1):
        targets = _targets(texts, paths, f"Row {row} of {path}")
        # The benchmark gives a candidate that is only text no instruction.
        keys = ((lead if image else "", text, image) for text, image in targets)
        lists.append([numbers.setdefault(key, len(numbers)) for key in keys])
    items = [_entry(*key) for key in numbers]

    files = [image for _, image in (*queries, *items) if image]
    root = _image_root(files, [Path(images)] if images else [folder.parent, folder])
    owners = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    label = folder.name if path.is_dir() or path.stem.startswith("test") else path.stem
    return Task(
        _table(items, root),
        _table(queries, root),
        {row: [candidates[0]] for row, candidates in enumerate(lists)},
        candidates=pd.DataFrame({"query_id": owners, "item_id": np.concatenate(lists)}),
        name=name or f"mmeb-{label}{'' if instructions else '-no-instructions'}",
        protocol={"name": "mmeb", "instructions": instructions},
    )


def _read(path: Path) -> pd.DataFrame:
    files = [path] if path.is_file() else sorted(path.glob("test*.parquet"))
    if not files:
        raise DataUnavailable(
            f"{path} has no test*.parquet. Download TIGER-Lab/MMEB-eval from the Hugging Face hub, "
            "and pass one task's folder, such as MMEB-eval/CIRR."
        )
    try:
        rows = pa.concat_tables(map(pq.read_table, files)).to_pandas()
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"{path} is not whole Parquet. Download it again, with Git LFS."
        ) from error
    if not len(rows) or not set(_COLUMNS) <= set(rows):
        raise InputError(f"{path} needs rows of {', '.join(_COLUMNS)}; found {list(rows)}.")
    return rows


def _targets(texts: Any, images: Any, where: str) -> list[tuple[str, str]]:
    """A side that the candidates lack may be blank in any way, and one text may serve them all."""
    sides = [[each or "" for each in s] if np.ndim(s) else None for s in (texts, images)]
    lengths = {len(side) for side in sides if side and any(side)}
    if len(lengths) != 1:
        raise InputError(f"{where} needs lists of candidates' texts and images, of one length.")
    [length] = lengths
    texts, images = (
        side if side and any(side) else [one if isinstance(one, str) else ""] * length
        for side, one in zip(sides, (texts, images), strict=True)
    )
    return list(zip(texts, images, strict=True))


def _entry(instruction: str, text: str, image: str) -> tuple[str, str]:
    parts = (part.replace(_IMAGE_MARK, "").strip() for part in (instruction, text))
    return " ".join(filter(None, parts)), image


def _image_root(files: list[str], folders: list[Path]) -> Path:
    for file in map(PurePosixPath, files):
        if file.is_absolute() or ".." in file.parts:
            raise InputError(f"The image path {str(file)!r} leads out of the images' folder.")
    for folder in folders:
        for root in (folder.expanduser().absolute() / sub for sub in ("", "eval_images", "images")):
            if not files or (root / files[0]).is_file():
                return root
    raise DataUnavailable(
        f"There is no {files[0]} in {folders[0]}. Unpack MMEB's images.zip, and pass that folder "
        "as images=."
    )


def _table(entries: list[tuple[str, str]], root: Path) -> pd.DataFrame:
    rows = [(text or None, str(root / image) if image else None) for text, image in entries]
    return pd.DataFrame(rows, columns=["text", "image"]).dropna(axis=1, how="all")
