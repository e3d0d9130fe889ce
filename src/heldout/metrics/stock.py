"""The stock measures. Each is one function under `@stock`, in the module of its family."""

from collections.abc import Iterable
from typing import TypeAlias

from heldout.errors import InputError
from heldout.metrics import accuracy, catalogue, clicks, ratings, spans
from heldout.metrics.metric import Metric

#: Importing a family is what makes its measures known.
FAMILIES = (accuracy, catalogue, clicks, spans, ratings)
DEFAULT_METRICS = ("ndcg@10", "recall@10", "recall@100", "mrr@10")

Metrics: TypeAlias = str | Metric | Iterable[str | Metric]


def listed(metrics: Metrics) -> list[str | Metric]:
    return [metrics] if isinstance(metrics, str | Metric) else list(metrics)


def parse_metrics(given: Metrics) -> list[Metric]:
    """Distinct metrics, in the order given."""
    metrics: dict[str, Metric] = {}
    for metric in map(Metric.parse, listed(given)):
        first = metrics.setdefault(metric.name, metric)
        if first != metric or first.function != metric.function:
            raise InputError(f"Two different metrics have the name {metric}. Give each its own.")
    if not metrics:
        raise InputError("Name at least one metric, such as ndcg@10.")
    return list(metrics.values())
