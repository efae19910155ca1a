"""The layout bar, which draws a prefix in cache order with each block as wide as its tokens."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, groupby

from prefixledger.cache.prompt import Location, Prompt
from prefixledger.documents.slots import Slot

MAX_SEGMENTS = 16  # A part with more blocks than this is drawn as one segment.
MAX_VARIABLES = 40


@dataclass(frozen=True)
class BarSegment:
    part: str
    name: str
    tokens: int


@dataclass(frozen=True)
class LayoutBar:
    prompt: Prompt
    label: str = ""
    scale: int = 0  # The tokens that fill the bar, where two bars are to be compared.
    diverges: Location | None = None

    @property
    def size(self) -> int:
        return self.prompt.tokens + (self.prompt.tail.tokens if self.prompt.tail else 0)

    def percent(self, tokens: float) -> float:
        return round(100 * tokens / max(self.scale, self.size, 1), 2)

    def segments(self) -> Iterator[tuple[BarSegment, float]]:
        found = []
        for part, group in groupby(self.prompt.blocks, key=lambda block: block.part):
            blocks = [BarSegment(part, block.name, block.tokens) for block in group]
            name = f"{len(blocks):,} {'sections' if part == 'system' else part}"
            merged = BarSegment(part, name, sum(block.tokens for block in blocks))
            found += blocks if len(blocks) <= MAX_SEGMENTS else [merged]
        if self.prompt.tail:
            found.append(BarSegment("tail", "tail", self.prompt.tail.tokens))
        return ((segment, self.percent(segment.tokens)) for segment in found)

    def cache_points(self) -> list[tuple[int, float]]:
        ends = list(accumulate(block.tokens for block in self.prompt.blocks))
        return [(ends[at], self.percent(ends[at])) for at in sorted(self.prompt.markers)]

    def variables(self) -> list[tuple[Slot, float]]:
        """Return each variable's first use. Its position in a block is estimated by characters."""
        found: dict[str, tuple[Slot, float]] = {}
        ahead = 0
        for block in self.prompt.blocks:
            for slot in block.slots:
                token = ahead + block.tokens * slot.start / len(block.text)
                found.setdefault(slot.name, (slot, self.percent(token)))
            ahead += block.tokens
        return list(found.values())[:MAX_VARIABLES]

    def fastest_slot(self) -> Slot | None:
        """Return the slot that changes most often, which is the prompt's `first_variable`."""
        slots = (slot for block in self.prompt.blocks for slot in block.slots)
        return max(slots, key=lambda slot: slot.rate, default=None)

    def rewritten_span(self) -> tuple[float, float] | None:
        """Return the left edge and the width of the text that follows the divergence."""
        if not self.diverges:
            return None
        start = min(self.diverges.token, self.prompt.tokens)
        return self.percent(start), self.percent(self.prompt.tokens - start)
