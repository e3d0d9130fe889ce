"""Metric names: `ndcg@10` is the measure `ndcg` with a cutoff of 10."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.metrics import accuracy
from heldout.metrics.positions import Positions

DEFAULT_METRICS = ("ndcg@10", "recall@10", "recall@100", "mrr@10")

DEFINITIONS = {
    "recall": "The share of the query's relevant items that are in the top k.",
    "precision": "The relevant items in the top k, divided by k (without k, by the list's length).",
    "hit": "1 if any relevant item is in the top k. Image-text papers call this R@k.",
    "ndcg": "The top k's grades, each divided by log2(rank + 1), relative to the best possible "
    "ranking of all the query's judgments.",
    "ndcg_exp": "NDCG with a gain of 2^grade - 1 in place of the grade.",
    "mrr": "1 / the rank of the first relevant item; 0 if none is in the top k.",
    "map": "The precision at each relevant item in the top k, summed and divided by the number of "
    "all the query's relevant items.",
    "rprec": "The precision at rank R, where R is the query's number of relevant items.",
    "bpref": "How seldom judged non-relevant items outrank relevant ones. Unjudged items are "
    "ignored.",
    "judged": "The share of the top k that has any judgment, relevant or not.",
    "ips_recall": "Recall in which each relevant item counts by 1 / sqrt(its training rows + 1), "
    "which offsets the greater chance that a popular item was seen and rated.",
    "coverage": "The share of the catalogue that is in some query's top k.",
    "gini": "How unequally the top-k places are spread over the catalogue: 0 is even, and near 1 "
    "is a few items taking all. Lower is better.",
    "novelty": "The mean of -log2(the share of users who have the item) over the top k, in bits.",
    "long_tail": "The share of the top k that is outside the most popular 20% of the catalogue.",
    "diversity": "The mean cosine distance between the features of two items in the top k.",
    "rmse": "The root of the mean squared error of predicted ratings. Lower is better.",
    "mae": "The mean absolute error of predicted ratings. Lower is better.",
}

_FROM_POSITIONS: dict[str, Callable[[Positions, int | None], Array]] = {
    "recall": accuracy.recall,
    "precision": accuracy.precision,
    "hit": accuracy.hit,
    "ndcg": accuracy.ndcg,
    "ndcg_exp": accuracy.ndcg_exponential,
    "mrr": accuracy.reciprocal_rank,
    "map": accuracy.average_precision,
    "rprec": accuracy.r_precision,
    "bpref": accuracy.bpref,
    "judged": accuracy.judged,
}
_FROM_LISTS = ("coverage", "gini", "novelty", "long_tail", "diversity")
_FROM_RATINGS = ("rmse", "mae")
_NEVER_CUT = ("rprec", "bpref", *_FROM_RATINGS)
_LARGEST_CUTOFF = 10**9


@dataclass(frozen=True)
class Metric:
    measure: str
    k: int | None = None

    @classmethod
    def parse(cls, name: str) -> "Metric":
        match = re.fullmatch(r"(\w+)(?:@([0-9]{1,18}))?", str(name).strip().lower())
        if not match or match[1] not in DEFINITIONS:
            raise InputError(
                f"Unknown metric {name!r}. Write a measure and an optional cutoff, as in ndcg@10. "
                f"The measures are: {', '.join(DEFINITIONS)}. Image-text papers' R@k is hit@k."
            )
        metric = cls(match[1], None if match[2] is None else int(match[2]))
        if metric.k is None and metric.needs_lists:
            raise InputError(f"The metric {name!r} needs a cutoff, as in {metric}@10.")
        if metric.k is not None and metric.measure in _NEVER_CUT:
            raise InputError(f"The metric {name!r} takes no cutoff. Write {metric.measure}.")
        if metric.k is not None and not 1 <= metric.k <= _LARGEST_CUTOFF:
            raise InputError(f"The cutoff of the metric {name!r} must be from 1 to 10^9.")
        return metric

    def __str__(self) -> str:
        return self.measure if self.k is None else f"{self.measure}@{self.k}"

    def __call__(self, positions: Positions) -> Array:
        """The value for each query."""
        if not self.from_positions:
            raise InputError(f"{self} cannot be computed from a ranking and judgments alone.")
        return _FROM_POSITIONS[self.measure](positions, self.k)

    @property
    def from_positions(self) -> bool:
        return self.measure in _FROM_POSITIONS

    @property
    def needs_lists(self) -> bool:
        return self.measure in _FROM_LISTS

    @property
    def needs_ratings(self) -> bool:
        return self.measure in _FROM_RATINGS

    @property
    def needs_retrieved(self) -> bool:
        return self.measure == "judged" or self == Metric("precision")


def parse_metrics(names: str | Iterable[str]) -> list[Metric]:
    """Distinct metrics, in the order given."""
    metrics = list(dict.fromkeys(map(Metric.parse, [names] if isinstance(names, str) else names)))
    if not metrics:
        raise InputError("Name at least one metric, such as ndcg@10.")
    return metrics


def lower_is_better(name: str) -> bool:
    return name.partition("@")[0] in ("gini", *_FROM_RATINGS)
