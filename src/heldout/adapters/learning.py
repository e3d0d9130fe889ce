"""The checks that every collaborative model makes before it trains."""

from numbers import Integral, Real

from scipy.sparse import csr_matrix

from heldout.errors import RankerError
from heldout.ranking import Ranker
from heldout.task import Corpus


class Diverged(RankerError):
    """Training blew up, so the model has no score."""


def training_matrix(ranker: Ranker, corpus: Corpus) -> csr_matrix:
    """Users x items, refusing a task that has nothing to learn from."""
    matrix = corpus.matrix()
    if not matrix.nnz:
        raise RankerError(f"{ranker} needs training interactions, and this task has none.")
    return matrix


def check_counts(ranker: Ranker, *settings: str) -> None:
    for setting in settings:
        if not (isinstance(value := getattr(ranker, setting), Integral) and int(value) > 0):
            raise RankerError(f"{ranker} needs a whole number above 0 for {setting}.")


def check_range(ranker: Ranker, *settings: str, zero: bool = False, below: float = 1e30) -> None:
    """Each setting must be above 0 (or, with `zero`, at least 0) and under `below`."""
    for setting in settings:
        value = getattr(ranker, setting)
        if not (isinstance(value, Real) and 0 <= float(value) < below and (zero or value)):
            limit = f" and under {below:g}" if below < 1e30 else ""
            lowest = "of 0 or more" if zero else "above 0"
            raise RankerError(f"{ranker} needs a number {lowest}{limit} for {setting}.")


def diverged(ranker: Ranker) -> Diverged:
    return Diverged(f"{ranker} diverged in training. Lower its learning rate.")
