"""What plots and posters add to the two-tower model: `python side_content.py PLOTS POSTERS`.

PLOTS is a CSV file with `movieId` and `overview`, and POSTERS a folder of `<movieId>.jpg`. Neither
may be redistributed, so this is no test. Only the MovieLens movies with a poster take part.
"""

import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd

from heldout import evaluate
from heldout.adapters import ClipEncoder, MultimodalTwoTower, SentenceEncoder
from heldout.qrels import cold_items, leave_one_out, movielens
from heldout.results.seeds import mean_of_seeds

TEXT = SentenceEncoder("all-MiniLM-L6-v2")
IMAGE = ClipEncoder("ViT-B-32-quickgelu", "openai")
SEEDS = range(3)


def main(plots, posters):
    log = movielens("latest-small")
    images = pd.Series({path.stem: str(path) for path in Path(posters).glob("*.jpg")})
    items = log.items.join(images.rename("image"), how="inner")
    rows = log.interactions[log.interactions["item_id"].isin(items.index)]
    rows = rows.assign(item_id=rows["item_id"].cat.remove_unused_categories())
    overviews = pd.read_csv(plots, dtype="str", index_col="movieId")["overview"]
    plotted = items.assign(text=items["text"] + " " + overviews.reindex(items.index).fillna(""))
    variants = {
        "title and genres": (items, None),
        "with plots": (plotted, None),
        "with posters": (items, IMAGE),
        "with both": (plotted, IMAGE),
    }
    for split in (leave_one_out, cold_items):
        for label, (table, image) in variants.items():
            task = split(replace(log, interactions=rows, items=table), min_rating=4)
            rankers = (MultimodalTwoTower(TEXT, image, seed=seed) for seed in SEEDS)
            results = [evaluate(ranker, task, ["ndcg@10", "recall@100"]) for ranker in rankers]
            by_seed = ", ".join(f"{result['ndcg@10']:.4f}" for result in results)
            print(f"{label}: {task!r} {mean_of_seeds(results)!r}; by seed {by_seed}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
