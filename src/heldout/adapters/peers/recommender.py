"""What the adapters for other libraries' recommenders share: rows, names and notices."""

import copy
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from heldout.adapters.learning import training_matrix
from heldout.errors import RankerError, plural
from heldout.helpers.arrays import Array
from heldout.helpers.describing import Detail, describe
from heldout.ranking import Ranker
from heldout.shipping import Tally
from heldout.task import Corpus, Queries


@dataclass(eq=False, repr=False)
class PeerRecommender(Ranker):
    """Trains a copy of `model`, kept as `fitted`, so that no task's rows reach the next task."""

    model: Any
    #: False gives the library every row as a plain interaction, without its rating.
    ratings: bool = True

    @abstractmethod
    def _train(self, rows: pd.DataFrame, corpus: Corpus) -> Any:
        """Set `fitted`, and return the ids of the items that it knows, in the library's order."""

    def _described(self, detail: Detail) -> str:
        return describe(portable(self.model), detail)

    def _call(self, *, exact: bool) -> str:
        model = self._described(Detail.EXACT if exact else Detail.NUMBERS)
        return f"{type(self).__name__}({model}{'' if self.ratings else ', ratings=False'})"

    def fit(self, corpus: Corpus) -> None:
        training_matrix(self, corpus)
        rows = corpus.interactions.astype({"user_id": object, "item_id": object})
        if not self.ratings:
            rows = rows.drop(columns="rating", errors="ignore")
        if "rating" in rows and rows["rating"].hasnans:
            raise RankerError(f"{self} needs a rating in every training row, or ratings=False.")
        self._corpus, self._unserved, self._unread = corpus, Tally(), Tally()
        self._items = corpus.ids.get_indexer(pd.Index(self._train(rows, corpus)))

    def _has_own_history(self, queries: Queries) -> Array:
        """Which queries have a history, such as a session, that is not their training rows."""
        differing = queries.history != self._corpus.histories(queries.users)
        own: Array = np.diff(differing.indptr) > 0
        return own

    def notices(self) -> list[str]:
        found = super().notices()
        if self._unserved:
            found.append(
                "The model cannot serve new users, and ranked nothing for "
                f"{plural(len(self._unserved), 'query')}. Fallback(..., Popularity()) serves them."
            )
        if new := len(self._corpus) - len(self._items):
            found.append(f"The model cannot recommend {plural(new, 'item')} without training rows.")
        if self._unread:
            found.append(
                "The model knows a user only by their training rows, so it did not read the "
                f"history of {plural(len(self._unread), 'query')}."
            )
        return found


def portable(model: Any) -> Any:
    """A copy to name it by, without what it filled in, such as this machine's number of cores."""
    if isinstance(model, type) or not hasattr(model, "__dict__"):
        return model
    shown = copy.copy(model)
    for key, value in vars(model).items():
        if "threads" in key or key == "verbose" or (isinstance(value, dict) and not value):
            del vars(shown)[key]
    return shown


def latest_of_each_pair(rows: pd.DataFrame) -> pd.DataFrame:
    """For a library that takes a user and an item only once."""
    in_time = rows.sort_values("timestamp", kind="stable") if "timestamp" in rows else rows
    return in_time.drop_duplicates(["user_id", "item_id"], keep="last").sort_index()
