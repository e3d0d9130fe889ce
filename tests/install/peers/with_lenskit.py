from functools import partial

import pytest
from lenskit import recommend, topn_pipeline
from lenskit.als import ImplicitMFScorer
from lenskit.basic import BiasScorer, PopScorer
from lenskit.data import ItemList, from_interactions_df
from lenskit.knn import ItemKNNScorer
from lenskit.metrics import NDCG, Hit, LogRankWeight, Precision, RecipRank
from lenskit.training import TrainingOptions

from heldout import evaluate
from heldout.adapters import LensKit
from heldout.errors import RankerError
from heldout.qrels import movielens, next_item
from heldout.testing import check_ranker, planted_task


def als():
    return ImplicitMFScorer(embedding_size=16, epochs=3)


def knn():
    return ItemKNNScorer(max_nbrs=20, save_nbrs=100, feedback="implicit")


def own_lists(scorer, training, users, k):
    pipeline = topn_pipeline(scorer)
    pipeline.train(from_interactions_df(training), TrainingOptions(rng=0))
    return {user: recommend(pipeline, user, k) for user in users}


@pytest.mark.parametrize(
    ("make", "wrap"), [(als, None), (als, topn_pipeline), (knn, None), (PopScorer, topn_pipeline)]
)
def test_the_top_lists_are_lenskits_own(make, wrap, movies, training, same_lists):
    lists = own_lists(make(), training, movies.queries.users, 100)
    theirs = {
        user: dict(zip(items.ids(), items.scores(), strict=True))
        for user, items in lists.items()
        if len(items)
    }
    same_lists(LensKit(wrap(make()) if wrap else make()), movies, theirs)


def test_the_metrics_are_lenskits_own_and_notices_count_what_is_new(movies, training, answers):
    lists = own_lists(als(), training, movies.queries.users, 10)
    ndcg = partial(NDCG, weight=LogRankWeight(offset=1))
    measures = {"ndcg@10": ndcg, "mrr@10": RecipRank, "precision@10": Precision, "hit@10": Hit}
    result = evaluate(LensKit(als()), movies, list(measures))
    tests = {user: ItemList(list(items)) for user, items in answers.groupby("user_id")["item_id"]}
    for name, measure in measures.items():
        values = [measure(10).measure_list(lists[u], tests[u]) for u in tests if len(lists[u])]
        assert result[name] == pytest.approx(sum(values) / len(tests), abs=1e-7)
        assert result[name] > 0
    unserved = sum(not len(items) for items in lists.values())
    assert f"ranked nothing for {unserved:,} queries" in " ".join(result.notices)


def test_a_session_is_passed_on_as_the_history():
    result = evaluate(LensKit(als()), next_item(movielens("latest-small")))
    assert "ranked nothing" not in " ".join(result.notices)
    assert result["recall@100"] > 0.05


def test_the_contract_names_and_refusals():
    check_ranker(LensKit(knn(), ratings=False))
    check_ranker(LensKit(BiasScorer()), learns=False)
    assert str(LensKit(als())) == "LensKit(ImplicitMFScorer(embedding_size=16, epochs=3))"
    assert (
        str(LensKit(topn_pipeline(PopScorer()), seed=2)) == "LensKit(Pipeline(PopScorer), seed=2)"
    )
    with pytest.raises(RankerError, match="a scorer or a pipeline"):
        evaluate(LensKit(PopScorer), planted_task())
