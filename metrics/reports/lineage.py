"""Which release a change in one of the split's factors belongs to."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from metrics.reports.faults import FAULTS, traced
from metrics.reports.traffic import Cell, Served, Tally, Traffic, inherited

SIZE_NOISE = 0.02


class Claim(NamedTuple):
    """The part of a factor's change that one release answers for."""

    served: Served
    reason: str
    factor: str
    change: float
    waning: bool = False
    """It moved the number by touching fewer calls than in the week before."""


def claims(traffic: Traffic) -> dict[str, list[Claim]]:
    """Every release's claims, by model."""
    found = {model: list(_cell_claims(traffic, model)) for model in traffic.cells}
    for model, claim in _model_claims(traffic):
        found[model].append(claim)
    return found


def _cell_claims(traffic: Traffic, model: str) -> Iterator[Claim]:
    lineage, cell = traffic.lineage, traffic.cells[model]
    before, after = (Tally.total(week.values()) for week in cell)
    if not (before.faithful and after.faithful):
        return
    for cause in FAULTS:
        if getattr(before, cause) or getattr(after, cause):
            for served, (old, new) in traced(lineage, cell, cause):
                mended = old / before.faithful - new / after.faithful
                yield Claim(served, cause, "sound", mended, waning=mended > 0)
    gains = _gains(lineage, [cell])
    sizes = _sizes(lineage, model)
    for served, step in _steps(lineage, sizes):
        if abs(step) > SIZE_NOISE * sizes[served]:
            yield Claim(served, "size", "reusable", step * gains[served], gains[served] < 0)
    lifetimes = {served.traits.cache for served in lineage}
    if len(lifetimes) > 1 and before.sound and after.sound:
        eras = _eras(lineage, [cell], lambda served: served.traits.cache)
        warmth = {era: tally.warm / tally.sound for era, tally in eras.items() if tally.sound}
        for served, step in _steps(lineage, warmth):
            yield Claim(served, "lifetime", "warm", step * gains[served], gains[served] < 0)


def _sizes(lineage: Sequence[Served], model: str) -> dict[Served, float]:
    """A release that had no calls on this model takes the size of an heir that only reworded it."""
    sizes: dict[Served, float] = {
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


def _model_claims(traffic: Traffic) -> Iterator[tuple[str, Claim]]:
    lineage, cells = traffic.lineage, list(traffic.cells.values())
    if len({served.traits.model for served in lineage}) < 2:
        return
    eras = _eras(lineage, cells, lambda served: served.traits.model)
    gains = _gains(lineage, cells)
    for model, cell in traffic.cells.items():
        on_model = _eras(lineage, [cell], lambda served: served.traits.model)
        shares = {
            era: on_model.get(era, Tally()).calls / all_.calls
            for era, all_ in eras.items()
            if all_.calls
        }
        for served, step in _steps(lineage, shares):
            yield (
                model,
                Claim(served, "model", "model_share", step * gains[served], gains[served] < 0),
            )


def _steps(lineage: Sequence[Served], values: Mapping[Served, float]) -> list[tuple[Served, float]]:
    """How far each release moved a value from where its ancestors had left it."""
    earlier = inherited(lineage, values) if len(values) > 1 else {}
    return [
        (served, value - earlier[served]) for served, value in values.items() if served in earlier
    ]


def _eras(
    lineage: Sequence[Served], cells: Sequence[Cell], trait: Callable[[Served], Hashable]
) -> dict[Served, Tally]:
    """Both weeks' traffic, under the release that last changed `trait`."""
    starts: dict[Served, Served] = {}
    for served in lineage:
        parent = served.parent
        starts[served] = starts[parent] if parent and trait(parent) == trait(served) else served
    tallies = defaultdict(list)
    for week in (week for cell in cells for week in cell):
        for served, tally in week.items():
            tallies[starts[served]].append(tally)
    return {start: Tally.total(group) for start, group in tallies.items()}


def _gains(lineage: Sequence[Served], cells: Sequence[Cell]) -> dict[Served, float]:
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
