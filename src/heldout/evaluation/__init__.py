"""Running a ranker on a task."""

from heldout.evaluation.running import SelfScoringTask, evaluate, top_results

__all__ = ["SelfScoringTask", "evaluate", "top_results"]
