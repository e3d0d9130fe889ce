"""Metrics, as functions of where the judged items landed and of the top lists."""

from heldout.metrics.metric import Measured, Metric, Needs, Weighted
from heldout.metrics.positions import Positions
from heldout.metrics.ranked import Ranked
from heldout.metrics.stock import DEFAULT_METRICS, Metrics, listed, parse_metrics

__all__ = [
    "DEFAULT_METRICS",
    "Measured",
    "Metric",
    "Metrics",
    "Needs",
    "Positions",
    "Ranked",
    "Weighted",
    "listed",
    "parse_metrics",
]
