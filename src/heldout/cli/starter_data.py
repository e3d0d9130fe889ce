"""The generated tables on which the starter suites run."""

from itertools import product

import numpy as np

_USERS, _ITEMS, _TASTES = 400, 300, 12
_THINGS = "account address basket card coupon invoice newsletter order password review voucher"
# Each action, and another word that people search with.
_ACTIONS = {"change": "edit", "delete": "remove", "find": "locate", "restore": "recover"}


def clicks() -> dict[str, list[str]]:
    """Each user favours the items of one taste, and everyone favours the same few."""
    random = np.random.default_rng(0)
    taste_of_item = np.arange(_ITEMS) % _TASTES
    appeal = 1 / np.arange(5, _ITEMS + 5) ** 0.7
    lines = ["user_id,item_id,timestamp"]
    for user in range(_USERS):
        weights = appeal * np.where(taste_of_item == user % _TASTES, 20, 1)
        items = random.choice(_ITEMS, random.integers(10, 25), False, weights / weights.sum())
        days = np.datetime64("2024-01-01") + np.sort(random.choice(365, len(items), False))
        rows = zip(random.permutation(items), days, strict=True)
        lines += (f"user-{user},item-{item},{day}" for item, day in rows)
    return {"generated-clicks.csv": lines}


def search() -> dict[str, list[str]]:
    """Help articles, each asked for in its own words and in others. Production ignores the verb."""
    documents, queries = ["id,text"], ["id,text"]
    judgments, production = ["query_id,item_id,grade"], ["query_id,item_id,score"]
    for thing, action in product(_THINGS.split(), _ACTIONS):
        documents.append(f"{action}-{thing},To {action} your {thing} open the {thing} page.")
        for verb in (action, _ACTIONS[action]):
            query = f"q{len(queries)}"
            queries.append(f"{query},how do I {verb} my {thing}")
            judgments.append(f"{query},{action}-{thing},1")
            production += (f"{query},{a}-{thing},{-rank}" for rank, a in enumerate(_ACTIONS))
    return {
        "generated-search/documents.csv": documents,
        "generated-search/queries.csv": queries,
        "generated-search/judgments.csv": judgments,
        "generated-search/production.csv": production,
    }
