"""Every annotator's own grades, before they are merged into qrels."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, count, pairwise, product
from string import ascii_uppercase
from typing import Any

import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.text import TEXT
from heldout.qrels.labels.agreement import MOST_GRADES, agreement, model_agreement
from heldout.qrels.labels.merging import PAIR, by_models, is_model
from heldout.qrels.labels.scales import whole

VOTE = [*PAIR, "annotator"]
#: An annotator answers anew for each version of the texts, which the checksum stands for.
ANSWER = [*VOTE, "checksum"]
#: `time` and `serial` order one annotator's answers. `prompt` is the hash of a model's.
COLUMNS = [*VOTE, "grade", "time", "serial", "project", "task", "checksum", "prompt"]
_CHECKSUM = "q[0-9a-f]{10}d[0-9a-f]{10}"


@dataclass(frozen=True)
class Judgments:
    """What `read_judgments` found."""

    #: `query_id`, `item_id`, `annotator` and `grade`: each annotator's latest answer on each pair.
    #: An annotator is a user's number on the server, or a name taken from a file.
    votes: pd.DataFrame
    #: The grades of the config or the user's choice; None if neither gave any.
    declared: tuple[float, ...] | None = None
    #: How many skips, drafts and other things that are not judgments were passed over.
    left_out: Counter[str] = field(default_factory=Counter)
    #: By id, the `text` and `image` that annotators were shown.
    queries: dict[str, dict[str, Any]] = field(default_factory=dict)
    items: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: By annotator, the address that an export gave. For the terminal only.
    addresses: dict[str, str] = field(default_factory=dict)
    #: `query_id`, `item_id`, `annotator` and `rank`, from a Ranker without buckets.
    orders: pd.DataFrame = field(default_factory=pd.DataFrame)
    notices: tuple[str, ...] = ()
    #: The annotators that only a file's name, or a lone user number, tells from other people.
    presumed: frozenset[str] = frozenset()
    #: The votes on texts that have since been changed or removed.
    set_aside: pd.DataFrame = field(default_factory=lambda: vote_table([]))
    #: By model, its `prompts` under their hashes, and its number of `unreadable` answers.
    models: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def annotators(self) -> list[str]:
        return sorted(self.votes["annotator"].unique(), key=lambda name: (len(name), name))

    @property
    def pseudonyms(self) -> dict[str, str]:
        """The names to publish: A, B, C and so on. A model keeps its own."""
        sizes = (product(ascii_uppercase, repeat=size) for size in count(1))
        letters = map("".join, chain.from_iterable(sizes))
        return {name: name if is_model(name) else next(letters) for name in self.annotators}

    @property
    def scale(self) -> list[float]:
        """The declared grades, or else those from the lowest to the highest seen."""
        grades = [whole(grade) for grade in self.declared or sorted(self.votes["grade"].unique())]
        stepped = all(isinstance(grade, int) for grade in grades)
        if self.declared or not grades or not stepped or grades[-1] - grades[0] >= MOST_GRADES:
            return grades
        return list(range(int(grades[0]), int(grades[-1]) + 1))

    @property
    def not_counted(self) -> dict[str, int]:
        """`left_out`, with the grades that are set aside and the models' unreadable answers."""
        more = {
            "grades of changed or removed texts": len(self.set_aside),
            "unreadable answers of models": sum(m["unreadable"] for m in self.models.values()),
        }
        return dict(self.left_out + Counter(more))

    def strays(self, *, named: bool = False) -> list[str]:
        """With no scale declared, a notice of rare grades far above the rest, as 33 is for 3.

        An id may be made of a query's text, so the pairs are `named` for the terminal only.
        """
        votes, grades = self.votes, [] if self.declared else sorted(self.votes["grade"].unique())
        for usual, higher in pairwise(grades[1:]):
            far = higher - usual > 2 * (usual - grades[0])
            if far and len(odd := votes[votes["grade"] > usual]) <= max(1, len(votes) / 10):
                shown = "; ".join(
                    f"{vote.grade:g} for query {vote.query_id!r}, item {vote.item_id!r}"
                    for vote in odd.head(3).itertuples()
                )
                return [
                    f"Look for a typing error in {plural(len(odd), 'grade')} far above the usual "
                    f"{grades[0]:g} to {usual:g}"
                    + (f": {shown}." if named else ". `heldout agree` says where.")
                ]
        return []

    def graded(self) -> pd.DataFrame:
        """The votes, or a refusal if there are none to use."""
        if len(self.orders):
            raise InputError(
                "These labels come from a Ranker without buckets. A bare order does not say which "
                "items are relevant, so it gives no grades. Add <Bucket>s, or use Choices."
            )
        if not len(self.votes):
            passed = f" (left out: {self.left_out_in_words()})" if self.not_counted else ""
            raise InputError(f"There are no judgments yet{passed}. Label some tasks first.")
        return self.votes

    def agreement(self, names: dict[str, str] | None = None) -> dict[str, Any]:
        """The figures among people, renamed by `names`. Each model's stand apart in `models`."""
        votes = self.graded()
        people = votes[~by_models(votes)]
        shown = {name: (names or {}).get(name, name) for name in self.annotators}
        figures = agreement(people.assign(annotator=people["annotator"].map(shown)))
        models = model_agreement(votes)
        return {**figures, "models": models, "scale": self.scale, "left_out": self.not_counted}

    def left_out_in_words(self) -> str:
        return ", ".join(f"{kind}: {n:,}" for kind, n in self.not_counted.items())


def vote_table(rows: pd.DataFrame | Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    """Votes in the standard columns and types. What a source does not give is missing."""
    if not isinstance(rows, pd.DataFrame):
        rows = pd.DataFrame(list(rows), dtype=object).rename(columns=dict(enumerate(COLUMNS)))
    table = rows.reindex(columns=COLUMNS).astype(dict.fromkeys(VOTE, TEXT))
    checksum = table["checksum"].astype(TEXT).str.strip()
    return table.assign(
        **{
            name: table[name].map(str, na_action="ignore").astype(object)
            for name in ("project", "task", "prompt")
        },
        # An export may have a field of this name for purposes of its own.
        checksum=checksum.where(checksum.str.fullmatch(_CHECKSUM, na=False), ""),
        grade=table["grade"].astype(float),
        time=pd.to_datetime(table["time"], format="ISO8601", utc=True, errors="coerce").dt.as_unit(
            "us"
        ),
        serial=pd.to_numeric(table["serial"], errors="coerce").astype(float),
    )


def in_order(votes: pd.DataFrame) -> pd.DataFrame:
    """Oldest first."""
    return votes.sort_values(["time", "serial"], na_position="first")


def latest(votes: pd.DataFrame, source: str, key: list[str] = ANSWER) -> pd.DataFrame:
    """The last answer for each key, by time and never by row order, which exports disagree on."""
    votes = in_order(votes.drop_duplicates([*key, "time", "serial", "grade"]))
    undecided = votes.duplicated([*key, "time", "serial"]) & ~votes.duplicated(key, keep="last")
    for query, item in votes.loc[undecided, PAIR].head(1).itertuples(index=False):
        raise InputError(
            f"In {source}, one annotator has conflicting grades for query {query!r}, item "
            f"{item!r}, and nothing says which is later. Keep one of them."
        )
    return votes.drop_duplicates(key, keep="last").sort_values(VOTE, ignore_index=True)
