"""What replacing one prompt with another costs on one model, both once and every day."""

from decimal import Decimal
from typing import Any

from msgspec import Struct, to_builtins

from prefixledger.cache import replay
from prefixledger.cache.model import Bill, PromptCache, count_warm_read, price_miss
from prefixledger.cache.prompt import Prompt
from prefixledger.cache.spans import count_ahead, count_tail, find_longest_marker, make_spans
from prefixledger.diff.divergence import find_divergence
from prefixledger.documents.slots import Rate
from prefixledger.lint.markers import check_lookback
from prefixledger.money import round_usd
from prefixledger.prices import RateCard, price_of

# Enough for the shared prefix, and each tenant's, to stay warm.
BUSY_CALLS_PER_DAY = 1e9


class CostImpact(Struct, frozen=True):
    """Amounts are None if the model has no price. `daily_usd` also needs known traffic."""

    model: str
    kept_tokens: int
    rewritten_tokens: int
    one_off_usd: Decimal | None
    daily_usd: Decimal | None
    per_thousand_calls_usd: Decimal | None
    assumptions: tuple[str, ...]

    def as_json(self) -> dict[str, Any]:
        return dict(to_builtins(self))


class LiveEntries(Struct, frozen=True):
    """What the cache holds at a release, beyond one copy of the prefix."""

    copies: dict[Rate, float] = {}
    history: float = 0  # Tokens behind the prefix in each open conversation.


def price_change(
    before: Prompt, after: Prompt, calls_per_day: float | None = None, rates: RateCard | None = None
) -> CostImpact:
    """Price a change for calls that arrive at random. `rates` replaces the new model's prices."""
    kept, rewritten = count_kept_and_rewritten(before, after)
    new_rates = rates or _find_list_rates(after)
    old_rates = rates if rates and before.model == after.model else _find_list_rates(before)
    notes = _list_assumptions(after, calls_per_day)
    one_off = daily = per_thousand = None
    if old_rates and new_rates:
        one_off = round_usd(price_rewrite(after, kept, new_rates))
        old, new = (estimate_mean_bill(side, calls_per_day) for side in (before, after))
        increase = new.cost(new_rates) - old.cost(old_rates)
        per_thousand = round_usd(increase * 1000)
        daily = None if calls_per_day is None else round_usd(increase * Decimal(calls_per_day))
    elif unpriced := before.model if new_rates else after.model:
        notes.append(f"{unpriced} has no known price.")
    tokens = round(kept), round(rewritten)
    return CostImpact(after.model, *tokens, one_off, daily, per_thousand, tuple(notes))


def count_kept_and_rewritten(
    before: Prompt, after: Prompt, scale: float = 1
) -> tuple[float, float]:
    """Count the tokens that the first call of `after` still reads, and those that it loses."""
    rule, spans = after.rule, make_spans(after, scale)
    kept = steady = count_warm_read(rule, spans)
    divergence = find_divergence(before, after)
    if before.model != after.model:
        kept = 0
    elif rule.needs_marker:
        cache = PromptCache(rule)
        cache.send(make_spans(before, scale))
        kept = cache.send(spans).read
    elif divergence:
        shared = count_ahead(divergence.prompt, divergence.position, divergence.offset)
        kept = min(rule.count_cacheable(shared * scale), steady)
    changed = divergence or kept < steady
    return kept, sum(span.tokens for span in spans) - kept if changed else 0


def price_rewrite(
    after: Prompt, kept: float, rates: RateCard, scale: float = 1, in_use: LiveEntries | None = None
) -> Decimal:
    """Return the extra cost of writing, instead of reading, every entry past `kept` tokens."""
    rule, spans, in_use = after.rule, make_spans(after, scale), in_use or LiveEntries()
    lost, reached = 0.0, kept
    for rate, tokens in replay.count_readable(rule, spans, in_use.history).items():
        lost += max(tokens - reached, 0) * in_use.copies.get(rate, 1)
        reached = max(tokens, reached)
    marker = (find_longest_marker(after) or "short") if rule.needs_marker else None
    return price_miss(lost, marker, rates)


def estimate_mean_bill(prompt: Prompt, calls_per_day: float | None = None) -> Bill:
    """Estimate the mean bill of unrelated random calls. By default the cache is always warm."""
    calls = BUSY_CALLS_PER_DAY if calls_per_day is None else calls_per_day
    traffic = replay.make_random_traffic(prompt.rule, calls)
    return replay.replay_traffic(prompt.rule, make_spans(prompt), traffic, count_tail(prompt))


def _find_list_rates(prompt: Prompt) -> RateCard | None:
    found = price_of(prompt.model) if prompt.model else None
    return found.rates(round(count_ahead(prompt))) if found else None


def _list_assumptions(prompt: Prompt, calls_per_day: float | None) -> list[str]:
    rule, size = prompt.rule, round(count_ahead(prompt))
    notes = [rule.assumption] if rule.assumption else []
    if size < rule.minimum:
        notes.append(f"About {size:,} tokens are under the minimum of {rule.minimum:,}.")
    notes += (violation.message for violation in check_lookback(prompt))
    if calls_per_day is not None:
        notes.append("Calls are assumed to arrive at random around the clock.")
    return notes + replay.list_assumptions(make_spans(prompt), replay.make_random_traffic(rule, 1))
