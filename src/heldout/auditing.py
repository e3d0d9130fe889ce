"""What readers of a task's results should know about the task."""

import numpy as np

from heldout.errors import plural
from heldout.task import Task


def task_notices(task: Task) -> list[str]:
    """The task's own notices and the audit's findings. They hold counts, never ids."""
    query, item, _, relevant = task.judged
    notices = list(task.notices)
    if idle := len(task.queries) - np.count_nonzero(np.bincount(query[relevant])):
        notices.append(f"Left out {plural(int(idle), 'query')} with no relevant item.")
    if absent := int(np.count_nonzero(item < 0)):
        notices.append(
            f"Items that are not in the corpus have {plural(absent, 'judgment')}. "
            "The relevant ones count as missed."
        )
    return notices
