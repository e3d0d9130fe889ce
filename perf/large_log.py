"""From a CSV of MovieLens 32M's shape to a leave-one-out task, beside a plain pandas script."""

import sys
import time

import numpy as np
import pandas as pd
import pyarrow as pa
from harness import SCRATCH, Row, main, run_process
from pyarrow import csv

ROWS, USERS, ITEMS = 32_000_000, 200_000, 87_000
MOST_BYTES = 4e9
_USERS_AT_ONCE = 5_000


def generated_log(rows=ROWS):
    """The path of a log with about this many rows, 160 for the mean user, made on first use.

    Activity is log-normal, popularity has a long tail, and no user rates an item twice.
    """
    path = SCRATCH / f"ratings-{rows}.csv"
    if path.exists():
        return path
    random = np.random.default_rng(0)
    activity = random.lognormal(0, 1.2, USERS * rows // ROWS).clip(max=100)
    sizes = 20 + (activity / activity.mean() * (ROWS / USERS - 20)).round().astype(int)
    path.parent.mkdir(parents=True, exist_ok=True)
    with (scratch := path.with_suffix(".partial")).open("wb") as file:
        for first in range(0, len(sizes), _USERS_AT_ONCE):
            table = _rows(random, first, sizes[first : first + _USERS_AT_ONCE])
            csv.write_csv(table, file, csv.WriteOptions(include_header=not first))
    return scratch.rename(path)


def _rows(random, first_user, sizes):
    user = np.repeat(np.arange(len(sizes)), sizes)
    drawn = ((ITEMS - sizes[user]) * random.random(len(user)) ** 6).astype(int)
    # Adding each row's place to the user's sorted draws makes them distinct.
    place = np.arange(len(user)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    item = np.sort(user * ITEMS + drawn) % ITEMS + place
    joined = random.integers(820_000_000, 1_650_000_000, len(sizes))
    columns = {
        "userId": first_user + user + 1,
        "movieId": item + 1,
        "rating": (random.binomial(9, 0.68, len(user)) + 1) / 2,
        "timestamp": joined[user] + random.integers(0, 40_000_000, len(user)),
    }
    return pa.table(columns)


def with_heldout(path):
    from heldout.qrels import leave_one_out, read_log

    task = leave_one_out(read_log(path), min_rating=4)
    return len(task.qrels), len(task.corpus.interactions), task.times.astype("int64").sum()


def with_pandas(path):
    """The same split on integer ids, with no checks, slices or matrices."""
    rows = pd.read_csv(path, engine="pyarrow")
    liked = rows[rows["rating"] >= 4]
    last = liked.groupby("userId")["timestamp"].max()
    last = last[last > liked.groupby("userId")["timestamp"].min()]
    hidden = rows["timestamp"] >= rows["userId"].map(last)
    return len(last), len(rows[~hidden]), last.sum()


def splits(path):
    """The CPU seconds of each split, for one task. A user's rows of one month are an order."""
    from heldout import qrels

    log = qrels.read_log(path)
    rows = log.interactions
    month = rows["timestamp"].array.asi8 // (30 * 86400)
    rows["order"] = rows["user_id"].cat.codes.astype(np.int64) * 1000 + month
    made = {
        "temporal": lambda: qrels.temporal(log, min_rating=4),
        "leave_one_out": lambda: qrels.leave_one_out(log, min_rating=4),
        "rolling": lambda: qrels.rolling(log, "365D", 1, min_rating=4),
        "next_item": lambda: qrels.next_item(log, "order", min_rating=4),
        "next_basket": lambda: qrels.next_basket(log, "order", min_rating=4),
    }
    for name, make in made.items():
        started = time.process_time()
        make()
        yield name, time.process_time() - started


def measure():
    for rows in (ROWS // 10, ROWS):
        path = generated_log(rows)
        seconds, peak, answer = run_process([sys.executable, __file__, "with_heldout", path])
        peer, peer_peak, expected = run_process([sys.executable, __file__, "with_pandas", path])
        assert answer == expected, (answer, expected)
        assert peak < MOST_BYTES, peak
        yield Row(
            f"Read and split a log of {rows / 1e6:g}M rows, whole process",
            "a pandas script",
            peer,
            seconds,
            note=f"{peak / 1e9:.1f} GB against {peer_peak / 1e9:.1f} GB",
        )
    seconds = dict(splits(path))
    for name in ("rolling", "next_item", "next_basket"):
        work = f"`{name}` of that log, in CPU time"
        yield Row(work, "`leave_one_out`", seconds["leave_one_out"], seconds[name])


if __name__ == "__main__":
    if len(sys.argv) == 3 and sys.argv[1].startswith("with_"):
        print(*globals()[sys.argv[1]](sys.argv[2]))
    else:
        main(measure)
