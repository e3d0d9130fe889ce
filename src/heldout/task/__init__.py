"""What is ranked (`Corpus`), for whom (`Queries`), and the right answers (`Task`)."""

from heldout.task.corpus import Corpus
from heldout.task.queries import Queries
from heldout.task.task import Judged, Task

__all__ = ["Corpus", "Judged", "Queries", "Task"]
