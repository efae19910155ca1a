"""What going from one prompt to another costs on one model: once, and then every day."""

from decimal import Decimal
from typing import Any

from msgspec import Struct, to_builtins

from prefixledger.cache import replay
from prefixledger.cache.model import Bill, PromptCache, count_warm_read, price_miss
from prefixledger.cache.prompt import Prompt
from prefixledger.cache.spans import (
    count_ahead,
    count_tail,
    find_longest_marker,
    make_spans,
)
from prefixledger.diff.divergence import find_divergence
from prefixledger.documents.slots import Rate
from prefixledger.lint.markers import check_lookback
from prefixledger.money import round_usd
from prefixledger.prices import RateCard, price_of

# Enough for the shared prefix, and each tenant's, to stay warm.
BUSY_CALLS_PER_DAY = 1e9


class CostImpact(Struct, frozen=True):
    """Money is None where the model has no price, and `daily_usd` where the traffic is unknown."""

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
    """What a release finds in the cache, where that is more than one copy of the prefix."""

    copies: dict[Rate, float] = {}
    history: float = 0  # Tokens behind the prefix in each open conversation.


def price_change(
    before: Prompt,
    after: Prompt,
    calls_per_day: float | None = None,
    rates: RateCard | None = None,
) -> CostImpact:
    """The impact on calls that arrive at random. `rates` replaces the new model's list prices."""
    kept, rewritten = count_kept_and_rewritten(before, after)
    new_rates = rates or _find_list_rates(after)
    old_rates = rates if rates and before.model == after.model else _find_list_rates(before)
    notes = _list_assumptions(after, calls_per_day)
    one_off = daily = per_thousand = None
    if old_rates and new_rates:
        one_off = round_usd(price_rewrite(after, kept, new_rates))
        old, new = (
            estimate_mean_bill(before, calls_per_day),
            estimate_mean_bill(after, calls_per_day),
        )
        dearer = new.cost(new_rates) - old.cost(old_rates)
        per_thousand = round_usd(dearer * 1000)
        daily = None if calls_per_day is None else round_usd(dearer * Decimal(calls_per_day))
    elif unpriced := before.model if new_rates else after.model:
        notes.append(f"{unpriced} has no known price.")
    tokens = round(kept), round(rewritten)
    return CostImpact(after.model, *tokens, one_off, daily, per_thousand, tuple(notes))


def count_kept_and_rewritten(
    before: Prompt, after: Prompt, scale: float = 1
) -> tuple[float, float]:
    """What the first call of `after` reads from the entries of `before`, and what it does not."""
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
        kept = min(rule.keeps(shared * scale), steady)
    changed = divergence or kept < steady
    return kept, sum(span.tokens for span in spans) - kept if changed else 0


def price_rewrite(
    after: Prompt, kept: float, rates: RateCard, scale: float = 1, in_use: LiveEntries | None = None
) -> Decimal:
    """What it costs, over reading them, to write the entries past `kept` tokens again."""
    rule, spans, in_use = after.rule, make_spans(after, scale), in_use or LiveEntries()
    lost, reached = 0.0, kept
    for rate, tokens in replay.count_readable(rule, spans, in_use.history).items():
        lost += max(tokens - reached, 0) * in_use.copies.get(rate, 1)
        reached = max(tokens, reached)
    marker = (find_longest_marker(after) or "short") if rule.needs_marker else None
    return price_miss(lost, marker, rates)


def estimate_mean_bill(prompt: Prompt, calls_per_day: float | None = None) -> Bill:
    """Of separate calls that arrive at random; with no rate given, of calls on a warm cache."""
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
    notes += (f"{fault.reason} {fault.remedy}" for fault in check_lookback(prompt))
    if calls_per_day is not None:
        notes.append("Calls are assumed to arrive at random around the clock.")
    return notes + replay.list_assumptions(make_spans(prompt), replay.make_random_traffic(rule, 1))
