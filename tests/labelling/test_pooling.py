import numpy as np
import pandas as pd
import pytest
from label_exports import answer, save, task

from heldout import Scorer, Searcher, Task, evaluate
from heldout.labelling import check_labels, pool
from heldout.labelling.pooling import blinded
from heldout.qrels import label_studio
from heldout.qrels.labels import Judgments, read_judgments
from heldout.qrels.labels.merging import PAIR, merge_votes

BLANK = Task({item: item for item in "abcdef"}, {"q": "query"})


class Fixed(Searcher):
    public_arguments = ("order",)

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
    assert (check.ok, "Swapped by chance" in str(check)) == (True, True)


class Scores(Scorer):
    def __init__(self, scores):
        self.scores = scores

    def score(self, queries):
        return self.scores[queries.ids.astype(int)]


def world(**grades):
    """A task of numbered queries and items, and each annotator's grid of grades as judgments."""
    votes = pd.concat(
        pd.DataFrame(grid).stack().rename_axis(PAIR).reset_index(name="grade").assign(annotator=who)
        for who, grid in grades.items()
    ).astype(dict.fromkeys(PAIR, "str"))
    queries, items = (dict.fromkeys(votes[side].unique(), "text") for side in PAIR)
    return Task(items, queries, merge_votes(votes)), Judgments(votes)


def test_systems_that_are_tied_may_swap_but_others_may_not():
    swaps = 0
    for seed in range(10):
        random = np.random.default_rng(seed)
        true = random.integers(0, 4, (30, 12))
        a, b, *noisy = (true + random.normal(size=true.shape) for _ in range(4))
        first, second = np.clip(np.round(noisy), 0, 3)
        systems = [Scores(a, name="a"), Scores(b, name="b")]
        check = check_labels(systems, *world(first=first, second=second))
        assert check.ok
        swaps += bool(check.reversals)
    assert swaps >= 3
    first, second = np.clip(np.round([a, b]), 0, 3)
    check = check_labels(systems, *world(first=first, second=second, third=first))
    assert "a is ahead of b on the merged labels, but not on those of C" in check.warnings[0]
    assert check_labels(systems, *world(first=first, model=second)).ok


@pytest.mark.parametrize(("share", "rounds"), [(0.5, [20, 180]), (0, [20])])
def test_the_pool_adds_whatever_the_check_finds_unjudged_in_a_tie(share, rounds):
    grades = (np.random.default_rng(0).random((2, 100)) < share).astype(int)
    scores = np.zeros((2, 100))
    grades[:, 0], scores[:, 0] = 3, 1
    whole, system = world(first=grades)[0], Scores(scores)
    known, sizes = whole.qrels[:0], []
    while len(pairs := pool([system], whole.replace(qrels=known))):
        sizes.append(len(pairs))
        known = pd.concat([known, whole.qrels.merge(pairs[PAIR])])
        votes = Judgments(known.assign(annotator="1"))
        assert check_labels([system], whole.replace(qrels=known), votes).ok == (sizes == rounds)
    assert sizes == rounds
    assert evaluate(system, whole.replace(qrels=known), "dcg@10")["dcg@10"] == pytest.approx(
        evaluate(system, whole, "dcg@10")["dcg@10"]
    )
