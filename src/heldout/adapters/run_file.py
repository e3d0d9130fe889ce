"""An outside system's run, as a ranker."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy.sparse import csr_matrix

from heldout.errors import RankerError, plural
from heldout.helpers.arrays import row_numbers
from heldout.ranking import Scorer
from heldout.runs.run import read_run
from heldout.tables import Source
from heldout.tables.arrow import strings
from heldout.task import Corpus, Queries


@dataclass(eq=False, repr=False)
class RunFile(Scorer):
    """Ranks as a run does: a file, a DataFrame or `{query: {item: score}}`.

    Equal scores tie, and an item that the run omits is not retrieved.
    """

    source: Source
    thread_safe = True
    data_arguments = ("source",)

    def __post_init__(self) -> None:
        # The name gets published, so it shows neither the folder nor the content.
        if self.name is None:
            self.name = "RunFile"
            if isinstance(self.source, str | os.PathLike):
                self.name += f"({Path(self.source).name!r})"

    def fit(self, corpus: Corpus) -> None:
        self._run = run = read_run(self.source)
        self._example = corpus.ids[0]
        self._asked: pd.Index | None = None
        starts, order = run.lists
        entries = slice(None) if order is None else order
        items = pc.index_in(run.items, strings(corpus.ids).combine_chunks())
        # The last column collects unknown items, and the last row answers unknown queries.
        self._scores = csr_matrix(
            (
                run.scores[entries],
                items.fill_null(len(corpus)).to_numpy()[entries],
                np.append(starts, starts[-1]),
            ),
            shape=(len(run.queries) + 1, len(corpus) + 1),
        )

    def score(self, queries: Queries) -> csr_matrix:
        if self._asked is not queries.all_ids:
            self._run.check_shares_queries(queries.all_ids)
            self._asked = queries.all_ids
        rows = self._run.queries.get_indexer(queries.ids)
        lists = self._scores[rows]
        n_items = lists.shape[1] - 1
        for place in np.flatnonzero(lists.indices == n_items)[:1]:
            row = row_numbers(lists.indptr)[place]
            entry = self._run.rows(self._scores.indptr[rows[row]] + place - lists.indptr[row])
            raise RankerError(
                f"{self._run.label} lists {self._run.items[entry].as_py()!r}, an unknown id, for "
                f"query {queries.ids[row]!r}. The corpus has ids like {self._example!r}."
            )
        return csr_matrix((lists.data, lists.indices, lists.indptr), shape=(len(queries), n_items))

    @property
    def truncated(self) -> bool:
        return True

    def list_length(self, asked: int) -> int:
        return self._run.depth

    def notices(self) -> list[str]:
        asked = [] if self._asked is None else self._run.queries.get_indexer(self._asked)
        omitted = int(np.count_nonzero(np.less(asked, 0)))
        notice = f"The run has no results for {plural(omitted, 'query')} of the task."
        return [*self._run.notices, *([notice] if omitted else [])]
