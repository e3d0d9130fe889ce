"""Windows, sessions, baskets and context: nothing from an answer's moment on reaches its query."""

from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from heldout import HeldoutError, evaluate
from heldout.adapters import Popularity
from heldout.cli import main
from heldout.qrels import (
    cold_items,
    given_split,
    leave_one_out,
    load_task,
    next_basket,
    next_item,
    random_holdout,
    read_log,
    rolling,
    save_task,
    temporal,
)

START = pd.Timestamp("2024-03-01")
ROWS = st.lists(
    st.tuples(
        st.sampled_from("uvw"), st.sampled_from("abcde"), st.integers(0, 5), st.sampled_from("123")
    ),
    min_size=8,
    max_size=30,
)
SPLITS = {
    "leave-one-out": leave_one_out,
    "with repeats": partial(leave_one_out, repeats=True),
    "validation": partial(leave_one_out, validation=True, min_liked=1),
    "temporal": partial(temporal, at="2024-03-03", until="2024-03-06", repeats=True),
    "rolling": lambda log: rolling(log, "1D", 2)[0],
    "next-item": partial(next_item, session="visit", at="2024-03-03"),
    "next new item": partial(next_item, session="visit", at="2024-03-03", repeats=False),
    "next-basket": partial(next_basket, basket="visit"),
    "baskets by time": next_basket,
}


def day(number):
    return START + pd.Timedelta(days=number)


def frame(rows):
    """Each row's context tells its day, so that a leak of it shows."""
    table = pd.DataFrame(rows, columns=["user_id", "item_id", "day", "visit"])
    note = table["item_id"] + table["visit"]
    return table.assign(timestamp=list(map(day, table["day"])), note=note)


def log_of(rows, items=None):
    return read_log(frame(rows), items, context=["day", "note"])


def held_out(task):
    return set(zip(task.qrels["query_id"], task.qrels["item_id"], strict=True))


def sequences(task):
    lists = ([task.corpus.ids[i] for i in row if i >= 0] for row in task.queries.sequences(40))
    return dict(zip(task.queries.ids, lists, strict=True))


@pytest.mark.parametrize("name", SPLITS)
@settings(max_examples=8)
@given(rows=ROWS, random=st.randoms(use_true_random=False))
def test_nothing_from_the_answers_moment_on_is_seen_in_any_row_order(name, rows, random):
    try:
        task = SPLITS[name](log_of(rows))
    except HeldoutError:
        reject()
    shuffled = SPLITS[name](log_of(random.sample(rows, len(rows))))
    assert (shuffled.fingerprint, sequences(shuffled)) == (task.fingerprint, sequences(task))
    for query, history in zip(task.queries.ids, task.queries.history, strict=True):
        user, moment = task.queries.table["user"][query], (task.times[query] - START).days
        own = [r for r in rows if r[0] == user]
        own = [r for r in own if task.history is None or r[3] == query[-1]]
        answers = {item for asked, item in held_out(task) if asked == query}
        assert answers <= {r[1] for r in own if r[2] >= moment}
        end = (
            pd.Timestamp(task.protocol["at"]).day - 1 if name in ("temporal", "rolling") else moment
        )
        past = [r for r in own if r[2] < min(end, moment)]
        assert Counter(sequences(task)[query]) == Counter(r[1] for r in past)
        assert set(task.corpus.ids[history.indices]) == {r[1] for r in past}
        context = task.queries.table.loc[query]
        if past:
            assert context["day"] == max(r[2] for r in past)
            assert context["note"] in {r[1] + r[3] for r in past if r[2] == context["day"]}
        else:
            assert context[["day", "note"]].isna().all()
        trained = task.corpus.interactions
        assert (trained["day"][trained["user_id"] == user] < moment).all()


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    return [
        (
            f"u{user}",
            f"i{int(40 * random.random() ** 2)}",
            int(start + step // 2),
            f"{user}-{start}",
        )
        for user in range(40)
        for start in random.choice(np.arange(0, 60, 4), random.integers(1, 6), replace=False)
        for step in range(random.integers(1, 7))
    ]


@pytest.mark.parametrize("name", sorted(SPLITS.keys() - {"temporal", "next-item", "next new item"}))
def test_a_saved_task_comes_back_whole(rows, name, tmp_path):
    task = SPLITS[name](log_of(rows))
    loaded = load_task(save_task(task, tmp_path / "task"))
    assert (loaded.fingerprint, loaded.notices) == (task.fingerprint, task.notices)
    assert (sequences(loaded), loaded.corpus.protocol) == (sequences(task), task.corpus.protocol)


@pytest.mark.parametrize("split", [random_holdout, cold_items])
def test_context_comes_from_before_the_answers_in_a_random_split_too(rows, split):
    task = split(log_of(rows))
    days = task.queries.column("day").dropna()
    assert len(days)
    assert (days < (task.times[days.index] - START).dt.days).all()


def test_context_that_names_the_answer_is_refused(rows):
    table = frame(rows).drop_duplicates(["user_id", "day"]).sort_values("day")
    table["then"] = table.groupby("user_id")["item_id"].shift(-1)
    with pytest.raises(HeldoutError, match="'then' gives the answer away"):
        leave_one_out(read_log(table, context="then"), repeats=True)


def test_sequences_are_oldest_first_and_padded_on_the_left():
    rows = [("u", "b", 1, "1"), ("u", "a", 0, "1"), ("u", "a", 2, "1"), ("u", "c", 3, "1")]
    queries = temporal(log_of([*rows, ("v", "a", 3, "1")]), day(3)).queries
    assert queries.sequences(4).tolist() == [[-1, 0, 1, 0], [-1] * 4]
    assert queries.sequences(2).tolist() == [[1, 0], [-1, -1]]
    assert queries[np.array([1, 0])].sequences(1).tolist() == [[-1], [0]]
    with pytest.raises(HeldoutError, match="length of 1 or more"):
        queries.sequences(0)


def test_rows_after_the_end_change_nothing(rows):
    earlier = [row for row in rows if row[2] < 40]
    for split in (temporal, partial(next_item, session="visit")):
        for at in (day(30), None):
            task = split(log_of([*rows, ("u0", "later", 50, "x")]), at=at, until=day(40))
            assert task.fingerprint == split(log_of(earlier), at=at).fingerprint


def test_rolling_windows_are_temporal_tasks_with_lasting_names(rows):
    log, last = log_of(rows), max(row[2] for row in rows)
    tasks = rolling(log, "7D", 3, repeats=True)
    for index, task in enumerate(tasks):
        start, end = (day(last + 1 - 7 * (3 - n)) for n in (index, index + 1))
        assert task.fingerprint == temporal(log, start, until=end, repeats=True).fingerprint
        assert task.details["window"] == {
            "series": "log rolling(horizon='7D', windows=3, min_liked=1, repeats=True)",
            "index": index + 1,
            "start": start.isoformat(),
            "until": end.isoformat(),
        }
    grown = rolling(log_of([*rows, ("u0", "i1", last + 1, "x")]), "7D", 3, repeats=True)
    assert list(map(str, grown)) == list(map(str, tasks))
    assert rolling(log, "7D", 1, until=day(30))[0].protocol["at"] == day(23).isoformat()


def test_next_item_asks_for_each_later_sessions_last_item(rows, tmp_path):
    table = frame(rows).drop_duplicates(["visit", "day"]).sort_values("day")
    task = next_item(read_log(table), "visit", day(41))
    visits = {name: list(items) for name, items in table.groupby("visit")["item_id"]}
    later = {name for name in table["visit"][table["day"] >= 41] if len(visits[name]) > 1}
    assert held_out(task) == {(name, visits[name][-1]) for name in later}
    assert sequences(task) == {name: visits[name][:-1] for name in later}
    assert len(task.corpus.interactions) == (table["day"] < 41).sum()
    assert dict(task.groups) == {name: "u" + name.split("-")[0] for name in later}
    loaded = load_task(save_task(task, tmp_path / "task"))
    assert (loaded.fingerprint, sequences(loaded)) == (task.fingerprint, sequences(task))
    as_users = read_log(table.drop(columns="user_id"), columns={"user_id": "visit"})
    assert held_out(next_item(as_users, "visit", day(41))) == held_out(task)
    assert sequences(next_item(as_users, at=day(41))) == sequences(task)


def test_next_basket_holds_out_the_whole_last_basket(rows):
    task = next_basket(log_of(rows), "visit")
    baskets = {u: sorted({int(r[3].split("-")[1]) for r in rows if r[0] == u}) for u, *_ in rows}
    last = {f"{user[1:]}-{starts[-1]}" for user, starts in baskets.items() if len(starts) > 1}
    assert held_out(task) == {row[:2] for row in rows if row[3] in last}
    assert len(task.corpus.interactions) == sum(row[3] not in last for row in rows)
    assert task.repeats


def test_a_given_split_stays_apart_when_rows_are_filtered():
    train = [("lone", "x", 0, "1"), *((u, i, 1, "1") for u in "uv" for i in "ab")]
    task = given_split(log_of(train), log_of([(u, "c", 2, "1") for u in "uv"]), k_core=2)
    assert held_out(task) == {("u", "c"), ("v", "c")}


def test_only_items_on_sale_are_ranked():
    rows = [(user, "a", 0, "1") for user in "uv"] + [("u", "b", 2, "1"), ("v", "b", 5, "1")]
    items = pd.DataFrame(
        {
            "id": ["a", "b", "new", "old", "gone"],
            "available_from": [None, "2024-03-03", "2024-03-04", "", None],
            "available_until": [None, "9999-12-31", None, "2024-03-03", "2024-03-02"],
        }
    )
    plain = leave_one_out(log_of(rows, items))
    assert "on_sale=True" in plain.notices[-1]
    task = leave_one_out(log_of(rows, items), on_sale=True)
    off = [set(task.corpus.ids[row.indices]) - {"a"} for row in task.queries.excluded]
    assert off == [{"new", "gone"}, {"old", "gone"}]
    assert evaluate(Popularity(), task)["ndcg@10"] > evaluate(Popularity(), plain)["ndcg@10"]
    launched = leave_one_out(log_of(rows, items), on_sale=("available_from", None))
    assert list(launched.excluded["item_id"]) == ["new"]


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (partial(rolling, horizon=7), "length of time"),
        (partial(rolling, horizon="7"), "length of time"),
        (partial(rolling, horizon="-1D"), "length of time"),
        (partial(rolling, horizon="30D"), "nothing to train on"),
        (partial(rolling, windows=0), "1 or more"),
        (partial(temporal, at=day(30), until=day(20)), "no rows on one side"),
        (partial(temporal, until=day(-3)), "no rows on one side"),
        (partial(next_item, session="cart"), "no column 'cart' for the session"),
        (partial(leave_one_out, same_time="drop"), "'hide' or 'keep'"),
        (partial(leave_one_out, on_sale=True), "first and last dates"),
        (partial(leave_one_out, slice="day"), "no option 'slice'"),
    ],
)
def test_mistakes_are_named(rows, split, message):
    with pytest.raises(HeldoutError, match=message):
        split(log_of(rows))


def test_a_blank_basket_is_refused(rows):
    with pytest.raises(HeldoutError, match="1 row with no 'visit'"):
        next_basket(log_of([*rows, ("u0", "i1", 3, "")]), "visit")


@pytest.mark.parametrize(
    ("options", "folder", "split"),
    [
        ("--same-time keep", "", partial(leave_one_out, same_time="keep")),
        ("--protocol temporal --until 2024-04-01", "", partial(temporal, until="2024-04-01")),
        (
            "--protocol rolling --horizon 9D --windows 2",
            "window-2",
            lambda log: rolling(log, "9D")[3],
        ),
        (
            "--protocol next-item --session visit --no-repeats",
            "",
            partial(next_item, session="visit", repeats=False),
        ),
        ("--protocol next-basket --basket visit", "", partial(next_basket, basket="visit")),
    ],
)
def test_the_command_has_each_protocol(rows, tmp_path, options, folder, split):
    frame(rows).to_csv(tmp_path / "log.csv", index=False)
    command = ["split", str(tmp_path / "log.csv"), "--out", str(tmp_path / "out"), *options.split()]
    assert main([*command, "--context", "day", "--context", "note"]) == 0
    assert load_task(tmp_path / "out" / folder).fingerprint == split(log_of(rows)).fingerprint
