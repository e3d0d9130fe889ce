"""MTEB's tasks for any ranker or encoder. MTEB scores them, and the result is an ordinary one."""

from heldout.mteb.task import MtebTask, mteb_task

__all__ = ["MtebTask", "mteb_task"]
