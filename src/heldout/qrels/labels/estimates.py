"""What people would have given each system, from a model's grades and a sample of theirs."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
import scipy

from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT
from heldout.metrics import Metric, Positions
from heldout.qrels.labels.merging import PAIR, merge_votes
from heldout.qrels.labels.reading import read_grades
from heldout.qrels.labels.scales import Scale
from heldout.tables import Source

_MODEL_STEPS = 10
_PENALTIES = (1, 3, 10, 30, 100, 1000)
#: A sample may happen to miss the model's rare errors. This many of the largest are allowed for.
_UNSEEN_ERRORS = 1.5


@dataclass(frozen=True, eq=False)
class SpotCheck:
    """A sample of the pairs that count for some systems, drawn with known chances."""

    metric: str
    #: Every pair that counts: `query_id`, `item_id`, the `model`'s grade, people's grade if it was
    #: `known` before the draw, its `chance` of being drawn, and whether it was `drawn`.
    pool: pd.DataFrame
    #: By system, two rows: the items above each pair, and those tied with it (0 if it is unranked).
    places: dict[str, Array]
    n_queries: int
    min_grade: float | None = None

    @property
    def pairs(self) -> pd.DataFrame:
        """`query_id` and `item_id`: what people should grade."""
        return self.pool.loc[self.pool["drawn"], PAIR].reset_index(drop=True)

    @cached_property
    def weights(self) -> pd.DataFrame:
        """Pairs x systems: what a grade of 1 would add to the system's figure."""
        shares = {name: worth(self.metric, *place) for name, place in self.places.items()}
        return pd.DataFrame(shares) / self.n_queries

    def estimate(self, grades: Source, *, partial: bool = False) -> pd.DataFrame:
        """By system: the `value` that people would have given, from `low` to `high` at 95%.

        `model` is the figure by the model's grades. Both are means over all the task's queries.
        `grades` has `query_id`, `item_id` and `grade` for each of `pairs`. With `partial` it may
        lack some, and the interval widens by all that any grades of theirs could do.
        """
        table = self._corrected(self.weights, grades, partial)
        table[["value", "low"]] = table[["value", "low"]].clip(lower=0)
        return table.rename_axis("system")

    def differences(self, grades: Source, *, partial: bool = False) -> pd.DataFrame:
        """The same for the `first` system less the `second`, for every two. The first leads."""
        order = self.estimate(grades, partial=partial)["value"].sort_values(ascending=False).index
        both = pd.MultiIndex.from_tuples(list(combinations(order, 2)), names=["first", "second"])
        first, second = (self.weights[both.get_level_values(n)].to_numpy() for n in (0, 1))
        return self._corrected(pd.DataFrame(first - second, columns=both), grades, partial)

    def people(self, grades: Source) -> Array:
        """For each pair of the pool, people's grade if it belongs to the sample, or else NaN."""
        if not isinstance(grades, pd.DataFrame):
            grades = read_grades(grades, Scale(), "people", None).votes
        if missing := [name for name in (*PAIR, "grade") if name not in grades]:
            raise InputError(f"The grades have no column {missing[0]!r}.")
        given = grades.dropna(subset="grade").astype(dict.fromkeys(PAIR, TEXT))
        numbers = pd.to_numeric(given["grade"], errors="coerce").astype(float)
        if not np.isfinite(numbers).all():
            raise InputError("A grade must be a number. Leave it empty if nobody gave one.")
        merged = merge_votes(given[PAIR].assign(grade=numbers, annotator="people"))
        found = self.pool[PAIR].merge(merged, "left", on=PAIR)["grade"]
        # A grade that somebody chose to give has no known chance, so it has no place here.
        sampled = self.pool["drawn"] | self.pool["known"].notna()
        return np.asarray(found.where(sampled).fillna(self.pool["known"]), float)

    def _corrected(self, weights: pd.DataFrame, grades: Source, partial: bool) -> pd.DataFrame:
        """The difference estimator: the predicted total, plus each error over its chance."""
        people, drawn = self.people(grades), self.pool["drawn"].to_numpy()
        seen = np.isfinite(people)
        if (lacking := drawn & ~seen).any() and not (partial and seen.any()):
            raise InputError(
                f"{lacking.sum():,} of the {plural(int(drawn.sum()), 'drawn pair')} have no grade. "
                "Grade them all, or pass partial=True for wider intervals."
            )
        gains, by_model = self._gains(people), self._gains(self.pool["model"].to_numpy())
        predicted = _predicted(
            self._features(), pd.factorize(self.pool["query_id"])[0], gains, seen
        )
        errors, widest = np.where(seen, gains - predicted, 0), max(gains.max(), by_model.max(), 1)
        chance, worths = self.pool["chance"].to_numpy(), weights.to_numpy()
        stands_for = worths / chance[:, None]
        value = predicted @ worths + errors @ stands_for

        # Hajek's variance for a sample of fixed size. A pair that was sure to be drawn adds none.
        unsure = np.where(seen, 1 - chance, 0)
        terms, n = errors[:, None] * stands_for, max(int(np.count_nonzero(unsure)), 2)
        centre = unsure @ terms / (unsure.sum() or 1)
        variance = unsure @ (terms - centre) ** 2 * n / (n - 1)
        # The size of one error, as the pairs that count for this figure have it on average.
        influence = np.abs(worths).T * (chance < 1)
        step = (influence * (1 - chance) * stands_for.T**2).sum(axis=1)
        variance += _UNSEEN_ERRORS * widest**2 * step / np.maximum(influence.sum(axis=1), 1e-300)
        margin = scipy.special.stdtrit(n - 1, 0.975) * np.sqrt(variance)
        extremes = [(gain - predicted)[lacking, None] * stands_for[lacking] for gain in (0, widest)]
        columns = {
            "value": value,
            "low": value - margin + np.minimum(*extremes).sum(axis=0),
            "high": value + margin + np.maximum(*extremes).sum(axis=0),
            "model": by_model @ worths,
        }
        return pd.DataFrame(columns, weights.columns)

    def _gains(self, grades: Array) -> Array:
        """What each grade is worth to the metric, in grades of 1."""
        top = np.zeros(len(grades), int), np.ones(len(grades), int)
        gains = worth(self.metric, *top, np.nan_to_num(grades), self.min_grade)
        return np.asarray(gains / worth(self.metric, *top))

    def _features(self) -> Array:
        """What predicts people's grades, besides the query: the model's, and the systems' ranks."""
        model, weights = self.pool["model"].to_numpy(), self.weights.to_numpy()
        graded = model[np.isfinite(model)]
        shares = np.linspace(0, 1, _MODEL_STEPS + 1)
        steps = np.unique(np.quantile(graded, shares, method="lower")) if len(graded) else graded
        ranks = weights / weights.max()
        return np.column_stack([model[:, None] >= steps, ranks, 3 * ranks.mean(axis=1)])


def worth(
    metric: str,
    above: Array,
    tied: Array,
    grade: Array | None = None,
    min_grade: float | None = None,
) -> Array:
    """For each pair, the metric of a query for which nothing else is relevant."""
    grade = np.ones(len(above)) if grade is None else grade
    relevant = grade > 0 if min_grade is None else grade >= min_grade
    alone = Positions(len(grade), np.arange(len(grade)), grade, relevant, above, tied)
    return np.asarray(Metric.parse(metric)(alone))


def _predicted(features: Array, query: Array, gains: Array, seen: Array) -> Array:
    """A ridge regression's guess for each pair, made without that pair's own grade.

    A pair's guess then owes nothing to its being drawn, so its error is an honest one. Each query
    has a term too, which is its shrunken mean, so only the features' slopes need solving for.
    """
    if seen.sum() < 2:
        return np.zeros(len(gains))
    features = np.column_stack([np.ones(len(gains)), features])
    sample, given, asked = features[seen], gains[seen], query[seen]
    sizes, sums = (
        np.bincount(asked, minlength=query.max() + 1),
        np.zeros((query.max() + 1, sample.shape[1])),
    )
    np.add.at(sums, asked, sample)
    fits = []
    for penalty in _PENALTIES:
        share = 1 / (sizes + penalty)
        within = sample - (sums * share[:, None])[asked]
        penalties = np.diag([0, *[penalty] * (sample.shape[1] - 1)])
        inverse = np.linalg.inv(within.T @ sample + penalties)
        guesses = features @ (inverse @ (within.T @ given))
        guesses += (np.bincount(asked, given - guesses[seen], len(sizes)) * share)[query]
        leverage = share[asked] + ((within @ inverse) * within).sum(axis=1)
        guesses[seen] = given - (given - guesses[seen]) / (1 - leverage)
        fits.append(guesses)
    best = min(fits, key=lambda guesses: ((guesses[seen] - given) ** 2).sum())
    return np.asarray(best)
