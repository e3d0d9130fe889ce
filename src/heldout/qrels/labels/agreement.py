"""How far annotators agree: Cohen's kappa, Fleiss' kappa and Krippendorff's alpha.

Each is 1 - observed / chance disagreement. Items with the same votes are counted together, so a
bootstrap is one matrix of counts and costs the same for any number of items. The tests hold these
to scikit-learn, statsmodels and krippendorff, which offer no such batch.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.qrels.labels.merging import PAIR, by_models, merge_votes

#: The figures that can stand for a whole set of labels, in words.
STATISTICS = {
    "quadratic": "mean pairwise quadratic-weighted Cohen's kappa",
    "linear": "mean pairwise linear-weighted Cohen's kappa",
    "kappa": "mean pairwise unweighted Cohen's kappa",
    "fleiss": "Fleiss' kappa",
    "nominal": "nominal Krippendorff's alpha",
    "ordinal": "ordinal Krippendorff's alpha",
    "interval": "interval Krippendorff's alpha",
}
MOST_ANNOTATORS = 200
MOST_GRADES = 101
_RESAMPLES = 1000
_NO_VARIATION = "every vote is the same grade, so chance alone explains the agreement"

#: From kinds of item (rows) and samples (rows of how often each kind occurs) to values by name.
_Measure = Callable[[Array, Array], dict[str, Array]]


def agreement(votes: pd.DataFrame) -> dict[str, Any]:
    """JSON-like agreement figures for `query_id`, `item_id`, `annotator` and `grade`.

    Takes one row per annotator and item. Cohen's kappa uses the items that both annotators judged,
    Fleiss' those that all judged, and alpha those with two votes or more. Weights follow the
    grades' values, so a grade that nobody used still keeps its neighbours apart. Intervals are 95%
    bootstrap percentiles over items. An undefined value is None, with the reason in `undefined`.
    """
    item = votes.groupby(["query_id", "item_id"], observed=True).ngroup().to_numpy()
    annotator, names = votes["annotator"].factorize(sort=True)
    grade, values = votes["grade"].astype(float).factorize(sort=True)
    if len(names) > MOST_ANNOTATORS or len(values) > MOST_GRADES:
        raise InputError(
            f"Agreement takes up to {MOST_ANNOTATORS} annotators and {MOST_GRADES} grades, and "
            f"these judgments have {len(names):,} and {len(values):,}."
        )
    scale = values.to_numpy() if len(values) else np.zeros(1)  # only models may have graded
    given = np.full((len(names), item.max(initial=-1) + 1), -1, np.int8)
    given[annotator, item] = grade
    tallies = np.zeros((given.shape[1], len(scale)), np.uint8)
    np.add.at(tallies, (item, grade), 1)
    n_votes = tallies.sum(axis=1)

    cohen = []
    for a, b in combinations(range(len(names)), 2):
        shared = np.flatnonzero((given[a] >= 0) & (given[b] >= 0))
        both = np.column_stack([given[a, shared], given[b, shared]])
        figures = _estimate(partial(_cohen, scale), both, "they judged no item in common")
        cohen.append({"a": names[a], "b": names[b], **figures})
    complete = tallies[n_votes == max(len(names), 2)]
    return {
        "annotators": list(names),
        "items": len(tallies),
        "judgments": len(votes),
        "cohen": cohen,
        "fleiss": _estimate(_fleiss, complete, "no item has two or more votes, one from everyone"),
        "alpha": _estimate(partial(_alpha, scale), tallies[n_votes > 1], "no item has two votes"),
    }


def model_agreement(votes: pd.DataFrame) -> list[dict[str, Any]]:
    """Cohen's kappa of each model with people's merged grades or, if none, with the others'."""
    models, people = votes[by_models(votes)], merge_votes(votes[~by_models(votes)])
    if people.empty:
        return list(agreement(models)["cohen"])
    people = people.assign(annotator="people")
    return [
        agreement(pd.concat([own[[*PAIR, "annotator", "grade"]], people]))["cohen"][0]
        for _, own in models.groupby("annotator")
    ]


def overall(figures: dict[str, Any], statistic: str) -> float | None:
    """One of `STATISTICS`, from `agreement`'s figures. A few stray votes cannot decide it.

    In a mean, two annotators count by the pairs that they share, less one: a kappa on one pair
    says nothing. Fleiss' kappa must rest on half of the pairs that have two votes.
    """
    if statistic not in STATISTICS:
        raise InputError(f"Unknown statistic {statistic!r}. Use one of: {', '.join(STATISTICS)}.")
    if statistic == "fleiss":
        fleiss = figures["fleiss"]
        found = [(fleiss["kappa"], 2 * fleiss["n"] >= figures["alpha"]["n"])]
    elif statistic in figures["alpha"]:
        found = [(figures["alpha"][statistic], True)]
    else:
        found = [(pair[statistic], pair["n"] - 1) for pair in figures["cohen"]]
    defined = np.array([each for each in found if each[0] is not None and each[1] > 0])
    return float(np.average(defined[:, 0], weights=defined[:, 1])) if len(defined) else None


def _estimate(measure: _Measure, items: Array, if_empty: str) -> dict[str, Any]:
    """The measure's values on these items (a row of bytes each), with their intervals."""
    rows = np.ascontiguousarray(items).view(f"V{max(items.shape[1], 1)}").ravel()
    _, first, counts = np.unique(rows, return_index=True, return_counts=True)
    samples = counts[None]
    if len(items) > 1:
        drawn = np.random.default_rng(0).multinomial(len(items), counts / len(items), _RESAMPLES)
        samples = np.vstack([samples, drawn])
    with np.errstate(invalid="ignore", divide="ignore"):
        measured = measure(items[first].astype(int), samples.astype(float))
    figures: dict[str, Any] = {"n": len(items)}
    intervals = {}
    for name, values in measured.items():
        figures[name] = float(values[0]) if np.isfinite(values[0]) else None
        resampled = values[1:][np.isfinite(values[1:])]
        intervals[name] = (
            np.quantile(resampled, [0.025, 0.975]).tolist() if len(resampled) else None
        )
    if None in figures.values():
        figures["undefined"] = _NO_VARIATION if len(items) else if_empty
    return {**figures, "intervals": intervals}


def _cohen(scale: Array, pairs: Array, samples: Array) -> dict[str, Array]:
    n = samples.sum(axis=1)
    first, second = (samples @ np.eye(len(scale))[grades] for grades in pairs.T)
    gaps = np.abs(scale[:, None] - scale)
    values = {"raw": samples @ (pairs[:, 0] == pairs[:, 1]) / n}
    for name, cost in {"kappa": np.sign(gaps), "linear": gaps, "quadratic": gaps**2}.items():
        by_chance = ((first @ cost) * second).sum(axis=1) / n
        values[name] = 1 - samples @ cost[pairs[:, 0], pairs[:, 1]] / by_chance
    return values


def _fleiss(tallies: Array, samples: Array) -> dict[str, Array]:
    totals = samples @ tallies
    observed = samples @ (_unequal_pairs(tallies) / (tallies.sum(axis=1) - 1))
    return {"kappa": 1 - observed * totals.sum(axis=1) / _unequal_pairs(totals)}


def _alpha(scale: Array, tallies: Array, samples: Array) -> dict[str, Array]:
    totals = samples @ tallies
    n, n_votes = totals.sum(axis=1), tallies.sum(axis=1)
    weights = samples / (n_votes - 1)
    unequal = weights @ _unequal_pairs(tallies)
    values = {"raw": 1 - unequal / n, "nominal": 1 - unequal * (n - 1) / _unequal_pairs(totals)}
    # The ordinal distance is the interval distance between the grades' mid-ranks.
    for name, place in {"ordinal": totals.cumsum(axis=1) - totals / 2, "interval": scale}.items():
        # Measured from the commonest grade, so that no variation gives exactly 0 / 0.
        place = np.broadcast_to(place, totals.shape)
        place = place - np.take_along_axis(place, totals.argmax(axis=1)[:, None], axis=1)
        within = n_votes * (place**2 @ tallies.T) - (place @ tallies.T) ** 2
        between = n * (totals * place**2).sum(axis=1) - (totals * place).sum(axis=1) ** 2
        values[name] = 1 - (weights * within).sum(axis=1) * (n - 1) / between
    return values


def _unequal_pairs(tallies: Array) -> Array:
    """For each row of votes per grade, the ordered pairs of votes that differ."""
    pairs: Array = tallies.sum(axis=1) ** 2 - (tallies**2).sum(axis=1)
    return pairs
