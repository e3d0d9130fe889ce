"""From a protocol's choice of rows to a task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array, row_numbers
from heldout.helpers.naming import call_name
from heldout.helpers.text import TEXT
from heldout.qrels.logs.log import COLUMNS
from heldout.qrels.splits.availability import off_sale
from heldout.qrels.splits.events import Events
from heldout.qrels.splits.slices import Slicer
from heldout.task import Corpus, Task
from heldout.task.ids import positions_in

_REFUSALS_UPGRADE = (
    "Rows that say no are no longer held out, so figures from before that are not comparable: "
    "renew the baseline with --heldout-update --heldout-accept-falls."
)
#: Settings that a task's name leaves out, while they have these values.
_UNSAID = {"same_time": "hide"}


@dataclass
class Cut:
    """What a protocol chose. The arrays are masks of the rows of `events`."""

    events: Events
    protocol: str
    settings: Mapping[str, Any]
    training: Array
    held: Array
    #: The rows whose earliest is each query's moment, if that may be before its held-out rows.
    hidden: Array | None = None
    #: In a task of sessions, the rows that are the queries' histories.
    history: Array | None = None
    #: The rows before the task's end, if it has one.
    known: Array | None = None
    #: More columns for the training rows.
    columns: Mapping[str, Array] = field(default_factory=dict)
    notices: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    #: What else to try, if nothing is held out.
    advice: str = ""

    def task(self) -> Task:
        events, log, options = self.events, self.events.log, self.events.options
        settings = {"min_rating": events.min_rating, **self.settings}
        settings |= {"k_core": options.get("k_core")}
        settings |= {"on_sale": options["on_sale"]} if options.get("on_sale") else {}
        answers = events.matrix(self.held)
        if not answers.nnz:
            raise InputError(
                f"{title(self.protocol, settings)} finds nothing to hold out in {log.name}: no "
                "user likes enough items. Lower the minimum rating or number of liked items."
                + self.advice
            )
        asked = np.diff(answers.indptr) > 0
        answers, ids = answers[asked], events.users[asked]
        qrels = pd.DataFrame(
            {
                "query_id": pd.Categorical.from_codes(row_numbers(answers.indptr), ids),
                "item_id": pd.Categorical.from_codes(answers.indices, events.items),
            }
        )
        lowest, unliked = self._lowest_liked()
        corpus = Corpus(self._catalogue(), self._rows(self.training, self.columns), lowest)
        queries, times = self._queries(asked)
        slicer = Slicer(events, self.held, asked, answers)
        slicer.by_popularity(corpus)
        slicer.by_activity(corpus, queries["user"])
        past = self.training if self.history is None else self.history
        if settings.get("repeats"):
            slicer.by_repetition(past)
        slicer.by_columns(options.get("slice_by", ()))
        excluded, dates = off_sale(events, corpus.shared_tables()[0], self.held, asked, times)
        refusals = {"upgrade": _REFUSALS_UPGRADE} if unliked or events.has_refusals else {}
        return Task(
            corpus,
            queries,
            qrels,
            name=options.get("name") or f"{log.name} {title(self.protocol, settings)}",
            slices={label: ids[members] for label, members in slicer.members().items()},
            answer_slices=qrels.assign(**partial) if (partial := slicer.partial()) else None,
            history=self._history(),
            groups=None if queries["user"].is_unique else queries["user"],
            times=times,
            excluded=excluded,
            repeats=bool(settings.get("repeats")),
            protocol={"name": self.protocol, **settings},
            notices=[*log.notices, *self.notices, *unliked, *slicer.notices, *dates],
            details={**log.details, **slicer.details, **refusals, **self.details},
        )

    def _lowest_liked(self) -> tuple[float | None, list[str]]:
        events = self.events
        if events.min_rating is not None or events.liked.all():
            return events.min_rating, []
        notice = (
            f"{plural(int((~events.liked).sum()), 'row')} rated 0 or less can be seen, but not "
            "held out. Give a minimum rating to draw the line elsewhere."
        )
        return float(events.rows["rating"][events.liked].min()), [notice]

    def _catalogue(self) -> pd.DataFrame:
        """Without an item table, an item that first occurs after the end does not exist yet."""
        events, items = self.events, self.events.log.items
        if self.known is None or len(items.columns) or len(items) > len(events.items):
            return items
        met = np.bincount(events.item[self.known], minlength=len(events.items)) > 0
        return items[positions_in(events.items[met], items.index) >= 0]

    def _rows(self, mask: Array, more: Mapping[str, Array]) -> pd.DataFrame:
        rows, context = self.events.rows, self.events.log.context
        # Masking each array is faster than masking the table.
        kept = {name: rows[name].array[mask] for name in (*COLUMNS, *context) if name in rows}
        rows = pd.DataFrame(kept, copy=False)
        # The values that only held-out rows have would stay behind as categories.
        coded = [name for name in context if rows[name].dtype == "category"]
        used = {name: rows[name].cat.remove_unused_categories() for name in coded}
        return rows.assign(**used, **{name: cells[mask] for name, cells in more.items()})

    def _history(self) -> pd.DataFrame | None:
        if self.history is None:
            return None
        rows = self._rows(self.history, {}).drop(columns="user_id")
        sessions = pd.Categorical.from_codes(self.events.user[self.history], self.events.users)
        return rows.assign(query_id=sessions)

    def _queries(self, asked: Array) -> tuple[pd.DataFrame, pd.Series | None]:
        """Each query's user and context, and its moment."""
        events, ids = self.events, self.events.users[asked]
        row = np.zeros(len(asked), np.int64)
        row[events.user[self.held]] = np.flatnonzero(self.held)
        table = pd.DataFrame({"user": events.rows["user_id"].array[row[asked]].astype(TEXT)}, ids)
        past, times = self.training if self.history is None else self.history, None
        if "timestamp" in events.rows:
            moments = events.earliest(self.held if self.hidden is None else self.hidden)
            times = pd.Series(moments[asked], ids).astype(events.rows["timestamp"].dtype)
        if names := [name for name in events.log.context if name != "user"]:
            # An answer's own row could give it away, so the context is that of the row before.
            if times is None:
                last = np.flatnonzero(past)
            else:
                last = events.latest(past & (events.time < moments[events.user]))
            last = events.one_each(last, 0, events.rows[names])
            context = events.rows[names].iloc[last].set_axis(events.users[events.user[last]])
            coded = {name: object for name in names if context[name].dtype == "category"}
            table = table.join(context.astype(coded))
            self._check_context(table[names], row[asked])
        return table, times

    def _check_context(self, context: pd.DataFrame, answer_rows: Array) -> None:
        """Refuse a column that was filled in from later rows, such as `next_item`."""
        rows = self.events.rows
        answers = rows["item_id"].array[answer_rows].astype(TEXT)
        for name, cells in context.items():
            if np.mean(cells.astype(TEXT).array == answers) > 0.5 and len(cells) >= 10:
                own = rows[name].astype(TEXT) == rows["item_id"].astype(TEXT)
                if not own.all():
                    raise InputError(
                        f"The context column {name!r} gives the answer away: for most queries it "
                        "holds the held-out item's id. Leave it out of the context."
                    )


def title(protocol: str, settings: Mapping[str, Any]) -> str:
    """A protocol with those of its settings that are set, as a task's name has it."""
    said = {key: value for key, value in settings.items() if value != _UNSAID.get(key)}
    return call_name(protocol, **{k: v for k, v in said.items() if v or k == "min_rating"})
