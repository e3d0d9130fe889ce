import pandas as pd
import pytest
from label_exports import answer, save, task

from heldout import Searcher, Task, evaluate
from heldout.labelling import check_labels, pool
from heldout.labelling.pooling import blinded
from heldout.qrels import label_studio
from heldout.qrels.labels import Judgments, read_judgments

BLANK = Task({item: item for item in "abcdef"}, {"q": "query"})


class Fixed(Searcher):
    def __init__(self, order):
        self.order = order

    def search(self, queries, k):
        return [list(self.order)[:k]] * len(queries)


def test_the_budget_goes_first_to_what_separates_the_systems():
    systems = [Fixed("abcd"), Fixed("aecb")]
    assert list(pool(systems, BLANK, 4)["item_id"]) == list("edbac")
    assert list(pool(systems, BLANK, 4, budget=2)["item_id"]) == list("ed")
    assert list(pool(systems[:1], BLANK, 3)["item_id"]) == list("abc")


def test_judged_pairs_are_not_pooled_again_even_at_grade_0():
    partly = BLANK.replace(qrels={"q": {"a": 0}})
    judged = pd.DataFrame({"query_id": ["q"], "item_id": ["b"]})
    assert list(pool([Fixed("abc")], partly, judged=judged)["item_id"]) == ["c"]
    assert pool([Fixed("ab")], partly, judged=judged).empty


def test_the_order_shown_does_not_depend_on_the_order_pooled():
    first, second = (pool([Fixed(order)], BLANK) for order in ("abcdef", "fedcba"))
    assert blinded(first).to_numpy().tolist() == blinded(second).to_numpy().tolist()


def labelled(tmp_path, **by_item):
    tasks = [
        task(number, *(answer(user, grade) for user, grade in enumerate(votes, 1)), doc=item)
        for number, (item, votes) in enumerate(by_item.items(), 1)
    ]
    export = save(tmp_path / "e.json", tasks)
    return label_studio(export, BLANK, min_agreement=None), read_judgments(export)


def test_a_system_outside_the_pool_is_flagged(tmp_path):
    built, judgments = labelled(tmp_path, a=[2, 2], b=[0, 0])
    check = check_labels([Fixed("ab"), Fixed("ca"), Fixed("")], built, judgments)
    assert list(check.judged) == [1, 0.5, 0]
    assert (check.unfair, check.reversals, check.ok) == (["Fixed('ca')"], [], False)


def test_judged_at_k_is_the_value_that_evaluate_gives():
    class Partial(Searcher):
        def search(self, queries, k):
            return [{"q": ["a", "b"], "r": [], "s": ["a"]}[key] for key in queries.ids]

    votes = pd.DataFrame({"query_id": list("qrs"), "item_id": "a", "grade": [1, 1, 0]})
    built = Task({"a": "a", "b": "b"}, {key: key for key in "qrs"}, votes)
    check = check_labels([Partial()], built, Judgments(votes.assign(annotator="1")))
    assert check.judged.item() == evaluate(Partial(), built, "judged@10")["judged@10"] == 0.25


def test_each_annotator_alone_may_reverse_the_order(tmp_path):
    built, judgments = labelled(tmp_path, a=[3, 3, 1], b=[1, 1, 3], c=[0, None, 2])
    systems = [Fixed("bac"), Fixed("abc")]
    check = check_labels(systems, built, judgments)
    assert check.reversals == [("C", "Fixed('abc')", "Fixed('bac')")]
    for name, qrels in {"merged": built.qrels, "B": {"q": {"a": 3, "b": 1}}}.items():
        expected = evaluate(systems[0], BLANK.replace(qrels=qrels))["ndcg@10"]
        assert check.scores.loc["Fixed('bac')", name] == pytest.approx(expected)
    assert "not on those of C alone (3 pairs)" in str(check)
