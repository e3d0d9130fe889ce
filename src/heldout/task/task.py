"""A task: a corpus, queries, and the judgments that rankers never see."""

import copy
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from heldout.errors import InputError
from heldout.helpers.arrays import Array, Sparse, binary_matrix, contains
from heldout.helpers.naming import call_name
from heldout.helpers.text import TEXT
from heldout.tables import Source
from heldout.tables.arrow import rows_in, strings
from heldout.tables.cells import ids_as_stored
from heldout.tables.judgments import as_table, judged_pairs
from heldout.task.corpus import Corpus
from heldout.task.fingerprint import digest, matrix_hash, table_hash
from heldout.task.ids import as_ids, follow_rule, locate, pair_table, positions_in
from heldout.task.indexing import Rows, indexed_by_id
from heldout.task.queries import Queries
from heldout.task.sampling import draw_negatives
from heldout.task.spans import span_table, with_spanned, without_spanned


class Judged(NamedTuple):
    """The judgments by position, sorted by query. `item` is -1 if it is not in the corpus."""

    query: Array
    item: Array
    grade: Array
    relevant: Array


class Task:
    """What to rank, for which queries, and what is relevant.

    Args:
        corpus: A `Corpus`, or its items: a table with ids, or `{id: text}`.
        queries: A table with ids and any of `text`, `image` and `user`, or `{id: text}`.
        qrels: Whatever `read_qrels` takes, such as a file, a table or `{query: {item: grade}}`.
            A task without them can be pooled for labelling.
        spans: The passages that answer queries: `query_id`, `item_id`, and `start` and `end` in
            characters or a `quote`. A document with a span is relevant.
        name: Names the task in baselines and reports.
        slices: For each slice's name, the ids of its queries.
        answer_slices: `query_id`, `item_id`, and a column of flags for each slice that measures
            its queries on some of their judgments only.
        history: Each query's own earlier rows, in place of its user's training rows: `query_id`,
            `item_id`, and any `rating` and `timestamp`.
        showings: For each query id, the `position` and `propensity` of its one logged item.
        groups: A group for each query id, where queries are not independent.
        times: For each query id, the time of its earliest held-out row. The audit uses it.
        excluded: `query_id`, `item_id` pairs to leave out of the ranking, besides seen items.
        candidates: `query_id`, `item_id` pairs: the only ones to rank.
        repeats: Whether users consume items again. Seen items are then ranked, and may be relevant.
        min_grade: The lowest relevant grade. By default every positive grade is relevant.
        protocol: How the task was made, as JSON-like values.
        notices: What readers of its results should know.
        details: More JSON-like values for the report, such as `agreement` or `credit`.
    """

    def __init__(
        self,
        corpus: Corpus | Rows,
        queries: Queries | Rows,
        qrels: Source | None = None,
        *,
        spans: Source | None = None,
        name: str = "task",
        slices: Mapping[str, Iterable[Any]] | None = None,
        answer_slices: pd.DataFrame | None = None,
        history: pd.DataFrame | None = None,
        showings: pd.DataFrame | None = None,
        groups: pd.Series | Mapping[Any, Any] | None = None,
        times: pd.Series | None = None,
        excluded: pd.DataFrame | None = None,
        candidates: pd.DataFrame | None = None,
        repeats: bool = False,
        min_grade: float | None = None,
        protocol: Mapping[str, Any] | None = None,
        notices: Iterable[str] = (),
        details: Mapping[str, Any] | None = None,
    ) -> None:
        if min_grade is not None and not min_grade > 0:
            raise InputError(f"min_grade must be above 0, not {min_grade}.")
        self.name = name
        catalogue = corpus if isinstance(corpus, Corpus) else Corpus(corpus)
        self.corpus = catalogue.under({**(protocol or {}), "repeats": repeats})
        table = indexed_by_id(queries.table if isinstance(queries, Queries) else queries, "query")
        table = _with_users(table, self.corpus)
        self.qrels = pair_table(as_table(judged_pairs(qrels, may_be_empty=True)), "The judgments")
        self.spans = None if spans is None else span_table(spans, catalogue, corpus, table)
        if self.spans is not None:
            self.qrels = with_spanned(self.qrels, self.spans, min_grade)
        self.slices = {str(label): _members(label, ids) for label, ids in (slices or {}).items()}
        self.answer_slices = _optional_pairs(answer_slices, "The answer slices")
        self.history = _optional_pairs(history, "The history rows")
        self.showings = None if showings is None else _by_query(table.index, showings)
        self.groups = None if groups is None else _group_of_each(table.index, pd.Series(groups))
        self.times = None if times is None else _by_query(table.index, times)
        self.excluded = _optional_pairs(excluded, "The exclusions")
        self.candidates = _optional_pairs(candidates, "The candidates")
        self.repeats = repeats
        self.min_grade = min_grade
        self.protocol = dict(protocol or {})
        self.notices = tuple(notices)
        self.details = dict(details or {})
        #: Set by `sampled`: the task over the full catalogue, and the number of negatives.
        self.full: Task | None = None
        self.negatives: int | None = None
        self._matrices: dict[str, Sparse | None] = {}
        self.queries = Queries(table, self._matrix)
        self._check()

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Task {self.name}: {len(self.queries):,} queries, {len(self.corpus):,} items>"

    def replace(self, **changes: Any) -> "Task":
        """A task with some of the constructor's arguments changed."""
        if self.full is not None:
            raise InputError(f"{self} is sampled. Change the full task, then sample that.")
        names = (
            *("corpus", "queries", "qrels", "name", "slices", "groups", "excluded", "candidates"),
            *("times", "repeats", "min_grade", "protocol", "notices", "details"),
            *("answer_slices", "history", "showings", "spans"),
        )
        if "spans" in changes and self.spans is not None and changes["spans"] is not None:
            changes.setdefault("qrels", without_spanned(self.qrels, self.spans, changes["spans"]))
        with self.own_ids():
            return Task(**{**{name: getattr(self, name) for name in names}, **changes})

    def own_ids(self) -> AbstractContextManager[None]:
        """For reading what must match its ids, which a stored task may spell in any way."""
        judged = self.qrels["item_id"].cat.categories
        ids = (self.corpus.ids, self.corpus.users, self.queries.ids, judged)
        return ids_as_stored(not follow_rule(*ids))

    def sampled(self, negatives: int = 100, *, seed: int | None = None) -> "Task":
        """Rank each held-out item among `negatives` uniformly drawn items only.

        Metrics are the exact expectation over all draws or, with a `seed`, those of one fixed draw.
        """
        if not isinstance(negatives, int | np.integer) or negatives < 1:
            raise InputError(f"The number of negatives must be 1 or more, not {negatives!r}.")
        if self.full is not None or self.candidates is not None:
            raise InputError(f"{self} already ranks a subset of the items, so cannot be sampled.")
        query, item, _, relevant = self.judged
        if (per_query := np.bincount(query[relevant], minlength=1)).max() > 1:
            raise InputError(
                "The sampled protocol needs one relevant item per query, but query "
                f"{self.queries.ids[per_query.argmax()]!r} of {self} has {per_query.max()}."
            )
        task = copy.copy(self)
        vars(task).pop("fingerprint", None)
        task.name = f"{self.name} {call_name('sampled', negatives=negatives, seed=seed)}"
        task.protocol = {**self.protocol, "sampled": {"negatives": int(negatives), "seed": seed}}
        task.full, task.negatives = self, int(negatives)
        if seed is not None:
            known = relevant & (item >= 0)
            held_out = binary_matrix(query[known], item[known], self.queries.excluded.shape)
            barred = held_out + self.queries.excluded
            drawn = draw_negatives(barred, self.queries.ids, self.corpus.ids, negatives, seed)
            task._matrices = {**self._matrices, "candidates": held_out + drawn}
            task.queries = Queries(self.queries.table, task._matrix)
        return task

    @cached_property
    def judged(self) -> Judged:
        query = locate(self.queries.ids, self.qrels["query_id"])
        order = np.argsort(query, kind="stable")
        grade = self.qrels["grade"].to_numpy()[order]
        relevant = grade > 0 if self.min_grade is None else grade >= self.min_grade
        item = locate(self.corpus.ids, self.qrels["item_id"])[order]
        return Judged(query[order], item, grade, relevant)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that can change a score. Names, slices and row order do not."""
        pairs = partial(matrix_hash, rows=self.queries.ids, columns=self.corpus.ids)
        candidates = None if self.queries.candidates is None else pairs(self.queries.candidates)
        if self.full is not None:
            return digest([self.full.fingerprint, self.negatives, candidates])
        tables = (*self.corpus.shared_tables(), self.queries.table, self.qrels)
        excluded = None if self.excluded is None else pairs(self._pairs(self.excluded))
        limits = [None if x is None else float(x) for x in (self.corpus.min_rating, self.min_grade)]
        optional = {"history": self.history, "showings": self.showings, "spans": self.spans}
        extras = [[name, table_hash(rows)] for name, rows in optional.items() if rows is not None]
        hashes = map(table_hash, tables)
        return digest([*hashes, excluded, candidates, self.repeats, limits, *extras])

    def _matrix(self, name: str) -> Sparse | None:
        if name not in self._matrices:
            self._matrices[name] = self._build_matrix(name)
        return self._matrices[name]

    def _build_matrix(self, name: str) -> Sparse | None:
        if name == "candidates":
            return None if self.candidates is None else self._pairs(self.candidates)
        nothing = scipy.sparse.csr_matrix((len(self.queries), len(self.corpus)), dtype=np.float32)
        if name == "excluded":
            seen = nothing if self.repeats else self.queries.history
            return seen if self.excluded is None else seen.maximum(self._pairs(self.excluded))
        if self.history is not None:
            rows = self.history.rename(columns={"query_id": "user_id"})
            past, owners = Corpus(self.corpus.ids, rows, self.corpus.min_rating), self.queries.ids
        elif self.queries.has("user"):
            past, owners = self.corpus, self.queries.users
        else:
            return nothing
        if name == "timeline":
            return past.timelines(owners)
        return past.histories(owners, liked=name == "liked")

    def _pairs(self, pairs: pd.DataFrame) -> Sparse:
        rows = locate(self.queries.ids, pairs["query_id"])
        columns = locate(self.corpus.ids, pairs["item_id"])
        known = (rows >= 0) & (columns >= 0)
        return binary_matrix(rows[known], columns[known], (len(self.queries), len(self.corpus)))

    def _check(self) -> None:
        named = {} if self.spans is None else {"The spans name": self.spans["query_id"].unique()}
        named |= {"The judgments name": self.qrels["query_id"].unique()}
        named |= {f"The slice {label!r} names": ids for label, ids in self.slices.items()}
        every = self.queries.ids[:0].append([pd.Index(ids, TEXT) for ids in named.values()])
        for query in every[rows_in(strings(self.queries.ids), strings(every)) < 0]:
            source = next(source for source, ids in named.items() if query in ids)
            raise InputError(f"{source} the query {query!r}, which is not among the queries.")
        for what, pairs in (("exclusions", self.excluded), ("candidates", self.candidates)):
            asked = [] if pairs is None else pairs["query_id"].array
            if len(asked) and locate(self.queries.ids, asked).max() < 0:
                raise InputError(
                    f"None of the {what}' queries, such as {asked[0]!r}, is the task's."
                )
        if self.candidates is not None:
            unknown = locate(self.corpus.ids, self.candidates["item_id"]) < 0
            if unknown.any():
                item = self.candidates["item_id"][unknown.argmax()]
                raise InputError(f"The candidates name the item {item!r}, not in the corpus.")
        query, item, _, relevant = self.judged
        known = relevant & (item >= 0)
        if relevant.any() and not known.any():
            raise InputError(
                f"No relevant item is in the corpus: the judgments have ids like "
                f"{self.qrels['item_id'][0]!r}, the corpus like {self.corpus.ids[0]!r}. "
                "A table's ids are its `id` column or, without one, its index."
            )
        if self.repeats:
            return
        leaked = contains(self.queries.history, query[known], item[known])
        if leaked.any():
            first = np.flatnonzero(known)[leaked.argmax()]
            raise InputError(
                f"The held-out item {self.corpus.ids[item[first]]!r} of query "
                f"{self.queries.ids[query[first]]!r} is also in its user's training rows "
                f"({leaked.sum():,} such pairs). Remove them from training, or pass repeats=True "
                "if the task is to predict repeat consumption."
            )


def _with_users(table: pd.DataFrame, corpus: Corpus) -> pd.DataFrame:
    """Without its user a query has no history, so seen items would be ranked and leaks missed."""
    if "user" not in table and len(corpus.users):
        if "user_id" in table:
            table = table.rename(columns={"user_id": "user"})
        elif (
            not {"text", "image"} & set(table)
            and (positions_in(corpus.users, table.index) >= 0).any()
        ):
            table = table.assign(user=table.index)
    return table.assign(user=as_ids(table["user"], "A query's user")) if "user" in table else table


def _optional_pairs(pairs: pd.DataFrame | None, what: str) -> pd.DataFrame | None:
    return None if pairs is None else pair_table(pairs, what)


def _members(label: str, ids: Any) -> pd.Index:
    if isinstance(ids, str):
        raise InputError(f"The slice {label!r} must be a list of query ids, not one string.")
    return as_ids(ids if hasattr(ids, "dtype") else list(ids), f"An id of slice {label!r}").unique()


def _by_query(ids: pd.Index, values: Any) -> Any:
    return values.set_axis(as_ids(values.index, "A query's id")).reindex(ids)


def _group_of_each(ids: pd.Index, groups: pd.Series) -> pd.Series:
    groups = _by_query(ids, groups)
    if groups.hasnans:
        raise InputError(f"The query {groups.isna().idxmax()!r} has no group.")
    return groups.astype(TEXT)
