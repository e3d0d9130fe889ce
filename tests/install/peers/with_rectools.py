import pytest
from implicit.als import AlternatingLeastSquares
from rectools import metrics
from rectools.dataset import Dataset
from rectools.models import EASEModel, ImplicitALSWrapperModel, PopularModel

from heldout import evaluate
from heldout.adapters import Fallback, Popularity, RecTools
from heldout.errors import RankerError
from heldout.qrels import movielens, next_item
from heldout.testing import check_ranker, planted_task


def als(**settings):
    return ImplicitALSWrapperModel(AlternatingLeastSquares(16, iterations=3, **settings))


def own_lists(model, training, users, k):
    rows = training.rename(columns={"rating": "weight", "timestamp": "datetime"})
    dataset = Dataset.construct(rows.assign(datetime=rows["datetime"].dt.tz_localize(None)))
    model.fit(dataset)
    return model.recommend(list(users), dataset, k, True, on_unsupported_targets="ignore")


@pytest.mark.parametrize("make", [EASEModel, lambda: als(random_state=1), PopularModel])
def test_the_top_lists_are_rectools_own(make, movies, training, same_lists):
    listed = own_lists(make(), training, movies.queries.users, 100).groupby("user_id")
    theirs = {user: dict(zip(r["item_id"], r["score"], strict=True)) for user, r in listed}
    same_lists(RecTools(make()), movies, theirs)


def test_the_metrics_are_rectools_own_and_notices_count_what_is_new(movies, training, answers):
    listed = own_lists(als(random_state=0), training, movies.queries.users, 10)
    measures = {
        "recall@10": metrics.Recall(10),
        "precision@10": metrics.Precision(10),
        "mrr@10": metrics.MRR(10),
        "map@10": metrics.MAP(10),
        "hit@10": metrics.HitRate(10),
        "ndcg@10": metrics.NDCG(10, divide_by_achievable=True),
    }
    result = evaluate(RecTools(als()), movies, list(measures))
    for name, value in metrics.calc_metrics(measures, listed, answers).items():
        assert result[name] == pytest.approx(value, abs=1e-9)
        assert value > 0
    new_users = (~movies.queries.users.isin(training["user_id"])).sum()
    new_items = len(movies.corpus) - training["item_id"].nunique()
    said = " ".join(result.notices)
    assert f"ranked nothing for {new_users:,} queries" in said
    assert f"cannot recommend {new_items:,} items" in said
    served = evaluate(Fallback(RecTools(als()), Popularity()), movies, "hit@10")
    assert served["hit@10"] > result["hit@10"]


def test_a_session_that_the_model_cannot_read_is_noticed():
    task = next_item(movielens("latest-small"))
    assert "did not read the history" in " ".join(evaluate(RecTools(als()), task).notices)


def test_the_contract_names_and_refusals():
    model = EASEModel(regularization=5)
    check_ranker(RecTools(model, ratings=False))
    assert not model.is_fitted
    assert str(RecTools(model)) == "RecTools(EASEModel(regularization=5))"
    assert "factors=16" in str(RecTools(als()))
    with pytest.raises(RankerError, match="model object"):
        evaluate(RecTools(EASEModel), planted_task())
