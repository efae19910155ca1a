"""Works out how much more a call would have read from the cache had it matched an earlier one."""

from datetime import UTC, datetime
from decimal import Decimal

from msgspec import Struct

from prefixledger.audit.agents import AuditedAgent
from prefixledger.audit.calls import LoggedCall, count_input, find_turn_ends
from prefixledger.cache.model import CacheSpan, count_warm_read, price_miss
from prefixledger.cache.spans import count_ahead, find_longest_marker, find_markers
from prefixledger.diff.divergence import Divergence, count_common_end
from prefixledger.prices import price_of

WORTH_A_MARKER = 2000  # Characters. Less stable text than this after the last marker is no fault.


class ReadableText(Struct, frozen=True):
    """How many characters of a call the cache served, and how many it could have served."""

    kept: int
    possible: int
    unmarked: bool = False  # The model needs a marker there, and the request has none.


def measure_stable_text(earlier: LoggedCall, call: LoggedCall, place: Divergence, end: int) -> int:
    """Count the characters from the divergence up to block `end` that both calls contain."""
    position, offset = place.position, place.offset
    if place.kind in ("setting", "tool_order", "key_order", "whitespace", "history_edit"):
        return sum(call.sizes[position:end]) - offset
    had = set(earlier.keys)
    blocks = zip(call.keys[position:end], call.sizes[position:end], strict=True)
    stable = sum(size for key, size in blocks if key in had)
    if position >= min(end, len(earlier.keys)) or call.keys[position] in had:
        return stable
    old, _, old_rest = earlier.prompt.blocks[position].text[offset:].partition("\n")
    new, _, new_rest = call.prompt.blocks[position].text[offset:].partition("\n")
    stable += count_common_end(old, new)
    if new_rest == old_rest:
        return stable + len(new_rest)
    lines = filter(set(old_rest.split("\n")).__contains__, new_rest.split("\n"))
    return stable + len("\n".join(lines))


def measure_readable(
    earlier: LoggedCall, call: LoggedCall, place: Divergence, end: int
) -> ReadableText:
    """Measure what `call` could read, given that it should share `end` blocks with `earlier`."""
    markers = [at + 1 for at in find_markers(earlier.prompt) if at < len(earlier.keys)]
    # An agent that marks its messages has also left an entry at the end of each earlier turn.
    turn_ends = find_turn_ends(call) if markers and markers[-1] > earlier.head else []
    kept = _measure_cached(call, place, {*markers, *turn_ends})
    matched = sum(call.sizes[: place.position]) + place.offset
    if not call.prompt.rule.needs_marker:
        return ReadableText(kept, matched + measure_stable_text(earlier, call, place, end))
    limit = earlier.head if end <= call.head else len(earlier.keys)
    covering = [point for point in markers if place.position < point <= limit]
    if covering and covering[-1] < limit:
        end = min(end, covering[-1])
    stable = measure_stable_text(earlier, call, place, end)
    if markers and not covering and stable < WORTH_A_MARKER and place.kind != "history_edit":
        return ReadableText(kept, kept)
    return ReadableText(kept, matched + stable, unmarked=not covering)


def _measure_cached(call: LoggedCall, place: Divergence, marked_ends: set[int]) -> int:
    """Ask the cache model how many of the characters before the divergence it serves."""
    sizes = enumerate(call.sizes[: place.position], start=1)
    spans = [CacheSpan(end, size, "short" if end in marked_ends else None) for end, size in sizes]
    spans.append(CacheSpan("partial block", place.offset))
    # The minimum is in tokens, so `price_loss` applies it once it has converted the characters.
    return int(count_warm_read(call.prompt.rule.without_thresholds(), spans))


def price_loss(
    agent: AuditedAgent, earlier: LoggedCall, call: LoggedCall, readable: ReadableText
) -> tuple[int, Decimal | None]:
    """Return the tokens missed, and what was paid for them beyond the read price."""
    rule, counts, size = call.prompt.rule, call.counts, max(sum(call.sizes), 1)
    total = estimate_input(agent, call)
    # A step cache rounds both ends down, which evens out over many calls.
    kept, possible = (end * total / size for end in (readable.kept, readable.possible))
    missed = possible if rule.count_cacheable(possible) else 0
    missed -= kept if rule.count_cacheable(kept) else 0
    if has_expired(earlier.time, call):
        missed = 0  # The entry would have expired in any case.
    missed = round(min(missed, total - counts.read) if counts else missed)
    marker = None if readable.unmarked else find_longest_marker(call.prompt)
    return missed, price_missed(call, missed, marker, total)


def estimate_input(agent: AuditedAgent, call: LoggedCall) -> int:
    """Return the call's input tokens, from its usage if it has any."""
    if call.counts:
        return count_input(call.counts)
    size = max(sum(call.sizes), 1)
    if agent.tokens_per_character is None:  # Counting every call would take minutes.
        agent.tokens_per_character = count_ahead(call.prompt) / size
    return round(size * agent.tokens_per_character)


def price_missed(call: LoggedCall, missed: int, marker: str | None, total: int) -> Decimal | None:
    at = datetime.fromtimestamp(call.time, UTC) if call.time else None
    listed = price_of(call.prompt.model, at=at) if call.prompt.model else None
    return price_miss(missed, marker, listed.rates(total)) if listed else None


def was_read_anyway(call: LoggedCall, readable: ReadableText) -> bool:
    """Whether usage shows that a change cost nothing, as when a gateway removes the text."""
    if not call.counts or readable.kept > 0.8 * readable.possible:
        return False  # So small a loss could hide in the error of the estimate.
    share = call.counts.read / max(count_input(call.counts), 1)
    return share >= 0.95 * readable.possible / max(sum(call.sizes), 1)


def has_expired(last_use: float | None, call: LoggedCall) -> bool:
    """Whether an entry expired before this call. In a log without times, entries never expire."""
    if not (call.time and last_use):
        return False
    return call.time - last_use > call.prompt.rule.lifetime(call.prompt.cache)
