"""Two-stage ranking: a cheap ranker picks the candidates, and a costly one orders them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from heldout.adapters.composite import Composite, PartsSource, raised, with_candidates
from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array, binary_matrix, row_numbers, spans
from heldout.ranking import Ranker, Ranking
from heldout.ranking.blocks import Block
from heldout.ranking.counting import count, padded
from heldout.ranking.engine import DEFAULT_DEPTH, Sourced, source_of
from heldout.ranking.jobs import Job, Wanted, cut
from heldout.ranking.sources import masked
from heldout.ranking.top import Top, best, top_of
from heldout.shipping import Tally
from heldout.task import Corpus, Queries


@dataclass(eq=False, repr=False)
class Rerank(Composite, Sourced):
    """The first ranker's top `depth` in the second's order, then the rest in the first's order.

    A tie group that runs past the depth stays whole and is not reranked, so the second ranker
    never sees more than `depth` items. Those that it does not retrieve follow those that it does.
    """

    first: Ranker
    second: Ranker
    depth: int = 100

    def __post_init__(self) -> None:
        self._check_parts()
        if not isinstance(self.depth, int | np.integer) or self.depth < 1:
            raise InputError(f"Rerank needs a depth of 1 or more, not {self.depth!r}.")

    @property
    def parts(self) -> dict[str, Ranker]:
        return {"first": self.first, "second": self.second}

    def fit(self, corpus: Corpus) -> None:
        self.first.fit(corpus)
        self.second.fit(corpus)
        self._held_back = Tally()
        self.source = _Stages(self, corpus, self._held_back)

    def notices(self) -> list[str]:
        if not self._held_back:
            return super().notices()
        held_back = (
            f"For {plural(len(self._held_back), 'query')}, a tie in {self.first} runs past depth "
            f"{self.depth}, so only the items above that tie were reranked."
        )
        return [*super().notices(), held_back]

    @property
    def truncated(self) -> bool:
        return self.first.truncated

    def list_length(self, asked: int) -> int:
        return self.first.list_length(max(self.depth, DEFAULT_DEPTH))


class _Stages(PartsSource):
    """Outside the first stage's top, every place is the first stage's."""

    def __init__(self, ranker: Rerank, corpus: Corpus, held_back: Tally) -> None:
        first = source_of(ranker.first, corpus, max(ranker.depth, DEFAULT_DEPTH))
        super().__init__(first, source_of(ranker.second, corpus, ranker.depth))
        self._depth, self._held_back = min(ranker.depth, len(corpus)), held_back
        self._priority = corpus.shuffle

    def scored(self, queries: Queries, prepared: Any) -> Block:
        first = self.parts[0].scored(queries, prepared[0])
        top = top_of(first, np.arange(len(queries)), self._depth + 1, self._priority)
        top = self._reranked(queries, prepared[1], top, self._head(queries, top))
        scores = first.dense().astype(float)
        scores[top.query, top.item] = top.score
        return masked(Block(scores), queries)

    def batch_size(self, queries: Queries) -> int:
        return self.parts[0].batch_size(queries)

    def plan(self, queries: Queries, prepared: Any, needs: Wanted) -> tuple[int, int]:
        return self.parts[0].plan(queries, prepared[0], self._of_first(needs))[0], self.n_items

    def place(self, job: Job, needs: Wanted) -> Ranking:
        everyone = replace(job, listed=np.arange(len(job.queries)), prepared=job.prepared[0])
        above, tied, sizes, top = self.parts[0].place(everyone, self._of_first(needs))
        head = self._head(job.queries, top)
        moving = np.flatnonzero((tied > 0) & (above + tied <= self._depth))
        rows, listed = job.rows[moving], np.isin(everyone.listed, job.listed)
        # The second stage is spared the queries whose results it cannot change.
        wanted = listed.copy()
        wanted[rows] = True
        head, top = head[wanted[top.query]], top.where(wanted[top.query])
        top = self._reranked(job.queries, job.prepared[1], top, head)
        if len(moving):
            keys = pd.Index(top.query * self.n_items + top.item)
            own = top.score[keys.get_indexer(rows * self.n_items + job.judged[moving])]
            above[moving], tied[moving] = count(
                padded(top.query, top.score, len(listed)), rows, own
            )
        top = top.where(listed[top.query])
        return Ranking(above, tied, sizes, best([top], needs.k, self._priority))

    def _of_first(self, needs: Wanted) -> Wanted:
        # One more than the depth shows whether a tie runs past it.
        k, cutoff = (max(n or 0, self._depth + 1) for n in (needs.k, needs.cutoff))
        return needs.with_lists(k, self._priority)._replace(cutoff=needs.cutoff and cutoff)

    def _head(self, queries: Queries, top: Top) -> Array:
        """Which of these items are within the depth in every order of the ties."""
        beyond = np.full(len(queries), -np.inf, top.score.dtype)
        past = np.flatnonzero(top.rank == self._depth + 1)
        beyond[top.query[past]] = top.score[past]
        self._held_back.update(queries.ids[top.query[past[top.score[past - 1] == top.score[past]]]])
        head: Array = top.score > beyond[top.query]
        return head

    def _reranked(self, queries: Queries, prepared: Any, top: Top, head: Array) -> Top:
        """The head above all other items, in the order and with the ties of the second stage."""
        scores, new = top.score.astype(float), np.full(len(head), -np.inf)
        new[head] = self._second_scores(queries, prepared, top.query[head], top.item[head])
        # Nothing can go above an infinite score, so that gets a new one too: the lowest.
        lifted = (new > -np.inf) | (head & (scores == np.inf))
        base = padded(top.query, np.where(lifted, -np.inf, scores), len(queries)).max(axis=1)
        scores[lifted] = raised(top.query[lifted], new[lifted], base)
        return top._replace(score=scores)

    def _second_scores(self, queries: Queries, prepared: Any, rows: Array, items: Array) -> Array:
        second, scores = self.parts[1], np.empty(len(rows))
        asked = np.flatnonzero(np.bincount(rows, minlength=len(queries)))
        wanted = binary_matrix(rows, items, (len(queries), self.n_items))
        for span in spans(len(asked), second.batch_size(with_candidates(queries, wanted))):
            batch = asked[span]
            block = second.scored(
                with_candidates(queries[batch], wanted[batch]), cut(prepared, batch)
            )
            pairs = slice(wanted.indptr[batch[0]], wanted.indptr[batch[-1] + 1])
            row_in_batch = row_numbers(wanted[batch].indptr)
            scores[pairs] = block.scores_of(row_in_batch, items[pairs])
        return scores
