"""What the example queries and their results look like: titles, thumbnails and histories."""

import base64
import io
import json
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import HeldoutError
from heldout.images import read_image
from heldout.reports.schema import Entity, Example, Preview
from heldout.results.result import Result
from heldout.results.stored import pack
from heldout.task import Task
from heldout.task.ids import positions_in

_LABEL_LENGTH, _ITEM_LENGTH, _QUERY_LENGTH = 100, 140, 500
_LISTED = 12
_THUMBNAIL_PIXELS = 128
# Thumbnails are slow and large, so a catalogue of more images than this gets fewer examples.
_MANY_IMAGES, _EXAMPLES_OF_MANY_IMAGES = 500, 30


class Previewer:
    """Describes one task's examples, each part once, however many systems show it."""

    def __init__(self, *, show_ids: bool = False) -> None:
        self._show_ids = show_ids
        self._labelled = False
        self._queries: set[str] = set()
        self._items: set[str] = set()

    def news(self, task: Task, result: Result) -> Preview:
        """The parts that this result needs and no earlier one did."""
        ids, top = result.per_query.index, result.top
        shown = _example_ids(task, top)
        examples = self._examples(task, ids, shown.difference(list(self._queries)))
        listed = (
            top["item_id"][shown.get_indexer(top["query_id"]) >= 0] if len(top) else pd.Series()
        )
        wanted = set(listed.tolist())
        for example in examples.values():
            wanted.update(example["relevant"], (item for item, _ in example["history"]))
        items = positions_in(task.corpus.ids, pd.Index(sorted(wanted - self._items), dtype="str"))
        labels = None if self._labelled else self._labels(task, ids)
        self._labelled = True
        self._queries.update(shown)
        self._items.update(wanted)
        return Preview(
            labels=labels,
            min_grade=task.min_grade,
            examples=examples,
            items=_entities(task.corpus.shared_tables()[0].iloc[items[items >= 0]], _ITEM_LENGTH),
        )

    def _labels(self, task: Task, ids: pd.Index) -> str | None:
        """An id shows only where it is surely an image's: a bare id may be a user's."""
        queries = task.queries
        if self._show_ids or (queries.has("image") and not queries.has("user")):
            texts = _texts(queries.table.loc[ids], _LABEL_LENGTH)
            labels = [f"{i}: {text}" if text else i for i, text in zip(ids, texts, strict=True)]
        elif queries.has("text"):
            labels = _texts(queries.table.loc[ids], _LABEL_LENGTH)
        else:
            return None
        return pack(json.dumps(labels).encode())

    def _examples(self, task: Task, ids: pd.Index, new: pd.Index) -> dict[str, Example]:
        if not len(new):
            return {}
        places = positions_in(task.queries.ids, new)
        queries = task.queries.table.iloc[places]
        histories = _histories(task, queries["user"]) if "user" in queries else {}
        query, item, grade, relevant = task.judged
        examples = {}
        entities = _entities(queries, _QUERY_LENGTH).values()
        users = queries["user"] if "user" in queries else [None] * len(new)
        for row, place, user, entity in zip(
            positions_in(ids, new), places, users, entities, strict=True
        ):
            pairs = np.arange(*query.searchsorted([place, place + 1]))
            pairs = pairs[relevant[pairs]]
            best = pairs[np.argsort(-grade[pairs], kind="stable")]
            history, n_history = histories.get(user, ([], 0))
            examples[str(row)] = Example(
                **entity,
                history=history,
                n_history=n_history,
                relevant=[task.corpus.ids[n] for n in item[best][item[best] >= 0][:_LISTED]],
                n_relevant=len(pairs),
            )
        return examples


def _example_ids(task: Task, top: pd.DataFrame) -> pd.Index:
    ids = pd.Index(top["query_id"].unique() if len(top) else [], dtype="str")
    if task.corpus.has("image") and task.corpus.column("image").count() > _MANY_IMAGES:
        order = np.argsort(task.queries.shuffle[positions_in(task.queries.ids, ids)])
        return ids[order[:_EXAMPLES_OF_MANY_IMAGES]]
    return ids


def _histories(task: Task, users: pd.Series) -> dict[Any, tuple[list[Any], int]]:
    """Each user's latest (item, rating) pairs, and their number of training rows."""
    _, rows = task.corpus.shared_tables()
    rows = rows[rows["user_id"].isin(users)]
    if "timestamp" in rows:
        rows = rows.sort_values("timestamp", ascending=False, kind="stable")
    sizes = rows["user_id"].value_counts()
    rows = rows.groupby("user_id", observed=True).head(_LISTED)
    ratings = rows["rating"].astype(float).tolist() if "rating" in rows else [None] * len(rows)
    latest: dict[str, list[Any]] = {}
    for user, item, rating in zip(rows["user_id"], rows["item_id"], ratings, strict=True):
        latest.setdefault(user, []).append((item, rating))
    return {user: (pairs, int(sizes[user])) for user, pairs in latest.items()}


def _entities(table: pd.DataFrame, length: int) -> dict[str, Entity]:
    images = table["image"] if "image" in table else [None] * len(table)
    return {
        name: Entity(text=text, image=_thumbnail(image) if pd.notna(image) else None)
        for name, text, image in zip(
            table.index.tolist(), _texts(table, length), images, strict=True
        )
    }


def _texts(table: pd.DataFrame, length: int) -> list[str]:
    """Each row's title or, failing that, the start of its text."""
    texts = pd.Series("", table.index, dtype="str")
    for column in ("text", "title"):
        if column in table:
            cells = table[column].astype("str").fillna("")
            texts = cells.where(cells != "", texts)
    starts = texts.str.slice(0, length + 1).tolist()
    return [text if len(text) <= length else text[: length - 1].rstrip() + "…" for text in starts]


@lru_cache(maxsize=4096)
def _thumbnail(source: Any) -> str | None:
    try:
        image = read_image(source)
    except HeldoutError:
        # Without Pillow, or with an image that no ranker needed, the title or id has to do.
        return None
    image.thumbnail((_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
    image.save(content := io.BytesIO(), "WEBP", quality=55, method=2, exif=b"", icc_profile=b"")
    return base64.b64encode(content.getvalue()).decode()
