"""Tracing missed tokens back to the release that introduced their cause."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from metrics.reports.traffic import ModelTraffic, ReleaseNode, TrafficSums, inherit_values

FAULTS = ("too_short", "not_marked", "variable", "release")
WeekPair = tuple[float, float]
UNFIXED_SHARE = 0.9
"""A release that misses less than this share of what its parent did has fixed the fault."""


@dataclass
class _FaultFamily:
    """Sums over a release and its descendants that kept a fault. A pair holds the two weeks."""

    missed: WeekPair = (0, 0)
    calls: WeekPair = (0, 0)
    reusable: int = 0


def trace_fault(
    lineage: Sequence[ReleaseNode], weeks: ModelTraffic, cause: str
) -> Iterator[tuple[ReleaseNode, WeekPair]]:
    """Yield each release that introduced `cause`, with the tokens that it lost in each week."""
    families: dict[ReleaseNode, _FaultFamily] = defaultdict(_FaultFamily)
    all_calls: dict[str, WeekPair] = defaultdict(lambda: (0, 0))
    for node in weeks[0].keys() | weeks[1].keys():
        old, new = (week.get(node, TrafficSums()) for week in weeks)
        missed, calls = (getattr(old, cause), getattr(new, cause)), (old.calls, new.calls)
        families[node] = _FaultFamily(missed, calls, old.undrifted + new.undrifted)
        all_calls[node.environment] = _add_pairs(all_calls[node.environment], calls)
    rates = {node: sum(own.missed) / own.reusable for node, own in families.items() if own.reusable}
    earlier = inherit_values(lineage, rates)
    for node in reversed(lineage):
        family = families.get(node)
        if family is None or not family.reusable:
            continue
        rate = sum(family.missed) / family.reusable
        parent_was_seen = node.parent in rates
        share, unfixed = _measure_inheritance(node, cause, rate, earlier.get(node), parent_was_seen)
        if node.parent:
            parent = families[node.parent]
            parent.missed = _add_pairs(parent.missed, family.missed, share)
            parent.calls = _add_pairs(parent.calls, family.calls, unfixed)
            parent.reusable += family.reusable * bool(unfixed or share)
        # A fault that was there for every call of both weeks changed only because traffic did.
        constant = all(family.calls) and family.calls == all_calls[node.environment]
        if share < 1 and node.version and not constant:
            yield node, _add_pairs((0, 0), family.missed, 1 - share)


def _measure_inheritance(
    node: ReleaseNode, cause: str, rate: float, earlier: float | None, parent_was_seen: bool
) -> tuple[float, bool]:
    """Return the share of a release's misses that it inherited, and whether the fault remains."""
    if cause == "release" or node.parent is None:
        return 0, False
    # How much a variable or a short prefix misses depends on traffic, so compare the documents
    # instead. A small edit can cross the minimum size, so both must have been under it.
    both_short = cause == "too_short" and rate and earlier
    by_document = cause == "variable" or both_short or not parent_was_seen
    if by_document and not node.traits.may_change(cause, node.parent.traits):
        return 1, True
    if not earlier:
        return 0, False
    return (min(1, earlier / rate) if rate else 0), rate >= UNFIXED_SHARE * earlier


def _add_pairs(base: WeekPair, more: WeekPair, times: float = 1) -> WeekPair:
    return base[0] + more[0] * times, base[1] + more[1] * times
