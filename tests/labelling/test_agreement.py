import json

import krippendorff
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.inter_rater import aggregate_raters, cohens_kappa, fleiss_kappa

from heldout.errors import InputError
from heldout.qrels.labels.agreement import agreement, overall


def votes_of(grid):
    """Annotators x items, with NaN for no vote."""
    who, item = np.nonzero(~np.isnan(grid := np.array(grid, float)))
    names = [f"p{number:03}" for number in who]
    return pd.DataFrame(
        {"query_id": "q", "item_id": item.astype(str), "annotator": names, "grade": grid[who, item]}
    )


def noisy(seed, annotators, items, grades, missing=0.0):
    rng = np.random.default_rng(seed)
    grid = np.where(
        rng.random((annotators, items)) < 0.6,
        rng.choice(grades, items),
        rng.choice(grades, (annotators, items)),
    )
    return np.where(rng.random(grid.shape) < missing, np.nan, grid)


@pytest.mark.parametrize("grades", [[0, 1], [0, 1, 2, 3], [0, 1, 3], [-1, 0, 4]])
@pytest.mark.parametrize(("annotators", "missing"), [(2, 0), (3, 0.2), (4, 0.3)])
def test_matches_the_reference_libraries(grades, annotators, missing):
    grid = noisy(annotators, annotators, 60, grades, missing)
    figures = agreement(votes_of(grid))
    scale = list(range(grades[0], grades[-1] + 1))
    for pair in figures["cohen"]:
        both = grid[[int(pair["a"][1:]), int(pair["b"][1:])]]
        a, b = both[:, ~np.isnan(both).any(axis=0)].astype(int)
        assert (pair["n"], pair["raw"]) == (len(a), pytest.approx(np.mean(a == b)))
        for name, weights in {"kappa": None, "linear": "linear", "quadratic": "quadratic"}.items():
            assert pair[name] == pytest.approx(
                cohen_kappa_score(a, b, labels=scale, weights=weights)
            )
    complete = grid[:, ~np.isnan(grid).any(axis=0)].T
    assert figures["fleiss"]["n"] == len(complete)
    assert figures["fleiss"]["kappa"] == pytest.approx(fleiss_kappa(aggregate_raters(complete)[0]))
    for level in ("nominal", "ordinal", "interval"):
        expected = krippendorff.alpha(grid, level_of_measurement=level)
        assert figures["alpha"][level] == pytest.approx(expected)


def test_intervals_match_the_asymptotic_ones_on_many_items():
    grid = noisy(0, 2, 2000, [0, 1, 2, 3])
    intervals = agreement(votes_of(grid))["cohen"][0]["intervals"]
    for name, weights in {"kappa": None, "quadratic": "quadratic"}.items():
        expected = cohens_kappa(pd.crosstab(*grid).to_numpy(), wt=weights)
        assert intervals[name] == pytest.approx([expected.kappa_low, expected.kappa_upp], abs=0.005)


@pytest.mark.parametrize(
    ("grid", "reason"),
    [
        ([[0.1] * 7, [0.1] * 7, [0.1] * 7], "same grade"),
        ([[1, np.nan], [np.nan, 0]], "no item"),
        ([[0, 1, 2]], "no item"),
    ],
)
def test_an_undefined_value_is_none_with_a_reason(grid, reason):
    figures = agreement(votes_of(grid))
    json.dumps(figures, allow_nan=False)
    for family in (*figures["cohen"], figures["fleiss"], figures["alpha"]):
        assert reason in family["undefined"]
    assert {overall(figures, name) for name in ("quadratic", "fleiss", "interval")} == {None}


def test_row_order_changes_nothing():
    votes = votes_of(noisy(1, 3, 40, [0, 1, 2], 0.2))
    assert agreement(votes.sample(frac=1, random_state=0)) == agreement(votes)


def test_too_many_annotators_are_refused():
    with pytest.raises(InputError, match="up to 200 annotators"):
        agreement(votes_of(np.ones((201, 1))))
