"""All that a ranking leaves for metrics to measure."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from heldout.helpers.arrays import Array
from heldout.metrics.positions import Positions

if TYPE_CHECKING:
    import pandas as pd

    from heldout.ranking import Ranker
    from heldout.ranking.top import Top
    from heldout.task import Queries, Task


@dataclass(frozen=True, eq=False)
class Ranked:
    """A fitted ranker's outcome. Queries go by their position in `queries`: those that count."""

    ranker: "Ranker"
    task: "Task"
    queries: "Queries"
    positions: Positions
    #: The catalogue position of each judged pair of `positions`, or -1.
    item: Array
    #: Every query's list, if a metric needs them.
    top: "Top"
    #: `query`, `item`, `start`, `end` and `score` of every query's top chunks, best first, and on
    #: to the end of the last tie.
    chunks: "pd.DataFrame | None" = None

    def lists(self, k: int) -> "Top":
        return self.top.where(self.top.rank <= k)
