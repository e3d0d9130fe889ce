"""What an annotator sees: the labelling config, and the data that fills it."""

import base64
import io
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from heldout.errors import InputError
from heldout.images import read_image
from heldout.qrels.labels.checksums import checksums
from heldout.qrels.labels.sheets import texts_of
from heldout.task import Task

SCALES = {
    "graded": ("Not relevant", "On the topic", "Partly answers it", "Fully answers it"),
    "binary": ("Not relevant", "Relevant"),
}
_LONGEST_SIDE = 768
# <Text> shows markup as it is. <HyperText> would drop part of `a<b` and fetch an <img>.
_TEXT = '<Text name="{0}" value="${0}"/>'
_IMAGE = '<Image name="{0}" value="${0}" maxWidth="480px"/>'
# A white pixel, for the rows without an image: the server rejects a missing field.
BLANK = "data:image/gif;base64,R0lGODlhAQABAIAAAP///wAAACH5BAEAAAAALAAAAAABAAEAAAICRAEAOw=="


def scale_name(grades: tuple[float, ...] | None) -> str | None:
    """Which of `SCALES` these grades are, if any."""
    return next(
        (name for name, words in SCALES.items() if grades == tuple(range(len(words)))), None
    )


def labelling_config(task: Task, scale: str) -> str:
    """One required choice, with each grade's digit as its hotkey and as the stored value."""
    if scale not in SCALES:
        raise InputError(f"The scale is {' or '.join(SCALES)}, not {scale!r}.")
    query, item = _fields(task)
    tags = {
        name: (_TEXT if kind == "text" else _IMAGE).format(name)
        for name, kind in (*query.items(), *item.items())
    }
    choices = [
        f'  <Choice value="{grade} - {words}" alias="{grade}" hotkey="{grade}"/>'
        for grade, words in enumerate(SCALES[scale])
    ]
    lines = [
        '<Header value="Query"/>',
        *map(tags.get, query),
        # Above the document, so that a long one does not push the choices off the screen.
        f'<Choices name="relevance" toName="{next(iter(item))}" choice="single-radio" '
        'showInline="true" required="true">',
        *choices,
        "</Choices>",
        '<Header value="Document"/>',
        *map(tags.get, item),
    ]
    return "<View>\n" + "".join(f"  {line}\n" for line in lines) + "</View>\n"


def task_data(task: Task, pairs: pd.DataFrame, folder: Path | None = None) -> list[dict[str, str]]:
    """Label Studio's data for each pair. Images are embedded, so any server can show them."""
    data = {"query_id": pairs["query_id"].tolist(), "doc_id": pairs["item_id"].tolist()}
    sides = (("query", task.queries), ("item", task.corpus))
    as_uri = cache(_data_uri)
    data["checksum"] = checksums(pairs, task).tolist()
    for (side, entities), fields, texts in zip(
        sides, _fields(task), texts_of(task, folder), strict=True
    ):
        ids = pairs[f"{side}_id"]
        rows = entities.ids.get_indexer(ids)
        if (rows < 0).any():
            raise InputError(
                f"The pool has the {side} {ids.iloc[rows.argmin()]!r}, which {task} lacks. "
                "Make the pool again."
            )
        for name, kind in fields.items():
            if kind == "text":
                data[name] = [str(texts.get(key, "")) for key in ids.tolist()]
            else:
                data[name] = [
                    BLANK if pd.isna(image) else as_uri(image, f"the image of {side} {key!r}")
                    for key, image in entities.column(kind).iloc[rows].items()
                ]
    return [dict(zip(data, row, strict=True)) for row in zip(*data.values(), strict=True)]


def _fields(task: Task) -> tuple[dict[str, str], dict[str, str]]:
    """For the query and for the item, each data key with the column that fills it."""
    query = {"query": "text", "query_image": "image"}
    query = {key: column for key, column in query.items() if task.queries.has(column)}
    item = {column: column for column in ("image", "text") if task.corpus.has(column)}
    if not query or not item:
        raise InputError(
            f"The {'items' if query else 'queries'} of {task} have no text or image to show."
        )
    return query, item


def _data_uri(source: Any, what: str) -> str:
    image = read_image(source, what)
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    content = io.BytesIO()
    image.save(content, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
