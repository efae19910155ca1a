"""Deciding which release caused the change in each factor of the weekly split."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from metrics.reports.faults import FAULTS, trace_fault
from metrics.reports.traffic import (
    ModelTraffic,
    PrefixTraffic,
    ReleaseNode,
    TrafficSums,
    inherit_values,
)

SIZE_NOISE = 0.02


class ReleaseClaim(NamedTuple):
    """The part of a factor's change that one release caused."""

    node: ReleaseNode
    reason: str
    factor: str
    change: float
    shrinking: bool = False
    """True if the change came from the release serving fewer calls than in the week before."""


def find_claims(traffic: PrefixTraffic) -> dict[str, list[ReleaseClaim]]:
    """Return every release's claims, by model."""
    found = {model: list(_claim_within_model(traffic, model)) for model in traffic.by_model}
    for model, claim in _claim_model_changes(traffic):
        found[model].append(claim)
    return found


def _claim_within_model(traffic: PrefixTraffic, model: str) -> Iterator[ReleaseClaim]:
    lineage, weeks = traffic.lineage, traffic.by_model[model]
    before, after = traffic.model_weeks[model]
    if not (before.undrifted and after.undrifted):
        return
    for cause in FAULTS:
        if getattr(before, cause) or getattr(after, cause):
            for node, (old, new) in trace_fault(lineage, weeks, cause):
                improvement = old / before.undrifted - new / after.undrifted
                yield ReleaseClaim(node, cause, "cacheable", improvement, shrinking=improvement > 0)
                yield ReleaseClaim(node, cause, cause, -improvement, shrinking=improvement > 0)
    gains = _measure_share_gains(lineage, [weeks])
    sizes = _infer_sizes(lineage, model)
    for node, step in _measure_steps(lineage, sizes):
        if abs(step) > SIZE_NOISE * sizes[node]:
            yield ReleaseClaim(node, "size", "reusable", step * gains[node], gains[node] < 0)
    lifetimes = {node.traits.cache for node in lineage}
    if len(lifetimes) > 1 and before.cacheable and after.cacheable:
        eras = _sum_by_era(lineage, [weeks], "cache")
        warmth = {era: sums.warm / sums.cacheable for era, sums in eras.items() if sums.cacheable}
        for node, step in _measure_steps(lineage, warmth):
            yield ReleaseClaim(node, "lifetime", "warm", step * gains[node], gains[node] < 0)
        if "unread" not in traffic.price_changes.get(model, ()):
            yield from _claim_write_rates(traffic, model, eras, gains)


def _claim_write_rates(
    traffic: PrefixTraffic,
    model: str,
    eras: Mapping[ReleaseNode, TrafficSums],
    gains: Mapping[ReleaseNode, float],
) -> Iterator[ReleaseClaim]:
    """A release that changed the lifetime also changed what a written token costs."""
    before, after = (_get_write_rates(week) for week in traffic.model_weeks[model])
    by_era = {era: _get_write_rates(sums) for era, sums in eras.items()}
    for rate in sorted(before.keys() & after.keys()):
        low, high = sorted((0, after[rate] - before[rate]))
        values = {era: rates[rate] for era, rates in by_era.items() if rate in rates}
        for node, step in _measure_steps(traffic.lineage, values):
            change = min(max(step * gains[node], low), high)
            yield ReleaseClaim(node, "lifetime", rate, change, gains[node] < 0)


def _get_write_rates(sums: TrafficSums) -> dict[str, float]:
    return {
        rate: usd / tokens
        for rate, (usd, tokens) in sums.list_rates().items()
        if tokens and rate not in ("read_rate", "output_rate")
    }


def _infer_sizes(lineage: Sequence[ReleaseNode], model: str) -> dict[ReleaseNode, int]:
    """Give a release with no calls on this model the size of a child that only reworded it."""
    sizes = {node: node.sizes[model] for node in lineage if model in node.sizes}
    for node in reversed(lineage):
        parent = node.parent
        if parent and node in sizes and not node.traits.may_change("too_short", parent.traits):
            sizes.setdefault(parent, sizes[node])
    return sizes


def _claim_model_changes(traffic: PrefixTraffic) -> Iterator[tuple[str, ReleaseClaim]]:
    lineage, every_model = traffic.lineage, list(traffic.by_model.values())
    if len({node.traits.model for node in lineage}) < 2:
        return
    eras = _sum_by_era(lineage, every_model, "model")
    gains = _measure_share_gains(lineage, every_model)
    for model, weeks in traffic.by_model.items():
        own = defaultdict(TrafficSums, _sum_by_era(lineage, [weeks], "model"))
        shares = {era: own[era].calls / total.calls for era, total in eras.items() if total.calls}
        for node, step in _measure_steps(lineage, shares):
            gain = gains[node]
            yield model, ReleaseClaim(node, "model", "model_share", step * gain, gain < 0)


def _measure_steps(
    lineage: Sequence[ReleaseNode], values: Mapping[ReleaseNode, float]
) -> list[tuple[ReleaseNode, float]]:
    """Return how much each release changed a value from that of its nearest ancestor."""
    earlier = inherit_values(lineage, values) if len(values) > 1 else {}
    return [(node, value - earlier[node]) for node, value in values.items() if node in earlier]


def _sum_by_era(
    lineage: Sequence[ReleaseNode], models: Sequence[ModelTraffic], trait: str
) -> dict[ReleaseNode, TrafficSums]:
    """Sum both weeks' traffic by era. An era starts at a release that changed `trait`."""
    starts: dict[ReleaseNode, ReleaseNode] = {}
    read_trait = attrgetter(f"traits.{trait}")
    for node in lineage:
        parent = node.parent
        starts[node] = starts[parent] if parent and read_trait(parent) == read_trait(node) else node
    groups = defaultdict(list)
    for week in chain.from_iterable(models):
        for node, sums in week.items():
            groups[starts[node]].append(sums)
    return {start: TrafficSums.total(group) for start, group in groups.items()}


def _measure_share_gains(
    lineage: Sequence[ReleaseNode], models: Sequence[ModelTraffic]
) -> dict[ReleaseNode, float]:
    """Return the change in the share of calls that each release and its descendants served."""
    gains = dict.fromkeys(lineage, 0.0)
    totals = [
        sum(sums.calls for weeks in models for sums in weeks[week].values()) for week in (0, 1)
    ]
    if not all(totals):
        return gains
    for weeks in models:
        for sign, week, total in zip((-1, 1), weeks, totals, strict=True):
            for node, sums in week.items():
                gains[node] += sign * sums.calls / total
    for node in reversed(lineage):
        if node.parent:
            gains[node.parent] += gains[node]
    return gains
