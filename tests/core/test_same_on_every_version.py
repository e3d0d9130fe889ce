"""Fingerprints and scores that the lowest and the newest pandas, NumPy and Arrow must both give."""

import numpy as np
import pandas as pd
import pytest

from heldout import Task, evaluate
from heldout.adapters import BM25, EASE, Features
from heldout.qrels import leave_one_out, load_task, read_log, save_task, temporal

ROW = np.arange(900)
ITEMS = ["caf\u00e9", "cafe\u0301s", "007", *map(str, range(37))]


def log():
    rows = {
        "user_id": ROW * 7 % 61,
        "item_id": np.array(ITEMS)[(ROW**2 // 7 + ROW % 61) % 40],
        "rating": (ROW % 9 + 2) / 2,
        "timestamp": pd.to_datetime(1_700_000_000 + ROW * 977, unit="s"),
        "device": np.array(["phone", None, "desk"])[ROW % 3],
    }
    items = {
        "item_id": ITEMS,
        "title": [None if n % 5 == 0 else f"Caf\u00e9 {n % 7}" for n in range(40)],
        "genres": [None if n % 6 == 0 else f"g{n % 3}|g{n % 4}" for n in range(40)],
        "price": [np.nan if n % 4 == 0 else n / 4 for n in range(40)],
    }
    return read_log(pd.DataFrame(rows), pd.DataFrame(items), name="shop")


def search():
    items = pd.DataFrame({"id": [1, 2, 3], "text": ["nan bread", None, "bread and cake"]})
    return Task(items, {"a": "nan", "b": "cake bread"}, {"a": [1, 2], "b": [1]}, name="search")


CASES = {
    "last": (lambda: leave_one_out(log(), min_rating=3), EASE(l2=5)),
    "cut": (lambda: temporal(log(), slice_by="device"), Features()),
    "search": (search, BM25()),
}
EXPECTED = {
    "last": ("2c1be9e0535f768e", 0.12822676855627013),
    "cut": ("8128535b39ef2176", 0.14171239265986266),
    "search": ("c1f15baee47ad05c", 0.622038473168458),
}


@pytest.mark.parametrize("case", CASES)
def test_the_fingerprint_and_score(case, tmp_path):
    make, ranker = CASES[case]
    fingerprint, ndcg = EXPECTED[case]
    save_task(task := make(), tmp_path / "task")
    assert task.fingerprint == load_task(tmp_path / "task").fingerprint == fingerprint
    assert evaluate(ranker, task, "ndcg@10")["ndcg@10"] == pytest.approx(ndcg, abs=1e-9)
