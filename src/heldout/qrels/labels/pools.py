"""`pool.json`: the pairs that were last chosen for grading."""

import json
from pathlib import Path

import pandas as pd

from heldout.errors import InputError
from heldout.helpers.files import read_versioned, write_text
from heldout.helpers.text import TEXT
from heldout.qrels.labels.checksums import checksums
from heldout.qrels.labels.merging import PAIR
from heldout.task import Task

POOL = "pool.json"


def write_pool(folder: Path, pairs: pd.DataFrame, task: Task) -> None:
    content = {"pairs": pairs[PAIR].to_numpy().tolist(), "checksums": list(checksums(pairs, task))}
    write_text(
        folder / POOL, json.dumps({"format": "heldout-pool", "version": 1, **content}) + "\n"
    )


def read_pool(folder: Path, *, required: bool = True) -> pd.DataFrame:
    """`query_id`, `item_id`, and the `checksum` of their texts when they were pooled."""
    if required and not (folder / POOL).exists():
        raise InputError(f"{folder} has no pool. Make one with `heldout label pool`.")
    content = read_versioned(folder / POOL, "pool", 1) if (folder / POOL).exists() else {}
    try:
        pairs = pd.DataFrame(content.get("pairs"), columns=PAIR)
        return pairs.assign(checksum=content.get("checksums", "")).astype(TEXT)
    except ValueError as error:
        raise InputError(f"{folder / POOL} is damaged. Make the pool again.") from error
