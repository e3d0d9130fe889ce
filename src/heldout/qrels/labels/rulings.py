"""`adjudicated.csv`: grades that settle disagreements, for as long as their texts last."""

from collections.abc import Mapping

import pandas as pd

from heldout.errors import InputError, plural
from heldout.qrels.labels.checksums import standing
from heldout.qrels.labels.judgments import Judgments, vote_table
from heldout.qrels.labels.merging import among
from heldout.qrels.labels.reading import read_grades
from heldout.qrels.labels.scales import Scale
from heldout.tables import Source
from heldout.task import Task

ADJUDICATED = "adjudicated.csv"


def read_rulings(
    source: Source | None,
    judgments: Judgments,
    task: Task | None,
    grades: Mapping[str, float] | None = None,
) -> Judgments:
    """The filled rows of a table of `query_id`, `item_id` and `grade`, as votes."""
    if source is None:
        return Judgments(vote_table([]))
    scale, outdated = Scale.of(scale=judgments.scale, grades=grades), judgments.set_aside
    rulings = read_grades(source, scale, "adjudicator", task, outdated)
    rulings = rulings if task is None else standing(rulings, task)
    votes = rulings.votes
    # Without a checksum, nothing says that a ruling was made for the present text.
    stale = among(votes, outdated) & ((votes["checksum"] == "") | ~among(votes, judgments.votes))
    if strange := int((~stale & ~among(votes, judgments.votes)).sum()):
        raise InputError(
            f"The adjudicated grades have {plural(strange, 'row')} for a pair, but nobody judged "
            "it. Keep only the rows that `heldout agree --sheet` wrote."
        )
    return Judgments(votes[~stale], set_aside=pd.concat([rulings.set_aside, votes[stale]]))
