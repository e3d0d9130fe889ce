"""The splits of a real shop's log, against plain pandas and against RecTools."""

import pandas as pd
import pytest

from heldout.qrels import leave_one_out, next_basket, next_item, read_log, rolling, temporal

pytestmark = pytest.mark.full

USER, ITEM, TIME, ORDER = "CustomerID", "StockCode", "InvoiceDate", "InvoiceNo"


@pytest.fixture(scope="module")
def whole(data_folder):
    path = data_folder("online-retail") / "retail.csv.gz"
    columns = [USER, ITEM, TIME, ORDER, "Quantity"]
    rows = pd.read_csv(path, usecols=columns, dtype={ITEM: str, ORDER: str}, parse_dates=[TIME])
    return rows.dropna().astype({USER: int}).astype({USER: str})


@pytest.fixture(scope="module")
def log(whole):
    return read_log(whole)  # with its returns


@pytest.fixture(scope="module")
def rows(whole):
    return whole[whole["Quantity"] > 0]


def pairs(table, columns=(USER, ITEM)):
    return set(zip(*(table[column].tolist() for column in columns), strict=True))


def answers(task):
    return pairs(task.qrels, ("query_id", "item_id"))


def assert_same_rows(found, expected, columns=(USER, ITEM, TIME)):
    owner = "user_id" if "user_id" in found else "query_id"
    found = found[[owner, "item_id", "timestamp"]].set_axis(columns, axis=1)
    types = dict(zip(columns, (object, object, "M8[s]"), strict=True))
    tables = (table[list(columns)].astype(types) for table in (found, expected))
    hashes = [sorted(pd.util.hash_pandas_object(table, index=False)) for table in tables]
    assert hashes[0] == hashes[1]


def test_leave_one_out(log, rows):
    met = rows.groupby([USER, ITEM])[TIME].transform("min")
    cut = met.groupby(rows[USER]).transform("max")
    tested = rows[USER].isin(rows[USER][rows[TIME] < cut])
    task = leave_one_out(log)
    assert set(task.queries.ids) == set(rows[USER][tested])
    assert answers(task) <= pairs(rows[met == cut])
    assert_same_rows(task.corpus.interactions, rows[~tested | (rows[TIME] < cut)])


@pytest.mark.parametrize("repeats", [False, True])
def test_a_window(log, rows, repeats):
    before = rows[rows[TIME] < "2011-10-01"]
    later = rows[rows[TIME].between("2011-10-01", "2011-11-01", "left")]
    task = temporal(log, "2011-10-01", until="2011-11-01", repeats=repeats)
    assert answers(task) == pairs(later) - (set() if repeats else pairs(before))
    assert_same_rows(task.corpus.interactions, before)


def test_next_basket(log, rows):
    task = next_basket(log, ORDER)
    last = rows[rows[TIME] == rows.groupby(USER)[TIME].transform("max")]
    baskets = rows[rows[ORDER].isin(last[ORDER])].groupby([USER, ORDER])
    starts = baskets[TIME].min().groupby(USER).min()
    starts = starts[starts > rows.groupby(USER)[TIME].min()]
    assert set(task.queries.ids) == set(starts.index)
    held = task.qrels.groupby("query_id", observed=True)["item_id"].agg(lambda i: frozenset(i))
    # A few users end with two orders in one minute, and either will do.
    assert set(held.items()) <= {
        (user, items) for (user, _), items in baskets[ITEM].agg(frozenset).items()
    }
    assert_same_rows(task.corpus.interactions, rows[~(rows[TIME] >= rows[USER].map(starts))])


def test_next_item(log, rows):
    task = next_item(log, ORDER, "2011-11-01", same_time="keep")
    later = rows[(rows[TIME] >= "2011-11-01") & rows[ORDER].isin(task.queries.ids)]
    last = later[TIME] == later.groupby(ORDER)[TIME].transform("max")
    sizes = rows[rows[TIME] >= "2011-11-01"].groupby(ORDER)[ITEM].nunique()
    assert set(task.queries.ids) == set(sizes.index[sizes > 1])
    assert answers(task) <= pairs(later[last], (ORDER, ITEM))
    is_answer = last & (later[ITEM] == later[ORDER].map(dict(answers(task))))
    assert_same_rows(task.history, later[~is_answer], (ORDER, ITEM, TIME))
    assert_same_rows(task.corpus.interactions, rows[rows[TIME] < "2011-11-01"])


def test_rolling_windows(log):
    """RecTools 0.19's TimeRangeSplitter("7D", 4), without cold users and seen items."""
    tasks = rolling(log, "7D", 4, min_liked=2)
    assert tasks[0].details["window"]["start"] == "2011-11-12T00:00:00"
    assert [task.corpus.counts().sum() for task in tasks] == [339_193, 354_897, 370_556, 384_739]
    assert [len(task.qrels) for task in tasks] == [6944, 6405, 5580, 5656]
