"""`spot_check`: which of a model's grades people should check."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT
from heldout.labelling.placing import named, placed
from heldout.metrics import Metric, Needs, Positions
from heldout.qrels.labels.estimates import SpotCheck, worth
from heldout.qrels.labels.merging import PAIR
from heldout.ranking import Ranker
from heldout.task import Task
from heldout.task.fingerprint import hash_texts

_LEAST_BUDGET = 2


def spot_check(
    systems: Sequence[Ranker],
    task: Task,
    budget: int = 300,
    metric: str = "dcg@10",
    seed: int = 0,
    graded: pd.DataFrame | None = None,
) -> SpotCheck:
    """Draw at most `budget` pairs for people to grade, on a task whose grades are a model's.

    A pair's chance follows its weight in the systems' figures. `graded` has the `query_id`,
    `item_id` and `grade` that people gave before: these count in full, and cost no budget.
    """
    measure = _summed(metric)
    if not isinstance(budget, int | np.integer) or budget < _LEAST_BUDGET:
        raise InputError(f"The budget is a number of pairs, 2 or more, not {budget!r}.")
    lists = {name: placed(s, task, measure.k or 0) for name, s in named(systems).items()}
    pool = pd.concat(each[PAIR] for each in lists.values()).drop_duplicates()
    if pool.empty:
        raise InputError(f"The systems return nothing for {task}, so there is nothing to check.")
    pool = pool.sort_values(PAIR, ignore_index=True)

    def column(table: pd.DataFrame, name: str) -> Array:
        table = table.astype(dict.fromkeys(PAIR, TEXT)).drop_duplicates(PAIR)
        return np.asarray(pool[PAIR].merge(table, "left", on=PAIR)[name], float)

    places = {
        name: np.nan_to_num([column(each, "above"), column(each, "tied")]).astype(int)
        for name, each in lists.items()
    }
    known = np.nan if graded is None else column(graded, "grade")
    pool = pool.assign(model=column(task.qrels, "grade"), known=known)
    check = SpotCheck(str(measure), pool, places, len(task.queries), task.min_grade)
    return redrawn(check, budget, seed)


def redrawn(check: SpotCheck, budget: int, seed: int) -> SpotCheck:
    """A systematic sample, spread evenly over the queries and over the model's grades in each."""
    pool, unknown = check.pool, check.pool["known"].isna().to_numpy()
    chance = np.ones(len(pool))
    # These chances make the sum of the systems' variances least.
    chance[unknown] = _chances(np.linalg.norm(check.weights[unknown], axis=1), budget)
    # A second round must not reuse the numbers that picked the first.
    random = np.random.default_rng([seed % 2**64, int(unknown.sum())])
    query = hash_texts(pool["query_id"], seed=int(random.integers(2**63)))
    order = np.lexsort((random.random(len(pool)), pool["model"], query))
    order = order[chance[order] < 1]
    passed = np.floor(random.random() + np.concatenate([[0], np.cumsum(chance[order])]))
    drawn = unknown.copy()
    drawn[order] = np.diff(passed) > 0
    return replace(check, pool=pool.assign(chance=chance, drawn=drawn))


def _chances(sizes: Array, budget: int) -> Array:
    """In proportion to the sizes, summing to the budget, and none over 1."""
    if len(sizes) <= budget:
        return np.ones(len(sizes))
    falling = np.sort(sizes)[::-1]
    # The factor if the j largest are certain, for each j. The first that fits is the one.
    factors = (budget - np.arange(budget)) / np.cumsum(falling[::-1])[::-1][:budget]
    return np.asarray(np.minimum(sizes * factors[np.argmax(factors * falling[:budget] <= 1)], 1))


def _summed(metric: str) -> Metric:
    """The metric, if it is a sum over the top pairs. Only a sum can be estimated from a sample."""
    measure = Metric.parse(metric)
    if measure.k and measure.needs == Needs.POSITIONS:
        # Two items in a tie across the cutoff must be worth together what they are worth apart.
        grade, above, tied = np.array([1.0, 2.0]), np.zeros(2, int), np.full(2, measure.k + 1)
        together = measure(Positions(1, np.zeros(2, int), grade, grade > 0, above, tied))
        if np.allclose(together, worth(str(measure), above, tied, grade).sum()):
            return measure
    raise InputError(
        f"A spot check needs a sum over the top k, such as dcg@10 or precision@10. {measure} "
        "depends on grades that a sample does not hold."
    )
