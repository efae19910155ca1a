"""The input of the weekly split: sums of traffic, and the releases that served it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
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
    missed_usd: float = 0.0
    other_usd: float = 0.0
    output_usd: float = 0.0

    @classmethod
    def total(cls, sums: Iterable["TrafficSums"]) -> "TrafficSums":
        return cls(*map(sum, zip(*sums, strict=True)))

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

    @property
    def missed(self) -> int:
        return self.reusable - self.read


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


@dataclass(frozen=True)
class PrefixTraffic:
    """Two weeks of one prefix."""

    prefix: str | None
    lineage: list[ReleaseNode]
    """Every node in `by_model` and its ancestors, parents first."""
    by_model: Mapping[str, ModelTraffic]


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
