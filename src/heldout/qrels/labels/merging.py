"""From several votes on a pair to one grade."""

import re

import pandas as pd

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT

PAIR = ["query_id", "item_id"]
#: The lower median is the majority's grade where there is one, and settles a tie downwards.
RULES = {
    "median": "the lower median of the votes",
    "mean": "the mean of the votes",
    "min": "the lowest vote",
    "max": "the highest vote",
}


def is_model(annotator: str) -> bool:
    """Whether the name is `model`, or starts with that word as `model-gpt` does."""
    return re.fullmatch(r"model([-_: ][^@]*)?", annotator, re.I) is not None


def by_models(votes: pd.DataFrame) -> pd.Series:
    return votes["annotator"].isin(list(filter(is_model, votes["annotator"].unique())))


def merge_votes(votes: pd.DataFrame, rule: str = "median") -> pd.DataFrame:
    """`query_id`, `item_id` and `grade`, a row per pair. Any person's vote beats the models'."""
    if rule not in RULES:
        raise InputError(f"Unknown merge rule {rule!r}. Use one of: {', '.join(RULES)}.")
    models = by_models(votes)
    grades = votes[~(models & among(votes, votes[~models]))].groupby(PAIR)["grade"]
    merged = grades.quantile(0.5, interpolation="lower") if rule == "median" else grades.agg(rule)
    return merged.reset_index()


def disagreements(votes: pd.DataFrame) -> pd.DataFrame:
    """People's votes on disputed pairs: widest `gap` first, then disputes of relevance itself."""
    votes = votes[~by_models(votes)]
    grades = votes.groupby(PAIR)["grade"]
    lowest = grades.transform("min")
    votes = votes.assign(gap=grades.transform("max") - lowest, lowest=lowest)
    order = ["gap", "lowest", *PAIR, "annotator"]
    disputed = votes[votes["gap"] > 0].sort_values(order, ascending=[False, *[True] * 4])
    return disputed.drop(columns="lowest")


def among(pairs: pd.DataFrame, others: pd.DataFrame) -> Array:
    """For each row of `pairs`, whether `others` has its query and item."""
    left, right = (pd.MultiIndex.from_frame(each[PAIR].astype(TEXT)) for each in (pairs, others))
    found: Array = left.isin(right)
    return found
