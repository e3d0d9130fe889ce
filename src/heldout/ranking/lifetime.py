"""What a ranker sets up for one evaluation ends with it, however deeply the ranker is wrapped."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

_current: ContextVar[ExitStack | None] = ContextVar("heldout_evaluation", default=None)


@contextmanager
def evaluation_scope() -> Iterator[None]:
    """Encloses a fit and all use of the fitted ranker."""
    with ExitStack() as stack:
        stack.callback(_current.reset, _current.set(stack))
        yield


def after_evaluation(clean_up: Callable[[], object]) -> None:
    """Call this when the evaluation under way ends or fails. Outside one, it does nothing."""
    if (stack := _current.get()) is not None:
        stack.callback(clean_up)
