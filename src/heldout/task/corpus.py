"""The catalogue and the training interactions: all that a ranker may learn from."""

import copy
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from heldout.errors import InputError
from heldout.helpers.arrays import Array, Sparse, binary_matrix, lexsorted, places_in_row
from heldout.helpers.text import TEXT
from heldout.task.entities import Entities, own_copy
from heldout.task.fingerprint import hash_texts, mix
from heldout.task.ids import as_categories, locate
from heldout.task.indexing import Rows, indexed_by_id, with_usual_ids


class Corpus(Entities):
    """Items, with any of the columns `text`, `image` and `features`, and training rows.

    `interactions` has `user_id` and `item_id`, and optionally `rating` and `timestamp`. Rows
    rated `min_rating` or more are "liked"; without a `min_rating`, all are.

    Tables and matrices are handed out as copies, so one ranker cannot change another's data.
    """

    _plural = "items"

    def __init__(
        self,
        items: Rows,
        interactions: pd.DataFrame | None = None,
        min_rating: float | None = None,
    ) -> None:
        self._table = indexed_by_id(items, "item", needs_text=interactions is None)
        if not len(self):
            raise InputError("The corpus is empty: there are no items to rank.")
        #: Where the texts are as they were given, if reading may have trimmed or titled them.
        self.source: Rows | None = None
        if interactions is None:
            joined = isinstance(items, pd.DataFrame) and ("title" in items or "text" not in items)
            self.source = items if joined or isinstance(items, str | os.PathLike) else None
            interactions = pd.DataFrame({"user_id": [], "item_id": []}, dtype=TEXT)
        interactions = with_usual_ids(interactions)
        if min_rating is not None and "rating" not in interactions:
            raise InputError("The interactions need a rating column.")
        items_used = as_categories(interactions["item_id"], "The item_id")
        positions = locate(self.ids, items_used)
        if len(positions) and positions.min() < 0:
            unknown = items_used[positions.argmin()]
            raise InputError(f"The interactions name the item {unknown!r}, not in the corpus.")
        self.min_rating = min_rating
        #: For display, the titles that the texts start with, where no column has them.
        self.titles: pd.Series | None = None
        #: How its task was split, so that a ranker can validate in the same way.
        self.protocol: Mapping[str, Any] = {}
        self._interactions = interactions.reset_index(drop=True).assign(
            user_id=_without_unused(as_categories(interactions["user_id"], "The user_id")),
            # pandas indexes the categories, which a huge corpus without interactions can skip.
            item_id=pd.Categorical.from_codes(positions, self.ids[: None if len(positions) else 0]),
        )

    @property
    def items(self) -> pd.DataFrame:
        """The catalogue, indexed by id."""
        self.reads += 1
        return own_copy(self._table)

    @property
    def interactions(self) -> pd.DataFrame:
        """The training rows. The `.cat.codes` of both id columns are matrix positions."""
        self.reads += 1
        return own_copy(self._interactions)

    def shared_tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """`items` and `interactions` without the cost of copying, for code that only reads."""
        return self._table.copy(deep=False), self._interactions.copy(deep=False)

    @property
    def users(self) -> pd.Index:
        """The ids of the users with training rows, in the order of the rows of `matrix()`."""
        return self._interactions["user_id"].cat.categories

    def matrix(self, *, liked: bool = False) -> Sparse:
        """Users x items, 1 where a training row exists (or only a liked one)."""
        self.reads += 1
        return (self._liked if liked else self._seen).copy()

    def histories(self, users: pd.Index, *, liked: bool = False) -> Sparse:
        """The rows of `matrix()` for these user ids; an empty row for an unknown user."""
        return self._rows_of(self._liked if liked else self._seen, users)

    def timelines(self, users: pd.Index) -> Sparse:
        """Users x places, oldest first: each row's item position plus 1, negated unless liked."""
        rows = self._interactions
        user, item = (rows[name].array.codes for name in ("user_id", "item_id"))
        liked = np.ones(len(rows), bool) if self.min_rating is None else self._liked_rows()
        # A hash orders equal times, never the order of the rows or of the ids.
        keys = [liked, mix(hash_texts(self.users, seed=2)[user] + self.shuffle[item])]
        if "timestamp" in rows:
            times = rows["timestamp"]
            if times.dtype.kind not in "Mi" or times.hasnans:
                times = times.rank(method="dense", na_option="bottom")
            keys.append(times.astype("int64").to_numpy())
        order = lexsorted(*keys, user)
        steps = ((item.astype(np.int32) + 1) * np.where(liked, 1, -1))[order]
        indptr = np.append(0, np.cumsum(np.bincount(user, minlength=len(self.users))))
        shape = (len(self.users), np.diff(indptr).max(initial=1))
        return self._rows_of(
            scipy.sparse.csr_matrix((steps, places_in_row(indptr), indptr), shape), users
        )

    def under(self, protocol: Mapping[str, Any]) -> "Corpus":
        """The same corpus, as that of a task with this protocol."""
        if protocol == self.protocol or not len(self.users):
            return self
        corpus = copy.copy(self)
        corpus.protocol = protocol
        return corpus

    def counts(self) -> Array:
        """The number of training rows of each item."""
        self.reads += 1
        return np.bincount(self._interactions["item_id"].array.codes, minlength=len(self))

    def features(self) -> Sparse:
        """Items x features, from lists of labels (one column each) or of numbers."""
        cells = self._column("features").reset_index(drop=True).explode().dropna().infer_objects()
        rows = cells.index.to_numpy()
        if cells.dtype.kind not in "fiub":
            columns, labels = cells.astype(TEXT).factorize(sort=True)
            return binary_matrix(rows, columns, (len(self), len(labels)))
        lengths = np.bincount(rows, minlength=len(self))
        if (short := (lengths > 0) & (lengths < lengths.max())).any():
            raise InputError(
                f"The item {self.ids[short.argmax()]!r} has fewer numeric features than others. "
                "Give vectors of one length, or labels as strings."
            )
        columns = cells.groupby(level=0).cumcount().to_numpy()
        return scipy.sparse.csr_matrix(
            (cells.to_numpy(float), (rows, columns)), (len(self), lengths.max())
        )

    @cached_property
    def _seen(self) -> Sparse:
        return self._matrix_of(slice(None))

    @cached_property
    def _liked(self) -> Sparse:
        if self.min_rating is None:
            return self._seen
        return self._matrix_of(self._liked_rows())

    def _liked_rows(self) -> Array:
        liked: Array = self._interactions["rating"].to_numpy() >= self.min_rating
        return liked

    def _rows_of(self, matrix: Sparse, users: pd.Index) -> Sparse:
        rows = self.users.get_indexer(users)
        known = matrix[rows[rows >= 0]]
        indptr = known.indptr[np.concatenate([[0], np.cumsum(rows >= 0)])]
        return scipy.sparse.csr_matrix(
            (known.data, known.indices, indptr), shape=(len(users), matrix.shape[1])
        )

    def _matrix_of(self, rows: Array | slice) -> Sparse:
        users, items = (self._interactions[name].array.codes for name in ("user_id", "item_id"))
        return binary_matrix(users[rows], items[rows], (len(self.users), len(self)))


def _without_unused(ids: pd.Categorical) -> pd.Categorical:
    # pandas' own method sorts the codes, which is slow on millions of rows.
    used = np.zeros(len(ids.categories), bool)
    used[ids.codes] = True
    if used.all():
        return ids
    codes = (np.cumsum(used, dtype=np.int32) - 1)[ids.codes]
    return pd.Categorical.from_codes(codes, ids.categories[used], validate=False)
