"""Where a loss fell: the slices, or kinds of query or item, with far more than their share."""

from collections.abc import Mapping
from statistics import NormalDist

import numpy as np

from heldout.helpers.arrays import Array
from heldout.reports.schema import Share, Where
from heldout.results.result import Result
from heldout.results.stats.terms import group_codes

#: The chance of naming a place although the loss is spread evenly.
_FALSE_ALARMS = 0.02
#: How many times faster than the rest a place must lose.
_CONCENTRATION = 2.5
_MOST_NAMED, _MOST_SHOWN = 3, 12
#: A slice is the task's own word, so a kind must stand out this much more to be named in its place.
_KIND_HANDICAP = 1.25


def locate(new: Result, old: Result, metric: str, kinds: Mapping[str, Array], label: str) -> Where:
    """`kinds` are masks of `new`'s queries, and `label` is what the sentence calls the metric."""
    loss = -new.paired(old, metric).gains
    if not loss.sum() > 0:
        return Where(sentence="", shares=[])
    noun = "users" if new.task.personal else "queries"
    # A slice with values of its own holds some of its queries' answers, and not all.
    masks = {name: new.slices[name].to_numpy() for name in new.slice_names if name in new.slices}
    slices = {name: mask for name, mask in masks.items() if not mask.all()}
    places = {f"{noun} {name}": m for name, m in kinds.items() if m.any() and not m.all()} | slices
    named = _concentrated(loss, np.abs(old.values(metric)), places, slices, new)

    def means(mask: Array) -> tuple[float, float]:
        before, after = (_mean(result, metric, mask) for result in (old, new))
        return before, after

    def share(name: str) -> Share:
        mask = places[name]
        return Share(
            name=name,
            is_slice=name in slices,
            named=name in named,
            of_queries=float(mask.mean()),
            of_loss=float(loss[mask].sum() / loss.sum()),
            means=means(mask),
        )

    shares = sorted(map(share, dict.fromkeys([*named, *slices])), key=_prominence)[:_MOST_SHOWN]
    if not named:
        return Where(sentence="", shares=shares)
    inside = np.logical_or.reduce([places[name] for name in named])
    part = loss[inside].sum() / loss.sum()
    words = (f"the slice {name!r}" if name in slices else name for name in named)
    sentence = (
        f"{'All' if part >= 0.995 else f'{part:.0%}'} of the loss in {label} is on "
        f"{' and '.join(words)} ({_percent(inside.mean())} of {noun}): there it "
        f"{_moved(*means(inside))}, and elsewhere it {_moved(*means(~inside))}."
    )
    return Where(sentence=sentence, shares=shares)


def _concentrated(
    loss: Array, worth: Array, places: Mapping[str, Array], slices: Mapping[str, Array], new: Result
) -> list[str]:
    """Places are taken one by one, each judged on the queries that the earlier ones left."""
    groups, named = group_codes(new.groups), list[str]()
    least = NormalDist().inv_cdf(1 - _FALSE_ALARMS / max(len(places), 1))
    left = np.ones(len(loss), bool)
    while len(named) < _MOST_NAMED and loss[left].sum() > 0.2 * loss.sum():
        rest = loss[left], worth[left], None if groups is None else groups[left]
        found = {
            name: np.prod(sureness) / (1 if name in slices else _KIND_HANDICAP)
            for name, mask in places.items()
            if min(sureness := _sureness(mask[left], *rest)) > least
        }
        if not found:
            break
        named.append(max(found, key=found.__getitem__))
        left &= ~places[named[-1]]

    def carried(names: list[str]) -> float:
        return float(loss[np.any([places[name] for name in names], axis=0)].sum() / loss.sum())

    # An early choice may only have overlapped with the true place.
    for name in named[:-1]:
        if carried(others := [other for other in named if other != name]) > carried(named) - 0.05:
            named = others
    return named if named and carried(named) > 0.5 and left.mean() >= 0.1 else []


def _sureness(mask: Array, loss: Array, worth: Array, groups: Array | None) -> list[float]:
    """By how many standard errors it lost beyond its share of the queries, and of their score.

    Both count: when every query loses a tenth, most of the loss is where most of the score was.
    """
    found = []
    for size in (np.ones(len(loss)), worth if worth.any() else np.ones(len(loss))):
        inside, outside = size[mask].sum(), size[~mask].sum()
        if loss[mask].sum() * outside <= _CONCENTRATION * max(loss[~mask].sum(), 0) * inside:
            return [0]
        terms = (mask - inside / size.sum()) * (loss - size * loss.sum() / size.sum())
        terms = terms if groups is None else np.bincount(groups, terms)
        found.append(float(terms.sum() / (np.linalg.norm(terms) or 1)))
    return found


def _prominence(share: Share) -> tuple[bool, float]:
    return not share["named"], share["of_queries"] - share["of_loss"]


def _mean(result: Result, metric: str, mask: Array) -> float:
    weights = result.weights.get(metric)
    values = result.per_query[metric].to_numpy()[mask]
    mean = result.metric(metric).mean(values, None if weights is None else weights[mask])
    return float(np.nan_to_num(mean))


def _moved(before: float, after: float) -> str:
    if abs(after - before) <= 5e-4 * abs(before):
        return "did not change"
    size = _percent(abs(after / before - 1)) if before else f"{abs(after):.4f}"
    return f"{'rose' if after > before else 'fell'} by {size}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{100 * share:.2g}%"
