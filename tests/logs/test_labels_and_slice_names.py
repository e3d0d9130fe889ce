"""Rows that say no are never answers, and no slice is named after a person."""

import numpy as np
import pandas as pd
import pytest

from heldout import HeldoutError
from heldout.qrels import leave_one_out, next_basket, random_holdout, read_log, temporal

ROWS = pd.DataFrame({"user_id": "u", "item_id": list("xyz"), "timestamp": [1, 2, 3]})


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("click", [1, 1, 0]),
        ("label:float", [1.0, 2.0, 0.0]),
        ("is_liked", [True, True, False]),
        ("Purchased", ["yes", "Yes", "NO"]),
        ("feedback", ["like", "like", "dislike"]),
        ("Quantity", [6, None, -2]),
        ("amount", [0, 9.5, -9.5]),
        ("is_return", [0, 0, 1]),
        ("event_type", ["view", "purchase", "remove_from_cart"]),
        ("order_status", ["paid", "paid", "Cancelled"]),
    ],
)
@pytest.mark.parametrize("saved", [False, True])
def test_a_row_that_says_no_is_left_out_with_a_notice(header, cells, saved, tmp_path):
    rows = ROWS.assign(**{header: cells})
    rows.to_csv(tmp_path / "log.csv", index=False)
    log = read_log(tmp_path / "log.csv" if saved else rows)
    for task in (leave_one_out(log), next_basket(log), temporal(log, 2)):
        assert list(task.qrels["item_id"]) == ["y"]
        assert f"1 row for saying no in '{header.split(':')[0]}" in task.notices[0]
        assert "upgrade" in task.details
    assert list(leave_one_out(log, label=()).qrels["item_id"]) == ["z"]


@pytest.mark.parametrize("no", [0, -1])
def test_a_rating_of_zero_or_less_is_seen_but_not_liked(no):
    log = read_log(ROWS.assign(rating=[no, 1, 1]))
    queries = leave_one_out(log).queries
    assert (queries.history.nnz, queries.liked.nnz) == (2, 1)
    log = read_log(ROWS.assign(rating=[1, 1, no]))
    assert list(leave_one_out(log).qrels["item_id"]) == ["y"]
    assert "z" not in set(random_holdout(log, 0.9, min_liked=1).qrels["item_id"])
    assert list(leave_one_out(log, no).qrels["item_id"]) == ["z"]


def test_two_labels_that_disagree_are_a_question():
    log = read_log(ROWS.assign(click=[1, 1, 0], purchase=[0, 1, 1]))
    with pytest.raises(HeldoutError, match=r"both 'click' and 'purchase'.*label='purchase'"):
        leave_one_out(log)
    assert list(leave_one_out(log, label="click").qrels["item_id"]) == ["y"]
    with pytest.raises(HeldoutError, match="no column 'cart' for the label"):
        leave_one_out(log, label="cart")


def test_a_possible_label_that_is_not_used_gets_a_notice():
    log = read_log(ROWS.assign(geklickt=[1, 1, 0]))
    assert "label='geklickt'" in leave_one_out(log).notices[0]
    assert list(leave_one_out(log, label="geklickt").qrels["item_id"]) == ["y"]
    rated = read_log(ROWS.assign(rating=5, quantity=[1, 1, -1]))
    assert "'quantity' says no to 1 liked row" in leave_one_out(rated, 4).notices[0]


def test_other_columns_are_no_labels():
    log = read_log(
        ROWS.assign(
            label=["EMI", "Sony", "Decca"],
            price=[0, 1, 2],
            quantity=1,
            name=["Hide", "Skip", "Down"],
        )
    )
    task = leave_one_out(log)
    assert (list(task.qrels["item_id"]), task.notices) == (["z"], ())


def orders(names):
    """12 orders by each person, with orders as the users."""
    return pd.DataFrame(
        {"user_id": f"{person}-{order}", "item_id": f"i{step}", "who": name}
        | {"timestamp": 1_700_000_000 + 200_000 * order + step, "device": "ab"[order % 2]}
        | {"country": "Iceland" if person == 0 else "Peru"}
        for person, name in enumerate(names)
        for order in range(12)
        for step in range(2)
    )


@pytest.mark.parametrize("header", ["CustomerID", "buyer", "Kunde", "ref"])
@pytest.mark.parametrize(
    "names", [np.arange(17850, 17864), [17850.0, 17851.0], [f"person {c}" for c in "abcdefgh"]]
)
@pytest.mark.parametrize("timed", [True, False])
def test_a_person_with_many_orders_names_no_slice(header, names, timed):
    rows = orders(names).rename(columns={"who": header})
    log = read_log(rows if timed else rows.drop(columns="timestamp"))
    with pytest.raises(HeldoutError, match="Slice names get published") as error:
        random_holdout(log, slice_by=header)
    assert "1785" not in str(error.value)
    assert "person a" not in str(error.value)


def test_orders_are_counted_as_the_people_who_made_them():
    rows = orders(range(17850, 17864)).rename(columns={"who": "customer_id"})
    task = leave_one_out(read_log(rows), slice_by=["country", "device"])
    assert [name for name in task.slices if "=" in name] == ["country=Peru", "device=a", "device=b"]


def test_listed_values_are_public():
    log = read_log(orders([f"plan {n}" for n in range(100, 108)]))
    task = leave_one_out(log, slice_by={"who": ["plan 101", "plan 999"], "device": None})
    sizes = {name: len(ids) for name, ids in task.slices.items() if "=" in name}
    assert sizes == {"who=plan 101": 12, "device=a": 48, "device=b": 48}
    assert task.notices == ("No held-out row has 1 value of 'who'.",)
