from .running import SelfScoringTask as SelfScoringTask
from .running import evaluate as evaluate
from .running import top_results as top_results
