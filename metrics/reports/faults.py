"""Tracing missed tokens back to the release that introduced their fault."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from metrics.reports.traffic import ModelTraffic, ReleaseNode, TrafficSums, inherit_values

FAULTS = ("too_short", "not_marked", "variable", "release")
UNFIXED_SHARE = 0.9
"""A release that misses less than this share of what its parent did has mended the fault."""


@dataclass
class _FaultFamily:
    """What a release and the heirs of one of its faults did: pairs hold the two weeks."""

    missed: tuple[float, float] = (0, 0)
    calls: tuple[float, float] = (0, 0)
    reusable: int = 0


def trace_fault(
    lineage: Sequence[ReleaseNode], cell: ModelTraffic, cause: str
) -> Iterator[tuple[ReleaseNode, tuple[float, float]]]:
    """Each week's tokens missed as `cause`, under the release that introduced the fault."""
    families: dict[ReleaseNode, _FaultFamily] = defaultdict(_FaultFamily)
    everyone: dict[str, tuple[float, float]] = defaultdict(lambda: (0, 0))
    for served in cell[0].keys() | cell[1].keys():
        old, new = (week.get(served, TrafficSums()) for week in cell)
        missed, calls = (getattr(old, cause), getattr(new, cause)), (old.calls, new.calls)
        families[served] = _FaultFamily(missed, calls, old.faithful + new.faithful)
        everyone[served.environment] = _add_pairs(everyone[served.environment], calls)
    rates = {
        served: sum(own.missed) / own.reusable for served, own in families.items() if own.reusable
    }
    earlier = inherit_values(lineage, rates)
    for served in reversed(lineage):
        family = families.get(served)
        if family is None or not family.reusable:
            continue
        rate = sum(family.missed) / family.reusable
        share, heir = _measure_inheritance(
            served, cause, rate, earlier.get(served), served.parent in rates
        )
        if served.parent:
            parent = families[served.parent]
            parent.missed = _add_pairs(parent.missed, family.missed, share)
            parent.calls = _add_pairs(parent.calls, family.calls, heir)
            parent.reusable += family.reusable * bool(heir or share)
        # A fault that was there for every call of both weeks changed only because traffic did.
        constant = all(family.calls) and family.calls == everyone[served.environment]
        if share < 1 and served.version and not constant:
            yield served, _add_pairs((0, 0), family.missed, 1 - share)


def _measure_inheritance(
    served: ReleaseNode, cause: str, rate: float, earlier: float | None, parent_was_seen: bool
) -> tuple[float, bool]:
    """The share of a release's misses that were there before it, and whether it kept them all."""
    if cause == "release" or served.parent is None:
        return 0, False
    # How much a variable or a short prefix misses depends on traffic, so there the document is the
    # better witness. A small edit can cross the minimum, though, so both must have been under it.
    both_short = cause == "too_short" and rate and earlier
    by_document = cause == "variable" or both_short or not parent_was_seen
    if by_document and not served.traits.may_change(cause, served.parent.traits):
        return 1, True
    if not earlier:
        return 0, False
    return (min(1, earlier / rate) if rate else 0), rate >= UNFIXED_SHARE * earlier


def _add_pairs(
    base: tuple[float, float], more: tuple[float, float], times: float = 1
) -> tuple[float, float]:
    return base[0] + more[0] * times, base[1] + more[1] * times
