"""Metrics, as functions of where the judged items landed."""

from heldout.metrics.metric import (
    DEFAULT_METRICS,
    DEFINITIONS,
    Metric,
    lower_is_better,
    parse_metrics,
)
from heldout.metrics.positions import Positions

__all__ = [
    "DEFAULT_METRICS",
    "DEFINITIONS",
    "Metric",
    "Positions",
    "lower_is_better",
    "parse_metrics",
]
