"""What going from one prompt to another costs on one model: once, and then every day."""

from decimal import Decimal
from typing import Any

from msgspec import Struct, to_builtins

from prefixledger import replay
from prefixledger.caching import Cache, settle
from prefixledger.divergence import first_divergence
from prefixledger.layout import spans_of, tail_tokens, tokens_ahead
from prefixledger.money import dollars
from prefixledger.prices import Rates, price_of
from prefixledger.prompt import Prompt

# Enough for the shared prefix, and each tenant's, to stay warm.
BUSY_CALLS_PER_DAY = 1e9


class Impact(Struct, frozen=True):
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


def change_cost(
    before: Prompt, after: Prompt, calls_per_day: float | None = None, rates: Rates | None = None
) -> Impact:
    """The impact on separate calls that arrive at random. `rates` replaces the list prices."""
    kept, rewritten = kept_and_rewritten(before, after)
    calls = BUSY_CALLS_PER_DAY if calls_per_day is None else calls_per_day
    old_rates, new_rates = rates or list_rates(before), rates or list_rates(after)
    one_off = daily = per_thousand = None
    if new_rates:
        one_off = dollars(rewrite_cost(after, kept, new_rates))
    if old_rates and new_rates:
        dearer = _call_cost(after, calls, new_rates) - _call_cost(before, calls, old_rates)
        per_thousand = dollars(dearer * 1000)
        daily = None if calls_per_day is None else dollars(dearer * Decimal(calls))
    notes = _assumptions(after, calls_per_day)
    if not (old_rates and new_rates) and (unpriced := before.model if new_rates else after.model):
        notes.append(f"{unpriced} has no known price.")
    return Impact(
        after.model, round(kept), round(rewritten), one_off, daily, per_thousand, tuple(notes)
    )


def kept_and_rewritten(before: Prompt, after: Prompt, scale: float = 1) -> tuple[float, float]:
    """What the first call of `after` reads from the entries of `before`, and what it does not."""
    rule, spans = after.rule, spans_of(after, scale)
    kept = steady = max(replay.readable(rule, spans).values(), default=0)
    divergence = first_divergence(before, after)
    if before.model != after.model:
        kept = 0
    elif rule.needs_marker:
        cache = Cache(rule)
        cache.send(spans_of(before, scale))
        kept = cache.send(spans).read
    elif divergence:
        shared = tokens_ahead(divergence.prompt, divergence.position, divergence.offset)
        kept = min(rule.keeps(shared * scale), steady)
    changed = divergence or kept < steady
    return kept, sum(span.tokens for span in spans) - kept if changed else 0


def rewrite_cost(after: Prompt, kept: float, rates: Rates, scale: float = 1) -> Decimal:
    """What a call that reads only `kept` tokens pays over one that finds `after` warm."""
    rule, spans = after.rule, spans_of(after, scale)
    steady = max([kept, *replay.readable(rule, spans).values()])
    return settle(rule, spans, kept).cost(rates) - settle(rule, spans, steady).cost(rates)


def list_rates(prompt: Prompt) -> Rates | None:
    price = price_of(prompt.model) if prompt.model else None
    return price.rates(round(tokens_ahead(prompt))) if price else None


def _call_cost(prompt: Prompt, calls_per_day: float, rates: Rates) -> Decimal:
    traffic = replay.random_traffic(prompt.rule, calls_per_day)
    return replay.replay(prompt.rule, spans_of(prompt), traffic, tail_tokens(prompt)).cost(rates)


def _assumptions(prompt: Prompt, calls_per_day: float | None) -> list[str]:
    rule, size = prompt.rule, round(tokens_ahead(prompt))
    notes = [rule.assumption] if rule.assumption else []
    if size < rule.minimum:
        notes.append(f"About {size:,} tokens are under the minimum of {rule.minimum:,}.")
    if calls_per_day is not None:
        notes.append("Calls are assumed to arrive at random around the clock.")
    return notes + replay.assumptions(spans_of(prompt), replay.random_traffic(rule, 1))
