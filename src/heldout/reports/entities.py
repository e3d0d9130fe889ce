"""Items, queries and chunks as a reader sees them: a title, a passage and a picture."""

import base64
import io
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import pandas as pd

from heldout.errors import HeldoutError
from heldout.helpers.arrays import Array
from heldout.images import read_image
from heldout.reports.schema import Entity
from heldout.task import Task

_PASSAGE_LENGTH, _AROUND_ANSWER, _ANSWER_LENGTH = 110, 70, 400
_FEW_IMAGES, _LARGE_PIXELS, _SMALL_PIXELS = 200, 256, 160


def count_images(task: Task) -> int:
    sides = (side for side in (task.corpus, task.queries) if side.has("image"))
    return sum(int(side.column("image").count()) for side in sides)


def entities(table: pd.DataFrame, length: int, pictured: Array, n_images: int) -> dict[str, Entity]:
    """Each row's title or first line with the start of its text or else the start alone."""
    found, pixels = {}, _LARGE_PIXELS if n_images <= _FEW_IMAGES else _SMALL_PIXELS
    cells = (_column(table, name, 2 * length + _PASSAGE_LENGTH) for name in ("title", "text"))
    for name, title, text in zip(table.index.tolist(), *cells, strict=True):
        first, _, rest = text.partition("\n")
        title = title or (first if rest.strip() and len(first) <= length else "")
        found[name] = Entity(text=shortened(title or text, length))
        if title and (body := text.removeprefix(title.strip()).lstrip(" .:\r\n")):
            found[name]["passage"] = [shortened(body, _PASSAGE_LENGTH)]
    for name, image in table["image"][pictured].dropna().items() if "image" in table else ():
        if picture := _thumbnail(image, pixels):
            found[name]["image"] = picture
    return found


def headings(table: pd.DataFrame, length: int) -> list[str]:
    titles, texts = (_column(table, name, length + 1) for name in ("title", "text"))
    return [shortened(title or text, length) for title, text in zip(titles, texts, strict=True)]


def passage(text: str, start: int, end: int, answers: Sequence[tuple[int, int]]) -> list[str]:
    """A chunk in pieces, of which every second is part of an answer. Long ones are cut short."""
    pieces, at = [], start
    for low, high in sorted(answers):
        if (low := max(low, at)) < (high := min(high, end)):
            before = text[at:low]
            cut = "…" + before[-_AROUND_ANSWER:] if len(before) > _AROUND_ANSWER else before
            pieces += [cut, shortened(text[low:high], _ANSWER_LENGTH)]
            at = high
    return [*pieces, shortened(text[at:end], _AROUND_ANSWER if pieces else _PASSAGE_LENGTH)]


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"


def _column(table: pd.DataFrame, name: str, length: int) -> list[str]:
    if name not in table:
        return [""] * len(table)
    cells = table[name].astype(object)
    return [str(cell)[:length] for cell in cells.where(cells.notna(), "").tolist()]


@lru_cache(maxsize=4096)
def _thumbnail(source: Any, pixels: int) -> str | None:
    try:
        image = read_image(source)
    except HeldoutError:
        # Without Pillow, or with an image that no ranker needed, the title or id has to do.
        return None
    image.thumbnail((pixels, pixels))
    image.save(content := io.BytesIO(), "WEBP", quality=40, method=2, exif=b"", icc_profile=b"")
    return base64.b64encode(content.getvalue()).decode()
