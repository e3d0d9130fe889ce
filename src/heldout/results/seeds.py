"""Several runs of a stochastic system as one result."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from heldout.errors import InputError
from heldout.helpers.naming import SEED_ARGUMENT
from heldout.metrics import Measured, Metric, Weighted
from heldout.results.building import build_result
from heldout.results.result import Result, check_comparable
from heldout.results.stats.spread import Runs

_MEAN = re.compile(r", mean of (\d+) seeds$")


def mean_of_seeds(results: Sequence[Result]) -> Result:
    """Each query's mean over the runs. `seeds` keeps the runs' own means."""
    if not results:
        raise InputError("Give at least one result.")
    check_comparable(results)
    first = results[0]
    if len(results) == 1:
        return first
    names = {_name(run.system, len(results)) for run in results}
    if len(names) > 1 or any(run.metrics.keys() != first.metrics.keys() for run in results):
        raise InputError(
            "The runs of one system must have the same metrics, and names that differ only in "
            f"seed= or random_state=. These are {', '.join(run.system for run in results)}."
        )
    lead = next(iter(first.metrics))
    spread, former = [run[lead] for run in results], first.origin.former_name
    facts = {**first.provenance, "parameters": {"runs": ", ".join(run.system for run in results)}}
    return replace(
        _averaged(names.pop(), results, first.slice_names),
        notices=(f"Over the seeds, {lead} ran from {min(spread):.4f} to {max(spread):.4f}.",),
        provenance=facts,
        top=first.top,
        chunks=first.chunks,
        origin=replace(
            first.origin, lists=None, former_name=former and _name(former, len(results))
        ),
    )


def runs_of(system: str, values: Sequence[float] | None) -> Runs:
    """A baseline of version 1 has no value for each seed, and only its name counts them."""
    if values is not None and len(values) > 1:
        return Runs.of(values)
    return Runs(int(found[1]) if (found := _MEAN.search(system)) else 1, None)


def _name(system: str, runs: int) -> str:
    unseeded = SEED_ARGUMENT.sub("", system).replace(", )", ")").replace("()", "")
    return f"{unseeded}, mean of {runs} seeds"


def _averaged(system: str, runs: Sequence[Result], slices: Sequence[str] = ()) -> Result:
    first = runs[0]
    metrics, queries = list(map(first.metric, first.metrics)), first.per_query.index
    return build_result(
        system,
        first.task,
        queries,
        {metric: _per_query(metric, runs) for metric in metrics},
        means={metric.name: metric.mean([run[metric] for run in runs]) for metric in metrics},
        slices=first.slices,
        groups=first.groups,
        parts={name: _averaged(system, [run.part(name) for run in runs]) for name in slices},
        seeds={name: [run[name] for run in runs] for name in first.metrics},
        depth=first.depth,
    )


def _per_query(metric: Metric, runs: Sequence[Result]) -> Measured:
    if metric.name not in runs[0].per_query:
        return metric.mean([run[metric] for run in runs])
    terms = np.array([run.per_query[metric.name].to_numpy(float) for run in runs])
    terms **= metric.power
    if metric.name not in runs[0].weights:
        return np.asarray(terms.mean(axis=0) ** (1 / metric.power))
    # Each run counts equally, whatever its weights add up to.
    weights = np.array([(own := run.weights[metric.name]) / (own.mean() or 1) for run in runs])
    total = weights.sum(axis=0)
    means = np.where(total > 0, (terms * weights).sum(axis=0) / (total + (total == 0)), terms[0])
    return Weighted(means, total / len(runs))
