"""The input of the weekly split: sums of traffic, and the releases that served it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from metrics.rollups.traits import DocumentTraits


class TrafficSums(NamedTuple):
    """A week's calls, their tokens, and the dollars paid for each kind of token."""

    calls: int = 0
    read: int = 0
    other: int = 0
    """Input that was not reusable."""
    output: int = 0
    # Missed tokens, by cause.
    too_short: int = 0
    not_marked: int = 0
    variable: int = 0
    release: int = 0
    model_switch: int = 0
    expired: int = 0
    drift: int = 0
    unexplained: int = 0
    read_usd: float = 0.0
    other_usd: float = 0.0
    output_usd: float = 0.0
    too_short_usd: float = 0.0
    not_marked_usd: float = 0.0
    variable_usd: float = 0.0
    release_usd: float = 0.0
    model_switch_usd: float = 0.0
    expired_usd: float = 0.0
    drift_usd: float = 0.0
    unexplained_usd: float = 0.0
    unpriced: int = 0
    """The calls that have tokens here, but no dollars."""

    @classmethod
    def total(cls, sums: Iterable["TrafficSums"]) -> "TrafficSums":
        return cls(*map(sum, zip(*sums, strict=True)))

    @property
    def priced(self) -> int:
        return self.calls - self.unpriced

    @property
    def cost_usd(self) -> float:
        return sum(_read_dollars(self))

    def list_rates(self) -> dict[str, tuple[float, float]]:
        """Return the dollars and the priced tokens that give the mean rate of each kind."""
        paid: dict[str, tuple[float, float]] = {
            "read_rate": (self.read_usd, self.read),
            "other_rate": (self.other_usd, self.other),
            "output_rate": (self.output_usd, self.output),
            "too_short_rate": (self.too_short_usd, self.too_short),
            "not_marked_rate": (self.not_marked_usd, self.not_marked),
            "variable_rate": (self.variable_usd, self.variable),
            "release_rate": (self.release_usd, self.release),
            "cold_rate": (
                self.expired_usd + self.model_switch_usd,
                self.expired + self.model_switch,
            ),
            "drift_rate": (self.drift_usd, self.drift),
            "unexplained_rate": (self.unexplained_usd, self.unexplained),
        }
        if not self.unpriced:
            return paid
        share = self.priced / self.calls
        return {rate: (usd, tokens * share) for rate, (usd, tokens) in paid.items()}

    # Each property adds the tokens missed for one more group of causes to the one before.

    @property
    def warm(self) -> int:
        """Tokens that should have been read."""
        return self.read + self.unexplained

    @property
    def cacheable(self) -> int:
        """Tokens that would have been read, had calls come often enough and to one model."""
        return self.warm + self.expired + self.model_switch

    @property
    def undrifted(self) -> int:
        """Reusable tokens that were sent as they were released."""
        return self.cacheable + self.too_short + self.not_marked + self.variable + self.release

    @property
    def reusable(self) -> int:
        return self.undrifted + self.drift


_read_dollars = attrgetter(*(name for name in TrafficSums._fields if name.endswith("_usd")))


@dataclass(frozen=True, eq=False)
class ReleaseNode:
    """A release, or a version that was called without one, linked to its parent."""

    release: int | None = None
    version: int | None = None
    environment: str = ""
    parent: "ReleaseNode | None" = field(default=None, repr=False)
    """The release that it replaced, or the one that a rollback went back to."""
    traits: DocumentTraits = field(default_factory=DocumentTraits)
    sizes: Mapping[str, int] = field(default_factory=dict)
    """The calibrated tokens of its prefix, by model."""


NO_RELEASE = ReleaseNode()

SumsByNode = dict[ReleaseNode, TrafficSums]
ModelTraffic = tuple[SumsByNode, SumsByNode]
"""One prefix on one model, in the earlier week and in the later."""
RatePairs = Mapping[str, Collection[tuple[float, float]]]
"""The old and new prices of one token, for each of `read`, `unread` and `output` that changed."""


@dataclass(frozen=True)
class PrefixTraffic:
    """Two weeks of one prefix."""

    prefix: str | None
    lineage: list[ReleaseNode]
    """Every node in `by_model` and its ancestors, parents first."""
    by_model: Mapping[str, ModelTraffic]
    price_changes: Mapping[str, RatePairs] = field(default_factory=dict)
    """By model."""

    @cached_property
    def model_weeks(self) -> dict[str, list[TrafficSums]]:
        """Each model's sums in both weeks."""
        return {
            model: [TrafficSums.total(week.values()) for week in weeks]
            for model, weeks in self.by_model.items()
        }

    @cached_property
    def weeks(self) -> list[TrafficSums]:
        models = self.model_weeks.values()
        return [TrafficSums.total(weeks[week] for weeks in models) for week in (0, 1)]


def inherit_values(
    lineage: Sequence[ReleaseNode], values: Mapping[ReleaseNode, float]
) -> dict[ReleaseNode, float]:
    """Map each release to the value of its nearest ancestor that has one."""
    found: dict[ReleaseNode, float] = {}
    for node in lineage:
        if node.parent and node.parent in values:
            found[node] = values[node.parent]
        elif node.parent in found:
            found[node] = found[node.parent]
    return found
