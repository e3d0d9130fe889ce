"""Any scorer or top-N pipeline of LensKit, which takes one query at a time."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from heldout.adapters.peers.recommender import PeerRecommender, latest_of_each_pair
from heldout.errors import RankerError, require
from heldout.helpers.arrays import Array
from heldout.helpers.describing import Detail, describe, withheld
from heldout.ranking import Scorer
from heldout.task import Corpus, Queries


@dataclass(eq=False, repr=False)
class LensKit(PeerRecommender, Scorer):
    """As in `LensKit(ItemKNNScorer())`. A pipeline keeps its own candidates and reranker."""

    seed: int = 0

    def _train(self, rows: pd.DataFrame, corpus: Corpus) -> Any:
        lenskit, data = require("lenskit", "lenskit"), require("lenskit.data", "lenskit")
        self._is_pipeline = isinstance(self.model, lenskit.Pipeline)
        if isinstance(self.model, type) or not (self._is_pipeline or callable(self.model)):
            raise RankerError(f"{self} needs a scorer or a pipeline, as in LensKit(PopScorer()).")
        rows = latest_of_each_pair(rows).filter(["user_id", "item_id", "rating", "timestamp"])
        dataset = data.from_interactions_df(rows.reset_index(drop=True))
        own = self.model.clone() if self._is_pipeline else copy.deepcopy(self.model)
        self.fitted = own if self._is_pipeline else lenskit.topn_pipeline(own)
        options = require("lenskit.training", "lenskit").TrainingOptions(rng=self.seed)
        self.fitted.train(dataset, options)
        self._known = data.ItemList.from_vocabulary(dataset.items)
        return dataset.items.ids()

    def score(self, queries: Queries) -> Array:
        data = require("lenskit.data", "lenskit")
        scores = np.full((len(queries), len(self._corpus)), -np.inf, np.float32)
        has_own = self._has_own_history(queries)
        for row, user in enumerate(queries.users):
            history = None
            if has_own[row]:
                known = np.intersect1d(queries.history[row].indices, self._items)
                history = data.ItemList(np.asarray(self._corpus.ids[known], object))
            query = data.RecQuery(user_id=None if pd.isna(user) else user, history_items=history)
            items, values = self._listed(query) if self._is_pipeline else self._scored(query)
            scores[row, items] = np.where(np.isnan(values), -np.inf, values)
        self._unserved.update(queries.ids[(scores == -np.inf).all(axis=1)])
        return scores

    def _scored(self, query: Any) -> tuple[Array, Array]:
        return self._read(self.fitted.run("scorer", query=query, items=self._known))

    def _listed(self, query: Any) -> tuple[Array, Array]:
        items, values = self._read(self.fitted.run("recommender", query=query, n=len(self._items)))
        # A reranker's order is the ranking, whatever scores it leaves on the items.
        by_score = not np.isnan(values).any() and (values[1:] <= values[:-1]).all()
        return items, values if by_score else -np.arange(len(items))

    def _read(self, items: Any) -> tuple[Array, Array]:
        values = items.scores() if len(items) else None
        positions = self._items[items.numbers(vocabulary=self._known.vocabulary)]
        return positions, np.full(len(items), np.nan) if values is None else values

    def _described(self, detail: Detail) -> str:
        scorer = self.model
        if hasattr(scorer, "node"):
            scorer = getattr(scorer.node("scorer", missing="none"), "component", None)
        text = _with_settings(scorer, detail)
        text = text if scorer is self.model else f"Pipeline({text})"
        return f"{text}, seed={self.seed}" if self.seed else text


def _with_settings(scorer: Any, detail: Detail) -> str:
    if (config := getattr(scorer, "config", None)) is None:
        return describe(scorer, detail)
    if type(config).__module__.startswith("lenskit."):  # whose text names methods, and is public
        detail = max(detail, Detail.TEXT)
    adapter = require("pydantic", "lenskit").TypeAdapter(type(config))
    changed = adapter.dump_python(config, exclude_defaults=True)
    texts = {key: describe(value, detail) for key, value in changed.items() if not withheld(key)}
    settings = ", ".join(f"{key}={text}" for key, text in texts.items() if text)
    return f"{type(scorer).__name__}({settings})".removesuffix("()")
