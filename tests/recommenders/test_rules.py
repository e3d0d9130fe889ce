import numpy as np
import pandas as pd
import pytest

from heldout import HeldoutError, Scorer, Searcher, Task, evaluate, top_results
from heldout.adapters import EASE, Random, Rules
from heldout.testing import check_ranker

ITEMS = {
    "a": {"price": 5, "language": "en", "tags": ["vegan", "nuts"]},
    "b": {"price": 10, "language": "de", "tags": ["vegan"]},
    "c": {"price": 20, "language": "fr", "tags": []},
    "d": {},
}


def allowed(rules, **wishes):
    task = Task(ITEMS, {"picky": wishes, "easy": {}})
    lists = top_results(Rules(Random(), *rules), task, 9).groupby("query_id")["item_id"]
    found = lists.agg(lambda items: "".join(sorted(items)))
    assert found["easy"] == "abcd"
    return found.get("picky", "")


@pytest.mark.parametrize(
    ("rule", "wish", "expected"),
    [
        ("price <= wish", 10, "ab"),
        ("price<wish", 10, "a"),
        ("price >= wish", 9.5, "bc"),
        ("price > wish", 20, ""),
        ("price == wish", 5.0, "a"),
        ("price in wish", [5, 20], "ac"),
        ("language != wish", "en", "bc"),
        ("language in wish", ["de", "fr", "it"], "bc"),
        ("tags has wish", "vegan", "ab"),
        ("tags has wish", ["vegan", "nuts"], "a"),
        ("tags has wish", ["vegan", "raw"], ""),
        ("tags has wish", [], "abcd"),
        ("tags in wish", ["nuts", "raw"], "a"),
        ("tags lacks wish", "nuts", "bc"),
    ],
)
def test_each_test(rule, wish, expected):
    assert allowed([rule], wish=wish) == expected


SIZES = pd.Series(["S", "M", "L"], dtype=pd.CategoricalDtype(["S", "M", "L"], ordered=True))
DAYS = pd.to_datetime(["2020-01-02", "2020-09-01", "2020-10-02"])


def passing(values, rule, wish):
    task = Task(pd.DataFrame({"item_id": list("abc"), "value": values}), {"q": {"wish": wish}})
    return "".join(sorted(top_results(Rules(Random(), rule), task, 3)["item_id"]))


@pytest.mark.parametrize(
    ("values", "wish"),
    [
        (SIZES, "M"),
        (np.float32([0.05, 0.1, 0.2]), 0.1),
        (np.float32([0.05, 0.1, 0.2]), float(np.float32(0.1))),
        (pd.array([0.05, 0.1, 0.2], "float32[pyarrow]"), 0.1),
        (DAYS, DAYS[1]),
        (DAYS.strftime("%Y-%m-%d"), "2020-09-01"),
    ],
)
def test_values_compare_as_their_type_means(values, wish):
    found = [passing(values, f"value {test} wish", wish) for test in ("<=", "==", "in", ">")]
    assert found == ["ab", "b", "b", "c"]


@pytest.mark.parametrize(
    ("values", "wish", "message"),
    [
        (SIZES, "XL", "outside its categories"),
        (["1/2/2020", "9/1/2020", "10/2/2020"], "9/1/2020", "alphabetical order"),
        (DAYS.tz_localize("UTC"), DAYS[1], "times with a zone with times"),
    ],
)
def test_values_without_a_common_order_are_refused(values, wish, message):
    with pytest.raises(HeldoutError, match=message):
        passing(values, "value <= wish", wish)


def test_every_rule_must_hold():
    assert allowed(["price <= budget", "tags lacks allergy"], budget=10, allergy="nuts") == "b"


def test_a_function_is_a_rule():
    ranker = Rules(Random(), lambda queries, corpus: corpus.items["price"] > 5)
    assert set(top_results(ranker, Task(ITEMS, ["q"]), 9)["item_id"]) == {"b", "c"}


class InOrder(Scorer):
    def score(self, queries):
        return np.tile(-np.arange(3000), (len(queries), 1))


class FirstIds(Searcher):
    def search(self, queries, k):
        return [list(map(str, range(k)))] * len(queries)


@pytest.mark.parametrize("ranker", [InOrder(), FirstIds()], ids=str)
def test_the_order_is_kept_however_deep_the_allowed_items_lie(ranker):
    queries = {"q": {"least": 2500}, "hopeless": {"least": 9999}}
    task = Task(pd.DataFrame({"size": range(3000)}), queries, {"q": ["2501"], "hopeless": ["0"]})
    result = evaluate(Rules(ranker, "size >= least"), task, "mrr@10")
    assert result.per_query["mrr@10"].to_dict() == {"q": 0.5, "hopeless": 0}
    assert "No item met the rules for 1 query." in result.notices
    assert bool(result.depth) == isinstance(ranker, Searcher)


def test_contract():
    check_ranker(Rules(EASE(), lambda queries, corpus: corpus.ids != "baking-oven"))


@pytest.mark.parametrize(
    ("rule", "wish", "message"),
    [
        ("price = wish", 1, "Cannot read the rule"),
        ("cost <= wish", 1, "no 'cost' column"),
        ("price <= budget", 1, "no 'budget' column"),
        ("price == wish", "5", "compares numbers with text"),
        ("tags == wish", "vegan", "Use has, in or lacks"),
        (lambda queries, corpus: [1, 0, 1, 1], 1, "must give booleans"),
    ],
)
def test_bad_rules_are_refused(rule, wish, message):
    with pytest.raises(HeldoutError, match=message):
        allowed([rule], wish=wish)
