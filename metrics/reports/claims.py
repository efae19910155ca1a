"""Which release a change in one of the split's factors belongs to."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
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
    """The part of a factor's change that one release answers for."""

    served: ReleaseNode
    reason: str
    factor: str
    change: float
    waning: bool = False
    """It moved the number by touching fewer calls than in the week before."""


def find_claims(traffic: PrefixTraffic) -> dict[str, list[ReleaseClaim]]:
    """Every release's claims, by model."""
    found = {model: list(_claim_within_model(traffic, model)) for model in traffic.cells}
    for model, claim in _claim_model_changes(traffic):
        found[model].append(claim)
    return found


def _claim_within_model(traffic: PrefixTraffic, model: str) -> Iterator[ReleaseClaim]:
    lineage, cell = traffic.lineage, traffic.cells[model]
    before, after = (TrafficSums.total(week.values()) for week in cell)
    if not (before.faithful and after.faithful):
        return
    for cause in FAULTS:
        if getattr(before, cause) or getattr(after, cause):
            for served, (old, new) in trace_fault(lineage, cell, cause):
                mended = old / before.faithful - new / after.faithful
                yield ReleaseClaim(served, cause, "sound", mended, waning=mended > 0)
    gains = _measure_share_gains(lineage, [cell])
    sizes = _infer_sizes(lineage, model)
    for served, step in _measure_steps(lineage, sizes):
        if abs(step) > SIZE_NOISE * sizes[served]:
            yield ReleaseClaim(served, "size", "reusable", step * gains[served], gains[served] < 0)
    lifetimes = {served.traits.cache for served in lineage}
    if len(lifetimes) > 1 and before.sound and after.sound:
        eras = _sum_by_era(lineage, [cell], lambda served: served.traits.cache)
        warmth = {era: tally.warm / tally.sound for era, tally in eras.items() if tally.sound}
        for served, step in _measure_steps(lineage, warmth):
            yield ReleaseClaim(served, "lifetime", "warm", step * gains[served], gains[served] < 0)


def _infer_sizes(lineage: Sequence[ReleaseNode], model: str) -> dict[ReleaseNode, float]:
    """A release that had no calls on this model takes the size of an heir that only reworded it."""
    sizes: dict[ReleaseNode, float] = {
        each: each.sizes[model] for each in lineage if model in each.sizes
    }
    for served in reversed(lineage):
        parent = served.parent
        if (
            parent
            and parent not in sizes
            and served in sizes
            and not served.traits.may_change("too_short", parent.traits)
        ):
            sizes[parent] = sizes[served]
    return sizes


def _claim_model_changes(traffic: PrefixTraffic) -> Iterator[tuple[str, ReleaseClaim]]:
    lineage, cells = traffic.lineage, list(traffic.cells.values())
    if len({served.traits.model for served in lineage}) < 2:
        return
    eras = _sum_by_era(lineage, cells, lambda served: served.traits.model)
    gains = _measure_share_gains(lineage, cells)
    for model, cell in traffic.cells.items():
        on_model = _sum_by_era(lineage, [cell], lambda served: served.traits.model)
        shares = {
            era: on_model.get(era, TrafficSums()).calls / all_.calls
            for era, all_ in eras.items()
            if all_.calls
        }
        for served, step in _measure_steps(lineage, shares):
            yield (
                model,
                ReleaseClaim(
                    served, "model", "model_share", step * gains[served], gains[served] < 0
                ),
            )


def _measure_steps(
    lineage: Sequence[ReleaseNode], values: Mapping[ReleaseNode, float]
) -> list[tuple[ReleaseNode, float]]:
    """How far each release moved a value from where its ancestors had left it."""
    earlier = inherit_values(lineage, values) if len(values) > 1 else {}
    return [
        (served, value - earlier[served]) for served, value in values.items() if served in earlier
    ]


def _sum_by_era(
    lineage: Sequence[ReleaseNode],
    cells: Sequence[ModelTraffic],
    trait: Callable[[ReleaseNode], Hashable],
) -> dict[ReleaseNode, TrafficSums]:
    """Both weeks' traffic, under the release that last changed `trait`."""
    starts: dict[ReleaseNode, ReleaseNode] = {}
    for served in lineage:
        parent = served.parent
        starts[served] = starts[parent] if parent and trait(parent) == trait(served) else served
    tallies = defaultdict(list)
    for week in (week for cell in cells for week in cell):
        for served, tally in week.items():
            tallies[starts[served]].append(tally)
    return {start: TrafficSums.total(group) for start, group in tallies.items()}


def _measure_share_gains(
    lineage: Sequence[ReleaseNode], cells: Sequence[ModelTraffic]
) -> dict[ReleaseNode, float]:
    """The change in the share of calls that each release and its descendants served."""
    gains = dict.fromkeys(lineage, 0.0)
    totals = [
        sum(tally.calls for cell in cells for tally in cell[week].values()) for week in (0, 1)
    ]
    if not all(totals):
        return gains
    for cell in cells:
        for sign, week, total in zip((-1, 1), cell, totals, strict=True):
            for served, tally in week.items():
                gains[served] += sign * tally.calls / total
    for served in reversed(lineage):
        if served.parent:
            gains[served.parent] += gains[served]
    return gains
