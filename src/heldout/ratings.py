"""Rating prediction under k-fold cross-validation."""

from functools import cached_property
from time import perf_counter

import numpy as np
import pandas as pd

from heldout.errors import InputError, RankerError
from heldout.evaluation.provenance import origin, provenance
from heldout.helpers.arrays import Array, spans
from heldout.helpers.naming import call_name
from heldout.helpers.text import TEXT
from heldout.metrics import Metrics, Needs, parse_metrics
from heldout.qrels.logs.log import Log
from heldout.qrels.splits import rating_folds
from heldout.ranking import Ranker, ScoreReader
from heldout.ranking.blocks import CELLS
from heldout.results.building import build_result
from heldout.results.result import Result, TaskInfo
from heldout.task import Corpus, Task
from heldout.task.fingerprint import digest, table_hash
from heldout.task.ids import locate


class RatingTask:
    """Predict each rating of a log from the other folds. The metrics are `rmse` and `mae`.

    The system is any ranker whose scores are ratings, such as `Surprise(SVD())`. In the result, a
    query is one rating, and both columns of `per_query` hold its absolute error.
    """

    def __init__(self, log: Log, k: int = 5, *, seed: int = 0, name: str | None = None) -> None:
        if not isinstance(log, Log):
            raise InputError(f"RatingTask needs a log from read_log, not {type(log).__name__}.")
        if "rating" not in log.interactions or log.interactions["rating"].hasnans:
            raise InputError(f"Rating prediction needs a rating in every row of {log.name}.")
        rating_folds(log, k, seed=seed)  # refuses a bad k now, and not in the first evaluation
        self.log, self.k, self.seed = log, k, seed
        self.name = name or f"{log.name} {call_name('ratings', k=k, seed=seed or None)}"

    def __str__(self) -> str:
        return self.name

    @cached_property
    def fingerprint(self) -> str:
        folds = [table_hash(test) for _, test in rating_folds(self.log, self.k, seed=self.seed)]
        return digest(["ratings", table_hash(self.log.items), folds])

    def run(self, system: Ranker, metrics: Metrics | None = None) -> Result:
        wanted = parse_metrics(("rmse", "mae") if metrics is None else metrics)
        if others := [metric for metric in wanted if Needs.RATINGS not in metric.needs]:
            raise InputError(f"{others[0]} needs a ranking task. {self} has rmse and mae.")
        if not isinstance(system, Ranker):
            raise RankerError(
                f"{type(system).__name__} is not a ranker. Wrap an algorithm: Surprise(SVD())."
            )
        folds, models, notices = [], [], list(self.log.notices)
        timings = {"fit": 0.0, "rank": 0.0}
        for corpus, test in rating_folds(self.log, self.k, seed=self.seed):
            started = perf_counter()
            system.fit(corpus)
            fitted = perf_counter()
            folds.append(test.assign(error=rating_errors(system, corpus, test)))
            timings["fit"] += fitted - started
            timings["rank"] += perf_counter() - fitted
            models.append(system.provenance())
            notices += system.notices()

        rows = pd.concat(folds).astype({"user_id": TEXT, "item_id": TEXT})
        rows = rows.sort_values(["user_id", "item_id", "rating"], ignore_index=True)
        rows.index = rows.index.astype(TEXT).str.zfill(len(str(len(rows)))).rename("query_id")
        spreads = {
            f"{metric} sd over folds": float(np.std([metric.mean(f["error"]) for f in folds]))
            for metric in wanted
        }
        return build_result(
            str(system),
            TaskInfo(
                name=self.name,
                fingerprint=self.fingerprint,
                n_items=len(self.log.items),
                protocol={"name": "rating prediction", "folds": self.k, "seed": self.seed},
                details=self.log.details,
                personal=True,
            ),
            rows.index,
            {metric: metric(rows["error"].to_numpy()) for metric in wanted},
            groups=rows["user_id"],
            origin=origin(system, self, wanted),
            notices=tuple(dict.fromkeys(notices)),
            timings=timings,
            measurements=spreads,
            provenance=provenance(system) | {"model": {"folds": models} if any(models) else {}},
        )


def rating_errors(ranker: Ranker, corpus: Corpus, test: pd.DataFrame) -> Array:
    """A fitted ranker's absolute error on each row, with scores clipped to the rating scale."""
    rows, users = test["user_id"].astype(TEXT).factorize(sort=True)
    items = locate(corpus.ids, test["item_id"])
    pairs = pd.DataFrame({"query_id": test["user_id"], "item_id": test["item_id"]})
    queries = Task(corpus, pd.DataFrame({"user": users}, users), candidates=pairs).queries
    reader, predicted = ScoreReader(ranker, corpus, len(corpus)), np.empty(len(test))
    order = np.argsort(rows)
    bounds = rows[order].searchsorted(np.arange(len(users) + 1))
    for span in spans(len(users), CELLS // len(corpus)):
        inside = order[bounds[span.start] : bounds[span.stop]]
        predicted[inside] = reader.scores(queries[span])[rows[inside] - span.start, items[inside]]
    if not (finite := np.isfinite(predicted)).all():
        user, item = test.iloc[finite.argmin()][["user_id", "item_id"]]
        raise RankerError(f"{ranker} predicted no rating for user {user!r} and item {item!r}.")
    low, high = corpus.interactions["rating"].agg(["min", "max"])
    clipped = predicted.clip(low, high)
    if low < high and np.mean(clipped != predicted) > 0.5:
        raise RankerError(
            f"{ranker} does not predict ratings: most of its scores are outside {low:g} to "
            f"{high:g}. Evaluate it on a ranking task."
        )
    errors: Array = abs(clipped - test["rating"].to_numpy(float))
    return errors
