"""Logged showings: ranking within a request, and a new policy's click rate."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heldout import HeldoutError, Scorer, compare, evaluate, report
from heldout.adapters import Popularity
from heldout.qrels import impressions, load_task, read_log, save_task
from heldout.results.stored import load_result, store_result, store_task

RATES = np.array([0.02, 0.05, 0.1, 0.2, 0.4])
LOGGER = np.array([0.4, 0.25, 0.2, 0.1, 0.05])


class Fixed(Scorer):
    def __init__(self, *scores):
        self.scores = scores

    def fit(self, corpus):
        self.row = np.array(self.scores or [0] * len(corpus))[corpus.ids.astype(int)]

    def score(self, queries):
        return np.tile(self.row, (len(queries), 1))


def logged(n, seed=0):
    random = np.random.default_rng(seed)
    item, position = random.choice(5, n, p=LOGGER), random.integers(1, 3, n)
    rows = {"item_id": item, "position": position, "propensity": LOGGER[item]}
    click = random.random(n) < RATES[item] / position
    return pd.DataFrame(rows).assign(click=click, device=random.choice(["app", "web"], n))


REQUESTS = pd.DataFrame(
    [("r", "u", 0, 0), ("r", "u", 1, 1), ("s", "v", 2, 1), ("s", "v", 3, 0), ("t", "v", 4, 0)],
    columns=["request_id", "user_id", "item_id", "click"],
)


def test_requests_that_are_numbered_for_each_user_stay_apart():
    task = impressions(REQUESTS.assign(request_id=[1, 1, 1, 1, 2]))
    assert sorted(task.queries.ids) == ["u/1", "v/1", "v/2"]
    assert evaluate(Fixed(0, 1, 2, 3, 4), task, "auc")["auc"] == 0.5


@pytest.mark.parametrize("users", [{}, {"user_id": ["u", "u", None, None, None]}])
def test_an_anonymous_showing_is_not_trained_on(users):
    shown = REQUESTS.drop(columns="user_id").assign(timestamp="2024-03-02 10:00", **users)
    earlier = shown.assign(timestamp="2024-03-01 10:00")
    task = impressions(shown, train=pd.concat([earlier, shown]))
    assert task.corpus.interactions["timestamp"].dt.day.tolist() == [1, 1]


def test_a_request_ranks_only_its_shown_items():
    task = impressions(REQUESTS)
    result = evaluate(Fixed(1, 2, 3, 4, 5), task, ["mrr", "auc"])
    assert result.per_query.to_dict("index") == {
        "r": {"mrr": 1, "auc": 1},
        "s": {"mrr": 0.5, "auc": 0},
    }
    with pytest.raises(HeldoutError, match="needs impressions with propensities"):
        evaluate(Fixed(), task, "ctr_ips")


def test_weights_come_from_the_counts_above_and_tied(tmp_path):
    rows = logged(2000)
    # Item 4 is first, and 2 and 3 share the second and third places.
    chance = np.where(rows["position"] == 1, rows["item_id"] == 4, rows["item_id"].isin([2, 3]) / 2)
    rows = rows.assign(weight=chance / rows["propensity"])
    task = load_task(save_task(impressions(rows, slice_by="device"), tmp_path / "task"))
    result = evaluate(Fixed(0, 0, 1, 1, 2), task)
    for found, part in (
        (result, rows),
        (result.slice("device=app"), rows[rows["device"] == "app"]),
    ):
        terms = part["weight"] * part["click"]
        assert found.metrics == pytest.approx(
            {"ctr_ips": terms.mean(), "ctr_snips": terms.sum() / part["weight"].sum()}
        )
        residuals = part["weight"] * (part["click"] - found["ctr_snips"])
        error = np.sqrt((residuals**2).sum()) / part["weight"].sum()
        assert np.ptp(found.interval("ctr_snips")) == pytest.approx(2 * 1.96 * error, rel=0.15)
    size = rows["weight"].sum() ** 2 / (rows["weight"] ** 2).sum()
    assert result.measurements["effective sample size"] == pytest.approx(size)
    assert result.notices == ()
    with pytest.raises(HeldoutError, match="one showing"):
        evaluate(Fixed(), task, "ndcg@10")


def test_intervals_cover_the_truth_when_clicks_are_few_and_weights_uneven():
    """Most of the weight is on rows that seldom have a click, so most samples show none there."""
    covered = np.zeros(2)
    for seed in range(25):
        random = np.random.default_rng(seed)
        chance = np.where(random.random(1500) < 0.9, 0.02, 0.8)
        rows = {"item_id": (shown := random.random(1500) < chance) * 1}
        rows |= {
            "propensity": np.where(shown, chance, 1 - chance),
            "click": random.random(1500) < 0.02,
        }
        result = evaluate(Fixed(0, 1), impressions(pd.DataFrame(rows)))
        covered += [low <= 0.02 <= high for low, high in map(result.interval, result.metrics)]
    assert covered.min() >= 23
    assert load_result(store_result(result), store_task(result)).interval(
        "ctr_ips"
    ) == pytest.approx(result.interval("ctr_ips"))


def test_a_tiny_effective_sample_gets_a_warning(tmp_path):
    rows = logged(300)
    results = [evaluate(r, impressions(rows)) for r in (Fixed(0, 0, 0, 1, 2), Fixed())]
    assert "effective sample size is only" in results[0].notices[0]
    assert results[1].notices == ()
    report(results, tmp_path)
    assert "effective sample size is only" in json.dumps(
        json.loads((tmp_path / "results.json").read_text())
    )
    assert compare(results, "ctr_snips").best


def test_items_that_the_log_never_shows_get_a_warning():
    task = impressions(logged(2000), pd.DataFrame({"item_id": range(10)}))
    assert "The mean weight is 0.5" in evaluate(Fixed(), task).notices[0]


@pytest.mark.parametrize(("propensity", "expected"), [(1 / 2, 0.5), (1 / 10, 0.5)])
def test_the_propensities_tell_whether_a_request_was_only_put_in_order(propensity, expected):
    rows = pd.DataFrame(
        {"request_id": n // 2, "item_id": n % 10, "position": n % 2 + 1, "click": n % 2}
        for n in range(400)
    )
    task = impressions(rows.assign(propensity=propensity))
    assert task.protocol["within_request"] == (propensity == 1 / 2)
    assert evaluate(Fixed(), task)["ctr_ips"] == pytest.approx(expected)
    assert task.groups.nunique() == 200


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *(("propensity", value) for value in (0, -0.1, 1.5, None)),
        *(("position", value) for value in (0, 1.5)),
        ("click", "maybe"),
        ("click", None),
    ],
)
def test_a_bad_cell_is_named_by_its_line(tmp_path, column, value):
    rows = logged(9).astype({column: object})
    rows.loc[3, column] = value
    rows.to_csv(tmp_path / "shown.csv", index=False)
    with pytest.raises(HeldoutError, match=f"line 5: the {column}"):
        impressions(tmp_path / "shown.csv")


def test_showings_need_requests_or_propensities():
    with pytest.raises(HeldoutError, match="needs a request_id"):
        impressions(REQUESTS.drop(columns="request_id"))
    with pytest.raises(HeldoutError, match="each row's position"):
        impressions(REQUESTS.assign(propensity=0.5))


def test_context_may_not_give_the_answer_away():
    rows = logged(500)
    rows = rows.assign(price=rows["item_id"] * 3, dwell=rows["click"] * (rows.index + 1))
    assert set(impressions(rows, context="device").queries.table) == {"device"}
    for column, message in [("price", "shown item"), ("dwell", "a click"), ("click", "cannot be")]:
        with pytest.raises(HeldoutError, match=message):
            impressions(rows, context=column)
    with pytest.raises(HeldoutError, match="items of one request"):
        impressions(REQUESTS.assign(badge=range(5)), context="badge")


@settings(max_examples=8)
@given(st.integers(0, 99), st.booleans())
def test_no_history_reaches_a_showings_moment_in_any_row_order(seed, weighted):
    random = np.random.default_rng(seed)
    rows = logged(30, seed).assign(request_id=np.arange(30) // 2, device="app")
    rows["user_id"], rows["timestamp"] = rows["request_id"] % 4, 3 + rows["request_id"] // 3
    rows = rows if weighted else rows.drop(columns="propensity")
    train = pd.DataFrame(
        random.integers(0, 5, (40, 3)), columns=["user_id", "item_id", "timestamp"]
    )
    task = impressions(rows, train=read_log(train), context="device")
    shuffled = [table.sample(frac=1, random_state=seed) for table in (rows, train)]
    assert (
        impressions(shuffled[0], train=shuffled[1], context="device").fingerprint
        == task.fingerprint
    )
    starts = rows.groupby("user_id")["timestamp"].min()
    for user, history in zip(task.queries.users.astype(int), task.queries.history, strict=True):
        past = train[(train["user_id"] == user) & (train["timestamp"] < starts[user])]
        assert set(task.corpus.ids[history.indices].astype(int)) == set(past["item_id"])


def test_open_bandit(data_folder):
    folder = data_folder("open-bandit")
    task = impressions(folder / "bts.csv.gz", folder / "items.csv", folder / "random.csv.gz")
    uniform = evaluate(Fixed(), task)
    assert uniform.metrics == pytest.approx(
        {"ctr_ips": 0.00300863, "ctr_snips": 0.00318942}, abs=5e-9
    )
    assert uniform.measurements["effective sample size"] == pytest.approx(655.7, abs=0.05)
    assert evaluate(Fixed(), impressions(folder / "random.csv.gz"))["ctr_ips"] == pytest.approx(
        0.0046
    )
    # As obp 0.5.7 gives them, for the policy that sorts by the clicks of the uniform log.
    expected = {"ctr_ips": 0.004631168248525548, "ctr_snips": 0.004339414413748525}
    assert evaluate(Popularity(), task).metrics == pytest.approx(expected)
