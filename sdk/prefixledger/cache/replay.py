"""Applies the cache model to a stream of calls, without sending them one by one.

Every use renews an entry, so a call finds one exactly when the last call that shared it came within
its lifetime. A stream can therefore be summed up as the share of calls for which that is true, at
each rate of change. Pricing a prompt against a week of calls then takes microseconds.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from prefixledger.cache.model import Bill, CacheSpan, bill_call, find_cache_points
from prefixledger.cache.rules import CacheRule
from prefixledger.documents.slots import Rate

DAY = 86_400
LIFETIMES = ("short", "long")
ASSUMED_TENANTS = 10


class WarmShares(NamedTuple):
    """The shares of calls that come within one cache lifetime of a related call."""

    shared: float  # Any call to the same prefix.
    variant: float = 0  # A call with the same `variant` label.
    conversation: float = 0  # A call in the same conversation.
    history: float = 0  # The mean tokens that such a conversation had sent after the prefix.


class TrafficProfile(NamedTuple):
    """A summary of one model's calls to one prefix."""

    calls_per_day: float
    warmth: Mapping[str, WarmShares]  # By lifetime.
    turn: float = 0  # Mean input between the prefix and the tail.
    conversations: bool = False  # Whether callers mark the end of that input too.
    variant_rate: Rate | None = None  # The fastest rate that the `variant` label tells apart.


def estimate_warm_share(calls_per_day: float, lifetime: int) -> float:
    return -math.expm1(-calls_per_day * lifetime / DAY)


def make_random_traffic(rule: CacheRule, calls_per_day: float) -> TrafficProfile:
    """Describe unrelated calls that arrive at random around the clock."""
    shares = [estimate_warm_share(calls_per_day, rule.lifetime(cache)) for cache in LIFETIMES]
    return TrafficProfile(calls_per_day, dict(zip(LIFETIMES, map(WarmShares, shares), strict=True)))


def replay_traffic(
    rule: CacheRule, spans: Sequence[CacheSpan], traffic: TrafficProfile, tail: float = 0
) -> Bill:
    """Return the mean bill of a call whose prefix is `spans`."""
    cache = next((span.marker for span in reversed(spans) if span.marker), None)
    warmth = traffic.warmth[cache or "short"]
    read = reached = 0.0
    for rate, tokens in count_readable(rule, spans, warmth.history).items():
        read += (tokens - reached) * _get_warm_share(rule, traffic, cache or "short", rate)
        reached = tokens
    turn = CacheSpan("turn", traffic.turn, cache if traffic.conversations else None)
    bill = bill_call(rule, [*spans, turn], read)
    return bill._replace(uncached=bill.uncached + tail)


def count_readable(
    rule: CacheRule, spans: Sequence[CacheSpan], history: float = 0
) -> dict[Rate, float]:
    """Count what a call reads if no variable up to each rate has changed, slowest rate first."""
    tokens = {spans[index].rate: end for index, end in find_cache_points(rule, spans)}
    marked = any(span.marker for span in spans) or not rule.needs_marker
    if history and marked and all(span.rate < Rate.REQUEST for span in spans):
        prefix = sum(span.tokens for span in spans)
        tokens[Rate.CONVERSATION] = rule.count_cacheable(prefix + history)
    tokens.pop(Rate.REQUEST, None)
    return tokens


def _get_warm_share(rule: CacheRule, traffic: TrafficProfile, cache: str, rate: Rate) -> float:
    warmth = traffic.warmth[cache]
    if rate == Rate.DEPLOYMENT:
        return warmth.shared
    # Calls that share a faster variable's value share the slower ones' too.
    shares = [warmth.conversation]
    if traffic.variant_rate and rate <= traffic.variant_rate:
        shares.append(warmth.variant)
    if rate == Rate.DAY:
        shares.append(warmth.shared * (1 - 1 / max(traffic.calls_per_day, 1)))
    elif rate == Rate.TENANT and traffic.variant_rate != rate:
        per_tenant = traffic.calls_per_day / ASSUMED_TENANTS
        shares.append(estimate_warm_share(per_tenant, rule.lifetime(cache)))
    return min(max(shares), warmth.shared)


def list_assumptions(spans: Sequence[CacheSpan], traffic: TrafficProfile) -> list[str]:
    """List what the replay assumes about variables whose values usage does not record."""
    unit = "conversation" if traffic.conversations else "call"
    guesses = {
        Rate.TENANT: f"No usage tells tenants apart: assumed {ASSUMED_TENANTS}, equally busy.",
        Rate.USER: f"No usage tells users apart: assumed a different user in each {unit}.",
    }
    if traffic.conversations:
        guesses[Rate.REQUEST] = (
            "Unless usage shows otherwise, a per-request variable is assumed to be filled once "
            "for each conversation, as the library does."
        )
    else:
        guesses[Rate.CONVERSATION] = "No usage names a conversation: assumed one for each call."
    unseen = {span.rate for span in spans} - {traffic.variant_rate}
    return [text for rate, text in guesses.items() if rate in unseen]
