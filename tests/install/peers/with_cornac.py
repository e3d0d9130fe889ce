import numpy as np
import pytest
from cornac import metrics
from cornac.data import Dataset
from cornac.eval_methods import BaseMethod
from cornac.models import BPR, MF, MostPop

from heldout import Task, evaluate
from heldout.adapters import Cornac
from heldout.errors import RankerError
from heldout.testing import check_ranker, planted_task


def bpr(seed=0):
    return BPR(k=16, max_iter=20, learning_rate=0.05, seed=seed)


def triples(rows):
    return list(zip(rows["user_id"], rows["item_id"], rows["rating"], strict=True))


@pytest.fixture(scope="module")
def known(movies, training, answers):
    """Cornac's own `recommend` and evaluation take only the users and items of training."""
    rows = answers[answers.isin(training[list(answers)].to_dict("list")).all(axis=1)]
    queries = {user: {"user": user} for user in rows["user_id"]}
    return Task(movies.corpus, queries, rows.groupby("user_id")["item_id"].agg(list).to_dict())


@pytest.mark.parametrize("make", [bpr, lambda: MF(k=8, seed=1), MostPop])
def test_the_top_lists_are_cornacs_own(make, known, training, same_lists):
    dataset = Dataset.from_uir(triples(training), seed=0)
    model = make().fit(dataset)
    theirs = {}
    for user in known.queries.ids:
        scores = np.ravel(model.score(dataset.uid_map[user]))
        listed = model.recommend(user, 100, remove_seen=True, train_set=dataset)
        theirs[user] = {item: scores[dataset.iid_map[item]] for item in listed}
    same_lists(Cornac(make()), known, theirs)


def test_the_metrics_are_cornacs_own(known, training):
    test = known.qrels.rename(columns={"query_id": "user_id"}).assign(rating=5)
    # A threshold under every rating, or Cornac would rank the items that a user rated lower.
    method = BaseMethod.from_splits(
        triples(training), triples(test), rating_threshold=0.1, exclude_unknowns=True, seed=0
    )
    measures = [metrics.NDCG(10), metrics.Recall(10), metrics.Precision(10), metrics.MRR()]
    theirs = method.evaluate(bpr(), measures, user_based=True)[0].metric_avg_results
    result = evaluate(Cornac(bpr(seed=None)), known, [each.name.lower() for each in measures])
    for each in measures:
        assert result[each.name.lower()] == pytest.approx(theirs[each.name], abs=1e-7)
        assert theirs[each.name] > 0


def test_only_a_model_that_cannot_serve_new_users_says_so(movies, training):
    new = (~movies.queries.users.isin(training["user_id"])).sum()
    assert f"nothing for {new:,} queries" in " ".join(evaluate(Cornac(bpr()), movies).notices)
    assert "new users" not in " ".join(evaluate(Cornac(MostPop()), movies).notices)


def test_the_contract_names_and_refusals():
    task, model = planted_task(), bpr()
    check_ranker(Cornac(model), learns=False)
    fresh = evaluate(Cornac(model), task)["ndcg@10"]
    model.fit(Dataset.from_uir(triples(task.corpus.interactions)))
    assert evaluate(Cornac(model), task)["ndcg@10"] == fresh
    assert str(Cornac(BPR(k=3))) == "Cornac(BPR(k=3))"
    with pytest.raises(RankerError, match="model object"):
        evaluate(Cornac(BPR), task)
