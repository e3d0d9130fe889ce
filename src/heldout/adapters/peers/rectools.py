"""Any model of RecTools, through its own `recommend`."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from heldout.adapters.peers.recommender import PeerRecommender, portable
from heldout.errors import RankerError, require
from heldout.helpers.describing import Detail, describe
from heldout.ranking import Searcher
from heldout.task import Corpus, Queries


class RecTools(PeerRecommender, Searcher):
    """As in `RecTools(EASEModel())`. A rating is the row's weight, and an unset seed is 0."""

    lower_is_better = False
    # Each call of `recommend` builds the matrix of all training rows again.
    _batches_at_once = 32

    def dataset(self, rows: pd.DataFrame, corpus: Corpus) -> Any:
        """The `Dataset` of these rows, under RecTools' headers. Override it to add features."""
        return require("rectools.dataset", "rectools").Dataset.construct(rows)

    def _train(self, rows: pd.DataFrame, corpus: Corpus) -> Any:
        if not isinstance(self.model, require("rectools.models.base", "rectools").ModelBase):
            raise RankerError(f"{self} needs a RecTools model object, as in RecTools(EASEModel()).")
        times = pd.to_datetime(rows.get("timestamp", pd.Series(0, rows.index)), utc=True)
        rows = rows.assign(weight=rows.get("rating", 1.0), datetime=times.dt.tz_localize(None))
        self._dataset = self.dataset(rows, corpus)
        self.fitted = copy.deepcopy(self.model)
        for part in (self.fitted, _wrapped(self.fitted)):
            if getattr(part, "random_state", 0) is None:
                part.random_state = 0
        self.fitted.fit(self._dataset)
        return self._dataset.item_id_map.external_ids

    def search(self, queries: Queries, k: int) -> list[list[tuple[str, float]]]:
        users = queries.users
        listed = self.fitted.recommend(
            np.asarray(users.dropna().unique(), object),
            self._dataset,
            min(k, len(self._items)),
            filter_viewed=not (self._corpus.histories(users) > queries.excluded).nnz,
            on_unsupported_targets="ignore",
        )
        hits: dict[str, list[tuple[str, float]]] = {}
        columns = (listed[name].tolist() for name in ("user_id", "item_id", "score"))
        for user, item, score in zip(*columns, strict=True):
            hits.setdefault(user, []).append((item, score))
        new = np.flatnonzero(self._corpus.users.get_indexer(users) < 0)
        self._unserved.update(queries.ids[row] for row in new if users[row] not in hits)
        self._unread.update(queries.ids[self._has_own_history(queries)])
        return [hits.get(user, []) for user in users]

    def _described(self, detail: Detail) -> str:
        shown = portable(self.model)
        if wrapped := _wrapped(shown):
            shown.model = portable(wrapped)
        return describe(shown, detail)


def _wrapped(model: Any) -> Any:
    """The model of implicit or LightFM that a wrapper was given, if it is one."""
    return getattr(model, "_model", None)
