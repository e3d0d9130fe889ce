"""Which queries of a run's tasks are the same user's, kept without ids.

A stored result has no ids, yet a test over tasks must know who is in several. So digests travel
with a task's record as far as the process that writes, which stores numbers in their place.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from heldout.results.grid import unit_keys
from heldout.results.packing import pack, unpack
from heldout.results.result import Result


def digests_of(result: Result) -> str:
    """A digest of each query's group or id. A short id can be guessed from it: never store it."""
    keys = unit_keys(result, f"row of {result.task.name}: ")
    return pack(pd.util.hash_array(keys, categorize=False), "<u8")


def shared_groups(digests: Mapping[str, str]) -> dict[str, str]:
    """Packed groups, numbered across the tasks, for those with a query that is not on its own."""
    columns = {name: unpack(text, "<u8") for name, text in digests.items()}
    if len(columns) < 2:
        return {}
    codes = pd.factorize(np.concatenate(list(columns.values())))[0]
    shared, ends = np.bincount(codes) > 1, np.cumsum(list(map(len, columns.values())))
    return {
        name: pack(own, "<i4")
        for name, own in zip(columns, np.split(codes, ends[:-1]), strict=True)
        if shared[own].any()
    }
