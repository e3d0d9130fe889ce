"""Each protocol against its definition, worked out row by row."""

from collections import Counter
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from heldout import Corpus, HeldoutError, evaluate
from heldout.adapters import Popularity
from heldout.qrels import (
    cold_items,
    given_split,
    k_folds,
    leave_one_out,
    random_holdout,
    read_log,
    temporal,
)
from heldout.qrels.splits import rating_folds, validation_task

COLUMNS = ["user_id", "item_id", "rating", "timestamp"]
ROWS = st.lists(
    st.tuples(
        st.sampled_from("uvw"), st.sampled_from("abcde"), st.integers(3, 5), st.integers(1, 4)
    ),
    min_size=6,
    max_size=24,
)


def log_of(rows, items=None, columns=COLUMNS):
    return read_log(pd.DataFrame(rows, columns=columns), items)


def as_rows(table):
    seconds = table["timestamp"].dt.as_unit("s").astype("int64")
    return Counter(table.assign(timestamp=seconds)[COLUMNS].itertuples(index=False, name=None))


def training(task):
    return as_rows(task.corpus.interactions)


def held_out(task):
    return set(zip(task.qrels["query_id"], task.qrels["item_id"], strict=True))


@pytest.fixture(scope="module")
def rows():
    """60 users, with repeated items, equal times and a long tail."""
    random = np.random.default_rng(0)
    return [
        (f"u{user}", f"i{int(80 * random.random() ** 2)}", int(random.integers(1, 6)), int(time))
        for user in range(60)
        for time in random.integers(user, user + 30, random.integers(1, 30))
    ]


@given(ROWS, st.sampled_from([None, 4]), st.integers(1, 3), st.booleans(), st.booleans())
def test_leave_one_out_by_brute_force(rows, min_rating, min_liked, repeats, keep):
    liked = [row for row in rows if row[2] >= (min_rating or 0)]
    assume(liked)
    met = [
        (u, i, t if repeats else min(r[3] for r in rows if r[:2] == (u, i))) for u, i, _, t in liked
    ]
    moment = {user: max(t for u, _, t in met if u == user) for user, _, _ in met}
    options = {"repeats": repeats, "same_time": "keep" if keep else "hide"}
    answers = dict(held_out(leave_one_out(log_of(rows), min_rating, 1, **options)))
    assert answers.keys() == moment.keys()
    assert all((user, item, moment[user]) in met for user, item in answers.items())

    def before(user, item, _, time):
        return time < moment[user] or (keep and time == moment[user] and item != answers[user])

    left = [row for row in liked if before(*row)]
    likes = Counter(row[0] for row in (left if repeats else {row[:2] for row in left}))
    tested = {user: item for user, item in answers.items() if likes[user] >= min_liked - 1}
    if not tested:
        with pytest.raises(HeldoutError, match="nothing to hold out"):
            leave_one_out(log_of(rows), min_rating, min_liked, **options)
        return
    task = leave_one_out(log_of(rows), min_rating, min_liked, **options)
    assert held_out(task) == set(tested.items())
    kept = [row for row in rows if row[0] not in tested or before(*row)]
    assert training(task) == Counter(kept)
    assert set(task.corpus.ids) == {row[1] for row in rows}
    counts = Counter(row[1] for row in kept)
    assert set(task.slices["cold"]) == {user for user in tested if counts[tested[user]] < 5}
    tied = sum(len({i for u, i, t in met if (u, t) == (user, moment[user])}) > 1 for user in tested)
    said = [int(notice.split()[0]) for notice in task.notices if "a tie" in notice]
    assert said == ([tied] if tied else [])


@pytest.mark.parametrize(
    ("third", "changed"),
    [(("c", 3), False), (("c", 2), True), (("a", 3), True), (("b", 3), False), (("a", 1), False)],
)
def test_only_a_task_that_the_first_meeting_rule_changes_has_an_upgrade_step(third, changed):
    rows = [("u", "a", 5, 1), ("u", "b", 5, 2), ("u", third[0], 5, third[1])]
    task = leave_one_out(log_of(rows))
    assert ("upgrade" in task.details) == changed
    assert task.name == "log leave-one-out(min_liked=2)"


def test_equal_times_are_broken_by_the_seed_not_by_id_or_row_order():
    rows = [(user, item, 5, 9) for user in range(400) for item in "abcd"]
    with pytest.raises(HeldoutError, match="same_time='keep'"):
        leave_one_out(log_of(rows))
    split = partial(leave_one_out, same_time="keep")
    task = split(log_of(rows))
    assert all(70 < count < 130 for count in task.qrels["item_id"].value_counts())
    assert held_out(split(log_of(rows[::-1]))) == held_out(task)
    assert held_out(split(log_of(rows), seed=1)) != held_out(task)


def test_the_validation_task_knows_nothing_that_the_test_hides(rows):
    test = leave_one_out(log_of(rows), 4, 3)
    validation = leave_one_out(log_of(rows), 4, 3, validation=True)
    assert set(validation.queries.ids) <= set(test.queries.ids)
    assert not held_out(validation) & held_out(test)
    assert training(validation) < training(test)
    again = leave_one_out(log_of(list(training(test).elements())), 4)
    assert held_out(validation) == {pair for pair in held_out(again) if pair[0] in test.queries.ids}
    assert validation.name != test.name


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("min_liked", [1, 3])
def test_a_time_cut(rows, repeats, min_liked):
    task = temporal(log_of(rows), 50, min_rating=4, min_liked=min_liked, repeats=repeats)
    before = [row for row in rows if row[3] < 50]
    seen = {row[:2] for row in before}
    likes = Counter(user for user, _ in {row[:2] for row in before if row[2] >= 4})
    later = {row[:2] for row in rows if row[3] >= 50 and row[2] >= 4}
    assert training(task) == Counter(before)
    assert held_out(task) == {
        pair for pair in later if (repeats or pair not in seen) and likes[pair[0]] >= min_liked - 1
    }
    new = set(task.queries.ids) - {user for user, _ in seen}
    assert set(task.slices.get("new-users", ())) == new
    assert bool(new) == (min_liked == 1)


def test_a_time_cut_by_share_keeps_equal_times_together(rows):
    kept = list(training(temporal(log_of(rows), share=0.3)).elements())
    cut = sorted(row[3] for row in rows)[len(rows) - round(0.3 * len(rows))]
    assert sorted(kept) == sorted(row for row in rows if row[3] < cut)


@pytest.mark.parametrize(
    "at",
    ["1970-01-01T00:00:50", "1970-01-01 01:00:50+01:00", datetime.fromtimestamp(50, UTC), 50.0],
)
def test_ways_to_write_the_cut(rows, at):
    task, expected = temporal(log_of(rows), at), temporal(log_of(rows), 50)
    assert (task.name, task.fingerprint) == (expected.name, expected.fingerprint)


def test_a_cut_among_sequence_numbers_is_one_of_them():
    rows = [("u", "a", 5, 1), ("u", "b", 5, 44_999), ("u", "c", 5, 45_000), ("u", "d", 5, 90_000)]
    assert held_out(temporal(log_of(rows), 45_000)) == {("u", "c"), ("u", "d")}


def test_cold_items_have_no_training_rows(rows):
    task = cold_items(log_of(rows), 0.25, min_rating=4)
    items = {row[1] for row in rows}
    cold = items - {row[1] for row in training(task)}
    assert len(cold) == int(len(items) / 4 + 0.5)
    assert training(task) == Counter(row for row in rows if row[1] not in cold)
    known = {row[0] for row in training(task) if row[2] >= 4}
    assert held_out(task) == {r[:2] for r in rows if r[1] in cold and r[2] >= 4 and r[0] in known}
    assert set(task.corpus.ids) == items
    assert list(task.slices["cold"]) == list(task.queries.ids)


def test_cold_items_are_not_favoured_by_the_order_of_ties():
    corpus = cold_items(log_of([("u", item, 5, 1) for item in range(500)])).corpus
    first = corpus.shuffle.argsort()[:100]
    assert 5 < np.count_nonzero(corpus.counts()[first] == 0) < 35


def test_random_holdout_takes_a_share_of_each_users_likes(rows):
    task = random_holdout(log_of(rows), 0.3, min_rating=4)
    liked = {row[:2] for row in rows if row[2] >= 4}
    assert held_out(task) <= liked
    assert Counter(user for user, _ in held_out(task)) == {
        user: max(1, int(0.3 * n + 0.5))
        for user, n in Counter(u for u, _ in liked).items()
        if n > 1
    }
    assert training(task) == Counter(row for row in rows if row[:2] not in held_out(task))


def test_k_folds_hold_out_each_like_once_and_evenly(rows):
    folds = k_folds(log_of(rows), 4, min_rating=4)
    liked = {row[:2] for row in rows if row[2] >= 4}
    likes = Counter(user for user, _ in liked)
    everything = sorted(pair for fold in folds for pair in held_out(fold))
    assert everything == sorted(pair for pair in liked if likes[pair[0]] > 1)
    for fold in folds:
        pairs = held_out(fold)
        assert training(fold) == Counter(row for row in rows if row[:2] not in pairs)
        assert all(abs(n - likes[u] / 4) < 1 for u, n in Counter(u for u, _ in pairs).items())
    assert len({fold.name for fold in folds}) == 4
    assert list(map(str, k_folds(log_of(rows), 2, name="shop"))) == ["shop fold 1", "shop fold 2"]


@pytest.mark.parametrize(
    "split", [leave_one_out, temporal, cold_items, random_holdout, lambda log: k_folds(log)[2]]
)
def test_row_order_changes_nothing(rows, split):
    task, backwards = split(log_of(rows)), split(log_of(rows[::-1]))
    assert task.fingerprint == backwards.fingerprint
    assert list(task.corpus.users) == list(backwards.corpus.users)
    assert evaluate(Popularity(), task).metrics == evaluate(Popularity(), backwards).metrics


@settings(max_examples=30)
@given(ROWS, st.integers(2, 3))
def test_k_core_by_peeling(rows, k):
    pairs = {row[:2] for row in rows}
    while True:
        users, items = Counter(u for u, _ in pairs), Counter(i for _, i in pairs)
        if not (weak := {(u, i) for u, i in pairs if min(users[u], items[i]) < k}):
            break
        pairs -= weak
    if not pairs:
        with pytest.raises(HeldoutError, match="core of log is empty"):
            random_holdout(log_of(rows), k_core=k)
        return
    task = random_holdout(log_of(rows), k_core=k)
    assert held_out(task) | {row[:2] for row in training(task)} == pairs
    assert set(task.corpus.ids) == set(items)


def test_slices_by_popularity_and_activity(rows):
    task = leave_one_out(log_of(rows))
    by_user, by_item = (Counter(row[n] for row in training(task).elements()) for n in (0, 1))
    bar = np.quantile([by_item[item] for item in task.corpus.ids], 0.8)
    assert set(task.slices["head"]) == {u for u, item in held_out(task) if by_item[item] > bar}
    median = np.median([by_user[user] for user in task.queries.ids])
    assert set(task.slices["heavy-users"]) == {u for u in task.queries.ids if by_user[u] > median}
    for one, other in (("head", "tail"), ("warm", "cold"), ("heavy-users", "light-users")):
        assert sorted([*task.slices[one], *task.slices[other]]) == sorted(task.queries.ids)


def test_slices_by_a_column_of_the_log_or_the_items(monkeypatch):
    monkeypatch.setattr("heldout.qrels.splits.slice_values.FEWEST_USERS", 1)
    rows = [("u", "a", 1, "web"), ("u", "b", 2, "app"), ("v", "b", 1, "app"), ("v", "c", 2, None)]
    items = pd.DataFrame({"id": list("abc"), "genres": ["War", "Drama|War", "Drama"]})
    log = log_of(rows, items, ["user", "item", "time", "Device"])
    task = leave_one_out(log, slice_by=["device", "genres"])
    assert {name: list(ids) for name, ids in task.slices.items() if "=" in name} == {
        "Device=app": ["u"],
        "genres=Drama": ["u", "v"],
        "genres=War": ["u"],
    }
    assert "Device" not in task.corpus.interactions


@pytest.mark.parametrize("columns", [COLUMNS, COLUMNS[:3]])
def test_a_validation_task_comes_from_the_corpus_alone(rows, columns):
    corpus = Corpus([f"i{n}" for n in range(90)], pd.DataFrame(rows, columns=COLUMNS)[columns], 4)
    task = validation_task(corpus)
    assert list(task.corpus.ids) == list(corpus.ids)
    split = leave_one_out if "timestamp" in columns else random_holdout
    assert held_out(task) == held_out(split(log_of(rows), min_rating=4))


def test_rating_folds_partition_the_rows(rows):
    folds = [(as_rows(c.interactions), as_rows(test)) for c, test in rating_folds(log_of(rows), 3)]
    assert sum((test for _, test in folds), Counter()) == Counter(rows)
    for train, test in folds:
        assert train + test == Counter(rows)
        assert not {row[:2] for row in train} & {row[:2] for row in test}
    sizes = [len({row[:2] for row in test}) for _, test in folds]
    assert max(sizes) - min(sizes) <= 1


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (lambda log: leave_one_out(log, 6), "is 6 or more: the highest is 5"),
        (lambda log: leave_one_out(log, min_liked=99), "nothing to hold out"),
        (lambda log: leave_one_out(log, slice_by="colour"), "no column 'colour'"),
        (lambda log: leave_one_out(log.interactions), "read_log"),
        (lambda log: temporal(log, "2024-01-01"), "no rows on one side"),
        (lambda log: temporal(log, "03/04/2024"), "day from month"),
        (lambda log: temporal(log, share=20), "between 0 and 1"),
        (lambda log: k_folds(log, 1), "2 or more"),
        (lambda log: given_split(log, log), "also in its user's training rows"),
    ],
)
def test_mistakes_are_named(rows, split, message):
    with pytest.raises(HeldoutError, match=message):
        split(log_of(rows))


def test_a_split_says_which_column_it_lacks():
    log = log_of([("u", "a"), ("u", "b")], columns=COLUMNS[:2])
    with pytest.raises(HeldoutError, match=r"no timestamp column.*random hold-out"):
        leave_one_out(log)
    with pytest.raises(HeldoutError, match="no rating column"):
        random_holdout(log, min_rating=4)
    unrated = log_of([("u", "a", None, 1), ("u", "b", 5, 2)])
    assert held_out(leave_one_out(unrated)) == {("u", "b")}
    with pytest.raises(HeldoutError, match="no rating, such as user 'u' with item 'a'"):
        leave_one_out(unrated, 4)
