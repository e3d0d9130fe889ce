"""Fitting a Surprise algorithm on a corpus, and choosing how to read its estimates."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from heldout import parallel
from heldout.adapters.learning import diverged
from heldout.adapters.surprise.estimates import reader_for
from heldout.errors import RankerError, require
from heldout.helpers.describing import Detail, describe
from heldout.helpers.naming import call_name
from heldout.ranking import Wrapper
from heldout.task import Corpus

# How many square float64 matrices Surprise holds at once for each similarity.
_SQUARES = {"msd": 3, "cosine": 5, "pearson_baseline": 5, "pearson": 7}
_DEFAULT_OPTIONS = {"sim_options": {"user_based": True}, "bsl_options": {}}


@dataclass(eq=False, repr=False)
class Surprise(Wrapper):
    """Ranks by a Surprise algorithm's unclipped estimate, as in `Surprise(SVD(n_factors=50))`.

    The algorithm is fitted in place, with seed 0 if its `random_state` is None. Surprise's own
    algorithms are read from their fitted arrays, and any other through `predict`.
    """

    algorithm: Any
    # A sound predictor of ratings, such as Slope One, may know nothing of who rates what.
    uses_queries = False

    def __str__(self) -> str:
        return self.name or f"{type(self).__name__}({_short_name(self.algorithm)})"

    def fit(self, corpus: Corpus) -> None:
        surprise = require("surprise", "surprise")
        if not isinstance(self.algorithm, surprise.AlgoBase):
            raise RankerError(f"{self} needs a Surprise algorithm object, as in Surprise(SVD()).")
        rows = corpus.interactions
        if not len(rows) or "rating" not in rows or rows["rating"].hasnans:
            raise RankerError(
                f"{self} needs a rating in every training row. Without ratings, use EASE or ALS."
            )
        self._check_memory(surprise, len(corpus.users), int(np.count_nonzero(corpus.counts())))
        ratings = rows["rating"].astype(float)
        data = surprise.Dataset(surprise.Reader(rating_scale=(ratings.min(), ratings.max())))
        columns = (rows["user_id"].tolist(), rows["item_id"].tolist(), ratings.tolist())
        trainset = data.construct_trainset(list(zip(*columns, [None] * len(rows), strict=True)))
        with _seeded(self.algorithm):
            try:
                self.algorithm.fit(trainset)
            except ZeroDivisionError as error:
                if not (zeros := int((ratings == 0).sum())):
                    raise
                raise RankerError(
                    f"{self} divided by zero, as cosine similarity and NMF do with ratings of 0 "
                    f"(there are {zeros:,}). If 0 means unrated, leave those rows out. If not, add "
                    "1 to every rating, or use the msd similarity."
                ) from error
        for name in ("pu", "qi", "yj", "bu", "bi"):
            learned = getattr(self.algorithm, name, None)
            if isinstance(learned, np.ndarray) and not np.isfinite(learned).all():
                raise diverged(self)
        self.chosen = reader_for(self.algorithm, name=str(self))
        self.chosen.fit(corpus)

    def _check_memory(self, surprise: Any, n_users: int, n_items: int) -> None:
        needed = 0
        if isinstance(self.algorithm, surprise.SlopeOne):
            needed = 16 * n_items**2
        elif isinstance(self.algorithm, surprise.prediction_algorithms.knns.SymmetricAlgo):
            options = self.algorithm.sim_options
            squares = _SQUARES.get(options.get("name", "msd").lower(), 1)
            needed = 8 * squares * (n_users if options["user_based"] else n_items) ** 2
        parallel.ensure_memory(needed, str(self), "Use a factor model such as SVD.")


@contextmanager
def _seeded(algorithm: Any) -> Iterator[None]:
    if getattr(algorithm, "random_state", 0) is not None:
        yield
        return
    algorithm.random_state = 0
    try:
        yield
    finally:
        algorithm.random_state = None


def _short_name(algorithm: Any) -> str:
    """The constructor call, without the settings that Surprise filled in by itself."""
    stock = [cls for cls in type(algorithm).__mro__ if cls.__module__.startswith("surprise.")]
    if not stock:
        return describe(algorithm)
    rates = {key: value for key, value in vars(stock[0]()).items() if key.startswith(("lr", "reg"))}
    shown = copy.copy(algorithm)
    for key, default in (rates | _DEFAULT_OPTIONS).items():
        if vars(shown).get(key) == default:
            del vars(shown)[key]
    vars(shown).pop("verbose", None)
    # The text in Surprise's own arguments names similarities and methods.
    text = describe(shown, Detail.TEXT if stock[0] is type(algorithm) else Detail.NUMBERS)
    # These two may have come through **kwargs, where `describe` does not look.
    unseen = {
        key: options
        for key, default in _DEFAULT_OPTIONS.items()
        if (options := getattr(algorithm, key, default)) != default and key not in text
    }
    return f"{text} {call_name('with', **unseen)}" if unseen else text
