"""What the calls' own usage says about the cache, whatever their requests show."""

from collections.abc import Sequence
from dataclasses import dataclass

from prefixledger.audit.calls import count_input
from prefixledger.cache.rules import CacheRule
from prefixledger.providers.usage import TokenCounts

USUAL_MINIMUM = 1024  # Tokens. This stands in for the minimum of a model that states none.


@dataclass
class UsageTotals:
    """Sums over the calls whose usage has cache counts."""

    calls: int = 0
    input_tokens: int = 0
    read_tokens: int = 0
    written_tokens: int = 0
    cacheable_calls: int = 0  # Those that were long enough to be cached.
    cold_calls: int = 0  # Those of them that read less than a tenth of their input.

    @property
    def hit_rate(self) -> float | None:
        return self.read_tokens / self.input_tokens if self.input_tokens else None

    @property
    def is_mostly_cold(self) -> bool:
        return self.cold_calls > max(self.cacheable_calls / 2, 1)

    def add(self, rule: CacheRule, counts: TokenCounts, passes: Sequence[TokenCounts]) -> None:
        reported = [each for each in (counts, *passes) if each.reported]
        self.calls += bool(reported)
        for each in reported:
            self.input_tokens += count_input(each)
            self.read_tokens += each.read
            self.written_tokens += each.written
        total = count_input(counts)
        if counts.reported and (counts.written or total >= (rule.minimum or USUAL_MINIMUM)):
            self.cacheable_calls += 1
            self.cold_calls += 10 * counts.read < total
